"""The docs' code runs, and their table of defaults is true."""

import ast
import re
from pathlib import Path

import pytest
from helpers import run_python

import pyrnn

ROOT = Path(__file__).parents[2]
BLOCKS = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


@pytest.mark.parametrize("page", sorted(name for name, blocks in BLOCKS.items() if blocks))
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text("\n".join(BLOCKS[page]), "utf-8")
    assert "nan" not in run_python("page.py", MPLBACKEND="Agg", PYTHONUTF8="1")


def test_the_documented_defaults_are_the_real_ones():
    table, shared = re.search(
        r"(\| default \|.*?)\n\nAll six also have(.*?)\n\n", (ROOT / "docs/api.md").read_text("utf-8"), re.DOTALL
    ).groups()
    header, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines())
    for column, name in enumerate(header[1:], 1):
        documented = [(row[0], row[column]) for row in rows if row[column]] + re.findall(r"`(\w+)=(.*?)`", shared)
        assert {option: ast.literal_eval(value) for option, value in documented} == getattr(pyrnn, name)().get_params()

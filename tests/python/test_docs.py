"""The docs' code runs, as does that of each release's docs, and their links lead somewhere."""

import re
from pathlib import Path

import pytest
from helpers import run_python

ROOT = Path(__file__).parents[2]
RELEASED = Path(__file__).parent / "released"
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.DOTALL | re.MULTILINE)


def assert_runs(program):
    if re.search(r"import (torch|keras)", program):
        pytest.importorskip("torch")
    Path("page.py").write_text(program, "utf-8")
    assert not re.search(r"\bnan\b", run_python("page.py", MPLBACKEND="Agg", PYTHONUTF8="1"))


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "python")))
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_runs("\n".join(blocks(page, "python")))


@pytest.mark.parametrize("page", sorted(page for page in PAGES if blocks(page, "py")))
def test_code_that_needs_outside_data_at_least_compiles(page):
    for block in blocks(page, "py"):
        compile(block, page, "exec")


@pytest.mark.parametrize("name", sorted(path.relative_to(RELEASED).as_posix() for path in RELEASED.glob("*/*.py")))
def test_a_released_pages_code_still_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_runs((RELEASED / name).read_text("utf-8"))


def test_the_readmes_links_lead_to_files():
    """The site's build checks those of the other pages."""
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES["README.md"])
    assert targets and not [target for target in targets if not (ROOT / target).exists()]

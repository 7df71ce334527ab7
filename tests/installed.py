"""Uses an installed pyrnn with nothing but its declared dependencies. scripts/release runs this."""

import tempfile
from importlib.resources import files
from pathlib import Path

import numpy as np

import pyrnn

pyrnn.show_config()
for name in ("py.typed", "_pyrnn_core.pyi", "stream.pyi", "stream.pxd"):
    assert (files("pyrnn") / name).is_file(), name

texts = ["good film", "bad film", "good day", "bad day"]
small = {"hidden_size": 16, "epochs": 120, "learning_rate": 0.02, "dropout": 0.0, "random_state": 0}
classifier = pyrnn.ManyToOne(embedding_size=4, bidirectional=False, **small).fit(texts, [1, 0, 1, 0])
with tempfile.TemporaryDirectory() as folder:
    classifier.save(Path(folder, "model"))
    assert list(pyrnn.load(Path(folder, "model")).predict(texts)) == [1, 0, 1, 0]
assert list(classifier.with_precision("int8").stream().run(texts[0])) == [1, 1]
assert pyrnn.Seq2Seq(embedding_size=4, **small).fit(texts, list("甲乙丙丁")).predict(texts, beam_size=2) == list(
    "甲乙丙丁"
)
wave = np.sin(np.arange(103) / 3)
assert np.allclose(pyrnn.Forecaster(horizon=3, hidden_size=4, epochs=1).fit(wave[:100]).predict(), wave[100:], atol=0.1)
with tempfile.TemporaryDirectory() as folder:
    classifier.to_c(Path(folder, "model.h"))
    assert "model_step" in Path(folder, "model.h").read_text()
print("pyrnn works")

"""Readers for the benchmarks' data. None of it ships with pyrnn, because several sets state no licence.

The data folder has a subfolder for each set, which holds a file for each split: `train`, `test` and, for some, `dev`.
Text is UTF-8. TSV files have two columns, no header and no quoting.

| subfolder | reader | a split's file | made by |
|---|---|---|---|
| japanese_vowels | read_series_npz | .npz: X (N, T, 12), padded; lengths (N,); y (N,) | Kudo, Toyama and Shimbo (UCI) |
| banking77 | read_intents | .tsv: intent, question | Casanueva and others (PolyAI) |
| waimai_zh | read_labelled | .tsv: review, label | SophonPlus/ChineseNlpCorpus |
| sentence_polarity | read_labelled | .tsv: sentence, label | Pang and Lee |
| tatoeba_en_zh | read_labelled | .tsv: English, Chinese | Tatoeba's volunteers |
| ud_english_ewt | read_tagged | .tsv: word, tag; a blank line ends a sentence | Stanford, Universal Dependencies |
| snips | read_conll | .conll: word, BIO tag, laid out likewise | Coucke and others (Snips) |
| wnut17 | read_conll | .conll: the same | Derczynski, Nichols, van Erp and Limsopatham |
| word_vectors_en | | vectors.100d.txt.gz: all-MiniLM-L6-v2's input table, by PCA | Reimers and others |
| cmudict_g2p | read_pronunciations | .tsv: word, phones with spaces and no stress | Carnegie Mellon University |
| mnist_captions | read_captions | .npz: images (N, 28, 84); captions (N,) | digits: NIST; LeCun, Cortes and Burges |
| optdigits_captions | read_captions | .npz: the same, of one to four smaller digits | digits: Alpaydin and Kaynak |
| ucr | | NAME.npz: X_train, X_test (N, T, channels); y_train, y_test | the UCR and UEA archives' donors |
| cmapss_fd001 | | engines.npz: train, test (rows, 26); test_rul | Saxena, Goebel, Simon and Eklund (NASA) |
| silverbox | | signals.npz: train, test_multisine, test_arrow (T, 2) | Wigren and Schoukens |
| fraktur_lines | read_transcribed | .npz: x (columns, 32), end to end; lengths; text | Johannes Baiter and volunteers |
| fsdd | read_transcribed | .npz: x (frames, 40) of log-mel power; lengths; text | Zohar Jackson and contributors |
| fsdd | read_digit_strings | connected_SPLIT.tsv: recordings to join, their digits | composed from those |
| tiny_shakespeare | read_text | .txt, cut 90% / 5% / 5% | compiled by Andrej Karpathy |

`benchmarks.quality` also reads etth1 (Zhou and others), sunspots_yearly (US National Geophysical Data Center) and
melbourne_min_temperatures (Australian Bureau of Meteorology). Each has a CSV file whose first column is the time, and
a split.json with that file's name under "file" and each split's rows as [start, stop].

forecasting_data.py in scores/ reads m4_hourly (Makridakis, Spiliotis and Assimakopoulos), m3_monthly and m3_yearly
(Makridakis and Hibon), tourism_quarterly (Athanasopoulos, Hyndman, Song and Wu), carparts (Hyndman, Koehler, Ord and
Snyder) and bike_sharing (Fanaee-T).

An image of mnist_captions is a row of one to three MNIST digits, and its caption names them, as in "seven two".
Only japanese_vowels, ud_english_ewt and wnut17 come with official splits, so other scores compare only roughly with
papers.
"""

from pathlib import Path

import numpy as np

from pyrnn.native import Array


def read_text(folder: Path, split: str) -> str:
    return (folder / f"{split}.txt").read_text(encoding="utf-8")


def read_labelled(folder: Path, split: str) -> tuple[list[str], list[str]]:
    """Texts, and a label or a translation for each."""
    return _columns(_tsv(folder, split))


def read_intents(folder: Path, split: str) -> tuple[list[str], list[str]]:
    """The same, from a file that has the label first."""
    labels, texts = read_labelled(folder, split)
    return texts, labels


def read_pronunciations(folder: Path, split: str) -> tuple[list[str], list[list[str]]]:
    """Words and their phones. A word with several pronunciations comes once for each."""
    words, spoken = read_labelled(folder, split)
    return words, list(map(str.split, spoken))


def read_tagged(folder: Path, split: str) -> tuple[list[list[str]], list[list[str]]]:
    """Sentences as lists of words, and a tag for each word."""
    return read_conll(folder / f"{split}.tsv")


def read_conll(path: Path) -> tuple[list[list[str]], list[list[str]]]:
    """The same from any file with a word and its tag on each line, and a blank line after each sentence."""
    sentences = [_columns(lines) for lines in path.read_text(encoding="utf-8").split("\n\n") if lines.strip()]
    return [words for words, _ in sentences], [tags for _, tags in sentences]


def read_series_npz(folder: Path, split: str) -> tuple[list[Array], Array]:
    """(T, features) arrays without their padding, and a class for each."""
    with np.load(folder / f"{split}.npz") as file:
        return [padded[:length] for padded, length in zip(file["X"], file["lengths"], strict=True)], file["y"]


def read_captions(folder: Path, split: str) -> tuple[Array, list[list[str]]]:
    """A float32 row of pixels for each image, and the words of its caption."""
    with np.load(folder / f"{split}.npz") as file:
        images, captions = file["images"], file["captions"]
    return images.astype(np.float32).reshape(len(captions), -1), [str(caption).split() for caption in captions]


def read_transcribed(folder: Path, split: str) -> tuple[list[Array], list[str]]:
    """(frames, features) arrays, and a text for each."""
    with np.load(folder / f"{split}.npz") as file:
        return np.split(file["x"], np.cumsum(file["lengths"])[:-1]), file["text"].tolist()


def read_digit_strings(folder: Path, split: str, suffix: str = "") -> tuple[list[Array], list[str]]:
    """Recordings of 1 to 7 digits by one speaker, joined; or with the suffix "_long", of 12 to 16."""
    (recordings, _), (picks, digits) = (
        read_transcribed(folder, split),
        read_labelled(folder, f"connected_{split}{suffix}"),
    )
    return [np.concatenate([recordings[int(i)] for i in pick.split()]) for pick in picks], digits


def _tsv(folder: Path, split: str) -> str:
    return (folder / f"{split}.tsv").read_text(encoding="utf-8")


def _columns(lines: str) -> tuple[list[str], list[str]]:
    # Not splitlines, which also cuts at separators that a review may contain.
    cells = [line.partition("\t") for line in lines.split("\n") if line]
    return [left for left, _, _ in cells], [right for _, _, right in cells]

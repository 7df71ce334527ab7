"""Text as users really hold it gives the same result as clean text."""

import signal
import unicodedata

import numpy as np
import pytest
from helpers import assert_same
from toys import reviews

import pyrnn
from pyrnn.data.tokenizers import SPLITTERS

MESSES = {
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "bom": lambda text: "\ufeff" + text,
    "carriage return": lambda text: text + "\r",
    "zero width": lambda text: text.replace("a", "a\u200b").replace("o", "\u200do\u00ad") + "\u200e",
}
CUES = ["désolé", "géniàl"]


@pytest.mark.parametrize("mess", MESSES.values(), ids=MESSES)
@pytest.mark.parametrize("tokenizer", ["words", "chars", "lists"])
def test_every_model_reads_a_mess_as_clean_text(mess, tokenizer):
    texts, y = reviews(40, CUES)
    clean = [text.split() for text in texts] if tokenizer == "lists" else texts
    messy = [list(map(mess, words)) for words in clean] if tokenizer == "lists" else list(map(mess, texts))
    options = {"hidden_size": 4, "epochs": 1, "random_state": 0} | (
        {} if tokenizer == "lists" else {"tokenizer": tokenizer}
    )
    tags = [[0] * len(text if tokenizer == "chars" else text.split()) for text in texts]
    for kind, targets in (pyrnn.ManyToOne, y), (pyrnn.ManyToMany, tags), (pyrnn.Seq2Seq, texts):
        model = kind(**options).fit(clean, targets)
        assert_same(model.transform(messy), model.transform(clean))
        assert_same(kind(**options).fit(messy, targets).transform(clean), model.transform(clean))
    writer = pyrnn.LanguageModel(**options).fit(clean)
    assert writer.score(messy) == writer.score(clean)


def test_the_end_of_a_line_is_not_a_character_of_a_word():
    model = pyrnn.Seq2Seq(hidden_size=4, epochs=1).fit(["été", "eau"], [["e", "t", "e"], ["o"]])
    assert_same(model.transform(["été\r\n", "eau\n"]), model.transform(["été", "eau"]))


def test_labels_that_look_alike_are_one_class_in_the_users_spelling():
    X, y = reviews(200, CUES)
    names = np.array(["mauvais\r", "e\u0301tonnant"], object)[y]
    names[0] = "\ufeff" + names[0]
    model = pyrnn.ManyToOne(random_state=0).fit(X[::-1], names[::-1])
    assert model.classes_.tolist() == ["e\u0301tonnant", "mauvais\r"]
    assert model.score(X, np.array(["mauvais", "étonnant"])[y]) == 1


@pytest.mark.parametrize(("text", "tokens"), [
    ("यह घर है।", "यह|घर|है|।"),
    ("so good😍really—yes", "so|good|😍|really|—|yes"),
    ("don't pay 1,000.50 for e-mail,ok?", "don't|pay|1,000.50|for|e-mail|,|ok|?"),
    ("„gut“ كيف؟ *new*", "„|gut|“|كيف|؟|*|new|*"),
    ("👨\u200d👩\u200d👧👍🏽🇫🇷❤\ufe0f", "👨\u200d👩\u200d👧|👍🏽|🇫🇷|❤\ufe0f"),
    ("می\u200cخواهم क्\u200dष te\u200da", "می\u200cخواهم|क्\u200dष|tea"),
    ("我爱iPhone手机 กิน", "我|爱|iPhone|手|机|กิ|น"),
])  # fmt: skip
def test_words(text, tokens):
    assert SPLITTERS["words"](text) == tokens.split("|")
    assert "".join(SPLITTERS["spaced words"](text)) == " " + text.replace("te\u200da", "tea")


@pytest.mark.parametrize("english_count", [200, 1000])
def test_english_and_chinese_share_a_corpus(english_count):
    english, y = reviews(english_count + 200, ["awful", "lovely"])
    chinese, z = reviews(1200, "差好", filler=list("这家店的饭菜今天送来了我们觉得"), gap="")
    model = pyrnn.ManyToOne(random_state=0).fit(english[200:] + chinese[200:], [*y[200:], *z[200:]])
    assert min(model.score(english[:200], y[:200]), model.score(chinese[:200], z[:200])) > 0.97


def test_labels_for_each_raw_character_still_align():
    texts = ["e\u0301a\r", "ae\u0301\r"]
    model = pyrnn.ManyToMany(random_state=0).fit(texts, [[0, 1, 2, 3], [2, 0, 1, 3]])
    assert model.tokenize(texts) == list(map(list, texts)) and model.predict(texts)[0] == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", [pyrnn.ManyToOne, pyrnn.Seq2Seq])
def test_capitals_that_training_never_showed_change_little(kind):
    X, y = reviews(2400, ["awful", "lawful"])
    y = y if kind is pyrnn.ManyToOne else y[:, None].tolist()
    model = kind(random_state=0).fit([x.capitalize() for x in X[200:]], y[200:])
    for style in str.title, str.upper:
        assert model.score(list(map(style, X[:200])), y[:200]) > 0.97


def test_capitals_that_carry_the_label_are_seen():
    X, y = reviews(1200, ["apple", "Apple"])
    assert pyrnn.ManyToOne(random_state=0).fit(X[200:], y[200:]).score(X[:200], y[:200]) > 0.97
    shouted = np.arange(1200) % 25 == 0
    X = [x.upper() if loud else x for x, loud in zip(X, shouted, strict=True)]
    assert pyrnn.ManyToOne(random_state=0).fit(X[200:], shouted[200:]).score(X[:200], shouted[:200]) == 1


def test_gibberish_is_more_perplexing_than_text():
    words = [f"w{k}" for k in np.random.default_rng(0).zipf(1.2, 11_000) % 3000]
    model = pyrnn.LanguageModel(tokenizer="words", max_vocabulary=50, hidden_size=16, epochs=5, random_state=0)
    model.fit(" ".join(words[:10_000]))
    assert model.perplexity(" ".join(f"q{k}z" for k in range(500))) > 2 * model.perplexity(" ".join(words[10_000:]))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_a_signal_is_handled_while_tokens_are_read():
    def interrupt(*_):
        raise KeyboardInterrupt

    tokens, before = iter(range(10**8)), signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
            pyrnn.data.tokens.Tokens.from_lists("X", [map(bool, tokens)])
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert next(tokens, None) is not None

"""fine_tune learns new words and classes, and keeps the old."""

import numpy as np
import pytest

import pyrnn
from pyrnn.models import growth

TOPICS = {
    "food": ["soup", "bread", "cheese", "salad"],
    "sport": ["goal", "match", "tennis", "coach"],
    "travel": ["train", "hotel", "flight", "ticket"],
    "music": ["violin", "drums", "opera", "choir"],
}
FILLERS = ["the", "my", "was", "a", "today", "new"]


def texts_on(topics, count, seed=0):
    rng = np.random.default_rng(seed)
    labels = [topics[i % len(topics)] for i in range(count)]
    words = (rng.permutation([*rng.choice(TOPICS[label], 2), *rng.choice(FILLERS, 3)]) for label in labels)
    return list(map(" ".join, words)), labels


def classifier(**options):
    model = pyrnn.ManyToOne(hidden_size=16, embedding_size=16, random_state=0, **options)
    return model.fit(*texts_on(["food", "sport", "travel"], 120))


@pytest.mark.parametrize("options", [{}, {"subwords": False}, {"class_weight": "balanced"}], ids=str)
def test_a_loaded_classifier_gains_a_class(options, tmp_path):
    classifier(**options).save(tmp_path / "old")
    model = pyrnn.load(tmp_path / "old")
    assert "violin" not in model.vocabulary_
    model.fine_tune(*texts_on(["music"], 20)).save(tmp_path / "new")
    model = pyrnn.load(tmp_path / "new")
    assert "violin" in model.vocabulary_
    assert list(model.classes_) == sorted(TOPICS)
    assert model.score(*texts_on(list(TOPICS), 200, seed=1)) > 0.97


def test_growing_changes_no_old_output():
    model, (X, _) = classifier(), texts_on(["food", "sport"], 10)
    old = model._fitted
    examples = model._read((*texts_on(["music"], 20), None), old.options, old)
    new = model._assemble(old.options, *model._grown(examples, old), pyrnn.nn.initializers.Blank())
    growth.copy_weights(old, new)
    before, after = (each.apply(each.inputs.encode(model._asked(X), each.dtype), np.asarray) for each in (old, new))
    np.testing.assert_allclose(after[:, [0, 2, 3]], before, atol=1e-6)  # "music" sorts second


def test_a_classifier_of_numbers_gains_a_class():
    rng, centres = np.random.default_rng(0), 3 * np.eye(4)

    def samples(classes):
        y = np.repeat(classes, 40)
        return centres[y][:, None] + rng.normal(size=(len(y), 8, 4)), y

    model = pyrnn.ManyToOne(hidden_size=16, random_state=0).fit(*samples([0, 1, 3])).fine_tune(*samples([2]))
    assert model.score(*samples([0, 1, 2, 3])) > 0.95


def test_a_tagger_gains_a_type_of_entity():
    def sentences(verb, names, kind):
        return [f"we {verb} {name} today" for name in names] * 10, [f"O O B-{kind} I-{kind} O"] * (10 * len(names))

    people = sentences("met", ["Ada King", "Alan Kay", "Grace Hopper"], "PER")
    places = sentences("visited", ["New York", "San Jose"], "LOC")
    model = pyrnn.ManyToMany(hidden_size=16, random_state=0).fit(*people).fine_tune(*places)
    assert model.spans(["we met Ada King today", "we visited New York today"]) == [[(2, 4, "PER")], [(2, 4, "LOC")]]


def test_a_translator_gains_words():
    old = {"one": "un", "two": "deux", "three": "trois", "four": "quatre"}
    new = {"five": "cinq", "six": "sis"}

    def pairs(words):
        return [f"{a} {b}" for a in words for b in words], [f"{a} {b}" for a in words.values() for b in words.values()]

    model = pyrnn.Seq2Seq(hidden_size=32, random_state=0).fit(*pairs(old)).fine_tune(*pairs(new))
    assert model.score(*pairs(new)) == model.score(*pairs(old)) == 1


def test_labels_and_named_inputs():
    X, y = texts_on(["food", "sport"], 60)
    model = pyrnn.ManyToOne(task="multilabel", hidden_size=16, embedding_size=16, random_state=0)
    model.fit({"text": X, "hour": np.arange(60) % 7}, [[label] for label in y])
    model.fine_tune({"text": texts_on(["music"], 30)[0], "hour": np.arange(30) % 7}, [["music"]] * 30)
    asked = {"text": ["my opera was a violin", "the soup was my bread"], "hour": [1, 2]}
    assert model.predict(asked) == [["music"], ["food"]]


def test_bad_data_leaves_the_model_as_it_was():
    model = classifier()
    before = model.predict_proba(["my soup"])
    with pytest.raises(TypeError, match="mix str and int"):
        model.fine_tune(["my opera"], [1])
    np.testing.assert_array_equal(model.predict_proba(["my soup"]), before)
    with pytest.raises(ValueError, match="not fitted"):
        pyrnn.ManyToOne().fine_tune(["my opera"], ["music"])

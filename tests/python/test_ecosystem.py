"""scikit-learn's tools really work on the models."""

import copy
import inspect
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import assert_same
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from toys import JOBS, fitted, outputs

import pyrnn

KINDS = [pyrnn.ManyToOne, pyrnn.ManyToMany, pyrnn.Seq2Seq, pyrnn.OneToMany, pyrnn.LanguageModel, pyrnn.Forecaster]
SMALL = {"hidden_size": 16, "dropout": 0.0, "epochs": 15, "learning_rate": 0.01, "random_state": 0}


@pytest.mark.parametrize("kind", KINDS)
def test_the_constructor_only_stores_its_arguments(kind):
    model = kind(hidden_size="wrong, but only fit checks")
    assert clone(model).get_params() == model.get_params() == vars(model)
    assert set(vars(model)) == set(inspect.signature(kind).parameters)
    assert repr(kind(num_layers=2)) == f"{kind.__name__}(num_layers=2)"
    assert not hasattr(model, "classes_") and not hasattr(model, "history_")


def test_estimator_types():
    assert is_classifier(pyrnn.ManyToOne()) and is_regressor(pyrnn.ManyToOne(task="regression"))
    assert not is_classifier(pyrnn.ManyToOne(task="regression"))


@pytest.mark.parametrize("name", JOBS)
def test_copies_predict_alike_and_a_prediction_leaves_no_trace(name):
    model, X, _ = fitted(name)
    first = outputs(model, X[:5])
    outputs(model, X[5:])
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_same(outputs(twin, X[:5]), first)


def test_training_goes_on_after_joblib(tmp_path):
    model, X, y = fitted("one-label")
    joblib.dump(model.partial_fit(X, y), tmp_path / "model")
    assert_same(
        joblib.load(tmp_path / "model").partial_fit(X, y).predict_proba(X), model.partial_fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize("name", ["one-label", "one-numbers", "steps-labels", "plain-tokens", "vector-tokens"])
def test_cross_validation(name):
    kind, options, make = JOBS[name]
    assert cross_val_score(kind(**SMALL, **options), *make(900), cv=2, error_score="raise").min() > 0.6


def test_pipelines_and_a_parallel_grid_search():
    X, y = JOBS["one-label"][2](300)
    X, y = [x.upper() for x in X], [label == "a" for label in y]
    pipeline = make_pipeline(FunctionTransformer(np.char.lower), pyrnn.ManyToOne(**SMALL))
    search = GridSearchCV(
        pipeline, {"manytoone__learning_rate": [0.0, 0.01]}, scoring="roc_auc", cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(X, y).best_params_ == {"manytoone__learning_rate": 0.01} and search.best_score_ > 0.95
    assert make_pipeline(pyrnn.ManyToOne(**SMALL), LogisticRegression()).fit(X, y).score(X, y) > 0.95


LENGTHS = "X's second axis is time, and sequences may have any length"
WORDING = "the input is refused, in other words or with a TypeError"
CANNOT_APPLY = {
    "check_n_features_in_after_fitting": LENGTHS,
    "check_classifiers_train": LENGTHS,
    "check_transformer_general": LENGTHS,
    "check_sample_weight_equivalence_on_dense_data": "copies change the batches and the scaling, as weights do not",
    "check_complex_data": WORDING,
    "check_estimators_empty_data_messages": WORDING,
    "check_fit2d_predict1d": WORDING,
}
FOR_LABELS = {"check_supervised_y_2d": "a column of labels is read without a warning"}
TABULAR = SMALL | {"inputs": "values", "learning_rate": 0.02, "epochs": 60, "pooling": "last"}


@parametrize_with_checks(
    [pyrnn.ManyToOne(**TABULAR), pyrnn.ManyToOne(task="regression", **TABULAR)],
    expected_failed_checks=lambda model: CANNOT_APPLY | ({} if is_regressor(model) else FOR_LABELS),
    xfail_strict=True,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", KINDS)
def test_an_unfitted_model_raises_scikit_learns_error(kind):
    with pytest.raises(NotFittedError) as raised:
        kind().state_dict()
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), NotFittedError)


def test_metadata_is_routed():
    X = np.random.default_rng(0).normal(size=(400, 4))
    y, weights = (X[:, 0] > 0) ^ (np.arange(400) % 2 == 1), 1.0 * (np.arange(400) % 2)
    with sklearn.config_context(enable_metadata_routing=True):
        model = pyrnn.ManyToOne(**SMALL).set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        search = GridSearchCV(pipeline, {"manytoone__learning_rate": [0.0, 0.02]}, cv=2, error_score="raise")
        assert search.fit(X, y, sample_weight=weights).best_index_ == 1 and search.best_score_ > 0.85


def test_tables_in_and_out():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) + 7, list("abc"))
    model = clone(pyrnn.ManyToOne(hidden_size=2, epochs=1).set_output(transform="pandas"))
    features = model.fit_transform(X, X.a > 0)
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (3, list("abc"))
    assert features.index.equals(X.index) and features.columns.tolist() == model.get_feature_names_out().tolist()
    assert_same(features.to_numpy(), model.set_output(transform="default").transform(X))


def test_multilabel_cross_validation_with_a_label_in_one_fold_only():
    kind, options, make = JOBS["one-flags"]
    X, y = make(600)
    y[0] = ["only here"]
    scores = cross_val_score(kind(**SMALL, **options), X, y, cv=2, error_score="raise")
    assert 0.9 < scores[0] <= 299 / 300 and scores[1] > 0.9
    table = np.array([[letter in labels for letter in "abc"] for labels in y])
    assert (
        cross_val_score(kind(**SMALL, **options), X, table, cv=2, scoring="roc_auc", error_score="raise").min() > 0.95
    )

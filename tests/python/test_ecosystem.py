"""scikit-learn's tools really work on the models."""

import copy
import inspect
import pickle

import joblib
import numpy as np
import pytest
from helpers import assert_same
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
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

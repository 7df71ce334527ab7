"""scikit-learn's conventions, without importing scikit-learn until it asks."""

import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import Any, Self, cast

import numpy as np

from pyrnn import checks
from pyrnn.native import Array

ROUTED_METHODS = ("fit", "partial_fit", "predict", "score")
DATA_ARGUMENTS = ("X", "y", "text", "series")  # all others are metadata


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`. As an AttributeError, it makes `hasattr(model, "classes_")` false."""

    def __new__(cls, *message: Any) -> NotFittedError:
        """Where scikit-learn is in use, it is also scikit-learn's own."""
        return super().__new__(_also_scikit_learns() if "sklearn.exceptions" in sys.modules else cls, *message)

    def __reduce__(self) -> Any:
        return NotFittedError, self.args


@cache
def _also_scikit_learns() -> type[NotFittedError]:
    return type("NotFittedError", (NotFittedError, sys.modules["sklearn.exceptions"].NotFittedError), {})


class UnavailableError(ValueError, AttributeError):
    """The model has no such method under its options, so `hasattr` is false."""


def for_classes[MethodT](method: MethodT) -> MethodT:
    """Hides a method from a regression, since scikit-learn takes its presence to mean that it works."""
    return cast(MethodT, _ForClasses(method))


class _ForClasses:
    def __init__(self, method: Any) -> None:
        self.method = method

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if getattr(model, "task", None) == "regression":
            raise UnavailableError("a regression has no probabilities; call predict")
        return self.method.__get__(model, owner)


def _shown(value: Any) -> str:
    is_large = isinstance(value, Mapping) and len(value) > 20  # such as pretrained vectors
    return f"<{len(value)} entries>" if is_large else repr(value)


class Estimator:
    """The constructor only stores its keyword arguments, and what is learned ends in an underscore."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options, by name.

        Args:
            deep: Is there for scikit-learn, and changes nothing.

        Example:
            >>> pyrnn.ManyToOne(cell="gru").get_params()["cell"]
            'gru'
        """
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change options for the next `fit`, and return the model.

        Args:
            **params: Any of the constructor's arguments. `fit` checks their values.

        Example:
            >>> pyrnn.ManyToOne().set_params(hidden_size=8)
            ManyToOne(hidden_size=8)
        """
        if unknown := params.keys() - self._defaults():
            raise ValueError(
                f"{type(self).__name__} has no option {sorted(unknown)}; it has {sorted(self._defaults())}"
            )
        vars(self).update(params)
        return self

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container of `transform`'s features, and return the model. Sequences of features stay arrays.

        Args:
            transform: "pandas" or "polars" for a data frame, "default" for an array, or None to change nothing.

        Example:
            >>> model = pyrnn.ManyToOne(hidden_size=1, epochs=1).set_output(transform="pandas")
            >>> model.fit_transform(np.ones((2, 5, 3)), [0, 1]).columns.tolist()
            ['manytoone0', 'manytoone1']
        """
        if transform is not None:
            form = checks.choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": form}  # the name that `clone` copies
        return self

    def get_metadata_routing(self) -> Any:
        """What the model asks of scikit-learn's metadata routing, as a `MetadataRequest`.

        Example:
            >>> model = pyrnn.ManyToOne().set_fit_request(sample_weight=True)
            >>> model.get_metadata_routing().fit.requests["sample_weight"]
            True
        """
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if "_metadata_request" in vars(self):
            return get_routing_for_object(self._metadata_request)  # a copy
        request = MetadataRequest(owner=type(self).__name__)
        for method in ROUTED_METHODS:
            for name in self._metadata_of(method):
                getattr(request, method).add_request(param=name, alias=None)
        return request

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Ask scikit-learn to route metadata to `fit`, and return the model.

        Args:
            **requests: For an argument of `fit`, True to have it routed, False not to, None to make passing it an
                error, or the name under which the caller passes it.

        Example:
            >>> pyrnn.ManyToOne().set_fit_request(sample_weight=True)
            ManyToOne()
        """
        return self._request("fit", requests)

    def set_partial_fit_request(self, **requests: bool | str | None) -> Self:
        """Ask scikit-learn to route metadata to `partial_fit`, and return the model.

        Args:
            **requests: For arguments of `partial_fit`, as in `set_fit_request`.

        Example:
            >>> pyrnn.ManyToOne().set_partial_fit_request(classes=True)
            ManyToOne()
        """
        return self._request("partial_fit", requests)

    def set_predict_request(self, **requests: bool | str | None) -> Self:
        """Ask scikit-learn to route metadata to `predict`, and return the model.

        Args:
            **requests: For arguments of `predict`, as in `set_fit_request`.

        Example:
            >>> pyrnn.Seq2Seq().set_predict_request(beam_size=True)
            Seq2Seq()
        """
        return self._request("predict", requests)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Ask scikit-learn to route metadata to `score`, and return the model.

        Args:
            **requests: For arguments of `score`, as in `set_fit_request`.

        Example:
            >>> pyrnn.ManyToOne().set_score_request(sample_weight=True)
            ManyToOne()
        """
        return self._request("score", requests)

    def __repr__(self) -> str:
        shown = {name: _shown(getattr(self, name)) for name in self._defaults()}
        changed = [
            f"{name}={shown[name]}" for name, default in self._defaults().items() if shown[name] != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags, TransformerTags

        kind, task = self._estimator_type, getattr(self, "task", None)
        return Tags(
            estimator_type=kind,
            target_tags=TargetTags(required=task is not None, multi_output=task != "classification"),
            classifier_tags=ClassifierTags(multi_label=task == "multilabel") if kind == "classifier" else None,
            regressor_tags=RegressorTags() if kind == "regressor" else None,
            transformer_tags=TransformerTags(preserves_dtype=[]) if hasattr(self, "transform") else None,
            input_tags=InputTags(three_d_array=True, string=True),
        )

    @property
    def _estimator_type(self) -> str | None:
        """None where y holds sequences: scikit-learn would try to stratify a classifier's folds by them."""
        return None

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in checks.signature_of(cls).parameters.items()}

    def _metadata_of(self, method: str) -> list[str]:
        arguments = checks.signature_of(getattr(self, method)).parameters if hasattr(self, method) else ()
        return [name for name in arguments if name not in DATA_ARGUMENTS]

    def _request(self, method: str, requests: dict[str, Any]) -> Self:
        if unknown := requests.keys() - self._metadata_of(method):
            raise TypeError(f"{method} takes no {sorted(unknown)}; it takes {self._metadata_of(method)}")
        request = self.get_metadata_routing()
        for name, alias in requests.items():
            getattr(request, method).add_request(param=name, alias=alias)
        self._metadata_request: Any = request  # the name that `clone` copies
        return self

    def _feature_names(self, count: int) -> Array:
        return np.array([f"{type(self).__name__.lower()}{i}" for i in range(count)], object)

    def _in_output_form(self, features: Any, X: Any) -> Any:
        """`features` as `set_output` or scikit-learn's configuration asks. Sequences do not fit a data frame."""
        configured = sys.modules["sklearn"].get_config()["transform_output"] if "sklearn" in sys.modules else "default"
        form = getattr(self, "_sklearn_output_config", {}).get("transform", configured)
        if form == "default" or getattr(features, "ndim", None) != 2:
            return features
        names = list(self._feature_names(features.shape[1]))
        if form == "polars":
            return import_module("polars").DataFrame(features, schema=names, orient="row")
        return import_module("pandas").DataFrame(features, index=X.index if hasattr(X, "iloc") else None, columns=names)

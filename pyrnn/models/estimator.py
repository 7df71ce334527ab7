"""scikit-learn's conventions, without importing scikit-learn until it asks."""

from __future__ import annotations

import inspect
from typing import Any, TypeVar

EstimatorT = TypeVar("EstimatorT", bound="Estimator")


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`. As an AttributeError, it makes `hasattr(model, "classes_")` false."""


class Estimator:
    """The constructor only stores its keyword arguments, and what is learned ends in an underscore."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self: EstimatorT, **params: Any) -> EstimatorT:
        if unknown := params.keys() - self._defaults():
            raise ValueError(
                f"{type(self).__name__} has no option {sorted(unknown)}; it has {sorted(self._defaults())}"
            )
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        shown = {name: repr(getattr(self, name)) for name in self._defaults()}
        changed = [
            f"{name}={shown[name]}" for name, default in self._defaults().items() if shown[name] != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        kind = self._estimator_type
        return Tags(
            estimator_type=kind,
            target_tags=TargetTags(required=kind is not None, multi_output=True),
            classifier_tags=ClassifierTags(multi_label=True) if kind == "classifier" else None,
            regressor_tags=RegressorTags() if kind == "regressor" else None,
            input_tags=InputTags(three_d_array=True, string=True),
        )

    @property
    def _estimator_type(self) -> str | None:
        """None where y holds sequences: scikit-learn would try to stratify a classifier's folds by them."""
        return None

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: p.default for name, p in inspect.signature(cls).parameters.items()}

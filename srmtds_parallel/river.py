"""The River adapter."""

from typing import Any

try:
    from river import base
except ImportError as error:
    raise ImportError("this adapter needs River: install the `river` extra") from error

from ._adapters import constructor, settings_of
from .model.api import Model

__all__ = ["SRMTDSClassifier"]


class SRMTDSClassifier(base.MiniBatchClassifier):  # type: ignore[misc]
    """An ensemble of semi-random decision trees (Hu, Li, Wu and Wu, 2007).

    Takes the learner's settings and `nominal` keys. Text values are categories, and a key that is
    absent is missing.

    >>> model = SRMTDSClassifier(trees=3)
    >>> for sky, plan in [("sun", "out"), ("rain", "in")] * 9:
    ...     model.learn_one({"sky": sky}, plan)
    >>> model.predict_one({"sky": "rain"})
    'in'
    """

    __init__ = constructor()
    _model: Model | None = None
    _labels: dict[Any, int]  # The model sees their places here, so any kind of label will do.

    @property
    def _multiclass(self) -> bool:
        return True

    def _started(self) -> Model:
        if self._model is None:
            self._model, self._labels = Model(**settings_of(self)), {}
        self._model._frames.needs_every_column = False
        return self._model

    def _code(self, label: Any) -> int:
        return self._labels.setdefault(label, len(self._labels))

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        self._started().learn([x], [self._code(y)])

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        """Empty before any learning."""
        if self._model is None:
            return {}
        return dict(zip(self._labels, self._model.predict_proba([x])[0].tolist(), strict=False))

    def learn_many(self, X: Any, y: Any) -> None:
        self._started().learn(X, [self._code(label) for label in y])

    def predict_proba_many(self, X: Any) -> Any:
        import pandas

        index = getattr(X, "index", None)
        if self._model is None:
            return pandas.DataFrame(index=index)
        return pandas.DataFrame(self._started().predict_proba(X), index, list(self._labels))

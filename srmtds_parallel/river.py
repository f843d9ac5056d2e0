"""The River adapter."""

from typing import Any

try:
    from river import base
except ImportError as error:
    raise ImportError("this adapter needs River: install the `river` extra") from error

from ._adapters import constructor, settings_of
from .model.api import Model
from .model.single import RowByRow, is_possible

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
    _quick: RowByRow | None = None
    _labels: dict[Any, int]  # The model sees their places here, so any kind of label will do.

    @property
    def _multiclass(self) -> bool:
        return True

    def _started(self) -> Model:
        if self._model is None:
            self._model, self._labels = Model(target="(y)", **settings_of(self)), {}
        self._model._frames.needs_every_column = False
        return self._model

    def _learn(self, rows: Any, labels: Any) -> None:
        model, known = self._started(), self._labels
        codes = {
            label: len(known) + at
            for at, label in enumerate(dict.fromkeys(y for y in labels if y not in known))
        }
        self._quick = None
        model.learn(rows, [known.get(label, codes.get(label)) for label in labels])
        known |= codes

    def _quickly(self) -> RowByRow | None:
        if self._quick is None and self._model and is_possible(self._model._ensemble):
            self._quick = RowByRow(self._model._ensemble)
        return self._quick

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        quick = self._quick or self._quickly()
        if not (quick and y in self._labels and quick.learn(x, self._labels[y])):
            self._learn([x], [y])

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        """Empty before any learning."""
        if self._model is None:
            return {}
        quick = self._quick or self._quickly()
        shares = (quick and quick.predict(x)) or self._started().predict_proba([x])[0].tolist()
        return dict(zip(self._labels, shares, strict=False))

    def predict_one(self, x: dict[Any, Any], **options: Any) -> Any:
        if self._quick and (shares := self._quick.predict(x)):
            return [*self._labels][shares.index(max(shares))]
        return super().predict_one(x, **options)

    def learn_many(self, X: Any, y: Any) -> None:
        self._learn(X, list(y))

    def predict_proba_many(self, X: Any) -> Any:
        import pandas

        index = getattr(X, "index", None)
        if self._model is None:
            return pandas.DataFrame(index=index)
        return pandas.DataFrame(self._started().predict_proba(X), index, list(self._labels))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_quick"}

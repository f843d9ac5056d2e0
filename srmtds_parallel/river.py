"""The River adapters."""

import functools
import logging
import math
from collections.abc import Mapping
from itertools import islice
from types import MappingProxyType
from typing import Any, Self

import numpy as np

try:
    from river import base
except ImportError as error:
    raise ImportError("this adapter needs River: install the `river` extra") from error

from .errors import InputError
from .model import adapters, questions
from .model.adapters import Path, constructor, plain_state, set_state, settings_of
from .model.local import LocalModel
from .model.questions import Questions
from .notices import to_log
from .registry import CLASSIFICATION, REGRESSION, TASKS
from .settings import Settings
from .streams.columns.objects import is_missing
from .streams.frames import Matching
from .streams.rows import LOOKS_CONTINUOUS
from .streams.values import looks_continuous
from .support import Array
from .support.locks import lock_of

__all__ = ["SRMTDSClassifier", "SRMTDSRegressor"]


def _index_of(X: Any) -> Any:
    return None if isinstance(X, list | tuple) else getattr(X, "index", None)


class _Estimator(base.Estimator):  # type: ignore[misc]
    _task: str
    _model: LocalModel | None = None

    def _new_model(self) -> LocalModel:
        return LocalModel.new(1, settings_of(self) | {"target": "(y)"})

    def __setstate__(self, state: dict[str, Any]) -> None:
        set_state(self, state, was_live=True)
        if "_questions" in state:
            self._questions = Questions(dict(state["_questions"]))

    @functools.cached_property
    def _questions(self) -> Questions:
        return Questions()

    @property
    def _has_two_votes(self) -> bool:
        own = TASKS[self._task].learners.get(str(self.learner).lower())
        return own is not None and "vote" in own.uses

    def _ask(self, rows: Any) -> Array | None:
        """Predict rows, and remember them. None before any learning."""
        model = self._model if self._model and self._model.n_rows else None
        may_learn = self._has_two_votes and not (model and model.is_export)
        if not may_learn or (digests := questions.digests_of(rows)) is None:
            return model.frozen().predict(rows, Matching.ANY_NAMES) if model else None
        predictions, contexts = None, [b""] * len(digests)
        if model:
            frozen = model.frozen(keeps_context=True)
            context = frozen.context_of(
                batch := frozen.ask(rows, Matching.ANY_NAMES, refuses=False)
            )
            predictions, contexts = context.predictions, frozen.packed(context, batch)
        self._questions.remember(digests, contexts)
        return predictions

    def _ask_one(self, row: Any) -> list[float]:
        """As `_ask`, but empty before any learning."""
        fast = (model := self._model) and model.dict_rows()
        if not (fast and (answer := fast.ask(row))):
            return [] if (found := self._ask([row])) is None else found[0].tolist()
        predictions, context = answer
        if context is not None:
            self._questions.remember_one(row, context)
        return predictions

    def _teach_one(self, row: Any, label: Any) -> bool:
        """Learn a row in the fast way, with a class's code or a number; or return False."""
        if (model := self._model) is None or not isinstance(row, dict):
            return False
        context, digest = self._questions.find_one(row)
        if is_learned := model.learn_dict(row, label, context):
            self._questions.forget_one(digest)
        return is_learned

    def _teach(self, model: LocalModel, rows: Any, labels: list[Any]) -> None:
        asked = self._questions.contexts
        digests = (asked and questions.digests_of(rows)) or []
        contexts = list(map(asked.get, digests))
        is_late = any(context is not None for context in contexts)
        model.learn(rows, labels, None, Matching.ANY_NAMES, contexts=contexts if is_late else None)
        for digest in digests:
            asked.pop(digest, None)

    def _as_rows(self, X: Any) -> Any:
        """A sparse frame of tokens as dicts, which may have any number of keys."""
        is_sparse_frame = hasattr(X, "sparse") and X.ndim == 2
        if not is_sparse_frame or not Settings.of(settings_of(self)).description.reads_events:
            return X
        import pandas

        are_counts = (
            kind.kind in "iuf" and (pandas.isna(kind.fill_value) or kind.fill_value == 0)
            for kind in X.dtypes
        )
        if not all(are_counts):
            return X
        rows: list[dict[Any, Any]] = [{} for _ in range(len(X))]
        for name, column in X.items():
            places, values = column.array.sp_index.indices, column.array.sp_values.tolist()
            for row, value in zip(places, values, strict=True):
                rows[row][name] = value
        return rows or X

    def __getstate__(self) -> dict[str, Any]:
        with lock_of(self):
            state = plain_state(self.__dict__)
            asked = state.pop("_questions", Questions()).contexts
            return state | ({"_questions": dict(asked)} if asked else {})

    def clone(self, *arguments: Any, **options: Any) -> Any:
        with lock_of(self):
            return super().clone(*arguments, **options)

    def save(self, path: Path) -> None:
        """Write a model file, which the command line and `Model` read too."""
        with lock_of(self):
            model = self._model or self._new_model()
            adapters.save(model, path, list(vars(self).get("_labels", ())))

    @classmethod
    def load(cls, path: Path, *, vote: str | None = None) -> Self:
        """An estimator that goes on from a model file."""
        arguments, model, labels = adapters.load(path, cls._task, vote)
        estimator = cls(**arguments)
        estimator._model = model
        if labels:
            estimator._labels = labels
        return estimator


class SRMTDSClassifier(_Estimator, base.MiniBatchClassifier):  # type: ignore[misc]
    """An ensemble of semi-random decision trees (Hu, Li, Wu and Wu, 2007).

    Takes the learner's settings and `nominal`, `datetime`, `text` and `hashed` keys. A key that is
    absent is missing. Threads may share it.

    >>> model = SRMTDSClassifier(trees=3)
    >>> for sky, plan in [("sun", "out"), ("rain", "in")] * 9:
    ...     model.learn_one({"sky": sky}, plan)
    >>> model.predict_one({"sky": "rain"})
    'in'
    """

    __init__ = constructor(CLASSIFICATION.name)
    _task = CLASSIFICATION.name
    # The code of each. Those from the model's `n_classes` on are left over from a call that was
    # refused or interrupted.
    _labels: Mapping[Any, int] = MappingProxyType({})

    @property
    def _multiclass(self) -> bool:
        return True

    def _learn(self, rows: Any, labels: list[Any]) -> None:
        if (model := self._model) is not None:
            model.refuse_if_busy()
        if model is None or not model.n_classes:
            model = self._new_model()
        codes = dict(islice(self._labels.items(), model.n_classes))
        try:
            coded = [None if is_missing(y) else codes.setdefault(y, len(codes)) for y in labels]
        except TypeError as error:
            raise InputError(f"a label must be a value that can be a dict's key: {error}") from None
        if len(codes) > model.n_classes:
            names = list(map(str, codes))
            if looks_continuous(names) and not looks_continuous(names[: model.n_classes]):
                to_log(logging.WARNING, f"the target {LOOKS_CONTINUOUS}")
        self.__dict__.update(_model=model, _labels=codes)
        self._teach(model, rows, coded)

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        with lock_of(self):
            try:
                code = self._labels.get(y)
            except TypeError:  # The usual way says why.
                code = None
            if code is None or not self._teach_one(x, code):
                self._learn([x], [y])

    def predict_proba_one(self, x: dict[Any, Any], **_: Any) -> dict[Any, float]:
        """Each class's probability; empty before any learning."""
        with lock_of(self):
            # Passing `strict` is slow, and this runs for every row.
            return dict(zip(self._labels, self._ask_one(x)))  # noqa: B905

    def predict_one(self, x: dict[Any, Any], **_: Any) -> Any:
        with lock_of(self):
            found = self._ask_one(x)
            return [*self._labels][found.index(max(found))] if found else None

    def learn_many(self, X: Any, y: Any) -> None:
        with lock_of(self):
            self._learn(self._as_rows(X), list(y))

    def predict_proba_many(self, X: Any) -> Any:
        import pandas

        index = _index_of(X)
        with lock_of(self):
            if (probabilities := self._ask(self._as_rows(X))) is None:
                return pandas.DataFrame(index=index)
            return pandas.DataFrame(
                probabilities, index, list(self._labels)[: probabilities.shape[1]]
            )


class SRMTDSRegressor(_Estimator, base.MiniBatchRegressor):  # type: ignore[misc]
    """Gradient boosters of semi-random trees that predict a number.

    Takes the settings of its learner, and otherwise the same arguments as the classifier. It
    predicts 0 before any learning, as River's own regressors do.

    >>> model = SRMTDSRegressor()
    >>> for sky, sales in [("sun", 30), ("rain", 10)] * 99:
    ...     model.learn_one({"sky": sky}, sales)
    >>> round(model.predict_one({"sky": "sun"}))
    30
    """

    __init__ = constructor(REGRESSION.name)
    _task = REGRESSION.name

    def _learn(self, rows: Any, targets: list[Any]) -> None:
        with lock_of(self):
            if self._model is not None:
                self._model.refuse_if_busy()
            if self._model is None or not self._model.n_rows:
                self._model = self._new_model()
            self._teach(self._model, rows, targets)

    def _predicted(self, rows: Any) -> list[float]:
        with lock_of(self):
            found = self._ask(rows)
            return [0.0] * len(rows) if found is None else np.nan_to_num(found[:, 0]).tolist()

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        with lock_of(self):
            if not self._teach_one(x, y):
                self._learn([x], [y])

    def learn_many(self, X: Any, y: Any) -> None:
        self._learn(self._as_rows(X), list(y))

    def predict_one(self, x: dict[Any, Any]) -> float:
        with lock_of(self):
            [found, *_] = self._ask_one(x) or [0.0]
        return found if math.isfinite(found) else float(np.nan_to_num(found))

    def predict_quantiles_one(self, x: dict[Any, Any]) -> dict[float, float]:
        """By each of the model's `quantiles`. They are NaN before any learning."""
        with lock_of(self):
            model = self._model or self._new_model()
            levels = model.quantiles(None)
            frozen = model.frozen(quantiles=levels)
            [found] = frozen.answers(frozen.ask([x], Matching.ANY_NAMES, refuses=False))
        return dict(zip(levels, found[1:].tolist(), strict=True))

    def predict_many(self, X: Any) -> Any:
        import pandas

        return pandas.Series(self._predicted(self._as_rows(X)), _index_of(X), float)

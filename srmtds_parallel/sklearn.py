"""The scikit-learn adapters."""

from typing import Any, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import assert_all_finite, check_random_state
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import (
        _check_sample_weight,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise ImportError("this adapter needs scikit-learn: install the `sklearn` extra") from error

from .errors import InputError
from .model import adapters
from .model.adapters import Path, constructor, plain_state, set_state, settings_of
from .model.frozen import FrozenModel
from .model.local import LocalModel
from .registry import CLASSIFICATION, REGRESSION
from .streams.columns import is_numbered
from .streams.frames import Matching, without_mask
from .support import Array, usable_cpus
from .support.locks import lock_of
from .support.signals import DeferredSignals

__all__ = ["SRMTDSClassifier", "SRMTDSRegressor"]

_FITTED = (
    "classes_",
    "n_features_in_",
    "feature_names_in_",
    "_labels",
    "_seed",
    "_model",
    "_is_loaded",
)


def _taken(X: Any, rows: Array) -> Any:
    return X.take(rows) if hasattr(X, "take") and hasattr(X, "columns") else X[rows]


class _Estimator(BaseEstimator):  # type: ignore[misc]
    __setstate__ = set_state
    _task: str
    _model: LocalModel
    _is_loaded = False

    @property
    def _matching(self) -> Matching:
        """A file's model may have columns that it does not use, so a frame is matched by name."""
        return Matching.ALL_NAMES if self._is_loaded else Matching.POSITION

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        with lock_of(self):
            return plain_state(super().__getstate__())

    def _rows(self, X: Any, reset: bool) -> Any:
        """Checked as scikit-learn does, but with a frame's own types kept."""
        if hasattr(X, "columns") and self._is_loaded:
            return X
        if hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        X = without_mask(X) if np.ma.isMaskedArray(X) else X
        is_list = isinstance(X, list | tuple)
        checks = {"dtype": object if is_list else None, "ensure_all_finite": False}
        return validate_data(self, X, reset=reset, accept_sparse="csr", **checks)

    def _to_predict(self, X: Any, level: float | None = None) -> tuple[FrozenModel, Any, Matching]:
        """What a prediction needs, so that it can go on without the lock."""
        check_is_fitted(self, "_model")
        return self._model.frozen(level=level), self._rows(X, reset=False), self._matching

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn afresh. The rows are mixed first, since a table may well be sorted.

        Only a log with entities keeps its order, for their history.
        A call that is refused or interrupted keeps the earlier fit.
        """
        with lock_of(self):
            draft = self._draft()
            draft.__dict__.pop("_model", None)
            draft.__dict__.pop("_is_loaded", None)
            X, y = draft._prepare(X, y, None)
            order, weights = np.arange(y.size), draft._weights(y, sample_weight)
            if not (hasattr(X, "columns") and draft._model.is_log(lambda n: _taken(X, order[:n]))):
                order = np.random.default_rng(draft._seed).permutation(y.size)
            rows, weights = _taken(X, order), None if weights is None else weights[order]
            draft._model.learn(rows, y[order], weights, Matching.POSITION, adds_note=False)
            self._adopt(draft)
        return self

    def _learn_more(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        with lock_of(self):
            before, draft = self._draft(), self._draft()
            X, y = draft._prepare(X, y, classes)
            weights = draft._weights(y, sample_weight, may_skip_all=True)
            n_rows = draft._model.n_rows
            try:
                self._adopt(draft)
                draft._model.learn(X, y, weights, self._matching)
            except BaseException:
                if draft._model.n_rows == n_rows:
                    self._adopt(before)
                raise
        return self

    def _draft(self) -> Self:
        """A copy that shares the model. Checking input sets attributes, and may then refuse it."""
        draft = object.__new__(type(self))
        draft.__dict__.update(self.__dict__)
        return draft

    def _adopt(self, draft: Self) -> None:
        with DeferredSignals():
            for name in _FITTED:
                if name in draft.__dict__:
                    setattr(self, name, getattr(draft, name))
                else:
                    self.__dict__.pop(name, None)

    def _prepare(self, X: Any, y: Any, classes: Any) -> tuple[Any, Array]:
        """The rows, and the labels as the model takes them."""
        if y is None:
            raise ValueError("this estimator requires y to be passed, but the target y is None")
        is_first = not hasattr(self, "_model")
        X, y = self._rows(X, reset=is_first), column_or_1d(y, warn=True)
        y = self._checked(y)
        if X.shape[0] != y.size or not y.size:
            raise ValueError(f"X has {X.shape[0]} rows and y has {y.size} labels")
        if is_first:
            self._begin()
        return X, self._encoded(y, classes, is_first)

    def _checked(self, y: Array) -> Array:
        raise NotImplementedError

    def _encoded(self, y: Array, classes: Any, is_first: bool) -> Array:
        return y

    def _weights(self, labels: Array, given: Any, may_skip_all: bool = False) -> Array | None:
        if may_skip_all and given is not None and np.all(np.asarray(given) == 0):
            return np.zeros(np.shape(given))
        return None if given is None else np.asarray(_check_sample_weight(given, labels))

    def _begin(self) -> None:
        settings, state, n_jobs = settings_of(self), self.random_state, self.n_jobs or 1
        if state is not None:
            is_number = isinstance(state, int | np.integer)
            settings["seed"] = state if is_number else check_random_state(state).randint(2**31)
        if isinstance(settings.get("class_weight"), dict):
            settings["class_weight"] = None
        threads = n_jobs if n_jobs > 0 else max(1, usable_cpus() + 1 + n_jobs)
        self._model, self._seed = LocalModel.new(threads, settings), settings["seed"]

    @property
    def feature_importances_(self) -> Array:
        with lock_of(self):
            check_is_fitted(self, "_model")
            shares = self._model.importance()
            names = self._model.inputs[: self.n_features_in_]
        return np.array([shares.get(name, 0.0) for name in names])

    def _explained(self, X: Any, positive: Any, return_base: bool) -> Array | tuple[Array, Array]:
        with lock_of(self):
            check_is_fitted(self, "_model")
            rows = self._rows(X, reset=False)
            bases, effects, _ = self._model.explain(rows, positive, self._matching)
            places = {name: at for at, name in enumerate(self._model.attributes)}
            names = self._model.inputs[: self.n_features_in_]
        with_unused = np.pad(effects, ((0, 0), (0, 1)))
        effects = with_unused[:, [places.get(name, -1) for name in names]]
        return (effects, bases) if return_base else effects

    def save(self, path: Path) -> None:
        """Write a model file, which the command line and `Model` read too."""
        with lock_of(self):
            check_is_fitted(self, "_model")
            adapters.save(self._model, path, list(vars(self).get("_labels", ())))

    @classmethod
    def load(cls, path: Path, *, vote: str | None = None) -> Self:
        """A fitted estimator from a model file. It matches a frame's columns by name."""
        arguments, model, labels = adapters.load(path, cls._task, vote)
        if not model.n_rows:
            raise InputError(f"{path} has not learned any rows")
        estimator = cls(**arguments)
        estimator._is_loaded = True
        estimator._model, estimator._seed = model, arguments["seed"]
        estimator.n_features_in_ = len(model.inputs)
        if not all(map(is_numbered, model.inputs)):
            estimator.feature_names_in_ = np.array(model.inputs, object)
        if labels:
            kinds = set(map(type, labels))
            if len(kinds) > 1 or any(isinstance(x, float) and x % 1 for x in labels):
                raise InputError(f"{path} has classes that scikit-learn refuses; use Model.load")
            estimator._labels, estimator.classes_ = labels, np.unique(list(labels))
        return estimator


class SRMTDSClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Gradient boosting of semi-random trees; `learner="srmtds"` is Hu, Li, Wu and Wu's (2007).

    Takes the learner's settings, `nominal`, `datetime`, `text` and `hashed` columns, `n_jobs`
    threads, and `random_state` as another way to give `seed`. Text columns and missing values need
    no preparation. Threads may share it.

    >>> X, y = [["sun", 20], ["rain", None]] * 9, ["out", "in"] * 9
    >>> SRMTDSClassifier(trees=3).fit(X, y).predict([["rain", 20]]).tolist()
    ['in']
    """

    __init__ = constructor(CLASSIFICATION.name, n_jobs=None, random_state=None)
    _task = CLASSIFICATION.name
    classes_: Array
    _labels: dict[Any, int]  # The code of each.

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows, in order. `classes` is optional: new ones may come at any time."""
        return self._learn_more(X, y, classes, sample_weight)

    def _checked(self, y: Array) -> Array:
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        return y

    def _encoded(self, y: Array, classes: Any, is_first: bool) -> Array:
        earlier = [] if is_first else [self.classes_]
        self.classes_ = unique_labels(y, *earlier, *([] if classes is None else [classes]))
        distinct, inverse = np.unique(y, return_inverse=True)
        self._labels = {} if is_first else dict(self._labels)
        codes = [self._labels.setdefault(label, len(self._labels)) for label in distinct.tolist()]
        encoded: Array = np.array(codes)[inverse]
        return encoded

    def _weights(self, labels: Array, given: Any, may_skip_all: bool = False) -> Array | None:
        weights = super()._weights(labels, given, may_skip_all)
        if isinstance(self.class_weight, dict) and (weights is None or weights.any()):
            by_code = np.array([self.class_weight.get(label, 1.0) for label in self._labels])
            weights = by_code[labels] * (1 if weights is None else weights)
        return weights

    def _probabilities(self, X: Any) -> tuple[Array, Array]:
        """The probabilities and their classes, since another thread may be adding classes."""
        with lock_of(self):
            frozen, rows, matching = self._to_predict(X)
            classes, labels = self.classes_, [*self._labels]
            columns = np.searchsorted(classes, [labels[code] for code in self._model.classes])
        known = frozen.predict(rows, matching)
        if not columns.size:  # No row has weighed anything yet.
            return np.full((len(known), classes.size), 1 / classes.size), classes
        probabilities = np.zeros((len(known), classes.size))
        probabilities[:, columns] = known
        return probabilities, classes

    def explain(
        self, X: Any, *, positive: Any = None, return_base: bool = False
    ) -> Array | tuple[Array, Array]:
        """Each column's effect, (rows, `n_features_in_`), on a class's probability.

        That is the `positive` class, or else each row's predicted one. A row's effects add up to
        the probability, less its base. With `return_base`, the result is the effects and the bases.
        """
        with lock_of(self):
            check_is_fitted(self, "_model")
            if positive is not None and positive not in self._labels:
                raise InputError(f"{positive!r} is not among the classes {self.classes_.tolist()}")
            code = None if positive is None else self._labels[positive]
        return self._explained(X, code, return_base)

    def predict_proba(self, X: Any) -> Array:
        return self._probabilities(X)[0]

    def predict(self, X: Any) -> Array:
        probabilities, classes = self._probabilities(X)
        labels: Array = classes[probabilities.argmax(axis=1)]
        return labels


class SRMTDSRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Gradient boosters of semi-random trees that predict a number.

    Takes the settings of its learner, and otherwise the same arguments as the classifier.

    >>> X, y = [["sun", 20], ["rain", None]] * 99, [30, 10] * 99
    >>> SRMTDSRegressor().fit(X, y).predict([["rain", None]]).round().tolist()
    [10.0]
    """

    __init__ = constructor(REGRESSION.name, n_jobs=None, random_state=None)
    _task = REGRESSION.name

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn more rows, in order."""
        return self._learn_more(X, y, None, sample_weight)

    def _checked(self, y: Array) -> Array:
        if y.dtype.kind in "mM":
            raise ValueError("y must be numbers, not times; convert it to seconds, for example")
        y = y.astype(np.float64)
        assert_all_finite(y, input_name="y")
        return y

    def _predicted(self, X: Any, level: float | None) -> Array:
        with lock_of(self):
            frozen, rows, matching = self._to_predict(X, level)
        return frozen.predict(rows, matching)

    def predict(self, X: Any) -> Array:
        return self._predicted(X, None)[:, 0]

    def explain(self, X: Any, *, return_base: bool = False) -> Array | tuple[Array, Array]:
        """Each column's effect, (rows, `n_features_in_`). They add up to the number, less a base.

        With `return_base`, the result is the effects and the bases.
        """
        return self._explained(X, None, return_base)

    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """An array (rows, 2) of bounds that hold about `level` of the targets."""
        return self._predicted(X, level or 0)[:, 1:]

    def predict_quantiles(self, X: Any, quantiles: Any = None) -> Array:
        """An array (rows, quantiles), in rising order: the model's own, or those named."""
        with lock_of(self):
            check_is_fitted(self, "_model")
            frozen = self._model.frozen(quantiles=self._model.quantiles(quantiles))
            rows = self._rows(X, reset=False)
        return frozen.predict(rows, self._matching)[:, 1:]

"""A short way for dict rows that bring nothing new, with exactly the usual way's results."""

import math
import operator
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..streams.frames import column_name
from ..streams.names import category, key
from ..trees import single
from ..trees.layout import UNIT
from .ensemble import Ensemble
from .learners import learner_named

_KERNELS = {"srmtds": single.through_srmtds, "adaptive": single.through_adaptive}


def is_possible(ensemble: Ensemble) -> bool:
    settings, d = ensemble.settings, ensemble.binner.layout.nominal.size
    is_plain = settings.learner in _KERNELS and not (settings.class_weight or settings.missing)
    return is_plain and 0 < d == len(ensemble.schema.attributes)


class RowByRow:
    """Valid until the ensemble next learns by any other way. Its trees must be in one thread."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._settings, self._grove = ensemble.settings, ensemble.pool.backend.job  # type: ignore[attr-defined]
        self._desk = single.new_desk(
            ensemble.binner, self._grove.work, ensemble.weights, ensemble.vote_rate
        )
        self._desk.features.rows.units[0] = UNIT
        self._parcel = np.zeros((1 + self._settings.trees, single.PLACE_BYTES // 8), np.uint64)
        for place, item in zip(self._parcel, [self._desk, *self._grove.trees], strict=True):
            single.pack(place, item)
        self._kernel, self._vote = _KERNELS[self._settings.learner], self._desk.vote[0]
        attributes = ensemble.schema.attributes
        self._places = {key(attribute.name): at for at, attribute in enumerate(attributes)}
        self._codes = [attribute.categories for attribute in attributes]
        self._nominal = [(at, codes.numbers) for at, codes in enumerate(self._codes) if codes]
        self._pack = struct.Struct(f"{len(attributes)}d").pack_into
        self._values = self._desk.features.rows.values.data
        self._take: Any = None  # Fetches a full row's values, in the attributes' order.

    def learn(self, row: Mapping[Any, Any], label: int) -> bool:
        """False if the row must go the usual way. `label` is the code of a known class."""
        if not self._load(row):
            return False
        stopped = self._kernel(self._parcel, label, -1)
        while stopped >= 0:
            trees, make_room = self._grove.trees, learner_named(self._settings.learner).make_room
            trees[stopped] = make_room(trees[stopped], self._settings.max_memory)
            single.pack(self._parcel[1 + stopped], trees[stopped])
            stopped = self._kernel(self._parcel, label, stopped)
        return stopped == single.DONE

    def predict(self, row: Mapping[Any, Any]) -> Any:
        """A list of probabilities, or None if the row must go the usual way."""
        if not self._load(row):
            return None
        self._kernel(self._parcel, -1, -1)
        return self._vote.tolist()

    def _load(self, row: Mapping[Any, Any]) -> bool:
        try:
            values = self._take(row)
            if self._nominal:
                values = list(values)
                for at, numbers in self._nominal:
                    values[at] = numbers[values[at]]
            if len(row) == len(values):
                self._pack(self._values, 0, *values)
                return True
        except (KeyError, TypeError, struct.error):
            pass
        return self._load_carefully(row)

    def _load_carefully(self, row: Mapping[Any, Any]) -> bool:
        values, keys = [math.nan] * len(self._codes), {}
        for name, value in row.items():
            at = self._places.get(key(column_name(name)))
            if at is None or not isinstance(value, str | float | int | None):
                return False
            keys[at], codes = name, self._codes[at]
            if value is None or value != value:
                continue
            code = value if codes is None else codes.numbers.get(category(str(value)))
            if code is None or isinstance(code, str):
                return False
            values[at] = code
        if len(keys) == len(values) > 1:
            self._take = operator.itemgetter(*(keys[at] for at in range(len(keys))))
        self._pack(self._values, 0, *values)
        return True

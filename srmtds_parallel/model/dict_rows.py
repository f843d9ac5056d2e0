"""A fast way for dict rows that bring nothing new, with exactly the usual way's results."""

import functools
import math
import operator
import struct
from collections.abc import Mapping
from typing import Any

from .._signals import DeferredSignals
from ..learners.single_row import NEEDS_REVIEW, NEEDS_ROOM, PREDICT, SingleRow
from ..streams.columns.naming import column_name
from ..streams.rows.schema import Schema
from ..streams.values import category


class DictRows:
    """Valid until the model next learns in any other way."""

    def __init__(self, single: SingleRow, schema: Schema) -> None:
        self._single, self._kernel, self._table = single, single.kernel, single.table
        self._n_classes, attributes = single.context.layout.n_classes, schema.attributes
        self._places = {attribute.name: at for at, attribute in enumerate(attributes)}
        self._codes = [attribute.categories for attribute in attributes]
        self._nominal = [(at, codes.numbers) for at, codes in enumerate(self._codes) if codes]
        pack_into = struct.Struct(f"{len(attributes)}d").pack_into
        self._write = functools.partial(pack_into, single.context.rows.values.data, 0)
        self._take: Any = None  # Fetches a full row's values, in the attributes' order.
        self._vote = single.context.vote[0].data
        self.is_in_use = False  # Then a signal handler that calls the model must go the usual way.

    def learn(self, row: Mapping[Any, Any], label: int) -> bool:
        """False if the row must go the usual way. `label` is the code of a class."""
        if label >= self._n_classes or self.is_in_use:
            return False
        try:
            self.is_in_use = True
            if not self._load(row):
                return False
            if (outcome := self._kernel(self._table, label)) == NEEDS_ROOM:
                self.finish()
            return outcome != NEEDS_REVIEW
        except BaseException:  # A signal may come just as the kernel asks for room.
            self.finish()
            raise
        finally:
            self.is_in_use = False

    def retire(self) -> None:
        """Send every later row the usual way, even from a caller that still holds this object."""
        self.is_in_use = True

    def finish(self) -> None:
        """See that all trees have learned the last row."""
        with DeferredSignals():
            self._single.finish()

    def predict(self, row: Mapping[Any, Any], as_probabilities: bool = False) -> Any:
        """The most likely class's code, or a list of probabilities; or None, for the usual way."""
        if self.is_in_use:
            return None
        try:
            self.is_in_use = True
            if not self._load(row):
                return None
            code = self._kernel(self._table, PREDICT)
            return self._vote.tolist() if as_probabilities else code
        finally:
            self.is_in_use = False

    def _load(self, row: Mapping[Any, Any]) -> bool:
        try:
            values = self._take(row)
            if self._nominal:
                values = list(values)
                for at, numbers in self._nominal:
                    values[at] = numbers[values[at]]
            if len(row) == len(values):
                self._write(*values)
                return True
        except (KeyError, TypeError, OverflowError, struct.error):
            pass
        return self._load_carefully(row)

    def _load_carefully(self, row: Mapping[Any, Any]) -> bool:
        values, keys = [math.nan] * len(self._codes), {}
        for name, value in row.items():
            at = self._places.get(name if type(name) is str else column_name(name))
            if at is None or at in keys or not isinstance(value, str | float | int | None):
                return False
            keys[at], codes = name, self._codes[at]
            if value is None or value != value:
                continue
            code = value if codes is None else codes.find(category(str(value)))
            if code is None or isinstance(code, str) or (type(code) is int and abs(code) > 2**53):
                return False
            values[at] = code
        if len(keys) == len(values) > 1:
            self._take = operator.itemgetter(*(keys[at] for at in range(len(keys))))
        self._write(*values)
        return True

"""What makes a small call fast: dict rows coded without Arrow, and one row's recorded calls."""

from typing import Any

from .._layer import InlineBackend
from .._types import Array
from ..streams.columns.nesting import Nesting
from ..streams.columns.plan import Plan
from ..streams.known_rows import KnownRows
from ..streams.rows.batch import Batch
from .ensemble import Ensemble
from .one_row import OneRow
from .voting import Wanted

_MOST_RECORDINGS = 8  # Each level of an interval has its own.


class FewRows:
    """Valid until the model learns. It changes nothing but scratch arrays."""

    def __init__(self, ensemble: Ensemble, backend: InlineBackend, plan: Plan) -> None:
        self._ensemble, self._backend, schema = ensemble, backend, ensemble.schema
        self.known = KnownRows(schema, plan, Nesting.of(ensemble.settings.ignore, schema))
        self._one_rows: dict[Wanted, OneRow] = {}

    def vote(self, batch: Batch, wanted: Wanted) -> Array:
        """On one row."""
        if wanted not in self._one_rows:
            if len(self._one_rows) == _MOST_RECORDINGS:
                self._one_rows.clear()
            self._one_rows[wanted] = OneRow(self._ensemble, self._backend, wanted)
        self._one_rows[wanted].answer(batch)
        return self._one_rows[wanted].vote.copy()

    def vote_on_plain_row(self, row: dict[Any, Any], wanted: Wanted) -> Array | None:
        """The shortest way, once `vote` has prepared it. None if the row cannot take it."""
        one = self._one_rows.get(wanted)
        if not (one and one.is_plain and self.known.is_all_plain):
            return None
        values = self.known.plain_values(row)
        return None if values is None else one.answer_values(values).copy()

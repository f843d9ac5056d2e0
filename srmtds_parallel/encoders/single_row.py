"""The features of one row at a time, as calls for a chain. They are those that a batch gets."""

from collections.abc import Collection
from functools import partial

import numpy as np

from .._compile import Call, kernel
from .._compile.links import gathering, unless_present
from ..streams.rows import DATETIME, HASHED, TEXT, EncodedBatch, Schema
from ..streams.rows.tokens import TokenSlots
from ..support import Array
from . import row_tokens, token_model
from .encoder import YOUNG_ROWS, FeatureEncoder
from .evidence import Evidence
from .features import (
    AS_IT_IS,
    ELAPSED,
    FIRST_DERIVED,
    FIRST_OUTPUT,
    LENGTH,
    TIME_PARTS,
    Feature,
    split_times,
)
from .row_tokens import TokenRows
from .token_model import Workspace, score_and_learn
from .token_table import TokenTable

_NO_TARGETS = np.zeros(0)


class RowEncoder:
    """Valid while the encoder gains no feature, and keeps its arrays.

    Every value that could be a feature has a place among the `cells`. The attributes come first.
    """

    def __init__(
        self, encoder: FeatureEncoder, schema: Schema, n_classes: int, clock: Array
    ) -> None:
        """`clock` is int64 (1,), and has the number of learned rows."""
        self._encoder, self._clock, attributes = encoder, clock, schema.attributes
        kinds, d = [attribute.event_kind for attribute in attributes], len(attributes)
        self._times, self._texts, self._hashed = (
            [at for at, own in enumerate(kinds) if own == kind] for kind in (DATETIME, TEXT, HASHED)
        )
        self._n_classes = max(2 if schema.has_numeric_target else n_classes, 1)
        self._sources = encoder.sources(schema, d)
        is_scored = self._sources["role"] != row_tokens.CONTEXT
        self._scored = self._sources["attribute"][is_scored].tolist()
        self.evidence = encoder.evidence.widened(max(self._scored, default=-1) + 1, self._n_classes)
        parts = token_model.outputs_in_use(self._n_classes)
        # The target encodings, in the order of a context's.
        self.encoded = [Feature(at, FIRST_OUTPUT + part) for at in self._scored for part in parts]
        derived = [feature for feature in encoder.features if feature.is_derived]
        every = [
            *(Feature(at, AS_IT_IS) for at in range(d)),
            *self.encoded,
            *(Feature(at, part) for at in self._times for part in TIME_PARTS),
            *(Feature(at, LENGTH) for at in self._texts),
            *derived,
        ]
        self.cells = np.full(len(every) + 1, np.nan)  # The last stays missing.
        self._places = {feature: place for place, feature in enumerate(every)}
        self.values, self.encodings = self.cells[:d, None], self.cells[d : d + len(self.encoded)]
        self._of_history = self.cells[len(every) - len(derived) : len(every)]
        self._history_places = np.array([x.part - FIRST_DERIVED for x in derived], np.intp)
        dated = encoder.dated(schema, None)
        unusable = {Feature(at, AS_IT_IS) for at, kind in enumerate(kinds) if kind}
        unusable |= {Feature(at, ELAPSED) for at in self._times if at not in dated}
        self._usable = {x: place for x, place in self._places.items() if x not in unusable}
        self.packed_values = self.values.reshape(-1).view(np.uint8).data
        self.tokens = TokenSlots(schema.event_places)

    def put(self, row: EncodedBatch) -> bool:
        """Take a row in. Returns False if it has too many tokens."""
        self.values[:] = row.values
        if self._history_places.size:
            history = row.history
            self._of_history[:] = np.nan if history is None else history[0, self._history_places]
        for at in self._hashed:
            self.tokens.put_identifier(at, self.cells[at : at + 1])
        for at in self.tokens.attributes:
            if at not in self._hashed and not self.tokens.put(at, row.tokens.get(at)):
                return False
        for at in self._texts:  # The first token is the whole text.
            n_tokens = self.tokens.n_tokens(at)
            self.cells[self._places[Feature(at, LENGTH)]] = n_tokens - 1 if n_tokens else np.nan
        return True

    def places_of(self, hidden: Collection[int] = ()) -> list[int]:
        """Each feature's place among the cells. The `hidden` ones are missing."""
        missing, features = self.cells.size - 1, enumerate(self._encoder.features)
        return [missing if at in hidden else self._usable.get(x, missing) for at, x in features]

    def gathering(self, hidden: Collection[int] = ()) -> tuple[Call, Array]:
        """The call that follows `encoding`, and the (features, 1) that it fills."""
        features = np.empty((len(places := self.places_of(hidden)), 1))
        return gathering(features, range(len(places)), self.cells, places), features

    def encoding(self, has_context: bool = False) -> list[Call]:
        """The calls that fill the cells. With a context, `encodings` are there already.

        But see `Encodings` for a young model's texts.
        """
        calls: list[Call] = []
        for at in self._times:
            first = self._places[Feature(at, TIME_PARTS[0])]
            parts = self.cells[first : first + len(TIME_PARTS), None]
            calls.append(partial(split_times, self.cells[at : at + 1], parts))
        is_young = self._clock[0] < YOUNG_ROWS
        wanted = (self._texts if is_young else []) if has_context else self._scored
        if not wanted:
            return calls
        outputs = self._new_outputs(1)
        own = [feature for feature in self.encoded if feature.attribute in wanted]
        width = outputs.shape[1]
        found = [self._scored.index(at) * width + part - FIRST_OUTPUT for at, part in own]
        no_rows = np.zeros(0, np.int32), _NO_TARGETS, np.zeros(0, np.uint16)
        return [
            *calls,
            partial(np.copyto, outputs, np.nan),
            self._calling_token_model(*no_rows, outputs),
            gathering(self.cells, [self._places[feature] for feature in own], outputs, found),
        ]

    def guards(self) -> list[Call]:
        """They stop a row that would bring a new feature, or needs a larger token table."""
        unused = self._usable.keys() - self._encoder.features
        guards = [unless_present(self.cells, sorted(self._usable[x] for x in unused))]
        if self._scored:
            room = self._encoder.table, self._encoder.table_can_grow, self._n_classes
            guards.append(partial(token_model.has_room, *room))
        return guards

    def learning(self, strata: Array, standardised: Array, weights: Array) -> list[Call]:
        """The token model's part. The encoder must have been given this object's `evidence`."""
        rows = strata, standardised, weights, self._new_outputs(0)
        return [self._calling_token_model(*rows)] if self._scored else []

    def _new_outputs(self, n_rows: int) -> Array:
        return np.empty((len(self._scored), token_model.n_outputs(self._n_classes), n_rows))

    def _calling_token_model(
        self, labels: Array, targets: Array, weights: Array, outputs: Array
    ) -> Call:
        sources = self._sources
        with_many = sources["attribute"][sources["role"] == row_tokens.MANY_TOKENS].tolist()
        rows = TokenRows(self.values, *self.tokens.lines(with_many))
        n_tokens = row_tokens.most_tokens(sources, rows) + rows.hashes.size
        work = token_model.new_workspace(n_tokens, self._scored, self._n_classes, self._n_classes)
        model = self._encoder.table, self.evidence, sources, rows, labels, targets, weights
        scratch = np.zeros(outputs.shape[2], np.int64), self._new_outputs(0), np.zeros(2, np.int64)
        return partial(_take_row, *model, self._clock, work, outputs, *scratch)


@kernel
def _take_row(
    table: TokenTable,
    evidence: Evidence,
    sources: Array,
    rows: TokenRows,
    labels: Array,
    targets: Array,
    weights: Array,
    clock: Array,
    work: Workspace,
    outputs: Array,
    turns: Array,
    fresh: Array,
    done: Array,
) -> None:
    """Score the row if there are `outputs`, or learn it if there are `labels`."""
    done[0] = done[1] = 0
    score_and_learn(
        table,
        evidence,
        False,
        sources,
        rows,
        rows,
        False,
        labels,
        targets,
        weights,
        clock[0],
        turns,
        work,
        outputs,
        fresh,
        done,
    )

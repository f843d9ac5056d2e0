"""The feature encoder: batches of attributes in, batches of features out."""

import copy
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..settings import Settings
from ..streams.rows import DATETIME, HASHED, TEXT, Attribute, EncodedBatch, Header, Schema, Tokens
from ..support import Array, share
from ..trees.core import ONE_ROW
from . import row_tokens, token_model, token_table
from .evidence import Evidence
from .features import (
    AS_IT_IS,
    FEATURE,
    FIRST_DERIVED,
    FIRST_OUTPUT,
    TIME_PARTS,
    Columns,
    Feature,
    as_features,
    check_features,
    derived_features,
    parts_of,
    plain_columns,
    split_times,
)
from .history_screen import BYTES_PER_FEATURE, NOT_YET, Screen, groups_of
from .identifier_watch import MAX_HASHED, Watch
from .outliers import OutlierFilter
from .row_tokens import SOURCE, TokenRows
from .sketches import Sketches
from .time_order import TimeOrder
from .token_table import TokenTable

_MOST_CONTEXTS = 6  # The nominal attributes that times are crossed with.
YOUNG_ROWS = 8192
_TRANSPOSED_ROWS = 1024  # So many stay in the cache.
_NO_TARGETS = np.zeros(0)
_NO_LABELS, _NO_WEIGHTS = np.zeros(0, np.int32), np.zeros(0, np.uint16)


class EncoderState(NamedTuple):
    features: Array  # FEATURE, in the order in which members number them
    table: TokenTable
    evidence: Evidence
    watch: Watch
    outliers: OutlierFilter
    sketches: Sketches
    times: TimeOrder
    screen: Screen

    @staticmethod
    def plain(n_attributes: int = 0) -> "EncoderState":
        """The state of an encoder for which each attribute is a feature as it is."""
        features = np.array([(at, AS_IT_IS) for at in range(n_attributes)], FEATURE)
        learned = TokenTable.empty(), Evidence.empty(), Watch.empty(), OutlierFilter.empty()
        return EncoderState(features, *learned, Sketches.empty(), TimeOrder.empty(), Screen.new())

    def hashed_numbers(self, schema: Schema) -> list[str]:
        return [schema.attributes[at].name for at in self.watch.hashed]

    def exported(self, is_read: Callable[[int], bool]) -> "EncoderState":
        """With only what predictions need. `is_read` tells whose scores they read."""
        of_each = [
            is_read(at) and self.evidence.holds_for(at) for at in range(self.evidence.totals.size)
        ]
        is_kept = np.array([any(of_each), *of_each]).take(self.table.owners, mode="clip")
        table, watch = self.table.only(is_kept), self.watch.without_rows()
        return self._replace(
            table=table, watch=watch, outliers=OutlierFilter.empty(), screen=Screen.new()
        )

    def validate(self, schema: Schema) -> None:
        check_features(as_features(self.features), schema)
        self.table.validate()
        self.evidence.validate()
        self.outliers.validate()
        self.sketches.validate()
        self.screen.validate(len(schema.derived))
        self.times.validate(len(schema.attributes))
        self.watch.validate([attribute.kind == "numeric" for attribute in schema.attributes])


class Position(NamedTuple):
    """How many rows and classes have been learned."""

    n_rows: int
    n_classes: int


class Asked(NamedTuple):
    """Rows that are predicted while others are learned."""

    batch: EncodedBatch
    turns: Array  # int64 (rows,): so many of those others are learned before each


class Encodings(NamedTuple):
    """With late labels, members learn from the scores that a row had when it was asked.

    But a young model knew next to no words then, so they would learn to distrust all text. The
    texts of its first rows get `fresh` scores, from just before each row is learned.
    """

    asked: Columns
    fresh: Columns  # Of the first of the learned rows.


class FeatureEncoder:
    """Turns rows into features. On most tables it `is_plain`: their own values serve."""

    def __init__(self, settings: Settings, state: EncoderState | None = None) -> None:
        state, self.has_every_time = state or EncoderState.plain(), settings.description.refits
        features, self.table, self.evidence, self.watch, self.outliers = state[:5]
        self.sketches, self.times, self._screen = state[5:]
        self.is_forecast, self.stated_time = settings.horizon is not None, settings.time
        self.features: list[Feature] = []
        self._is_in_order = True  # Feature i is attribute i, as it is.
        # The places of the history's features and their own in a batch; the others with theirs.
        self._derived, self._others = np.zeros((2, 0), np.intp), list[tuple[int, Feature]]()
        self._add(as_features(features))
        self._watches, self._max_bytes = settings.description.reads_events, settings.max_memory // 2
        self._most_derived = settings.max_memory // (1 if self.is_forecast else BYTES_PER_FEATURE)

    @property
    def n_attributes(self) -> int:
        """The number of attributes that learned rows have had."""
        return 1 + max((feature.attribute for feature in self.features), default=-1)

    @property
    def identifiers(self) -> dict[int, int]:
        """The numeric attributes that have proved to be identifiers, and from which row on."""
        return {at: int(self.watch.columns["first_row"][at]) for at in self.watch.hashed}

    @property
    def table_can_grow(self) -> bool:
        return self.table.keys.size < token_table.most_slots(self.table.n_classes, self._max_bytes)

    def state(self) -> EncoderState:
        """The encoder's state, which shares its arrays."""
        watch = self.watch.limited_to(self.n_attributes)
        evidence = self.evidence.without_unused()
        features = np.array(self.features, FEATURE)
        learned = self.table, evidence, watch, self.outliers, self.sketches, self.times
        return EncoderState(features, *learned, self._screen)

    def outlier_warning(self, n_before: int = 0) -> str | None:
        return self.outliers.warning(n_before, self.is_forecast)

    def forget_unlearned(self) -> None:
        self.watch = self.watch.limited_to(self.n_attributes)

    def is_plain(self, schema: Schema) -> bool:
        header = schema.header
        if not self._is_in_order or (self.watch.columns.size and self.watch.hashed):
            return False
        if schema.derived and self._watches:
            return False
        if not header.event_kinds and not header.hashes_categories:
            return True
        others = (a for a in schema.attributes if a.event_kind or a.categories)
        return not any(a.event_kind or schema.has_hashed_categories(a) for a in others)

    def n_categories_to_come(self, schema: Schema) -> list[int | None]:
        """The number of categories of each feature that rows may bring; None if numeric."""
        if self.is_plain(schema):
            return schema.n_categories
        scored = self._scored(schema, len(schema.attributes))
        parts = [parts_of(each, at in scored, schema) for at, each in enumerate(schema.attributes)]
        possible = (Feature(at, part) for at, own in enumerate(parts) for part in own)
        every = dict.fromkeys([*self.features, *possible])
        n_derived = min(len(schema.derived), self._most_derived) if self._watches else 0
        to_admit = [None] * (n_derived - self._derived.shape[1])
        return [*(each.n_categories(schema) for each in every), *to_admit]

    def n_categories_of_watch(self, schema: Schema) -> list[int | None]:
        """The categories of the most features that numbers can add by proving to be identifiers."""
        if not self._watches:
            return []
        n_classes = schema.n_strata
        n_scores = min(n_classes, token_model.MAX_SCORED_CLASSES)
        return [n_classes, *[None] * (1 + n_scores)] * MAX_HASHED

    def tried(
        self, schema: Schema, batch: EncodedBatch, at: Position
    ) -> tuple[Array, list[Feature]]:
        """The values and the features that learning a batch would give. This changes nothing."""
        trial, n = copy.deepcopy(self), batch.labels.size
        rows = batch.to_learn(np.full(n, ONE_ROW, np.uint16))
        encodings = trial.update(schema, rows, None, slice(0, n), at).asked
        found = trial.add_features(schema, rows, slice(0, n), encodings, at.n_rows)
        return (found or rows).values[: len(trial.features)], trial.features

    def encodings(self, schema: Schema, batch: EncodedBatch, at: Position) -> Columns:
        """The target encodings of rows that are not learned."""
        if self.is_plain(schema):
            return {}

        def encode(rows: range) -> Columns:
            ask = Asked(batch.part(rows.start, rows.stop), np.zeros(len(rows), np.int64))
            return self._encodings(schema, ask, None, at).asked

        first, *others = parts = share(encode, batch.labels.size, 20 * batch.labels.size)
        return {x: np.concatenate([each[x] for each in parts]) for x in first} if others else first

    def in_features(self, schema: Schema, batch: EncodedBatch, encodings: Columns) -> EncodedBatch:
        """Rows to predict, as members take them."""
        if self.is_plain(schema):
            return batch._replace(values=batch.values[: len(self.features)])
        return self._assembled(
            schema, plain_columns(schema, batch, self.dated(schema, None)) | encodings, batch
        )

    def update(
        self,
        schema: Schema,
        batch: EncodedBatch,
        ask: Asked | None,
        span: slice,
        at: Position,
    ) -> Encodings:
        """Learn a span of rows. Without `ask`, each of them is asked just before.

        `batch` is from `to_learn`. The outlier filter changes its outliers and their weights.
        """
        sides, standardised = batch.labels, _NO_TARGETS
        if schema.has_numeric_target and batch.weights is not None:
            self.outliers = self.outliers if self.outliers.totals.size else OutlierFilter.empty(1)
            standardised = self.outliers.apply(batch.labels[span], batch.weights[span])
            # Identifiers show in which side of the mean a row is.
            sides = np.empty(batch.labels.size, np.int32)
            sides[span] = standardised < 0
        if self._watches:
            self._watch_for_identifiers(schema, batch.values, sides, span, at.n_rows)
        if self.is_plain(schema):
            return Encodings({}, {})
        learned = batch.part(span.start, span.stop)
        if self._watches and learned.history is not None:
            if not self._screen.candidates.size and not np.isnan(learned.history).all():
                self._screen = Screen.new(len(schema.derived))
                if self.is_forecast:
                    self._screen.first_rows[:] = 0
            groups = groups_of(learned.labels, standardised if schema.has_numeric_target else None)
            self._screen.observe(learned.history, groups, at.n_rows, self._most_derived)
        self.follow_times(schema, learned.values, at.n_rows)
        own = ask or Asked(learned, np.arange(learned.labels.size))
        return self._encodings(schema, own, learned, at, standardised)

    def follow_times(self, schema: Schema, values: Array, n_before: int) -> None:
        if times := [a for a, each in enumerate(schema.attributes) if each.event_kind == DATETIME]:
            self.times = self.times.with_rows(times, values, n_before)

    def add_features(
        self, schema: Schema, batch: EncodedBatch, span: slice, encodings: Columns, n_before: int
    ) -> EncodedBatch | None:
        """Add the features that begin in a span of rows to learn, and return its features.

        None stands for the rows' own values, which then need no copy.
        """
        if self.is_plain(schema):
            new = enumerate(batch.values[len(self.features) :, span], len(self.features))
            self._add_those_with_values({Feature(at, AS_IT_IS): column for at, column in new})
            if self._is_in_order:
                return None
        batch = batch.part(span.start, span.stop)
        self.sketches = self.sketches.with_rows(schema, batch)
        columns = plain_columns(schema, batch, self.dated(schema, n_before)) | encodings
        admitted = self._admitted(schema, batch, n_before)
        self._add_those_with_values(columns | admitted)
        encoded = self._assembled(schema, columns, batch)
        for feature in admitted.keys() & self.features if admitted else ():
            encoded.values[self.features.index(feature)] = admitted[feature]
        return encoded

    def _admitted(self, schema: Schema, batch: EncodedBatch, n_before: int) -> Columns:
        """The history's features that have passed the screen, and have yet to have a value."""
        first_rows, found = self._screen.first_rows, Columns()
        n_admitted = np.count_nonzero(first_rows != NOT_YET)
        if batch.history is None or n_admitted == self._derived.shape[1]:
            return found
        for feature in set(derived_features(schema)).difference(self.features):
            if (first_row := first_rows[at := feature.part - FIRST_DERIVED]) != NOT_YET:
                found[feature] = batch.history[:, at].copy()
                found[feature][: max(first_row - n_before, 0)] = np.nan
        return found

    def dated(self, schema: Schema, n_before: int | None) -> dict[int, int]:
        """The times that have ELAPSED, and from which of the next rows on."""
        if self.is_forecast:  # Later rows would all get the last day's luck.
            return {}
        if self.has_every_time or schema.has_numeric_target:
            return dict.fromkeys(range(len(schema.attributes)), 0)
        found = self.times.out_of_order.items()
        return {at: 0 if n_before is None else max(row - n_before, 0) for at, row in found}

    def _add(self, features: list[Feature]) -> None:
        places = enumerate(features, len(self.features))
        self._is_in_order &= all(feature == (at, AS_IT_IS) for at, feature in places)
        self.features += features
        if features:
            every = list(enumerate(self.features))
            derived = [(at, x.part - FIRST_DERIVED) for at, x in every if x.is_derived]
            self._derived = np.array(derived, np.intp).reshape(-1, 2).T
            self._others = [(at, feature) for at, feature in every if not feature.is_derived]

    def _add_those_with_values(self, columns: Columns) -> None:
        new = columns.keys() - set(self.features) if columns else ()
        has_value = {feature: ~np.isnan(columns[feature]) for feature in new}
        found = sorted((int(rows.argmax()), key) for key, rows in has_value.items() if rows.any())
        self._add([feature for _, feature in found])

    def _assembled(self, schema: Schema, columns: Columns, batch: EncodedBatch) -> EncodedBatch:
        values = np.empty((len(self.features), batch.labels.size))
        (places, own_places), history = self._derived, batch.history

        def fill(rows: range) -> None:
            own = slice(rows.start, rows.stop)
            for at, feature in self._others:
                values[at, own] = columns[feature][own] if feature in columns else np.nan
            for start in rows[::_TRANSPOSED_ROWS] if places.size else ():
                own = slice(start, min(start + _TRANSPOSED_ROWS, rows.stop))
                values[places, own] = np.nan if history is None else history[own].T[own_places]

        share(fill, batch.labels.size, values.size)
        return EncodedBatch(values, batch.labels, batch.weights, with_identifiers(schema, batch))

    def _watch_for_identifiers(
        self, schema: Schema, values: Array, labels: Array, span: slice, now: int
    ) -> None:
        if (new := schema.attributes[self.watch.columns.size :]) or not self.watch.memory.size:
            stated = schema.header.stated
            are_watched = [a.kind == "numeric" and a.name not in stated for a in new]
            self.watch = self.watch.with_columns(are_watched)
        self.watch.observe(values, labels, span, now)

    def _scored(self, schema: Schema, n_attributes: int) -> dict[int, int]:
        """The role of each attribute that has target encodings."""
        roles = dict.fromkeys(self.watch.hashed, row_tokens.ONE_VALUE)
        by_kind = {HASHED: row_tokens.ONE_VALUE, DATETIME: row_tokens.TIME}
        for at, attribute in enumerate(schema.attributes):
            if attribute.event_kind or schema.has_hashed_categories(attribute):
                roles[at] = by_kind.get(attribute.event_kind, row_tokens.MANY_TOKENS)
        return {at: roles[at] for at in sorted(roles) if at < n_attributes}

    def sources(self, schema: Schema, n_attributes: int) -> Array:
        """The attributes that give tokens, beginning with those that have target encodings."""
        roles, hashed = self._scored(schema, n_attributes), self.watch.hashed
        nominal = [at for at, a in enumerate(schema.attributes[:n_attributes]) if a.categories]
        sources = np.zeros(len(roles) + len(nominal[:_MOST_CONTEXTS]), SOURCE)
        sources["role"], sources["role"][: len(roles)] = row_tokens.CONTEXT, list(roles.values())
        sources["attribute"] = [*roles, *nominal[:_MOST_CONTEXTS]]
        sources["score"] = np.arange(sources.size)
        sources["line"] = np.cumsum(sources["role"] == row_tokens.MANY_TOKENS) - 1
        is_hashed = np.isin(sources["attribute"], hashed)
        for name in ("first_row", "is_one_way"):
            sources[name][is_hashed] = self.watch.columns[hashed][name]
        return sources

    def _encodings(
        self,
        schema: Schema,
        ask: Asked,
        learned: EncodedBatch | None,
        at: Position,
        standardised: Array = _NO_TARGETS,
    ) -> Encodings:
        """Encode the rows to `ask`, while the token model learns the `learned` ones."""
        asked, turns = ask.batch, np.array(ask.turns, np.int64)
        sources, n_rows = self.sources(schema, len(asked.values)), asked.labels.size
        scored = sources["attribute"][sources["role"] != row_tokens.CONTEXT].tolist()
        first = _token_rows(asked, sources)
        is_alone = learned is None or learned is asked
        second = first if learned is None or is_alone else _token_rows(learned, sources)
        labels = learned.strata if learned else _NO_LABELS
        weights = learned.weights if learned else _NO_WEIGHTS
        assert weights is not None
        n_known = 2 if schema.has_numeric_target else at.n_classes
        n_classes = max(n_known, int(labels.max(initial=0)) + 1)
        n_tokens = max(row_tokens.most_tokens(sources, rows) for rows in (first, second))
        work = token_model.new_workspace(n_tokens, scored, n_classes, n_known)
        n_outputs = token_model.n_outputs(n_classes)
        outputs, done = np.full((len(scored), n_outputs, n_rows), np.nan), np.zeros(2, np.int64)
        texts = [a for a in scored if schema.attributes[a].event_kind == TEXT and not is_alone]
        n_young = min(max(YOUNG_ROWS - at.n_rows, 0), labels.size) if texts else 0
        fresh = np.full((len(scored), n_outputs, n_young), np.nan)
        evidence = self.evidence.widened(max(scored, default=0) + 1, n_classes)
        if learned:  # Predicting changes nothing, so threads may share the encoder.
            self.evidence = evidence
        while True:
            table = self.table
            can_grow = self.table_can_grow
            rows = sources, first, second, is_alone, labels, standardised, weights, at.n_rows, turns
            if token_model.score_and_learn(
                table, evidence, can_grow, *rows, work, outputs, fresh, done
            ):
                break
            row = int(done[1])
            n_needed = max(int(work.n_classes[0]), int(labels[row]) + 1)
            self.table = token_table.with_room(table, n_needed, self._max_bytes, at.n_rows + row)
        parts = token_model.outputs_in_use(n_classes)

        def columns(found: Array, attributes: list[int]) -> Columns:
            lines = ((a, found[scored.index(a)]) for a in attributes)
            return {
                Feature(a, FIRST_OUTPUT + part): own[part] for a, own in lines for part in parts
            }

        return Encodings(columns(outputs, scored), columns(fresh, texts if n_young else []))


def with_identifiers(schema: Schema, batch: EncodedBatch) -> dict[int, Tokens]:
    """The rows' tokens, among which an identifier is one."""
    tokens = dict(batch.tokens)
    for at, (attribute, own) in enumerate(zip(schema.attributes, batch.values, strict=False)):
        if attribute.event_kind == HASHED:
            tokens[at] = Tokens.of(is_known := own == own, own[is_known].view(np.uint64))
    return tokens


def _token_rows(batch: EncodedBatch, sources: Array) -> TokenRows:
    with_many = sources["attribute"][sources["role"] == row_tokens.MANY_TOKENS].tolist()
    n, every = batch.labels.size, Tokens.joined([Tokens.none(0), *map(batch.tokens_of, with_many)])
    starts = every.starts[n * np.arange(len(with_many))[:, None] + np.arange(n + 1)]
    return TokenRows(np.array(batch.values, order="C"), starts, every.hashes)


@functools.cache
def warm_up() -> None:
    """Load the token model's kernels. Most tables have no tokens, and need not wait for those."""
    schema = Schema(Header(event_kinds={"x": HASHED}), [Attribute("x", None, HASHED)])
    batch = EncodedBatch(np.zeros((1, 1)), np.zeros(1, np.int32), np.zeros(1, np.uint16))
    TimeOrder.empty().with_rows([0], batch.values, 0)
    split_times(batch.values[0], np.empty((len(TIME_PARTS), 1)))
    FeatureEncoder(Settings()).update(schema, batch, None, slice(0, 1), Position(0, 0))

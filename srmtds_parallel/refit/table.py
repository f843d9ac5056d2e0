"""The table: the sampled rows as batch boosters take them. Every worker gets the same."""

from typing import NamedTuple

import numpy as np

from ..streams.rows import EncodedBatch
from ..streams.rows.hashing import row_hashes
from ..streams.rows.parsed import are_numbers
from ..support import Array
from ..trees.batch.booster import COLUMN
from ..trees.boosting.booster import N_BYTE_VALUES
from .bins import bin_columns, edges_of, edges_of_codes
from .fit import PLAIN, Encoding
from .keys import NONE, PRIOR_ROWS, SOURCE, Entries, Inputs
from .kinds import N_FOLDS
from .roles import Roles
from .sources import MOST_CATEGORIES, Keyed, Limits, sources_of

_STEPS = 8  # Of a statistic's bins, in a standard deviation. Finer ones would tell rows apart.
_TAIL, _BEYOND_TAIL = 0.002, 0.25  # The linear model clips a value so far past that quantile.
_LARGEST = 1e300
_STRETCHES = 4
_LARGE_COUNT = 8


class Table(NamedTuple):
    columns: Array  # COLUMN (d,)
    edges: Array  # float64 (d, 256)
    bins: Array  # uint8 (d, n). Each booster takes the statistics again, in an order of its own.
    centres: Array  # float32 (sloped columns, 256): each bin's mean as the linear model takes it
    targets: Array  # float32 (n, lanes)
    weights: Array  # float32 (n,)
    offsets: Array  # float32 (n or 1, lanes): the scores to start from
    folds: Array  # uint8 (n,)
    sources: Array  # SOURCE
    starts: Array  # int64 (sources, n + 1): of each row's entries
    numbers: Array  # int32 (entries,): of the keys, within their sources
    amounts: Array  # float32 (entries,)
    terms: Array  # float64 (n, statistics + 1), if there are statistics: see `encode_in_order`

    def as_plain_arrays(self) -> dict[str, Array]:
        return {
            name: x.view(np.uint8) if x.dtype.names else x for name, x in self._asdict().items()
        }

    @staticmethod
    def of_plain_arrays(arrays: dict[str, Array]) -> "Table":
        columns, sources = arrays["columns"].view(COLUMN), arrays["sources"].view(SOURCE)
        return Table(**arrays | {"columns": columns, "sources": sources})

    def entries(self, source: int) -> Entries:
        starts = self.starts[source]
        own = slice(starts[0], starts[-1])
        return Entries(starts - starts[0], self.numbers[own].copy(), self.amounts[own].copy())


class Goal(NamedTuple):
    """What the boosters are to fit: see `Table`."""

    targets: Array
    weights: Array
    offsets: Array
    n_statistics: int  # So many lanes of the targets have statistics.


def _column(bins: Array, is_nominal: bool = False) -> tuple[int, bool, bool]:
    return max(int(bins.max()), 1), is_nominal, not bins.min()


def _binned(edges: Array, values: Array) -> Array:
    bins = np.empty(values.size, np.uint8)
    bin_columns(edges[None], values[None].copy(), bins[None])
    return bins


def _standardised(values: Array, bins: Array) -> tuple[tuple[float, ...], Array]:
    """The last four fields of PLAIN, and each bin's mean."""
    counts = np.bincount(bins, minlength=N_BYTE_VALUES)[1:]
    means = np.bincount(bins, values.clip(-_LARGEST, _LARGEST), N_BYTE_VALUES)[1:] / counts.clip(1)
    ends = counts.cumsum() / counts.sum()
    low, high = means[ends.searchsorted([_TAIL, 1 - _TAIL])].tolist()
    low, high = low - _BEYOND_TAIL * (high - low), high + _BEYOND_TAIL * (high - low)
    if not high - low > 1 / _LARGEST:
        return (0, 0, 0, 0), np.zeros(N_BYTE_VALUES)
    shares = (means.clip(low, high) - low) / (high - low)
    mean = (counts * shares).sum() / counts.sum()
    spread = np.sqrt((counts * (shares - mean) ** 2).sum() / counts.sum())
    linear = low, high, low + mean * (high - low), 1 / (spread * (high - low))
    return linear, np.append(0, (shares - mean) / spread)


def _terms(goal: Goal) -> Array:
    targets, weights = (
        goal.targets[:, : goal.n_statistics].astype(np.float64),
        goal.weights[:, None],
    )
    targets -= (weights * targets).sum(axis=0) / weights.sum(dtype=np.float64)
    targets /= np.sqrt((targets * targets).mean(axis=0)) + 1e-9
    return np.hstack([weights * targets, weights]) if goal.n_statistics else np.zeros((0, 1))


def _folds(goal: Goal, seed: int, is_log: bool, has_classes: bool) -> Array:
    """A log's folds are stretches of time, and 0 has the latest. Others have like targets.

    With classes each has several stretches, since a new rate in the only one would stop the trials.
    """
    n, lanes = goal.targets.shape
    if is_log:
        n_stretches = N_FOLDS * (_STRETCHES if has_classes else 1)
        return np.array(np.arange(n)[::-1] * n_stretches // n % N_FOLDS, np.uint8)
    kinds = goal.targets[:, 0] if lanes == 1 else goal.targets.argmax(axis=1)
    folds, order = np.empty(n, np.uint8), np.argsort(row_hashes(seed, 0, n))
    folds[order[np.argsort(kinds[order], kind="stable")]] = np.arange(n) % N_FOLDS
    return folds


def _statistics(keyed: Keyed, width: int) -> tuple[Array, list[Array]]:
    """A source's statistics by key; and by row, as its own label leaves them."""
    by_key = np.zeros((keyed.known.size, width), np.float32)
    if keyed.sums is None or keyed.encoded is None:
        return by_key, []
    by_key[:, :-1] = keyed.sums[:, :-1] / (keyed.sums[:, -1:] + PRIOR_ROWS)
    others = np.zeros(keyed.encoded.shape[1])
    if not keyed.source["has_words"] and keyed.known.size > MOST_CATEGORIES:
        counts = keyed.counts
        others[np.diff(keyed.entries.starts) > 0] = counts[keyed.entries.numbers] - 1.0
        # A new row has one more other row. But a large count names its key, and must not change.
        by_key[:, -1] = counts - (counts >= _LARGE_COUNT)
    return by_key, [*(np.round(_STEPS * keyed.encoded) / _STEPS), others]


def table_of(
    rows: EncodedBatch, roles: Roles, goal: Goal, seed: int, limits: Limits
) -> tuple[Table, Encoding]:
    plain, columns, edges, bins, centres = [], [], [], [], []
    for feature in (*roles.sloped, *roles.unsloped, *roles.nominal):
        values, is_nominal = rows.values[feature], feature in roles.nominal
        n_categories = int(np.fmax.reduce(values, initial=-1)) + 1 if is_nominal else 0
        if n_categories > MOST_CATEGORIES and goal.n_statistics:
            continue
        if is_nominal:
            own_edges = edges_of_codes(min(n_categories, N_BYTE_VALUES - 2))
        else:
            own_edges = edges_of(values)
        own_bins = _binned(own_edges, values)
        if own_bins.min() == own_bins.max():
            continue
        linear: tuple[float, ...] = (0, 0, 0, 0)
        if feature in roles.sloped:
            linear, means = _standardised(values, own_bins)
            centres.append(means)
        plain.append((feature, is_nominal, *linear))
        columns.append(_column(own_bins, is_nominal))
        edges.append(own_edges)
        bins.append(own_bins)

    attributes = sorted(at for at, tokens in rows.tokens.items() if tokens.used.size)
    inputs = Inputs.of(
        np.array(rows.values, order="C"), rows.tokens, np.array(attributes, np.int64)
    )
    keyed = {at: x for at, x in roles.keyed.items() if not np.isnan(rows.values[x]).all()}
    terms = _terms(goal) if keyed or attributes else np.zeros((0, goal.n_statistics + 1))
    found = sources_of(inputs, attributes, roles._replace(keyed=keyed), terms, limits)
    sources, statistics = np.zeros(len(found), SOURCE), [np.zeros((0, terms.shape[1]), np.float32)]
    for at, each in enumerate(found):
        by_key, by_row = _statistics(each, terms.shape[1])
        sources[at] = each.source[0]
        sources[at]["column"], sources[at]["n_keys"] = len(edges) if by_row else NONE, len(by_key)
        statistics.append(by_key)
        for values in by_row:
            edges.append(edges_of(values))
            bins.append(_binned(edges[-1], values))
            columns.append(_column(bins[-1]))

    n, all_edges = rows.labels.size, np.reshape(edges, (-1, N_BYTE_VALUES))
    table = Table(
        np.array(columns, COLUMN),
        all_edges,
        np.array(bins, np.uint8).reshape(-1, n),
        np.array(centres, np.float32).reshape(-1, N_BYTE_VALUES),
        *goal[:3],
        _folds(goal, seed, roles.is_log, not are_numbers(rows.labels)),
        sources,
        *_joined([each.entries for each in found], n),
        terms,
    )
    keys = np.concatenate([np.zeros(0, np.int64), *(each.known for each in found)])
    lines = np.array(attributes, np.int64)
    return table, Encoding(
        np.array(plain, PLAIN), all_edges, lines, sources, keys, np.concatenate(statistics)
    )


def _joined(entries: list[Entries], n_rows: int) -> tuple[Array, Array, Array]:
    firsts = np.cumsum([0, *(each.numbers.size for each in entries)])[:-1]
    starts = np.array([each.starts for each in entries], np.int64).reshape(-1, n_rows + 1)
    numbers = np.concatenate([np.zeros(0, np.int32), *(each.numbers for each in entries)])
    amounts = np.concatenate([np.zeros(0, np.float32), *(each.amounts for each in entries)])
    return starts + firsts[:, None], numbers, amounts

"""Several parsed batches as one. Each has its own columns and its own dictionaries."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ...support import Array
from .parsed import ParsedBatch, are_numbers, attribute_order, joined_histories, recode
from .tokens import Tokens


def in_codes(local: Array, names: list[str], codes: dict[str, int]) -> Array:
    """Places in `names` as codes of a table, which takes in the new names."""
    return recode(local, [codes.setdefault(name, len(codes)) for name in names])


def joined(parts: Sequence[ParsedBatch]) -> ParsedBatch:
    """The rows of one input, without bad ones. They all have the same stamps."""
    if len(parts) == 1:
        return parts[0]
    last, starts = parts[-1], np.cumsum([0, *map(len, parts)])
    names = sorted({name for part in parts for name in part.names}, key=attribute_order)
    values = np.full((len(names), starts[-1]), last.absent)
    rows, tables = dict(zip(names, values, strict=True)), dict[str, dict[str, int]]()
    classes, labels = dict[str, int](), []
    for part, start in zip(parts, starts, strict=False):
        for name, categories, own in zip(part.names, part.categories, part.values, strict=True):
            if categories is not None:
                own = in_codes(own, categories, tables.setdefault(name, {}))
            rows[name][start : start + len(part)] = own
        codes = [*(classes.setdefault(name, len(classes)) for name in part.classes), -1]
        is_numeric = are_numbers(part.labels)
        labels.append(part.labels if is_numeric else np.array(codes, np.int32)[part.labels])
    weights = [np.ones(len(part)) if part.weights is None else part.weights for part in parts]
    return ParsedBatch(
        names,
        [list(tables[name]) if name in tables else None for name in names],
        values,
        list(classes),
        np.concatenate(labels),
        None if all(part.weights is None for part in parts) else np.concatenate(weights),
        last.absent,
        kept=_joined_columns([(len(part), part.kept) for part in parts]),
        cells=_joined_columns([(len(part), part.cells) for part in parts]),
        header=last.header,
        raw_labels={name: x for part in parts[::-1] for name, x in part.raw_labels.items()},
        tokens={
            name: Tokens.joined([x.tokens.get(name) or Tokens.none(len(x)) for x in parts])
            for name in {name: None for part in parts for name in part.tokens}
        },
        stamps={name: np.concatenate([x.stamps[name] for x in parts]) for name in last.stamps},
        history=joined_histories([(len(part), part.history) for part in parts]),
    )


def _joined_columns(parts: list[tuple[int, dict[str, pa.Array]]]) -> dict[str, pa.Array]:
    return {
        name: joined_cells([own[name] if name in own else pa.nulls(n) for n, own in parts])
        for name in {name: None for _, own in parts for name in own}
    }


def joined_cells(columns: list[pa.Array]) -> pa.Array:
    """Columns of several types become text."""
    columns = [column for column in columns if len(column)] or columns[:1]
    is_alike = len({column.type for column in columns}) == 1
    return pa.concat_arrays(columns if is_alike else [x.cast(pa.string()) for x in columns])

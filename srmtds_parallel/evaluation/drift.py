"""How far new rows, and a model's predictions for them, have moved from its training rows."""

from typing import Any

import numpy as np

from ..encoders.features import ELAPSED, FIRST_SCORE
from ..encoders.sketches import Sketches
from ..model.counters import count_steps
from ..model.histograms import MISSING, NEW, RARE, histogram, n_rare_bins
from ..model.predictor import Predictor
from ..model.rare_values import ENOUGH_ROWS_SEEN, may_be_shown
from ..model.reference import Reference, watched_features
from ..streams.rows import EncodedBatch, ParsedBatch, Schema, is_sealed
from ..support import Array
from ..support.discretion import HIDDEN_VALUE
from .distances import Move, between_histograms, between_sketches, contributions

_ANY_VALUE = "(any value)"


class Drift:
    def __init__(self, predictor: Predictor, reference: Reference, shown: Schema) -> None:
        """`shown` is the predictor's schema, with only the names that a report may have."""
        self._predictor, self._schema, self._reference = predictor, shown, reference
        self._places = watched_features(predictor.encoder.features, reference.dates)
        self._features = [predictor.encoder.features[at] for at in self._places]
        self._counts, self._sketches = np.zeros_like(reference.counts), Sketches.empty()
        # A counter must go on counting: a file may only have been sorted by the column.
        self._steps = np.zeros((2, len(self._places)), np.int64)
        self._lone_values = reference.lone_values.copy()  # Until a new row brings another.
        self._names: dict[tuple[int, Any], str] = {}  # By attribute and code.
        self._last, self.n_rows = np.full((len(self._places), 1), np.nan), 0

    def add(self, batch: EncodedBatch) -> None:
        """Take in a batch of at least one row."""
        values, schema = self._predictor.features_of(batch).values, self._schema
        pairs = zip(self._places, self._features, strict=True)
        columns = [(values[at], feature.n_categories(schema)) for at, feature in pairs]
        blanked = np.where(self._reference.is_blanked[:, None], np.nan, values)
        votes = self._predictor.predict_features(blanked)
        watched = self._predictor.objective.watched(votes)
        for at, (column, n_categories) in enumerate([*columns, watched]):
            marks, lone_values = self._reference.marks[at], self._lone_values[at]
            self._counts[at] += histogram(column, marks, n_categories)
            if n_categories is None and not np.isnan(lone_values).all():
                others = column[~np.isin(column, self._reference.lone_values[at])]
                lone_values[histogram(others, marks, None) > 0] = np.nan
        counters = np.flatnonzero(self._reference.is_counter)
        own = np.hstack([self._last[counters], values[np.array(self._places, np.int64)[counters]]])
        self._steps[:, counters] += count_steps(own)
        self._last[counters] = own[:, -1:]
        self._sketches = self._sketches.with_rows(schema, batch)
        self.n_rows += batch.labels.size

    def take_names(self, parsed: ParsedBatch) -> None:
        """New rows have the names that a model has sealed. A common one may be shown."""
        attributes = {
            each.name: (at, each.categories) for at, each in enumerate(self._schema.attributes)
        }
        for column, names in zip(parsed.names, parsed.categories, strict=True):
            at, codes = attributes[column]
            for name in names if names and codes else ():
                if codes and (code := codes.recognise(name)) in self._reference.marks[at]:
                    self._names.setdefault((at, code), name)

    def report(self) -> dict[str, Any]:
        by_name = {each["name"]: each for each in map(self._column, range(len(self._features)))}
        columns = [by_name[name] for name in self._schema.attribute_names]
        columns.sort(key=lambda column: (not column["drifted"], -column["score"]))
        predictions = self._predictions()
        has_drifted = any(each["drifted"] for each in [*columns, predictions])
        return {"drifted": has_drifted, "columns": columns, "predictions": predictions}

    def _column(self, at: int) -> dict[str, Any]:
        schema, feature = self._schema, self._features[at]
        attribute, categories = schema.attributes[at], feature.categories(schema)
        old, new = self._reference.counts[at] * 1.0, self._counts[at] * 1.0
        labels, measure = self._labels(at, categories), feature.part_name(schema)
        if feature.part == ELAPSED:
            marks, measure = self._reference.marks[at], "date"
            labels = _labels(marks, self._lone_values[at], None, are_days=True)
        for place, code in enumerate(self._reference.marks[at].tolist(), 1) if categories else ():
            name = self._names.get((at, code), "")
            if name and labels[place] == HIDDEN_VALUE and new[place] >= ENOUGH_ROWS_SEEN:
                labels[place] = name if may_be_shown(attribute.name, name) else HIDDEN_VALUE
        if categories is not None:
            rare = slice(RARE, RARE + n_rare_bins(len(categories)))
            # In training, a part of the rows brought a new category too.
            n_usual = min(new[NEW], self.n_rows * len(categories) // self._predictor.n_rows)
            _move(new, NEW, rare, n_usual)
            if schema.is_full(attribute):  # Then later categories are read as missing.
                for counts in (old, new):
                    _move(counts, MISSING, rare, counts[MISSING])
        if self._reference.is_counter[at] and not self._steps[:, at].all():
            old, new = (np.array([each[MISSING], each[1:].sum()]) for each in (old, new))
            labels, measure = [labels[MISSING], _ANY_VALUE], "counter"
        elif feature.part == FIRST_SCORE:
            measure = "presence"
        entry = _entry(between_histograms(old, new), old, new, labels, measure or "values")
        sketches = self._predictor.encoder.sketches.of(at), self._sketches.of(at)
        if sketches[0] is not None and sketches[1] is not None:
            move = between_sketches(sketches[0], sketches[1])
            if (move.has_drifted, move.score) > (entry["drifted"], entry["score"]):
                entry = _entry(move, old[:0], new[:0], [], "tokens")
        return {"name": attribute.name} | entry

    def _labels(self, at: int, categories: list[str] | None) -> list[str]:
        return _labels(self._reference.marks[at], self._lone_values[at], categories)

    def _predictions(self) -> dict[str, Any]:
        """New rows get predictions between those of the learned rows and of the held-out ones."""
        if self._predictor.settings.horizon:  # Without its series' past, a forecast is no number.
            return {"score": 0.0, "drifted": False, "measure": "none", "bins": []}
        old, held, new = (
            self._reference.counts[-1],
            self._reference.held_out_counts,
            self._counts[-1],
        )
        if held.size:
            learned = old * held.sum() / old.sum()
            mixtures = (share * held + (1 - share) * learned for share in np.linspace(0, 1, 11))
            old = min(mixtures, key=lambda mixture: between_histograms(mixture, new).score)
        measure, categories = self._predictor.objective.describe_watched(self._schema)
        labels = self._labels(-1, categories)
        return _entry(between_histograms(old, new), old, new, labels, measure)


def _move(counts: Array, source: int, targets: slice, n_rows: float) -> None:
    counts[source] -= n_rows
    counts[targets] += n_rows / counts[targets].size


def _entry(move: Move, old: Array, new: Array, labels: list[str], measure: str) -> dict[str, Any]:
    """Missing values come last among the bins."""
    used = [at for at in np.roll(np.arange(old.size), -1).tolist() if old[at] or new[at]]
    shares = (counts / max(counts.sum(), 1) for counts in (old, new))
    table = np.column_stack([*shares, contributions(old, new)]).tolist()
    keys = ("training", "now", "score")
    bins = [{"label": labels[at]} | dict(zip(keys, table[at], strict=True)) for at in used]
    return {"score": move.score, "drifted": move.has_drifted, "measure": measure, "bins": bins}


def _date(days: float) -> str:
    return str(np.datetime64(int(days), "D"))


def _labels(
    marks: Array, lone_values: Array, categories: list[str] | None, are_days: bool = False
) -> list[str]:
    known = marks[~np.isnan(marks)].tolist()
    if categories is not None:
        names = [categories[int(code)] if 0 <= code < len(categories) else "?" for code in known]
        names = [HIDDEN_VALUE if is_sealed(name) else name for name in names]
    elif known:
        texts = list(map(_date, known)) if are_days else _short_texts(known)
        between = map("{} to {}".format, texts, texts[1:])
        names = [f"under {texts[0]}", *between, f"over {texts[-1]}"]
        pairs = zip(names, lone_values[1:].tolist(), strict=False)
        names = [name if x != x else _date(x) if are_days else f"{x:.12g}" for name, x in pairs]
    else:
        names = [_ANY_VALUE]
    labels = ["(missing)", *names, *[""] * NEW][:NEW]
    if categories is not None:
        n = n_rare_bins(len(categories))
        parts = [f"(rare, part {at + 1})" for at in range(n)]
        labels[RARE : RARE + n] = parts if n > 1 else ["(rare)"]
    return [*labels, "(new)"]


def _short_texts(numbers: list[float]) -> list[str]:
    """Numbers as text, with the fewest digits, from four, that tell them apart."""
    for digits in range(4, 18):
        texts = [f"{float(f'{number:.{digits}g}'):.{max(digits, 9)}g}" for number in numbers]
        if len(set(texts)) == len(texts):
            break
    return texts

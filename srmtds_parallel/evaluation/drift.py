"""How far new rows, and a model's predictions for them, have moved from its training rows."""

from typing import Any

import numpy as np

from .._types import Array
from ..encoders.features import AS_IT_IS, FIRST_SCORE
from ..encoders.sketches import Sketches
from ..model.ensemble import Ensemble
from ..model.histograms import MISSING, NEW, RARE, histogram
from ..model.reference import (
    Reference,
    n_categories_of,
    watched_features,
    watched_predictions,
)
from ..streams.rows.batch import Batch
from .distances import Move, between_histograms, between_sketches, contributions


class Drift:
    def __init__(self, ensemble: Ensemble, reference: Reference) -> None:
        self._ensemble, self._schema, self._reference = ensemble, ensemble.schema, reference
        self._places = watched_features(ensemble.encoder.features)
        self._features = [ensemble.encoder.features[at] for at in self._places]
        self._counts, self._sketches = np.zeros_like(reference.counts), Sketches.empty()
        self.n_rows = 0

    def add(self, batch: Batch) -> None:
        """At least one row."""
        values, schema = self._ensemble.features_of(batch), self._schema
        pairs = zip(self._places, self._features, strict=True)
        columns = [(values[at], n_categories_of(feature, schema)) for at, feature in pairs]
        blanked = np.where(self._reference.is_blanked[:, None], np.nan, values)
        votes = self._ensemble.votes_on_features(blanked, vote="settled")
        for at, (column, n_categories) in enumerate([*columns, watched_predictions(votes, schema)]):
            self._counts[at] += histogram(column, self._reference.marks[at], n_categories)
        self._sketches = self._sketches.with_rows(schema, batch)
        self.n_rows += batch.labels.size

    def report(self) -> dict[str, Any]:
        by_name = {each["name"]: each for each in map(self._column, range(len(self._features)))}
        columns = [by_name[name] for name in self._schema.in_table_order(by_name)]
        columns.sort(key=lambda column: (not column["drifted"], -column["score"]))
        predictions = self._predictions()
        has_drifted = any(each["drifted"] for each in [*columns, predictions])
        return {"drifted": has_drifted, "columns": columns, "predictions": predictions}

    def _column(self, at: int) -> dict[str, Any]:
        schema, feature = self._schema, self._features[at]
        attribute, categories = schema.attributes[at], feature.categories(schema)
        old, new = self._reference.counts[at].copy(), self._counts[at].copy()
        labels, measure = _labels(self._reference, at, categories), feature.part_name(schema)
        if categories is not None:
            # In training, a part of the rows brought a new category too.
            n_usual = min(new[NEW], round(self.n_rows * len(categories) / self._ensemble.n_rows))
            new[RARE], new[NEW] = new[RARE] + n_usual, new[NEW] - n_usual
            if schema.is_full(attribute):  # Then later categories are read as missing.
                for counts in (old, new):
                    counts[RARE], counts[MISSING] = counts[RARE] + counts[MISSING], 0
                labels[RARE] = "(rare or missing)"
        if self._reference.is_counter[at] or feature.part == FIRST_SCORE:
            measure = "counter" if feature.part == AS_IT_IS else "presence"
        entry = _entry(between_histograms(old, new), old, new, labels, measure or "values")
        sketches = self._ensemble.encoder.sketches.of(at), self._sketches.of(at)
        if sketches[0] is not None and sketches[1] is not None:
            move = between_sketches(sketches[0], sketches[1])
            if (move.has_drifted, move.score) > (entry["drifted"], entry["score"]):
                entry = _entry(move, old[:0], new[:0], [], "tokens")
        return {"name": attribute.name} | entry

    def _predictions(self) -> dict[str, Any]:
        old, new, classes = self._reference.counts[-1], self._counts[-1], self._schema.classes.names
        measure, categories = "values", None
        if len(classes) == 2:
            measure = f"p_{classes[1]}"
        elif not self._schema.has_numeric_target:
            categories = classes
        labels = _labels(self._reference, -1, categories)
        return _entry(between_histograms(old, new), old, new, labels, measure)


def _entry(move: Move, old: Array, new: Array, labels: list[str], measure: str) -> dict[str, Any]:
    """Missing values come last among the bins."""
    used = [at for at in np.roll(np.arange(old.size), -1).tolist() if old[at] or new[at]]
    shares = (counts / max(counts.sum(), 1) for counts in (old, new))
    table = np.column_stack([*shares, contributions(old, new)]).tolist()
    bins = [
        {"label": labels[at]} | dict(zip(("training", "now", "score"), table[at], strict=True))
        for at in used
    ]
    return {"score": move.score, "drifted": move.has_drifted, "measure": measure, "bins": bins}


def _labels(reference: Reference, at: int, categories: list[str] | None) -> list[str]:
    marks, lone_values = reference.marks[at], reference.lone_values[at, 1:].tolist()
    known = marks[~np.isnan(marks)].tolist()
    if categories is not None:
        names = [categories[int(code)] if 0 <= code < len(categories) else "?" for code in known]
    elif known:
        texts = _short_texts(known)
        names = [
            f"under {texts[0]}",
            *map("{} to {}".format, texts, texts[1:]),
            f"from {texts[-1]}",
        ]
        pairs = zip(names, lone_values, strict=False)
        names = [name if x != x else f"{x:.12g}" for name, x in pairs]
    else:
        names = ["(any value)"]
    labels = ["(missing)", *names, *[""] * NEW][:NEW]
    labels[RARE] = labels[RARE] or "(rare)"
    return [*labels, "(new)"]


def _short_texts(numbers: list[float]) -> list[str]:
    """With the fewest digits, from four, that tell them apart."""
    for digits in range(4, 18):
        texts = [f"{float(f'{number:.{digits}g}'):.{max(digits, 9)}g}" for number in numbers]
        if len(set(texts)) == len(texts):
            break
    return texts

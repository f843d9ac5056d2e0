"""Scoring answers against labels: each tree's errors, and the metrics of the vote."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..streams.block import Block, first_rows
from ..streams.limits import MAX_CLASSES
from ..streams.names import loosely, quoted
from ..streams.schema import Batch, Codes, Schema
from ..trees.layout import Array
from ..trees.storage import NONE
from ..trees.tally import TOTALS, Tally, count_errors
from .ensemble import Answers


def new_tally(n_trees: int) -> Tally:
    totals = np.zeros(1, TOTALS)
    totals["previous"] = totals["majority"] = NONE
    return Tally(totals, np.zeros(n_trees, "i8"), np.zeros(0, "i8"), np.zeros((0, 0), "i8"))


class Scorer:
    def __init__(self, schema: Schema, n_trees: int) -> None:
        self._schema, self.tally = schema, new_tally(n_trees)
        self.strangers = Codes()  # Test labels that training never had; they follow its classes.
        self.taken_as: dict[str, str] = {}

    @property
    def n_rows(self) -> int:
        return int(self.tally.totals["n_rows"][0])

    @property
    def classes(self) -> list[str]:
        return self._schema.classes.names + self.strangers.names

    def encode(self, block: Block) -> Batch:
        """Labelled test rows in the schema's codes. The schema learns nothing from them."""
        codes = np.zeros(len(block.classes), np.int32)
        for _, code in first_rows(block.labels, list(range(codes.size)), codes.size):
            codes[code] = self._code(block.classes[code])
        return Batch(self._schema.encode(block), codes[block.labels])

    def _code(self, name: str) -> int:
        known = self._schema.classes
        alike = known.spellings.get(loosely(name), [])
        if name not in known.numbers and len(alike) == 1:
            name = self.taken_as.setdefault(name, alike[0])
        if name in known.numbers:
            return known.numbers[name]
        if name not in self.strangers.numbers:
            if len(self.strangers.names) == MAX_CLASSES:
                target = quoted(self._schema.target)
                raise InputError(
                    f"the test rows have over {MAX_CLASSES:,} unknown labels in {target}"
                )
            self.strangers.add(name)
        return len(known.names) + self.strangers.numbers[name]

    def add(self, answers: Answers) -> Array:
        """Returns which rows the vote got right."""
        self.widen()
        hits = np.zeros(answers.labels.size, np.bool_)
        count_errors(self.tally, answers.trees, answers.vote, answers.labels, hits)
        return hits

    def widen(self) -> None:
        if more := len(self.classes) - self.tally.support.size:
            support, confusion = (np.pad(array, (0, more)) for array in self.tally[2:])
            self.tally = self.tally._replace(support=support, confusion=confusion)

    def errors(self, tree: int | None = None) -> dict[str, Any]:
        """Of one tree or of the vote; null without test rows."""
        n = int(self.tally.totals["n_errors"][0] if tree is None else self.tally.tree_errors[tree])
        if not self.n_rows:
            return {"errors": None, "error_rate": None}
        return {"errors": n, "error_rate": n / self.n_rows}

    def metrics(self) -> dict[str, Any]:
        """As scikit-learn defines them. Rows of the confusion matrix are the true classes."""
        self.widen()
        totals, _, support, confusion = self.tally
        n, hits, predicted = self.n_rows, confusion.diagonal(), confusion.sum(axis=0)
        recall, precision = _ratio(hits, support), _ratio(hits, predicted)
        f1 = _ratio(2 * hits, support + predicted)
        metrics: dict[str, Any] = dict.fromkeys(
            ["accuracy", "balanced_accuracy", "macro_f1", "kappa", "log_loss"]
        )
        if n:
            accuracy = int(hits.sum()) / n
            metrics["accuracy"] = accuracy
            metrics["balanced_accuracy"] = float(recall[support > 0].mean())
            metrics["macro_f1"] = float(f1[support + predicted > 0].mean())
            metrics["kappa"] = kappa(accuracy, float(((support / n) * (predicted / n)).sum()))
            metrics["log_loss"] = float(totals["log_loss"][0]) / n
        columns = {"rows": support, "precision": precision, "recall": recall, "f1": f1}
        return metrics | {
            "classes": self.classes,
            "confusion": confusion.tolist(),
            "per_class": [
                {"class": name} | {key: column[code].item() for key, column in columns.items()}
                for code, name in enumerate(self.classes)
            ],
        }

    def stream_metrics(self) -> dict[str, Any]:
        """The accuracy of repeating the previous label and of the majority class so far."""
        totals, n = self.tally.totals[0], self.n_rows
        previous, accuracy = int(totals["n_repeats"]) / n, 1 - int(totals["n_errors"]) / n
        return {
            "temporal_kappa": kappa(accuracy, previous),
            "previous_label_accuracy": previous,
            "majority_accuracy": int(totals["n_majority"]) / n,
        }


def kappa(accuracy: float, baseline: float) -> float | None:
    """The share of the baseline's errors that is avoided."""
    return (accuracy - baseline) / (1 - baseline) if baseline < 1 else None


def _ratio(above: Array, below: Array) -> Array:
    result: Array = above / np.maximum(below, 1)
    return result

"""Vowpal Wabbit: on logged events, logistic regression on 22 bits of hashed tokens."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from srmtds_parallel.support import Array

from .commands import timed
from .ratios import Measure

_TIMES, _TEXTS = ("departs", "rated_at"), ("message", "genres")


def _tokens(name: str, column: Any) -> Any:
    """Words, categories, deciles, and the hour, weekday and month of a time."""
    if name in _TIMES:
        times = pd.to_datetime(column).dt
        parts = {"h": times.hour, "w": times.day_of_week, "m": times.month}
        hour, weekday, month = (letter + part.astype(str) for letter, part in parts.items())
        return hour + " " + weekday + " " + month
    if name in _TEXTS:
        return column.str.lower().str.findall(r"\w+").map(dict.fromkeys).str.join(" ")
    if pd.api.types.is_numeric_dtype(column) and not name.endswith("_id"):
        column = pd.qcut(column, 10, labels=False, duplicates="drop")
    return f"{name}=" + column.astype(str).fillna("")


def write_examples(frame: Any, is_positive: Array, delay: int, path: Path) -> Array:
    """Returns the line that predicts each row. With a delay, a row comes again with its label."""
    tokens = [_tokens(name, frame[name]).tolist() for name in frame]
    examples = [" | " + " ".join(row) for row in zip(*tokens, strict=True)]
    labelled = [f"{1 if y else -1}{text}" for y, text in zip(is_positive, examples, strict=True)]
    lines, asked = list[str](), []
    for row, example in enumerate(examples):
        asked.append(len(lines))
        lines += [example] if delay else []
        lines += [labelled[row - delay]] if row >= delay else []
    path.write_text("\n".join([*lines, ""]))
    return np.array(asked)


def command(examples: Path, predictions: Path | None = None) -> list[str]:
    """It prints its test-then-train loss. Writing predictions adds much to its time."""
    options = f"--quiet --loss_function logistic -b 22 -d {examples}"
    options += f" -p {predictions}" if predictions else ""
    script = f"import vowpalwabbit as v; w = v.Workspace({options!r}); print(w.get_sum_loss())"
    return [sys.executable, "-c", f"{script}; w.finish()"]


def scores(frame: Any, is_positive: Array, delay: int, folder: Path) -> Array:
    """Each row's, from before its label was learned."""
    examples, predictions = folder / "examples.vw", folder / "scores.txt"
    asked = write_examples(frame, is_positive, delay, examples)
    timed(command(examples, predictions))
    found: Array = np.loadtxt(predictions)[asked]
    return found


def one_against_all(csv: Path, examples: Path, n_classes: int) -> Measure:
    """Its linear model, tested then trained on numeric columns, with classes from 0."""
    with open(csv) as lines, open(examples, "w") as out:
        next(lines)
        for *values, label in (line.rstrip().split(",") for line in lines):
            print(int(label) + 1, "|", *(f"{at}:{x}" for at, x in enumerate(values)), file=out)
    script = f"import vowpalwabbit as v; w = v.Workspace('--oaa {n_classes} --quiet -d {examples}')"
    script += "; print(w.get_sum_loss() / w.get_weighted_examples())"

    def measure() -> tuple[float, float]:
        finished = timed([sys.executable, "-c", script])
        return finished.seconds, 1 - float(finished.output)

    return measure

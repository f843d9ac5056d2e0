"""ONNX Runtime's answers beside our own, on public tables, with missing and unseen values put in.

python -m benchmarks.exports [--scale X]
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from srmtds_parallel import InputError, Model
from srmtds_parallel.coordinator.commands.exporting import export_onnx
from srmtds_parallel.notices import Notices

from .batch import TUNED
from .figures import Figure, run_sections, sections_of
from .streams import public

TABLES = [
    *TUNED,
    *(f"clean/{name}" for name in ("adult-train", "connect4", "elec", "letter", "nursery")),
    *(f"regression/{name}" for name in ("abalone", "bike", "diamonds", "fried", "house8l")),
]
_LEAST_ROWS, _MOST_TESTED, _SPOILED = 300, 5000, 0.03


def feeds_of(session: Any, frame: Any) -> dict[str, Any]:
    """An array of (rows, 1) for each input. A missing category is the empty text."""
    feeds = {}
    for each in session.get_inputs():
        column = frame[[each.name]]
        is_text = each.type == "tensor(string)"
        own = column.astype(object).where(column.notna(), "").astype(str) if is_text else column
        feeds[each.name] = own.to_numpy(object if is_text else np.float64)
    return feeds


def _spoiled(frame: Any) -> Any:
    random = np.random.default_rng(0)
    frame = frame.mask(random.random(frame.shape) < _SPOILED)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = (
            frame[name].astype(object).mask(random.random(len(frame)) < _SPOILED, "unseen")
        )
    return frame


class Bench:
    def __init__(self, folder: Path, scale: float, n_seeds: int) -> None:
        self._model, self._onnx, self._scale = folder / "m.srmtds", folder / "m.onnx", scale

    def agreement(self) -> Iterator[Figure]:
        """For a number, the difference is over the larger of it and the target's deviation."""
        for name in TABLES:
            frame = pd.read_csv(public(f"{name}.csv.gz")).sample(frac=1, random_state=0)
            frame = frame[: max(round(len(frame) * self._scale), _LEAST_ROWS)]
            labels, n = frame.pop(frame.columns[-1]), min(len(frame) // 5, _MOST_TESTED)
            is_number = "/reg-" in name or name.startswith("regression")
            model = Model(task="regression" if is_number else "classification")
            model.learn(frame[n:], labels[n:]).save(self._model)
            try:
                export_onnx(str(self._model), str(self._onnx), False, Notices())
            except InputError as error:
                yield Figure(name, 0, f"refused: {str(error).partition(': ')[2][:60]}")
                continue
            onnx.checker.check_model(self._onnx, full_check=True)
            session, test = onnxruntime.InferenceSession(self._onnx), _spoiled(frame[:n])
            own = (
                model.predict(test)[:, None] if is_number else np.asarray(model.predict_proba(test))
            )
            feeds, started = feeds_of(session, test), time.perf_counter()
            [theirs] = session.run(None, feeds)
            micros = 1e6 * (time.perf_counter() - started) / n
            difference = (
                np.abs(theirs - own) / (np.abs(own).clip(labels.std()) if is_number else 1)
            ).max()
            beside = f"{self._onnx.stat().st_size / 2**20:.1f} MB; {micros:.0f} µs a row"
            yield Figure(name, difference, beside, most=1e-5)


SECTIONS = sections_of(Bench)


def main(arguments: list[str]) -> bool:
    return run_sections(Bench, arguments, __doc__)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))

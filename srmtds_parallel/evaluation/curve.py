"""The learning curve: accuracy or RMSE window by window, with the trees that restarted in each."""

import json
import os
from typing import IO, Any

import numpy as np

from ..errors import InputError, explain
from ..streams.output.files import failure_to_write
from ..support import Array, format_of
from .measures import Measure

_MOST_POINTS = 400  # For the report. Beyond that, neighbours are merged.


class Curve:
    def __init__(
        self, measure: Measure, window: int, path: str | None, state: dict[str, Any] | None = None
    ) -> None:
        """`state` is that of a checkpoint. Lines written after it was taken are written again."""
        self._window, self._file, self._is_json = window, None, format_of(path or "") == "jsonl"
        self._measure, name = measure, measure.name
        self._columns = ("rows", name, f"cumulative_{name}", "drifts", "drifted_trees")
        # "hits" is the measure's total. An open window and a point begin with rows and a total.
        start = {"rows": 0, "hits": 0, "open": [0, 0], "trees": [], "points": [], "span": window}
        self._state: dict[str, Any] = start | {"bytes": 0} | (state or {})
        self._path, self._unwritten = path or "", bytearray((state or {}).get("unwritten", b""))
        self._state.pop("unwritten", None)
        self.failure: Exception | None = None  # The run saves its model before it raises this.
        if path:
            self._file = self._open(path)

    def _open(self, path: str) -> IO[bytes]:
        try:
            file = open(path, "ab", 0)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"cannot write {path}: {explain(error)}") from None
        if os.path.isfile(path):
            self._state["bytes"] = min(self._state["bytes"], os.path.getsize(path))
            file.truncate(self._state["bytes"])
        has_header = self._state["bytes"] or self._unwritten.startswith(b"rows")
        if not (self._is_json or has_header):
            self._unwritten[:0] = ",".join(self._columns).encode() + b"\n"
        return file

    def _flush(self) -> None:
        try:
            while self._file and self._unwritten and not self.failure:
                n_bytes = self._file.write(self._unwritten) or 0
                self._state["bytes"] += n_bytes
                del self._unwritten[:n_bytes]
        except OSError as error:
            self.failure = failure_to_write(self._file, self._path, error)

    def add(self, outcomes: Array, restarts: list[tuple[int, int]]) -> None:
        """`restarts` pairs a count of `outcomes` with a tree that restarted after so many.

        The first outcomes of a stream may be NaN, and are then left out of the figures.
        """
        state, start = self._state, 0
        if n_left_out := int(np.count_nonzero(outcomes != outcomes)):
            state["left_out"] = state.get("left_out", 0) + n_left_out
        while start < outcomes.size or restarts:
            stop = min(outcomes.size, start + self._window - state["open"][0])
            state["open"][0] += stop - start
            state["open"][1] = self._measure.extended(state["open"][1], outcomes[start:stop])
            if restarts:
                state["trees"] += [tree for row, tree in restarts if row < stop]
                restarts = [(row, tree) for row, tree in restarts if row >= stop]
            if state["open"][0] == self._window:
                self._close_window()
            if stop == outcomes.size:
                state["trees"] += [tree for _, tree in restarts]
                break
            start = stop
        self._flush()

    def _close_window(self) -> None:
        state = self._state
        (n_rows, total), trees = state["open"], state["trees"]
        end, whole = state["rows"] + n_rows, self._measure.joined(state["hits"], total)
        recent = self._figure(total, n_rows, end)
        state.update(rows=end, hits=whole, open=[0, 0], trees=[], recent=recent)
        if self._file:
            figures = (end, recent, self._figure(whole, end, end), len(trees))
            texts = ("" if figure is None else str(figure) for figure in figures)
            line = ",".join([*texts, " ".join(map(str, trees))])
            if self._is_json:
                line = json.dumps(dict(zip(self._columns, [*figures, trees], strict=True)))
            self._unwritten += line.encode() + b"\n"
        points = state["points"]
        if not points or points[-1][0] >= state["span"]:
            points.append([0, 0, 0])
        points[-1] = self._joined(points[-1], [n_rows, total, len(trees)])
        if len(points) == _MOST_POINTS and points[-1][0] >= state["span"]:
            state["points"] = list(map(self._joined, points[::2], points[1::2]))
            state["span"] *= 2

    def _joined(self, first: list[Any], second: list[Any]) -> list[Any]:
        """Two points as one."""
        total = self._measure.joined(first[1], second[1])
        return [first[0] + second[0], total, first[2] + second[2]]

    def _figure(self, total: float, n_rows: int, end: int) -> float | None:
        """The figure for the last `n_rows` up to row `end`."""
        n_counted = min(n_rows, end - self._state.get("left_out", 0))
        return self._measure.figure(total, n_counted) if n_counted > 0 else None

    @property
    def recent(self) -> float | None:
        return self._state.get("recent")

    def state(self) -> dict[str, Any]:
        """The curve's state, with any unwritten points, so that a resumed run leaves no gap."""
        self._flush()
        return self._state | ({"unwritten": bytes(self._unwritten)} if self._unwritten else {})

    def finish(self) -> list[dict[str, Any]]:
        """Count the last rows too, and return the curve for the report."""
        if self._state["open"][0]:
            self._close_window()
        self._flush()
        self.close()
        if self.failure:
            raise self.failure
        ends = np.cumsum([point[0] for point in self._state["points"]]).tolist()
        return [
            {"rows": end, self._measure.name: self._figure(total, n_rows, end), "drifts": n_drifts}
            for end, (n_rows, total, n_drifts) in zip(ends, self._state["points"], strict=True)
        ]

    def close(self) -> None:
        if self._file:
            self._file.close()

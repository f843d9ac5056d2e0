"""The learning curve: accuracy window by window, with the trees that restarted in each."""

import json
import os
from typing import IO, Any

import numpy as np

from .._extensions import format_of
from .._types import Array
from ..errors import InputError, explain
from ..streams.output.files import failure_to_write

_COLUMNS = ("rows", "accuracy", "cumulative_accuracy", "drifts", "drifted_trees")
_MOST_POINTS = 400  # For the report. Beyond that, neighbours are merged.


class Curve:
    def __init__(self, window: int, path: str | None, state: dict[str, Any] | None = None) -> None:
        """`state` is that of a checkpoint. Lines written after it was taken are written again."""
        self._window, self._file, self._is_json = window, None, format_of(path or "") == "jsonl"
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
        if (
            not self._is_json
            and not self._state["bytes"]
            and not self._unwritten.startswith(b"rows")
        ):
            self._unwritten[:0] = ",".join(_COLUMNS).encode() + b"\n"
        return file

    def _flush(self) -> None:
        try:
            while self._file and self._unwritten and not self.failure:
                n_bytes = self._file.write(self._unwritten) or 0
                self._state["bytes"] += n_bytes
                del self._unwritten[:n_bytes]
        except OSError as error:
            self.failure = failure_to_write(self._file, self._path, error)

    def add(self, hits: Array, restarts: list[tuple[int, int]]) -> None:
        """`restarts` pairs a count of `hits` with a tree that restarted after so many."""
        state, start = self._state, 0
        while start < hits.size or restarts:
            stop = min(hits.size, start + self._window - state["open"][0])
            state["open"][0] += stop - start
            state["open"][1] += int(np.count_nonzero(hits[start:stop]))
            state["trees"] += [tree for row, tree in restarts if row < stop]
            restarts = [(row, tree) for row, tree in restarts if row >= stop]
            if state["open"][0] == self._window:
                self._close_window()
            if stop == hits.size:
                state["trees"] += [tree for _, tree in restarts]
                break
            start = stop
        self._flush()

    def _close_window(self) -> None:
        state = self._state
        (n_rows, n_hits), trees = state["open"], state["trees"]
        state.update(
            rows=state["rows"] + n_rows, hits=state["hits"] + n_hits, open=[0, 0], trees=[]
        )
        figures = (state["rows"], n_hits / n_rows, state["hits"] / state["rows"], len(trees))
        if self._file:
            line = ",".join([*map(str, figures), " ".join(map(str, trees))])
            if self._is_json:
                line = json.dumps(dict(zip(_COLUMNS, [*figures, trees], strict=True)))
            self._unwritten += line.encode() + b"\n"
        points = state["points"]
        if not points or points[-1][0] >= state["span"]:
            points.append([0, 0, 0])
        points[-1] = np.add(points[-1], [n_rows, n_hits, len(trees)]).tolist()
        if len(points) == _MOST_POINTS and points[-1][0] >= state["span"]:
            state["points"] = np.reshape(points, (-1, 2, 3)).sum(axis=1).tolist()
            state["span"] *= 2
        state["recent"] = n_hits / n_rows

    @property
    def recent_accuracy(self) -> float | None:
        return self._state.get("recent")

    def state(self) -> dict[str, Any]:
        """With whatever could not be written, so that a resumed run leaves no gap."""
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
            {"rows": end, "accuracy": n_hits / n_rows, "drifts": n_drifts}
            for end, (n_rows, n_hits, n_drifts) in zip(ends, self._state["points"], strict=True)
        ]

    def close(self) -> None:
        if self._file:
            self._file.close()

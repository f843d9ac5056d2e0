"""How time and memory grow with rows, columns and trees: `python -m benchmarks.growth [SCALE]`."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from srmtds_parallel.display.text import count, seconds, table
from srmtds_parallel.support.values import format_size

from .commands import report_of


def _write_table(path: Path, n_rows: int, n_columns: int) -> Path:
    random = np.random.default_rng(0)
    labels = random.integers(3, size=n_rows)
    columns = {
        f"x{i}": (random.normal(size=n_rows) + labels / 4).round(3) for i in range(n_columns)
    }
    pyarrow.csv.write_csv(pa.table(columns | {"class": labels}), path)
    return path


def _cases(folder: Path, scale: float) -> Iterator[tuple[str, int, list[object]]]:
    few, many = int(100_000 * scale), int(1_000_000 * scale)
    for n in (many, 10 * many):
        yield "generated rows, 256KB cap", n, [f"gen:waveform40,rows={n}", "--max-memory", "256KB"]
    for n in (many, 10 * many):
        yield "generated rows", n, [f"gen:waveform40,rows={n}"]
    for n in (few, many):
        yield "CSV rows", n, [_write_table(folder / "rows.csv", n, 40)]
    for n in (40, 400, 4000):
        yield "CSV columns", n, [_write_table(folder / "columns.csv", few // 2, n)]
    for n in (5, 50, 500):
        yield "trees", n, [f"gen:waveform40,rows={few}", "--trees", n]


def main(scale: float = 1) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for what, n, arguments in _cases(Path(folder), scale):
            report, finished = report_of(
                *arguments, "--workers", 2, "--max-test-rows", 1000, watch_memory=True
            )
            learning = sum(tree["train_seconds"] for tree in report["trees"])
            times = (finished.seconds, report["read_seconds"], learning + report["shared_seconds"])
            worker = max(worker["peak_memory_bytes"] for worker in report["workers"])
            sizes = map(format_size, (finished.peak_bytes, worker))
            rows.append([what, count(n), *map(seconds, times), *sizes])
    print(table(["", "n", "wall", "reading", "learning", "coordinator", "worker"], rows, left=1))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))

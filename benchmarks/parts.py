"""A run on many small files beside one on the same rows: `python -m benchmarks.parts`."""

import argparse
import logging
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pyarrow.csv
import pyarrow.parquet

from srmtds_parallel import run
from srmtds_parallel.streams.output.generating import generate
from srmtds_parallel.streams.output.tables import open_table

_FORMATS = ("parquet", "csv", "csv.gz", "jsonl")


def _write(table: Any, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_table(str(path), table.column_names) as writer:
        writer.write([column.combine_chunks() for column in table.columns])


def _seconds(path: Path, workers: int) -> float:
    started = time.perf_counter()
    run(path, learner="srmtds", workers=workers)  # The lightest learner, so that reading shows.
    return time.perf_counter() - started


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--generator", default="waveform21")
    parser.add_argument("--files", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=100, help="in each file")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args(arguments)
    logging.getLogger("srmtds").setLevel(logging.ERROR)
    print(f"{'format':8} {'one file':>9} {'parts':>9} {'more a file':>12}")
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "source.parquet")
        generate(f"gen:{options.generator},rows={options.files * options.rows}", str(source))
        table = pyarrow.parquet.read_table(source)
        for name in _FORMATS:
            one, folder = Path(scratch, f"one.{name}"), Path(scratch, name)
            _write(table, one)
            for at in range(options.files):
                _write(table.slice(at * options.rows, options.rows), folder / f"{at}.{name}")
            rounds = [
                (_seconds(one, options.workers), _seconds(folder, options.workers))
                for _ in range(options.rounds)
            ]
            whole, parts = map(statistics.median, zip(*rounds, strict=True))
            extra = 1000 * (parts - whole) / options.files
            print(f"{name:8} {whole:7.2f} s {parts:7.2f} s {extra:9.2f} ms", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

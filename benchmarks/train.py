"""Five SRMTDS trees on Waveform-40 in memory: `python -m benchmarks.train [ROWS]`."""

import statistics
import sys

from . import product


def main(n_rows: int = 1_000_000) -> None:
    rows = product.load(f"gen:waveform40,rows={n_rows}")
    rates = [n_rows / product.train(rows, trees=5)[1] for _ in range(5)]
    print(f"{statistics.median(rates):,.0f} rows/s ({min(rates):,.0f} to {max(rates):,.0f})")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

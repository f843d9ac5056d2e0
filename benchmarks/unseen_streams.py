"""The hybrid learner beside MOA and LightGBM, on streams that no default was chosen with.

python -m benchmarks.unseen_streams [SECTION...] [--scale 1] [--seeds 3]
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, mean

import lightgbm
import numpy as np

from . import moa, product, streams
from .figures import Figure, run_sections, sections_of
from .ratios import pinned

STREAMS = [
    f"check/streams/{name}"
    for name in (
        *("gas-batch1to6", "gmsc", "keystroke", "nomao", "outdoor"),
        *("pendigits", "poker-uci-train", "rialto", "shuttle", "spam"),
    )
]
_PEERS = {
    "forest": "meta.AdaptiveRandomForest -s 10",
    "patches": "meta.StreamingRandomPatches -s 10",
}
_MOST_ROWS = 150_000


def _refitted(rows: product.Loaded, delay: int) -> float:
    """LightGBM's accuracy, if it is refitted whenever the labelled rows have grown by a fifth."""
    X = np.hstack([batch.values for batch in rows.batches]).T
    y = np.concatenate([batch.labels for batch in rows.batches])
    start, n_right = delay + 1, 0
    while start < y.size:
        n = start - delay
        known, stop = slice(max(n - 100_000, 0), n), start + min(max(n // 5, 20), 10_000)
        answers = y[known][:1]
        if np.ptp(y[known]):
            model = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(X[known], y[known])
            answers = model.predict(X[start:stop])
        start, n_right = stop, n_right + int(np.sum(answers == y[start:stop]))
    return float(n_right / (y.size - delay - 1))


class Bench:
    def __init__(self, folder: Path, size: float, n_seeds: int) -> None:
        self._folder, self._size, self._seeds = folder, size, range(n_seeds)

    def _beside_peers(self, delay: int) -> Iterator[Figure]:
        """Both sides leave out the rows before the first label."""
        ours, forest, best, speeds = [], [], [], []
        settings = {"learner": "hybrid", "task": "classification"}
        with pinned(1), moa.warm_jvm() as measure:
            for name in map(Path, STREAMS):
                path = streams.public(f"{name}.csv.gz")
                rows = product.load(path, max_rows=int(_MOST_ROWS * self._size), **settings)
                arff = moa.write_arff(rows, self._folder / f"{name.name}.arff")
                peers = {key: measure(text, arff, delay) for key, text in _PEERS.items()}
                runs = [
                    product.test_then_train(rows, seed=seed, label_delay=delay, **settings)
                    for seed in self._seeds
                ]
                ours.append(100 * mean(metrics["accuracy"] for metrics, _ in runs))
                forest.append(100 * peers["forest"].accuracy)
                theirs = {key: 100 * peer.accuracy for key, peer in peers.items()}
                theirs["LightGBM"] = 100 * _refitted(rows, delay)
                best.append(max(theirs.values()))
                speeds.append(peers["forest"].train_seconds / mean(time for _, time in runs))
                beside = ", ".join(f"{key} {x:.2f}" for key, x in theirs.items())
                yield Figure(f"  {name.name}", ours[-1], f"{beside}; {speeds[-1]:.1f}x")
        beside = f"forest {mean(forest):.2f}; the best peer {mean(best):.2f}"
        yield Figure(
            f"accuracy, labels {delay:,} rows late, %", mean(ours), beside, least=mean(best)
        )
        yield Figure("speed over the forest's", geometric_mean(speeds), least=1)

    def prompt(self) -> Iterator[Figure]:
        return self._beside_peers(0)

    def late(self) -> Iterator[Figure]:
        return self._beside_peers(int(1000 * self._size))


SECTIONS = sections_of(Bench)


def main(arguments: list[str]) -> bool:
    return run_sections(Bench, arguments, __doc__)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))

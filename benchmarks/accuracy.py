"""The adaptive learner's accuracy, mean of three seeds: `python -m benchmarks.accuracy [parts]`."""

import contextlib
import logging
import sys
from statistics import mean
from typing import Any
from unittest import mock

import numpy as np

import srmtds_parallel
from srmtds_parallel.display.text import table
from srmtds_parallel.learners.adaptive import features, learner, relayout, state

from . import product, streams

SEEDS = range(3)


def accuracy(rows: product.Loaded, metric: str = "accuracy", **settings: Any) -> float:
    runs = (product.test_then_train(rows, learner="adaptive", seed=s, **settings) for s in SEEDS)
    return 100 * mean(float(metrics[metric]) for metrics, _ in runs)


def _show(header: list[str], rows: dict[str, list[float]]) -> None:
    lines = [[name, *(f"{x:.2f}" for x in figures)] for name, figures in rows.items()]
    print(table(header, lines, left=1), end="\n\n", flush=True)


def beside_moa(loaded: dict[str, product.Loaded]) -> None:
    rows = {}
    for name, data in loaded.items():
        baseline = accuracy(data, "previous_label_accuracy", trees=1)
        rows[name] = [baseline, *streams.MOA_ACCURACY[name], accuracy(data)]
    rows["mean"] = [mean(column) for column in zip(*rows.values(), strict=True)]
    _show(["stream", "previous label", "MOA's forest", "best of MOA", "adaptive"], rows)


def other_figures(loaded: dict[str, product.Loaded]) -> None:
    def error(train: object, test: object) -> float:
        runs = (
            srmtds_parallel.run(str(train), test=str(test), learner="adaptive", seed=s)
            for s in SEEDS
        )
        return 100 * mean(float(report["vote"]["error_rate"]) for report in runs)

    rows = {
        f"{name}, --label-delay 100": [accuracy(loaded[name], label_delay=100)]
        for name in ("elec", "covtype")
    }
    rows["Waveform-40, hold-out error"] = [
        error("gen:waveform40", "gen:waveform40,rows=250000,seed=1")
    ]
    rows["Adult, hold-out error"] = [
        error(*map(streams.public, ["uci/adult.data", "uci/adult.test"]))
    ]
    for name in ("waveform40", "rbf", "agrawal,function=3"):
        steady = product.load(f"gen:{name},rows=1000000")
        rows[f"steady {name}"] = [accuracy(steady)]
        rows[f"steady {name}, --no-drift"] = [accuracy(steady, drift=False)]
    _show(["", "%"], rows)


def parts(loaded: dict[str, product.Loaded]) -> None:
    """What is lost when each part is taken away."""

    def with_trees(**changes: float) -> Any:
        changed = [tree._replace(**changes) for tree in state.TREE_HYPERPARAMETERS]
        return mock.patch.object(state, "TREE_HYPERPARAMETERS", changed)

    def without_rates(*names: str) -> Any:
        changed = state.LEAF_RATES._replace(**dict.fromkeys(names, np.float32(0)))
        return mock.patch.object(state, "LEAF_RATES", changed)

    def without_steps(scaling: Any, filled: Any, *span: Any) -> None:
        features.fill_features(scaling, filled, *span)
        filled.norms[:] = np.inf

    def one_candidate(n_attributes: int) -> int:
        return min(n_attributes, 1)

    without = {
        "gradient steps": [mock.patch.object(learner, "fill_features", without_steps)],
        "splits": [with_trees(split_threshold=100)],
        "several candidates": [
            mock.patch.object(module, "n_candidates", one_candidate) for module in (state, relayout)
        ],
        "restarts": [with_trees(drift_threshold=0)],
        "nearness": [without_rates("nearness", "nearness_start")],
        "recent shares": [without_rates("recent")],
        "varied hyperparameters": [with_trees(**state.TREE_HYPERPARAMETERS[0]._asdict())],
        "weighted vote": [mock.patch.object(learner, "VOTE_RATE", 1e-12)],
    }
    whole, rows = {name: accuracy(data) for name, data in loaded.items()}, {}
    for part, patches in without.items():
        with contextlib.ExitStack() as stack:
            for patch in patches:
                stack.enter_context(patch)
            losses = {name: whole[name] - accuracy(data) for name, data in loaded.items()}
        most = max(losses, key=losses.__getitem__)
        rows[f"{part} (most on {most})"] = [mean(losses.values()), losses[most]]
    _show(["without", "mean loss", "largest loss"], rows)


def main(*what: str) -> None:
    logging.disable(logging.WARNING)
    loaded = {name: product.load(streams.path_of(name)) for name in streams.MOA_ACCURACY}
    for measure in [parts] if "parts" in what else [beside_moa, other_figures]:
        measure(loaded)


if __name__ == "__main__":
    main(*sys.argv[1:])

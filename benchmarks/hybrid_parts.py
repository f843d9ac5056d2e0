"""What each part of the hybrid's live vote is worth: `python -m benchmarks.hybrid_parts [SCALE]`.

Each line gives the points lost without that part, with one seed.
"""

import contextlib
import functools
import logging
import sys
import tempfile
from pathlib import Path
from statistics import mean
from typing import Any
from unittest import mock

import numpy as np

from srmtds_parallel.combiners.vote import WeightedVote
from srmtds_parallel.display.text import table
from srmtds_parallel.learners.adaptive.learner import VOTE_RATE
from srmtds_parallel.learners.boosted import learner as boosted
from srmtds_parallel.learners.boosted.parameters import Parameters
from srmtds_parallel.learners.hybrid import learner as hybrid
from srmtds_parallel.refit.refitter import Refitter

from . import product, streams
from .hybrid import late_accuracy
from .tables import LATE_ACCURACY, Tables


def _with_recipes(chosen: list[Parameters]) -> list[Any]:
    return [
        mock.patch.object(boosted, "KINDS", chosen),
        mock.patch.object(boosted.BoostedLearner, "kinds", chosen),
    ]


def _with_boosters(kind: str | None = None, **changes: Any) -> list[Any]:
    """Change the parameters of one kind of booster, or of all."""
    usual = boosted.BoostedLearner.kinds
    return _with_recipes([r._replace(**changes) if kind in (None, r.kind) else r for r in usual])


def _without_booster(kind: str) -> list[Any]:
    kept = [parameters for parameters in boosted.BoostedLearner.kinds if parameters.kind != kind]
    return [
        *_with_recipes(kept),
        mock.patch.object(hybrid, "IS_BOOSTER", [place < len(kept) for place in range(12)]),
    ]


def _weighted_vote(learner: hybrid.HybridLearner) -> WeightedVote:
    return WeightedVote(range(learner.hyperparameters.trees), VOTE_RATE)


def _variants() -> dict[str, tuple[list[Any], dict[str, Any]]]:
    """The patches and the settings that take each part away."""
    return {
        "all boosters": ([], {"learner": "adaptive"}),
        "adaptive trees": ([], {"learner": "boosted"}),
        "recent booster": (_without_booster("recent"), {"trees": 12}),
        "shallow booster": (_without_booster("shallow"), {"trees": 12}),
        "stacker": ([mock.patch.object(hybrid.HybridLearner, "new_combiner", _weighted_vote)], {}),
        "linear models": (_with_boosters(linear_rate=0), {}),
        "self-tuning": (_with_boosters("long", n_validation=0), {}),
        "running fit": ([mock.patch.object(Refitter, "advance")], {}),
    }


def main(size: float = 1) -> None:
    logging.getLogger("srmtds").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        tables, n_rows = Tables(Path(folder), size), int(600_000 * size)
        load = functools.partial(product.load, learner="hybrid")
        late = [load(tables.late_stream(name)) for name in LATE_ACCURACY]
        prompt = [load(streams.path_of(n), max_rows=n_rows) for n in streams.MOA_ACCURACY]

        def accuracies(**settings: Any) -> Any:
            settings = {"learner": "hybrid"} | settings
            tested = (product.test_then_train(rows, **settings) for rows in prompt)
            when_late = mean(late_accuracy(rows, **settings)[0] for rows in late)
            return np.array([when_late, 100 * mean(m["accuracy"] for m, _ in tested)])

        whole, lines = accuracies(), []
        for part, (patches, settings) in _variants().items():
            with contextlib.ExitStack() as stack:
                for patch in patches:
                    stack.enter_context(patch)
                lines.append([part, *(f"{x:.2f}" for x in whole - accuracies(**settings))])
    print(table(["without", "late labels", "prompt labels"], lines, left=1))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))

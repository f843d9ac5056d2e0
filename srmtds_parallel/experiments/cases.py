"""One of the paper's data sets, and the measurement of a learner on it."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .._layer import InlineBackend
from ..coordinator.intake import Intake
from ..coordinator.machine import usable_cpus
from ..coordinator.stopping import Stop
from ..coordinator.testing import score
from ..model import ensemble, grove
from ..settings import Settings
from ..streams.block import Block
from ..streams.schema import Batch, Schema
from ..streams.source import Source


class Recipe(NamedTuple):
    """Without `test`, it tests on the `test_rows` after the sample, or else the training rows."""

    train: str
    test: str | None = None
    target: int | None = None
    sample: int | None = None  # Train on a seeded sample of so many rows.
    test_rows: int | None = None

    def files(self) -> list[str]:
        return [name for name in (self.train, self.test) if name and not name.startswith("gen:")]


def find_file(folder: Path, name: str) -> Path | None:
    """Under UCI's name, unpacked or gzipped."""
    stem = name.removesuffix(".gz")
    candidates = (
        place / file for place in (folder, folder / "uci") for file in (stem, f"{stem}.gz")
    )
    return next((path for path in candidates if path.is_file()), None)


@contextlib.contextmanager
def _without_notices() -> Iterator[None]:
    """The paper's files are known to lack headers, and to be tested on their training rows."""

    def is_grave(record: logging.LogRecord) -> bool:
        return record.levelno != logging.WARNING

    logging.getLogger("srmtds").addFilter(is_grave)
    try:
        yield
    finally:
        logging.getLogger("srmtds").removeFilter(is_grave)


def _divide(blocks: list[Block], n: int) -> tuple[list[Block], list[Block]]:
    first, rest = list[Block](), list[Block]()
    for block in blocks:
        first, rest = [*first, block[:n]], [*rest, block[n:]]
        n = max(0, n - len(block))
    return list(filter(len, first)), list(filter(len, rest))


class Case:
    """A recipe's rows, in memory: at most `most_rows` to train on and `most_tests` to test on."""

    def __init__(self, recipe: Recipe, folder: Path, most_rows: int, most_tests: int) -> None:
        def read(name: str, settings: Settings, schema: Schema | None) -> list[Block]:
            source = Source([str(find_file(folder, name) or name)], settings, usable_cpus(), schema)
            blocks = list(filter(len, Intake().blocks_of(source, settings)))
            if schema is None:
                source.describe(self._schema)
            return blocks

        self._schema = Schema()
        settings = Settings.of({"target": recipe.target, "shuffle": bool(recipe.sample)})
        with _without_notices():
            whole = dataclasses.replace(settings, max_rows=None if recipe.sample else most_rows)
            train, rest = _divide(
                read(recipe.train, whole, None), min(recipe.sample or 2**62, most_rows)
            )
            batches = [self._schema.learn(block) for block in train]
            tests = _divide(rest, recipe.test_rows)[0] if recipe.test_rows else train
            if recipe.test:
                tests = read(recipe.test, Settings(max_rows=most_tests), self._schema)
        self._batches = [Batch.joined([batch], len(self._schema.attributes)) for batch in batches]
        self._tests = _divide(tests, most_tests)[0]

    def measure(self, settings: Settings, sizes: list[int]) -> list[dict[str, float]]:
        """The paper's figures after each of `sizes` rows: the minimum error, the longest time of
        one tree with the shared work, and the largest tree."""
        ensemble.warm_up()
        grove.warm_up(settings.learner)
        batches, figures, tested = list(self._batches), [], 0.0
        with contextlib.closing(InlineBackend(min(usable_cpus(), settings.trees))) as backend:
            model = ensemble.Ensemble(settings, self._schema, backend)
            for size in sizes:
                while batches and (n_left := size - model.n_rows):
                    batch = batches.pop(0)
                    batches[:0] = [batch.part(n_left, batch.labels.size)] * (
                        batch.labels.size > n_left
                    )
                    model.learn(batch.part(0, n_left))
                with _without_notices():
                    scorer = score(model, self._tests, Stop(), lambda _: None)
                trees: list[dict[str, Any]] = model.describe_trees()
                before, tested = tested, max(tree["test_seconds"] for tree in trees)
                figures.append(
                    {
                        "error": 100 * int(scorer.tally.tree_errors.min()) / scorer.n_rows,
                        "train_seconds": max(t["train_seconds"] for t in trees)
                        + model.shared_seconds,
                        "test_seconds": tested - before,
                        "kilobytes": max(tree["model_bytes"] for tree in trees) / 1024,
                    }
                )
        return figures

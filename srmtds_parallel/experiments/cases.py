"""One of the paper's data sets, and the measurement of a learner on it."""

import contextlib
import dataclasses
from pathlib import Path
from typing import NamedTuple

from ..coordinator.job_control import JobControl
from ..coordinator.row_counts import RowCounts
from ..coordinator.testing import score
from ..model import warming
from ..model.pipeline import Pipeline
from ..notices import Notices
from ..registry import PAPERS_LEARNER
from ..settings import Settings
from ..streams.rows import EncodedBatch, ParsedBatch, Schema
from ..streams.source import Purpose, Source
from ..support import usable_cpus
from ..support.layer import InlineBackend


class Design(NamedTuple):
    """A case's data. Without `test`, it tests on the next `test_rows`, or the training rows."""

    train: str
    test: str | None = None
    target: int | None = None
    sample: int | None = None  # Train on a seeded sample of so many rows.
    test_rows: int | None = None

    def files(self) -> list[str]:
        return [name for name in (self.train, self.test) if name and not name.startswith("gen:")]


def find_file(folder: Path, name: str) -> Path | None:
    """A data set's file under UCI's name, unpacked or gzipped."""
    stem = name.removesuffix(".gz")
    candidates = (at / file for at in (folder, folder / "uci") for file in (stem, f"{stem}.gz"))
    return next((path for path in candidates if path.is_file()), None)


def _divide(batches: list[ParsedBatch], n: int) -> tuple[list[ParsedBatch], list[ParsedBatch]]:
    first, rest = list[ParsedBatch](), list[ParsedBatch]()
    for parsed in batches:
        first, rest = [*first, parsed[:n]], [*rest, parsed[n:]]
        n = max(0, n - len(parsed))
    return list(filter(len, first)), list(filter(len, rest))


class Case:
    """A recipe's rows, in memory: at most `most_rows` to train on and `most_tests` to test on."""

    def __init__(self, design: Design, folder: Path, most_rows: int, most_tests: int) -> None:
        # Nobody listens: the paper's files are known to lack headers.
        self._schema, self._notices = Schema(), Notices()

        def read(name: str, settings: Settings, schema: Schema | None) -> list[ParsedBatch]:
            path = find_file(folder, name) or name
            purpose = Purpose.TEST if schema else Purpose.TRAIN
            source = Source([str(path)], settings, self._notices, usable_cpus(), purpose, schema)
            return list(filter(len, RowCounts().batches_of(source.batches(), settings)))

        settings = Settings.of(
            {"target": design.target, "shuffle": bool(design.sample)}, PAPERS_LEARNER
        )
        whole = dataclasses.replace(settings, max_rows=None if design.sample else most_rows)
        n_train = min(design.sample or 2**62, most_rows)
        train, rest = _divide(read(design.train, whole, None), n_train)
        batches = [self._schema.learn(parsed, self._notices) for parsed in train]
        tests = _divide(rest, design.test_rows)[0] if design.test_rows else train
        if design.test:
            tests = read(
                design.test, Settings(learner=PAPERS_LEARNER, max_rows=most_tests), self._schema
            )
        d = len(self._schema.attributes)
        self._batches = [EncodedBatch.joined([batch], d) for batch in batches]
        self._tests = _divide(tests, most_tests)[0]

    def measure(self, settings: Settings, sizes: list[int]) -> list[dict[str, float]]:
        """The paper's figures after each of `sizes` rows: the minimum error, the longest time of
        one tree with the shared work, and the largest tree."""
        warming.warm_up_model(settings)
        batches, figures, tested = list(self._batches), [], 0.0
        with contextlib.closing(InlineBackend(min(usable_cpus(), settings.trees))) as backend:
            model = Pipeline(settings, self._schema, backend, self._notices)
            for size in sizes:
                while batches and (n_left := size - model.n_rows):
                    batch = batches.pop(0)
                    if batch.labels.size > n_left:
                        batches.insert(0, batch.part(n_left, batch.labels.size))
                    model.learn(batch.part(0, n_left))
                [evaluator] = score([model], self._tests, JobControl())
                trees = model.ensemble.describe_members()
                n_errors = min(evaluator.errors(tree["tree"])["errors"] for tree in trees)
                before, tested = tested, max(tree["test_seconds"] for tree in trees)
                figures.append(
                    {
                        "error": 100 * n_errors / evaluator.n_rows,
                        "train_seconds": max(t["train_seconds"] for t in trees)
                        + model.ensemble.shared_seconds,
                        "test_seconds": tested - before,
                        "kilobytes": max(tree["model_bytes"] for tree in trees) / 1024,
                    }
                )
        return figures

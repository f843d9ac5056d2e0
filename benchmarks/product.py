"""Timing this project's learners on rows that are already in memory, on one core."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from srmtds_parallel.coordinator.job_control import JobControl
from srmtds_parallel.coordinator.testing import score
from srmtds_parallel.coordinator.training import Training
from srmtds_parallel.model import event_warming, warming
from srmtds_parallel.model.pipeline import Pipeline
from srmtds_parallel.notices import Notices
from srmtds_parallel.registry import PAPERS_LEARNER
from srmtds_parallel.settings import Settings
from srmtds_parallel.streams.rows import EncodedBatch, ParsedBatch, Schema
from srmtds_parallel.streams.source import Purpose, Source
from srmtds_parallel.support.layer import InlineBackend


class Loaded(NamedTuple):
    schema: Schema
    batches: list[EncodedBatch]
    parsed: Sequence[ParsedBatch] = ()  # The same rows, as those with late labels are given.

    @property
    def n_rows(self) -> int:
        return sum(batch.labels.size for batch in self.batches)


def load(data: object, **settings: Any) -> Loaded:
    schema = Schema()
    source = Source([str(data)], Settings.of(settings, PAPERS_LEARNER), Notices())
    parsed = list(source.batches())
    batches = [schema.learn(block, Notices()) for block in parsed]
    joined = [EncodedBatch.joined([batch], len(schema.attributes)) for batch in batches]
    return Loaded(schema, joined, parsed)


def train(rows: Loaded, **settings: Any) -> tuple[Pipeline, float]:
    """A trained ensemble, and the CPU seconds of all its learning, shared work included."""
    checked = Settings.of(settings, PAPERS_LEARNER)
    warming.warm_up_model(checked)
    start = time.process_time()
    trained = Pipeline(checked, rows.schema, InlineBackend(), Notices())
    for batch in rows.batches:
        trained.learn(batch)
    trained.fits(trained.options())
    return trained, time.process_time() - start


def hold_out(rows: Loaded, test: object, **settings: Any) -> tuple[dict[str, Any], float]:
    """The vote's metrics on the `test` file, and the CPU seconds of learning `rows`."""
    trained, seconds = train(rows, **settings)
    source = Source([str(test)], trained.settings, Notices(), 1, Purpose.TEST, rows.schema)
    return score([trained], source.batches(), JobControl())[0].metrics(), seconds


def test_then_train(rows: Loaded, **settings: Any) -> tuple[dict[str, Any], float]:
    """The vote's metrics, and the CPU seconds of predicting, scoring and learning every row."""
    is_late = bool(settings.get("label_delay"))
    schema = Schema() if is_late else rows.schema
    empty, _ = train(Loaded(schema, []), **settings | {"prequential": True})
    event_warming.warm_up_labels(empty.settings)
    start, training = time.process_time(), Training([empty], empty.settings, Notices())
    training.begin(has_time=False, tests_last_rows=False)
    [tests] = training.prequentials
    for parsed in rows.parsed if is_late else ():
        training.take(parsed)
    for batch in () if is_late else rows.batches:
        tests.take(batch)
    training.finish()
    seconds = time.process_time() - start
    training.close()
    return tests.evaluator.metrics() | tests.evaluator.stream_metrics(), seconds

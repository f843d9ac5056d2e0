"""Timing this project's learners on rows that are already in memory, on one core."""

import time
from typing import Any, NamedTuple

from srmtds_parallel._layer import InlineBackend
from srmtds_parallel.coordinator.prequential import Prequential
from srmtds_parallel.model import ensemble, grove
from srmtds_parallel.settings import Settings
from srmtds_parallel.streams.schema import Batch, Schema
from srmtds_parallel.streams.source import Source


class Loaded(NamedTuple):
    schema: Schema
    batches: list[Batch]

    @property
    def n_rows(self) -> int:
        return sum(batch.labels.size for batch in self.batches)


def load(data: object, **settings: Any) -> Loaded:
    schema = Schema()
    source = Source([str(data)], Settings.of(settings))
    batches = [schema.learn(block) for block in source.blocks()]
    source.describe(schema)
    return Loaded(schema, [Batch.joined([batch], len(schema.attributes)) for batch in batches])


def train(rows: Loaded, **settings: Any) -> tuple[ensemble.Ensemble, float]:
    """A trained ensemble, and the CPU seconds of all its learning, shared work included."""
    ensemble.warm_up()
    grove.warm_up(settings.get("learner", "srmtds"))
    start = time.process_time()
    trained = ensemble.Ensemble(Settings.of(settings), rows.schema, InlineBackend())
    for batch in rows.batches:
        trained.learn(batch)
    return trained, time.process_time() - start


def test_then_train(rows: Loaded, **settings: Any) -> tuple[dict[str, Any], float]:
    """The vote's metrics, and the CPU seconds of predicting, scoring and learning every row."""
    empty, _ = train(Loaded(rows.schema, []), **settings)
    start, tests = time.process_time(), Prequential(empty)
    for batch in rows.batches:
        tests.take(batch)
    seconds = time.process_time() - start
    return tests.scorer.metrics() | tests.scorer.stream_metrics(), seconds

"""Timing this project's learners on rows that are already in memory, on one core."""

import time
from typing import Any, NamedTuple

from srmtds_parallel._layer import InlineBackend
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


def load(data: str) -> Loaded:
    schema = Schema()
    blocks = Source([data], Settings()).blocks()
    return Loaded(schema, [schema.learn(block) for block in blocks])


def train(rows: Loaded, **settings: Any) -> tuple[ensemble.Ensemble, float]:
    """A trained ensemble, and the CPU seconds of all its learning, shared work included."""
    ensemble.warm_up()
    grove.warm_up("srmtds")
    start = time.process_time()
    trained = ensemble.Ensemble(Settings.of(settings), rows.schema, InlineBackend())
    for batch in rows.batches:
        trained.learn(batch)
    return trained, time.process_time() - start

"""A run, from the first row to the report.

source --> intake --> hold-out --> schema --> ensemble --> trees
                          `--> spool --(after training)--> scorer
"""

import contextlib
import dataclasses
import logging
import time
from collections.abc import Generator, Sequence
from typing import Any

from ..errors import InputError
from ..model.ensemble import Ensemble
from ..model.scoring import Scorer
from ..streams.block import Block
from ..streams.formats import same_rows
from ..streams.schema import Schema
from ..streams.shuffling import Shuffler
from ..streams.source import Source
from ..streams.spool import Spool
from . import results
from .holdout import HoldOut
from .intake import Intake
from .launch import Crew
from .progress import OnProgress, Progress
from .stopping import Stop
from .testing import labelled_blocks, score

log = logging.getLogger("srmtds")


class Session:
    def __init__(
        self, data: Sequence[str], crew: Crew, stop: Stop, on_progress: OnProgress
    ) -> None:
        self._crew, self._stop, self._on_progress = crew, stop, on_progress
        self._settings = settings = crew.settings
        self._schema, n_threads = Schema(), settings.read_threads or 1
        if [*data, *settings.test].count("-") > 1:
            raise InputError("standard input can be read only once")
        self._source, self._test_source = Source(data, settings, n_threads), None
        if settings.test:
            whole = dataclasses.replace(settings, max_rows=None)
            self._test_source = Source(settings.test, whole, n_threads, self._schema)
        if set(map(same_rows, data)) & set(map(same_rows, settings.test)):
            log.warning("the test rows are also training rows, which flatters every error")
        self._intake, self._test_intake = Intake(), Intake()
        self._holdout = HoldOut(settings, crew.enter_context(contextlib.closing(Spool())))

    def run(self, started: float) -> dict[str, Any]:
        """`started` is when the run began, by `time.perf_counter`."""
        blocks = self._crew.enter_context(contextlib.closing(self._usable_blocks()))
        first = next(blocks)  # Bad input is refused before any wait for the kernels.
        self._ensemble = Ensemble(self._settings, self._schema, self._crew.backend())
        ready = time.perf_counter()
        self._take(first)
        for block in blocks:
            if self._stop.signal:
                break
            self._take(block)
        blocks.close()
        self._ensemble.pool.drain()
        self._close_training()
        trained = time.perf_counter()
        scorer = self._test()
        phases = {
            "startup": ready - started,
            "training": trained - ready,
            "testing": time.perf_counter() - trained,
        }
        return self._report(scorer) | {"phase_seconds": phases}

    def _usable_blocks(self) -> Generator[Block, None, None]:
        with contextlib.closing(self._source.blocks()) as blocks:
            usable = map(self._intake.usable, blocks)
            if self._settings.shuffle:
                yield from Shuffler(self._settings.seed).shuffled(usable)
            else:
                yield from usable

    def _take(self, block: Block) -> None:
        ensemble, intake = self._ensemble, self._intake
        if len(block):
            if not self._schema.target:
                self._source.describe(self._schema)
            training = self._holdout.training_rows(block, intake.n_used)
            intake.count(block)
            if len(training):
                self._stop.has_work_to_keep = True
                ensemble.learn(self._schema.learn(training))
        ensemble.pool.poll()
        self._on_progress(Progress("training", intake.n_used, self._source.share_read))

    def _close_training(self) -> None:
        schema, source = self._schema, self._source
        source.describe(schema)
        self._intake.warn(source.name)
        if not self._ensemble.n_rows:
            remedy = "; all were held out, so lower --test-fraction" * (self._holdout.n_held > 0)
            raise InputError(f"{source.name} has no labelled rows to train on{remedy}")
        if not schema.attributes:
            raise InputError(f"{source.name} has no values to learn from besides the target")
        results.warn_of_data(schema, self._intake, source.empty_columns(schema))

    def _test(self) -> Scorer:
        source = self._test_source
        blocks = labelled_blocks(source, self._test_intake) if source else self._holdout.blocks()
        scorer = score(self._ensemble, blocks, self._stop, self._on_progress)
        if source:
            self._test_intake.warn(source.name)
            if not scorer.n_rows and not self._stop.signal:
                raise InputError(f"{source.name} has no labelled rows to test on")
        elif not scorer.n_rows and self._settings.test_fraction:
            log.warning("there are too few rows to hold any out, so no error was measured")
        return scorer

    def _report(self, scorer: Scorer) -> dict[str, Any]:
        n_skipped = self._intake.n_skipped + self._test_intake.n_skipped
        sources = filter(None, [self._source, self._test_source])
        return results.report(self._ensemble, scorer) | {
            "rows": {"train": self._ensemble.n_rows, "test": scorer.n_rows, "skipped": n_skipped},
            "missing": self._intake.missing(),
            "interrupted": self._stop.signal is not None,
            "read_seconds": sum(source.seconds for source in sources),
        }

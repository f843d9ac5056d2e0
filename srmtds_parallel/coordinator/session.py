"""A run, from the first row to the report.

source --> intake --> hold-out --> schema --> ensemble --> trees
                          `--> spool --(after training)--> scorer
"""

import contextlib
import dataclasses
import logging
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from ..errors import InputError
from ..model import file, inspection, saved
from ..model.ensemble import Ensemble
from ..model.scoring import Scorer
from ..streams.block import Block
from ..streams.formats import same_rows
from ..streams.schema import Schema
from ..streams.source import Source
from ..streams.spool import Spool
from . import results
from .checkpoint import Checkpoints
from .holdout import HoldOut
from .intake import Intake
from .launch import Crew
from .origin import Origin, same_file
from .prequential import Prequential
from .progress import OnProgress, Progress
from .stopping import Stop
from .testing import labelled_blocks, score

log = logging.getLogger("srmtds")


class Session:
    def __init__(
        self, data: Sequence[str], origin: Origin, crew: Crew, stop: Stop, on_progress: OnProgress
    ) -> None:
        self._origin, self._crew, self._stop, self._on_progress = origin, crew, stop, on_progress
        self._settings = settings = crew.settings
        self._start = saved.decode(origin.body, origin.path) if origin.body else None
        self._schema = self._start.schema if self._start else Schema()
        self._open_sources(data)
        self._holdout = HoldOut(settings, crew.enter_context(contextlib.closing(Spool())))
        self._checkpoints = Checkpoints(data, settings, self._source.live, self._holdout)
        self._intake = self._checkpoints.resume(origin) if origin.run else Intake()
        self._test_intake, self._seconds_reading, self._cpu_reading = Intake(), 0.0, 0.0

    def _open_sources(self, data: Sequence[str]) -> None:
        settings, n_threads = self._settings, self._settings.read_threads or 1
        if [*data, *settings.test].count("-") > 1:
            raise InputError("standard input can be read only once")
        self._source, self._test_source = Source(data, settings, n_threads), None
        if settings.from_model or (self._start and self._source.live):
            self._source.carry_on(self._schema)
        if settings.test:
            whole = dataclasses.replace(settings, max_rows=None)
            self._test_source = Source(settings.test, whole, n_threads, self._schema)
        if set(map(same_rows, data)) & set(map(same_rows, settings.test)):
            log.warning("the test rows are also training rows, which flatters every error")

    def run(self, started: float) -> dict[str, Any]:
        """`started` is when the run began, by `time.perf_counter`."""
        usable = self._intake.blocks_of(self._source, self._settings)
        blocks = self._crew.enter_context(contextlib.closing(usable))
        first = next(blocks)  # Bad input is refused before any wait for the kernels.
        self._begin()
        pool, ready, cpu = self._ensemble.pool, time.perf_counter(), time.thread_time()
        self._train(chain([first], self._timed(blocks)))
        blocks.close()
        trained = time.perf_counter()
        # Without worker processes, the wait for the trees is their training.
        waited = pool.seconds_waited * pool.backend.can_lose_workers
        scorer = self._test()
        phases = {
            "startup": ready - started,
            "reading": self._seconds_reading,
            "training": trained - ready - self._seconds_reading - waited,
            "waiting": waited,
            "testing": time.perf_counter() - trained,
        }
        cpu = time.thread_time() - cpu - self._cpu_reading
        return self._report(scorer) | {"phase_seconds": phases, "coordinator_seconds": cpu}

    def describe_model(self, tree: int | None) -> dict[str, Any]:
        return inspection.describe(self._ensemble.snapshot()[0], tree or 0)

    def _begin(self) -> None:
        run = self._origin.run or {}
        with file.blamed_on(self._origin.path):
            seconds = [float(s) for s in run.get("seconds") or []]
        backend = self._crew.backend()
        self._ensemble = Ensemble(self._crew.settings, self._schema, backend, self._start, seconds)
        self._prequential: Prequential | None = None
        if self._settings.prequential:
            self._prequential = Prequential(self._ensemble, run.get("prequential"))
            self._crew.callback(self._prequential.curve.close)

    def _timed(self, blocks: Iterator[Block]) -> Iterator[Block]:
        while True:
            wall, cpu = time.perf_counter(), time.thread_time()
            block = next(blocks, None)
            self._seconds_reading += time.perf_counter() - wall
            self._cpu_reading += time.thread_time() - cpu
            if block is None:
                return
            yield block

    @property
    def _is_replaying(self) -> bool:
        return self._intake.n_used < self._checkpoints.replay_until

    def _train(self, blocks: Iterable[Block]) -> None:
        try:
            for block in blocks:
                for part in self._parts(block):
                    self._take(part)
                self._ensemble.pool.poll()
                stage = "catching up" if self._is_replaying else "training"
                accuracy = self._prequential.curve.recent_accuracy if self._prequential else None
                n_rows, share = self._intake.n_used, self._source.share_read
                self._on_progress(Progress(stage, n_rows, share, accuracy))
                if self._stop.signal:
                    break
        except InputError as error:
            raise InputError(f"{error}{self._rescue()}") from None
        if self._prequential and not (self._stop.signal and self._ensemble.n_rows):
            self._prequential.learn_the_rest()
        self._ensemble.pool.drain()
        self._check_training()
        if self._settings.save:
            self._save(finished=not self._stop.signal)

    def _parts(self, block: Block) -> Iterator[Block]:
        """Parts that end where the replay does and where a checkpoint is due."""
        if self._is_replaying and len(block):
            n_replayed = self._checkpoints.replay_until - self._intake.n_used
            yield block[:n_replayed]
            block = block[n_replayed:]
        yield from block.split_at_multiples(self._settings.checkpoint_every, self._intake.n_used)

    def _take(self, block: Block) -> None:
        position, is_new = self._intake.n_used, not self._is_replaying
        if not self._schema.target:
            self._source.describe(self._schema)
        training, held = self._holdout.divide(block, position)
        if is_new and len(training):
            self._stop.has_work_to_keep = True
            batch = self._schema.learn(training)
            (self._prequential.take if self._prequential else self._ensemble.learn)(batch)
        self._checkpoints.follow(block, position)
        self._holdout.keep(held)
        self._intake.count(block)
        period = self._settings.checkpoint_every
        if is_new and period and self._intake.n_used % period == 0 and self._ensemble.n_rows:
            self._save()

    def _save(self, finished: bool = False) -> None:
        self._source.describe(self._schema)
        self._checkpoints.save(self._ensemble, self._intake, self._prequential, finished)

    def _rescue(self) -> str:
        """After bad input, save what was learned, and say so."""
        path, n_rows = self._settings.save, self._intake.n_used
        if not path or not self._stop.has_work_to_keep or not self._ensemble.is_whole:
            return ""
        # A run that fails in its first rows has nothing worth an earlier model's place.
        if os.path.exists(path) and n_rows < self._settings.infer_rows:
            return f". {path} is unchanged"
        remedy = "--resume"
        if self._settings.from_model and same_file(self._settings.from_model, path):
            self._checkpoints.path = path = f"{path}.rescued"  # Resuming needs the first model too.
            remedy = f"--save {path} --resume"
        self._save()
        return f". The {n_rows:,} rows before are saved in {path}; {remedy} carries on from there"

    def _check_training(self) -> None:
        schema, source = self._schema, self._source
        if self._is_replaying:
            raise self._checkpoints.other_input("it has fewer rows than those")
        source.describe(schema)
        results.check_trained(self._ensemble, self._intake, source.name, self._holdout.n_held)

    def _test(self) -> Scorer:
        if self._prequential:
            return self._prequential.scorer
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
        n_trained = self._intake.n_used - self._holdout.n_held
        n_skipped = self._intake.n_skipped + self._test_intake.n_skipped
        sources = filter(None, [self._source, self._test_source])
        return results.report(self._ensemble, scorer) | {
            "rows": {"train": n_trained, "test": scorer.n_rows, "skipped": n_skipped},
            "missing": self._intake.missing(self._schema),
            "interrupted": self._stop.signal is not None,
            "read_seconds": sum(source.seconds for source in sources),
            "curve": self._prequential.curve.finish() if self._prequential else [],
        }

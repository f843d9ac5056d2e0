"""Several learners on one reading of a stream."""

import contextlib
import dataclasses
import time
from collections.abc import Sequence
from typing import Any

from ..errors import InputError
from ..model.ensemble import Ensemble
from ..settings import Settings
from ..streams.schema import Schema
from ..streams.source import Source
from ..streams.spool import Spool
from . import results
from .holdout import HoldOut
from .intake import Intake
from .launch import crew_for
from .machine import usable_cpus
from .notices import collect_warnings, warn_of_idle_evaluation
from .prequential import Prequential
from .progress import OnProgress, Progress
from .stopping import Stop
from .testing import labelled_blocks, score_all


def race(
    data: Sequence[str], entrants: list[Settings], stop: Stop, on_progress: OnProgress
) -> dict[str, Any]:
    """The entrants differ only in their learners' settings. `reports` has one for each."""
    started, shared, schema, intake = time.perf_counter(), entrants[0], Schema(), Intake()
    with collect_warnings() as warnings, contextlib.ExitStack() as stack:
        warn_of_idle_evaluation(shared)
        n_threads, whole = (
            shared.read_threads or usable_cpus(),
            dataclasses.replace(shared, max_rows=None),
        )
        source = Source(data, shared, n_threads)
        tests = Source(shared.test, whole, n_threads, schema) if shared.test else None
        holdout = HoldOut(shared, stack.enter_context(contextlib.closing(Spool())))
        ensembles = []
        for settings in entrants:
            # Threads by default: a server of worker processes for each learner is slow to start.
            threads = min(usable_cpus(), settings.trees) if settings.workers is None else 1
            workers = min(settings.workers or 0, settings.trees) or (
                None if shared.scheduler else 0
            )
            crew = stack.enter_context(crew_for(dataclasses.replace(settings, workers=workers)))
            backend = crew.backend(threads)
            ensembles.append(Ensemble(crew.settings, schema, backend))
        testers = [Prequential(ensemble) for ensemble in ensembles if shared.prequential]

        for block in stack.enter_context(contextlib.closing(intake.blocks_of(source, shared))):
            if len(block):
                source.describe(schema)
                training, held = holdout.divide(block, intake.n_used)
                holdout.keep(held)
                intake.count(block)
                if len(training):
                    stop.has_work_to_keep, batch = True, schema.learn(training)
                    for take in [t.take for t in testers] or [e.learn for e in ensembles]:
                        take(batch)
            on_progress(Progress("training", intake.n_used, source.share_read))
            if stop.signal:
                break
        for tester in testers:
            tester.learn_the_rest()
        for ensemble in ensembles:
            ensemble.pool.drain()
        source.describe(schema)
        results.check_trained(ensembles[0], intake, source.name, holdout.n_held)
        tested = Intake()
        blocks = labelled_blocks(tests, tested) if tests else holdout.blocks()
        scorers = [t.scorer for t in testers] or score_all(ensembles, blocks, stop, on_progress)
        if not scorers[0].n_rows:
            raise InputError("there are no test rows to compare on; see --test and --test-fraction")
        tested.warn(tests.name if tests else "")
        n_trained = intake.n_used - holdout.n_held
        return {
            "reports": [results.report(*pair) for pair in zip(ensembles, scorers, strict=True)],
            "rows": {
                "train": n_trained,
                "test": scorers[0].n_rows,
                "skipped": intake.n_skipped + tested.n_skipped,
            },
            "warnings": warnings,
            "interrupted": stop.signal is not None,
            "wall_seconds": time.perf_counter() - started,
        }

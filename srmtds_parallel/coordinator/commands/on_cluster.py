"""`predict --scheduler`: each Dask worker reads and scores parts of the input.

Only the model goes out, and only the answers come back. They are written in the input's order.
"""

import dataclasses
import functools
import importlib.util
import os
import pickle
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

import pyarrow as pa

from ..._version import __version__
from ...errors import InputError, RunError
from ...model import file, state
from ...model.cautions import warn_of_vote
from ...model.pipeline import Pipeline
from ...notices import Notices
from ...settings import Settings
from ...streams import s3
from ...streams.folders import GENERATOR_PREFIX, InputFile
from ...streams.output.predictions import Output
from ...streams.partitions import Partition
from ...streams.source import Purpose, Source
from ...support import layer
from ...support.layer import InlineBackend
from ..row_counts import RowCounts
from .saved_model import SavedModel
from .scoring import Scored, Scorer


class _Job(NamedTuple):
    settings: Settings
    output: Output
    path: str
    model: bytes


class _Result(NamedTuple):
    scored: list[Scored]
    counts: RowCounts
    warnings: list[str]
    fault: InputError | RunError | None  # It came after those rows.


@functools.lru_cache(maxsize=1)
def _loaded(shared: bytes) -> tuple[_Job, state.ModelState, Scorer]:
    """A Dask worker keeps the last model, and its threads share that."""
    job: _Job = pickle.loads(shared)
    model = state.decode(file.unpack(job.model, job.path), job.path)
    pipeline = Pipeline(job.settings, model.schema, InlineBackend(), Notices(), model)
    return job, model, Scorer(pipeline, job.path, job.output, Notices())


def score_part(shared: bytes, numbered: tuple[int, tuple[InputFile, Partition]]) -> _Result:
    """This runs on a Dask worker."""
    (job, model, scorer), notices, counts = _loaded(shared), Notices(), RowCounts()
    scored, (number, part) = list[Scored](), numbered
    try:
        reading = job.settings, notices, 1, Purpose.PREDICT, model.schema
        source = Source([part[0].path], *reading, keep=job.output.keep, part=part)
        source.is_continued = number > 0
        scored += filter(lambda each: each.n_rows, scorer.scored(source, counts, notices))
    except (InputError, RunError) as error:
        return _Result(scored, counts, notices.warnings, error)
    return _Result(scored, counts, notices.warnings, None)


def check(source: Source, scorer: Scorer) -> None:
    if not importlib.util.find_spec("distributed"):
        raise InputError("--scheduler needs Dask: install this package's `dask` extra")
    if source.live or any(each.path.startswith(GENERATOR_PREFIX) for each in source.files):
        raise InputError("with --scheduler the Dask workers read the input, so it must be files")
    if cause := scorer.needs_one_order:
        raise InputError(
            f"the model {cause}, so each row needs the rows before it, which no one Dask worker "
            "would have. Leave out --scheduler"
        )


def scored(
    saved: SavedModel, model: Pipeline, source: Source, output: Output, counts: RowCounts
) -> Generator[Scored, None, None]:
    """As `Scorer.scored`."""
    settings, notices, kept = saved.settings, model.notices, None
    warn_of_vote(model)
    own = dataclasses.replace(settings, max_rows=None), output._replace(sink=None), saved.path
    shared = pickle.dumps(_Job(*own, file.pack(state.encode(saved.with_fits_of(model).state))))
    parts = (
        (each if s3.is_s3(each.path) else each._replace(path=os.path.abspath(each.path)), partition)
        for each, partition in zip(source.files, source.partitions(), strict=True)
    )
    how = (
        f"{__name__}:score_part",
        shared,
        enumerate(parts),
        __version__,
        settings.worker_timeout,
        notices.warn,
    )
    try:
        with closing(layer.in_order(str(settings.scheduler), *how)) as results:
            for result in results:
                yield Scored()
                for each in _taken(result, counts, notices) if result else ():
                    n = min(each.n_rows, (settings.max_rows or 2**63) - counts.n_used)
                    kept = list(each.kept) if kept is None else kept
                    columns = {name: each.kept.get(name, pa.nulls(n))[:n] for name in kept}
                    yield Scored(n, columns, [column[:n] for column in each.own])
                    if counts.n_used == settings.max_rows:
                        return
    except layer.ClusterError as error:
        raise InputError(str(error)) from None
    except layer.WorkerError as error:
        raise RunError(str(error)) from None


def _taken(result: _Result, counts: RowCounts, notices: Notices) -> Generator[Scored, None, None]:
    for warning in result.warnings:
        notices.warn(warning)
    counts.n_bad += result.counts.n_bad
    counts.first_fault = counts.first_fault or result.counts.first_fault
    yield from result.scored
    if result.fault:
        raise result.fault

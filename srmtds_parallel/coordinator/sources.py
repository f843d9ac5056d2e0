"""Opening a run's inputs: the rows to train on, and any to test on."""

import dataclasses
from collections.abc import Sequence

from ..errors import InputError
from ..notices import Notices
from ..settings import NO_TIME, Settings
from ..streams.formats.text import is_live
from ..streams.inputs import same_rows
from ..streams.rows import Schema
from ..streams.source import Purpose, Source
from .resuming.origin import Origin


def open_sources(
    data: Sequence[str], origin: Origin, settings: Settings, schema: Schema, notices: Notices
) -> tuple[Source, Source | None]:
    """`schema` is that of the model that the run starts from, if there is one."""
    n_threads = settings.read_threads or 1
    if [*data, *settings.test, *settings.labels].count("-") > 1:
        raise InputError("standard input can be read only once")
    # A resumed file is read from its start, and gives the same columns again.
    goes_on = settings.from_model or (origin.body and any(map(is_live, data)))
    known = schema if goes_on else None
    resumed = schema if origin.body and not goes_on else None
    if origin.run and not schema.header.time:
        settings = dataclasses.replace(settings, time=NO_TIME)
    reading = data, settings, notices, n_threads, Purpose.TRAIN, known
    is_task_open = origin.is_task_open and not settings.labels
    source = Source(*reading, is_task_open=is_task_open, resumed=resumed)
    if not settings.test:
        return source, None
    whole = dataclasses.replace(settings, max_rows=None)
    tests = Source(settings.test, whole, notices, n_threads, Purpose.TEST, schema)
    trained_on, tested_on = ({same_rows(f.path) for f in s.files} for s in (source, tests))
    if trained_on & tested_on:
        notices.warn("the test rows are also training rows, which flatters every error")
    return source, tests

"""One input: a file, a pipe, a generator or a topic."""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from ..errors import InputError
from ..notices import Notices
from ..settings import Settings
from ..support import extension, format_of, is_topic, listing
from . import s3
from .columns import IGNORED, Plan, RawBatch
from .folders import GENERATOR_PREFIX, InputFile
from .formats import read_format
from .formats.context import EmptyInputError, ParseJob, ReadContext
from .formats.text import display_name, is_live, open_file
from .partitions import Partition, with_partition
from .rows import Schema

if TYPE_CHECKING:
    from .kafka.topic import Topic

_ARCHIVES = (".zip", ".7z", ".tar", ".tgz")
_OTHER_TABLES = (".orc", ".avro", ".feather", ".arrow", ".pkl", ".pickle", ".h5", ".db", ".sqlite")


def check_input(path: str, given: str | None) -> None:
    """Refuse at once what could never be read, without taking anything from a pipe."""
    if path.startswith(GENERATOR_PREFIX):
        from . import generators  # Only now, since it loads numpy's random numbers.

        generators.parse(path)
        return
    if is_topic(path):
        return
    if not (is_live(path) or s3.is_s3(path)):
        open_file(path).close()
    if given is None and extension(path) in _ARCHIVES:
        raise InputError(f"{path} is an archive. Unpack it, and name the table or the folder")
    if given is None and extension(path) in _OTHER_TABLES:
        raise InputError(f"{path} is in a format that is not read. Write it as Parquet or CSV")


def open_topic(files: list[InputFile], settings: Settings, notices: Notices) -> "Topic | None":
    """The Kafka topic, if the input is one."""
    if not any(is_topic(file.path) for file in files):
        return None
    if len(files) > 1:
        raise InputError("a topic cannot be read together with other inputs")
    from .kafka.topic import Topic

    return Topic(files[0].path, settings, notices)


def size_of(file: InputFile) -> int | None:
    """The input's size in bytes, if it is a file or an object."""
    path = file.path
    return os.path.getsize(path) if path != "-" and os.path.isfile(path) else file.size


def read_input(
    file: InputFile, partition: Partition, context: ReadContext, topic: "Topic | None" = None
) -> Iterator[ParseJob]:
    path, is_part = file.path, file.root is not None
    if path.startswith(GENERATOR_PREFIX):
        from . import generators

        yield from generators.read_generator(path, context)
        return
    if is_part and size_of(file) == 0:
        return
    name = format_of(path, context.settings.input_format)
    # Parquet's writers fill a folder from frames whose columns come and go.
    may_lack = is_part or (name == "parquet" and context.has_several_inputs)
    try:
        for job in topic.jobs(context) if topic else read_format(name, path, context):
            yield functools.partial(_parse, job, display_name(path), partition, may_lack)
    except EmptyInputError:
        if not is_part:
            raise


def _parse(
    job: ParseJob, source: str, partition: Partition, may_lack: bool, plan: Plan | None
) -> RawBatch:
    try:
        cells = job(plan)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"{source} cannot be read: {error}") from None
    cells = with_partition(cells, partition) if partition.values else cells
    cells.source, cells.may_lack_columns = source, may_lack
    return cells


def check_columns(plan: Plan, cells: RawBatch, needs_target: bool, context: ReadContext) -> None:
    """Refuse a table that lacks columns, which would otherwise read as missing values."""
    present = set(cells.names)
    needed = [name for name in plan.columns if plan.kind_of(name) not in (None, IGNORED)]
    needed += [plan.weight] if plan.weight else []
    needed = list(dict.fromkeys([*needed, *plan.stamped]))
    lacking = [name for name in needed if name not in present]
    has_some = len(lacking) < len(needed) or not needed
    is_excused = has_some or cells.absent == 0 or not plan.is_closed or cells.n_rows < 20
    if cells.keyed and is_excused:
        return
    if needs_target and plan.target not in present:
        lacking.insert(0, plan.target)
    if not lacking:
        return
    fault = f"{cells.source} lacks the column{'s' if lacking[1:] else ''} {listing(lacking)}"
    if not (cells.may_lack_columns and has_some):
        raise InputError(f"{fault}. It has {listing(cells.names)}")
    context.warn_of_file("lacking", f"{fault}, so those cells count as missing")


def columns_of(path: str, settings: Settings, schema: Schema | None = None) -> list[str]:
    """The columns in a file's first rows; none if it cannot be read.

    A table without a header has the names of the `schema`, if it is as wide.
    """
    context = ReadContext(settings, Notices())
    if schema is not None:
        context.columns, context.target = schema.columns, schema.target
    with contextlib.suppress(InputError):
        for job in read_input(InputFile(path), Partition({}, frozenset()), context):
            return job(None).names
    return []


def same_rows(path: str) -> str:
    """Equal for two inputs if one starts with the rows of the other."""
    if not path.startswith(GENERATOR_PREFIX):
        return os.path.realpath(path)
    from . import generators

    name, options = generators.parse(path)
    return f"{name} {options | {'rows': 0}}"

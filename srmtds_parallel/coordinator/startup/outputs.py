"""Refusing, before any work, an output that would destroy a file or could not be written."""

import contextlib
import itertools
import os
import re
import stat
import struct
import sys
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ...errors import InputError, explain
from ...model import file
from ...notices import Notices
from ...settings import Settings
from ...streams.folders import GENERATOR_PREFIX, list_inputs
from ...streams.kafka.address import Address
from ...support import is_topic, refuse_url

# For a flag: what it writes, and how that is recognised.
_OWN_CONTENT = {
    "--report": ("a page", rb"\A\s*<"),
    "--curve": ("a curve", rb'\Arows,(accuracy|rmse),|\A{"rows": '),
    "--csv": ("a table of scale's or compare's", rb"oversubscribed|error_rate_std"),
}
_NO_TABLE = re.compile(rb"[\w .]*\n?")  # Nothing, or a word or two.
_MOST_KEYS = 10  # The id, the time and the columns of a series, before those of --predictions.
_SMALL_BYTES = 2**15


def _identity(path: str, descriptor: int) -> object:
    """A key that is equal for names of one file; None for a terminal. `-` is the `descriptor`."""
    try:
        status = os.stat(descriptor if path == "-" else path)
    except OSError:
        return None if path == "-" else os.path.realpath(path)
    is_file = stat.S_ISREG(status.st_mode) or (stat.S_ISFIFO(status.st_mode) and path != "-")
    return (status.st_dev, status.st_ino) if is_file else None


def same_file(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other) or (
        os.path.isfile(one) and os.path.isfile(other) and os.path.samefile(one, other)
    )


def files_read(data: Sequence[str], settings: Settings, *more: str | None) -> list[str]:
    """`more` are such as a model and a config file."""
    inputs = list_inputs([*data, *settings.test, *settings.labels], settings.input_format)
    paths = [each.path for each in inputs if not each.path.startswith(GENERATOR_PREFIX)]
    return [*paths, *map(as_file, filter(None, [*more, settings.kafka_config]))]


def as_file(path: str) -> str:
    """The path for a flag that does not take `-` for a standard stream."""
    return os.path.join(os.curdir, path) if path == "-" else path


def refuse_overwriting(outputs: Mapping[str, str | None], inputs: Sequence[str]) -> None:
    """No output may be an input or another output. The keys name them in messages."""
    read = {_identity(path, 0): "standard input" if path == "-" else path for path in inputs}
    written: dict[object, str] = {}
    for flag, path in outputs.items():
        if path is None or (identity := _identity(path, 1)) is None:
            continue
        name = "standard output" if path == "-" else path
        if identity in read:
            raise InputError(f"writing {name} would destroy {read[identity]}; choose another name")
        if identity in written:
            flags = f"{written[identity]} and {flag}"
            raise InputError(f"{flags} both write {name}; choose another name")
        written[identity] = flag


def check_outputs(outputs: Mapping[str, str | None], inputs: Sequence[str]) -> None:
    """Check every output but a model. Only `--output` takes `-`."""
    paths = {f: p if f == "--output" else as_file(p) for f, p in outputs.items() if p is not None}
    for flag, path in paths.items():
        if is_topic(path):
            raise InputError(
                f"{flag} cannot be a topic; only predict's --output and a run's --predictions can"
            )
        refuse_url(path, flag)
    refuse_overwriting(paths, inputs)
    for flag, path in paths.items():
        if path != "-":
            _check_writable(path, may_be_pipe=flag in ("--output", "--curve", "--predictions"))
            _refuse_other_content(flag, path)


def refuse_topic_that_is_read(path: str, flag: str, inputs: Sequence[str]) -> None:
    """One cluster has many addresses, so only one that is spelt alike is found."""
    if str(Address.of(path)) in inputs:
        raise InputError(f"the answers cannot go to the topic that is read; name another {flag}")


def _check_writable(path: str, may_be_pipe: bool) -> None:
    try:
        if not os.path.exists(path):
            if not os.path.basename(path):
                raise InputError(f"cannot write {path!r}: it is not the name of a file")
            tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
        elif os.path.isfile(path):
            open(path, "ab").close()
        elif os.path.isdir(path) or not may_be_pipe:
            raise InputError(f"cannot write {path}: it is not a regular file")
    except OSError as error:
        raise InputError(f"cannot write {path}: {explain(error)}") from None


def _unpacked(path: str) -> bytes:
    """The start of a small file, which may be Parquet or compressed."""
    from ...streams.formats.context import ReadContext
    from ...streams.formats.text import read_whole

    try:
        return read_whole(path, _SMALL_BYTES, ReadContext(Settings(), Notices()))
    except InputError:  # Parquet's `.gz` is inside it.
        return Path(path).read_bytes()


def _check_predictions(path: str, start: bytes) -> None:
    from ...streams.inputs import columns_of
    from ...streams.output.tables import check_table_name

    check_table_name(path)
    if _NO_TABLE.fullmatch(start):
        return
    first_names = columns_of(path, Settings(header=True))[: _MOST_KEYS + 2]
    if ("label", "prediction") not in itertools.pairwise(first_names):
        raise InputError(not_predictions("--predictions", path))


def _refuse_other_content(flag: str, path: str) -> None:
    """A flag whose own file name was forgotten takes that of the data after it."""
    start, is_page = file.start_of(path), path.lower().endswith((".html", ".htm"))
    if file.is_model(start):
        raise InputError(f"{flag}: {path} is a saved model; choose another name, or delete it")
    if flag == "--predictions":
        _check_predictions(path, start)
    if flag not in _OWN_CONTENT or _NO_TABLE.fullmatch(start) or (flag == "--report" and is_page):
        return
    what, sign = _OWN_CONTENT[flag]
    if flag == "--csv" and os.path.getsize(path) < _SMALL_BYTES:  # Parquet names its columns last.
        start = _unpacked(path)
    if not re.search(sign, start):
        raise InputError(f"{flag}: {path} is not {what}; choose another name, or delete it")


@contextlib.contextmanager
def outputs_of_run(data: Sequence[str], settings: Settings, config: str | None) -> Iterator[None]:
    """Check a run's outputs, and keep other runs from its model and its curve."""
    save, start = settings.save and as_file(settings.save), settings.from_model
    inputs = files_read(data, settings, start, config)
    others = {f"--{name}": getattr(settings, name) for name in ("curve", "report", "predictions")}
    if is_topic(others["--predictions"] or ""):
        refuse_topic_that_is_read(others.pop("--predictions"), "--predictions", inputs)
    if save is not None:
        refuse_url(save, "--save")
        goes_on_in_place = bool(start and same_file(save, start))
        beside = (f"{save}.{name}" for name in ("held", "tested", "waiting"))
        names = [save, file.partial_path(save), *beside]
        saved = {"--save" if name == save else f"--save, for {name},": name for name in names}
        written = saved | {flag: path and as_file(path) for flag, path in others.items()}
        read = files_read(data, settings, config) if goes_on_in_place else inputs
        refuse_overwriting(written, read)
    check_outputs(others, inputs)
    with contextlib.ExitStack() as claims:
        for path in filter(None, [save, settings.curve, others.get("--predictions")]):
            claims.enter_context(claimed(path))
        if save is not None:
            file.check_writable(save)
        if save is not None and settings.hands_over:
            from ...model import handover

            handover.check_writable(save)
        yield


@contextlib.contextmanager
def claimed(path: str) -> Iterator[None]:
    """Refuse a file that another run is writing.

    A save replaces the file, so it cannot carry the lock. Its folder does, on a byte that the
    file's name picks. That leaves nothing behind, however the process ends.
    """
    folder, name = os.path.split(os.path.realpath(path))
    with contextlib.ExitStack() as stack:
        if sys.platform == "linux" and (os.path.isfile(path) or not os.path.exists(path)):
            with contextlib.suppress(OSError):  # Some file systems have no locks.
                descriptor, byte = os.open(folder, os.O_RDONLY), zlib.crc32(os.fsencode(name))
                stack.callback(os.close, descriptor)
                if not _lock(descriptor, byte):
                    raise InputError(f"another run is writing {path}; choose another name, or wait")
        yield


def _lock(descriptor: int, byte: int) -> bool:
    """A folder takes only shared locks, so take one and then look for anyone else's."""
    import fcntl

    def call(command: int, kind: int) -> int:
        request = struct.pack("hhqqi4x", kind, os.SEEK_SET, byte, 1, 0)  # A `struct flock`.
        return int(struct.unpack_from("h", fcntl.fcntl(descriptor, command, request))[0])

    if call(fcntl.F_OFD_GETLK, fcntl.F_WRLCK) != fcntl.F_UNLCK:
        return False
    call(fcntl.F_OFD_SETLK, fcntl.F_RDLCK)
    return call(fcntl.F_OFD_GETLK, fcntl.F_WRLCK) == fcntl.F_UNLCK


def not_predictions(flag: str, path: str) -> str:
    return f"{flag}: {path} is data, not predictions; choose another name, or delete it"

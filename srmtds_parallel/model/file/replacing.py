"""Replacing a file so that, whatever happens, it is the old one or the new one, whole.

The new one is written to FILE.partial and renamed. That name is fixed, so that the next save reuses
what a kill has left. Threads and processes that save at once take turns at it.
"""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import IO

from ...errors import InputError, RunError, explain
from ...support import extension, refuse_url
from ...support.drafts import force_to_disk, try_to_lock
from ...support.signals import DeferredSignals
from .container import is_cut_model, is_model

if sys.platform != "win32":
    import fcntl

# Names that promise another program a format of its own.
_OTHER_FORMATS = {".onnx": "ONNX", ".ort": "ONNX", ".pmml": "PMML", ".mlmodel": "Core ML"}
_OTHER_FORMATS |= {".tflite": "LiteRT's", ".safetensors": "safetensors"}


def _lock(file: IO[bytes], signals: DeferredSignals) -> None:
    """The wait can be interrupted."""
    while not try_to_lock(file.fileno()):
        signals.deliver()
        time.sleep(0.002)


def _unlock(file: IO[bytes]) -> None:
    """Closing the file would not do it while a forked child has it open too."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_UN)


def partial_path(path: str) -> str:
    return os.path.realpath(path) + ".partial"


def start_of(path: str) -> bytes:
    """The first bytes of a regular file; else none."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(512)
    return b""


def _is_named(file: IO[bytes], path: str) -> bool:
    try:
        return not file.closed and os.path.samestat(os.fstat(file.fileno()), os.stat(path))
    except FileNotFoundError:
        return False


@contextlib.contextmanager
def _partial_file(path: str) -> Iterator[IO[bytes]]:
    """An empty, locked file beside `path`. Unless it is renamed by the end, it is removed.

    Signals are held back meanwhile: a handler that saved would wait for its own thread's lock.
    """
    partial = partial_path(path)
    while True:
        with DeferredSignals() as signals, open(partial, "ab") as file:
            is_ours = False
            try:
                _lock(file, signals)
                # Whoever had the lock before may have renamed this very file.
                if is_ours := _is_named(file, partial):
                    file.truncate(0)
                    yield file
                    return
            finally:
                with contextlib.suppress(OSError):
                    if is_ours and _is_named(file, partial):
                        os.remove(partial)
                _unlock(file)


def check_writable(path: str) -> None:
    """Refuse a path that cannot be written, or that holds anything but a model."""
    refuse_url(path, "a model")
    if not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
        raise InputError(f"cannot write {path or repr(path)}: it is not a regular file")
    if (ending := extension(path)) in _OTHER_FORMATS:
        raise InputError(
            f"cannot write {path}: a model is saved only in srmtds's own format, which is not "
            f"{_OTHER_FORMATS[ending]}. Name a file such as model.srmtds"
            + (", and then `export` that to ONNX" if ending == ".onnx" else "")
        )
    if (start := start_of(path)) and not is_model(start):
        raise InputError(
            f"{path} is not a model, so it is not replaced; choose another name, or delete it"
        )
    if not is_cut_model(start_of(partial := partial_path(path))):
        raise InputError(f"saving {path} would destroy {partial}; choose another name")
    try:
        with _partial_file(path):
            pass
    except OSError as error:
        raise InputError(f"cannot write {path}: {explain(error)}") from None


@contextlib.contextmanager
def replacing(path: str, mode: int | None = None) -> Iterator[IO[bytes]]:
    """The new file has the old one's `mode`, unless another is given."""
    try:
        with _partial_file(path) as file:
            if mode := mode or (os.path.exists(path) and os.stat(path).st_mode):
                os.chmod(file.name, mode | 0o200)  # What a kill leaves must stay writable.
            yield file
            file.flush()
            force_to_disk(file.fileno())
            if mode:
                os.chmod(file.name, mode)
            if sys.platform == "win32":  # It cannot rename an open file.
                file.close()
            os.replace(file.name, os.path.realpath(path))
    except OSError as error:
        kept = "; the file that was there is unchanged" if os.path.exists(path) else ""
        raise RunError(f"cannot write {path}: {explain(error)}{kept}") from None

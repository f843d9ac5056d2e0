"""Writing a file so that it is whole or as it was, and putting files on the disk."""

import contextlib
import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator

if sys.platform != "win32":
    import fcntl

OWNER_ONLY = 0o600  # The mode of a file that holds rows.


def for_the_owner(path: str, flags: int) -> int:
    """An `opener` for `open`, whose new files nobody else can read."""
    return os.open(path, flags, OWNER_ONLY)


def force_to_disk(descriptor: int) -> None:
    """On macOS `fsync` leaves the data in the drive's cache, which a power cut empties."""
    if sys.platform != "win32" and hasattr(fcntl, "F_FULLFSYNC"):
        with contextlib.suppress(OSError):  # Some file systems lack it.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def can_be_drafted(path: str) -> bool:
    """Whether it names a regular file, or none yet. A pipe or a device is written as it is."""
    is_device = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    return not is_device and (os.path.isfile(path) or not os.path.exists(path))


@contextlib.contextmanager
def draft_of(path: str) -> Iterator[str]:
    """The name of a hidden file to write, which replaces `path` unless an exception comes.

    The name is fixed, so that the next run reuses what a kill has left. Raises BlockingIOError if
    another process has the same draft.
    """
    if not can_be_drafted(path):
        yield path
        return
    folder, name = os.path.split(path := os.path.realpath(path))
    with contextlib.ExitStack() as stack:
        if os.path.exists(path) and not os.access(folder, os.W_OK):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
        held = stack.enter_context(
            open(draft := os.path.join(folder, f".{name[-60:]}.partial"), "ab")
        )
        if not try_to_lock(held.fileno()):
            raise BlockingIOError(errno.EAGAIN, "another run is writing it")
        try:
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            yield draft
            force_to_disk(held.fileno())
            if sys.platform == "win32":  # It cannot rename an open file.
                held.close()
            _move(draft, path)
        except BaseException:
            with contextlib.suppress(OSError):
                os.remove(draft)
            raise


def try_to_lock(descriptor: int) -> bool:
    """False if another has the lock. Windows and some network file systems have no locks."""
    if sys.platform != "win32":
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
    return True


def _move(draft: str, path: str) -> None:
    """A file that is mounted by itself, or whose folder is another's, can only be written over."""
    try:
        os.replace(draft, path)
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.EXDEV, errno.EACCES, errno.EPERM):
            raise
        shutil.copyfile(draft, path)
        os.remove(draft)

"""Writing a file so that it is whole or as it was, and putting files on the disk."""

import contextlib
import os
import sys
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


@contextlib.contextmanager
def draft_of(path: str) -> Iterator[str]:
    """The name of a hidden file to write, which replaces `path` unless an exception comes.

    The name is fixed, so that the next run reuses what a kill has left. A pipe or a device is
    written as it is. Raises BlockingIOError if another process has the same draft.
    """
    is_device = os.path.abspath(path).startswith(("/dev/std", "/dev/fd/", "/proc/"))
    if is_device or (os.path.exists(path) and not os.path.isfile(path)):
        yield path
        return
    folder, name = os.path.split(path := os.path.realpath(path))
    draft = os.path.join(folder, f".{name[-60:]}.partial")
    with open(draft, "ab") as held:
        if sys.platform != "win32":
            try:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:  # Some file systems have no locks.
                if isinstance(error, BlockingIOError):
                    raise BlockingIOError(error.errno, "another run is writing it") from None
        try:
            with contextlib.suppress(FileNotFoundError):
                os.chmod(draft, os.stat(path).st_mode)
            yield draft
            force_to_disk(held.fileno())
            if sys.platform == "win32":  # It cannot rename an open file.
                held.close()
            os.replace(draft, path)
        except BaseException:
            with contextlib.suppress(OSError):
                os.remove(draft)
            raise

"""The state folder: its lock, and its files."""

import contextlib
import fcntl
import glob
import os
import shutil
import time
from typing import NamedTuple

from ...errors import InputError, explain
from ...support.drafts import OWNER_ONLY, force_to_disk
from .store import EventStore


class Paths(NamedTuple):
    folder: str

    def of(self, *names: str) -> str:
        return os.path.join(self.folder, *names)

    @property
    def store(self) -> str:
        return self.of("events.sqlite")

    @property
    def outbox(self) -> str:
        """A replica's."""
        return self.of("outbox.sqlite")

    @property
    def checkpoint(self) -> str:
        return self.of("checkpoint.srmtds")

    @property
    def restored(self) -> str:
        """The next checkpoint, during a rollback."""
        return self.of("restored.srmtds")

    @property
    def undone(self) -> str:
        """The last checkpoint before a rollback."""
        return self.of("undone.srmtds")

    def version(self, number: int) -> str:
        return self.of("versions", f"{number}.srmtds")

    def damaged(self, how: str) -> InputError:
        has_model = os.path.exists(self.checkpoint)
        otherwise = f" with --from-model {self.checkpoint}" if has_model else ""
        return InputError(f"{how}. Restore the whole folder, or start a new one{otherwise}")


def locked(path: str) -> int:
    """A descriptor of the folder, which is locked until that is closed or the process ends."""
    try:
        os.makedirs(path, 0o700, exist_ok=True)
        descriptor = os.open(path, os.O_RDONLY)
    except OSError as error:
        cause = "it is a file" if os.path.isfile(path) else explain(error)
        raise InputError(f"cannot use {path} as the state folder: {cause}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(
            f"another service is using {path}. Stop it, or name another --state"
        ) from None
    return descriptor


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.remove(path)


def link(path: str, second: str) -> None:
    """Give a file a second name; or copy it, where the file system has no such names."""
    remove(second)
    try:
        os.link(path, second)
    except OSError:
        shutil.copy(path, second)


class Folder:
    """The folder of a service that learns. Only the service's own process replaces a file in it."""

    def __init__(self, path: str) -> None:
        self.paths, self._descriptor = Paths(path), locked(path)
        try:
            self.store = self._open_store()
        except BaseException:
            os.close(self._descriptor)
            raise

    def _open_store(self) -> EventStore:
        paths = self.paths
        if os.path.exists(paths.outbox):
            raise InputError(
                f"{paths.folder} is a replica's. Pass --follow, or name another --state"
            )
        if os.path.exists(paths.checkpoint) and not os.path.exists(paths.store):
            raise paths.damaged(f"{paths.store} is missing")
        with contextlib.suppress(OSError):
            os.chmod(paths.checkpoint, OWNER_ONLY)
        return EventStore(paths.store)

    def tidy(self) -> None:
        """Finish or give up what a kill has cut short. No worker may be running."""
        paths = self.paths
        if self.store.noted("is_restoring"):
            self.finish_restoring()
        for path in [
            paths.restored,
            *glob.glob(os.path.join(glob.escape(paths.folder), "draft-*")),
        ]:
            remove(path)

    def replace(self, draft: str, path: str) -> None:
        os.replace(draft, path)
        force_to_disk(self._descriptor)

    def keep_as_undone(self, age: float) -> None:
        """Keep the checkpoint, until it is older than the ttl."""
        link(self.paths.checkpoint, self.paths.undone)
        os.utime(self.paths.undone, (time.time() - age,) * 2)

    def finish_restoring(self) -> None:
        """Put the checkpoint of a rollback in place, once the store has committed that."""
        paths = self.paths
        if os.path.exists(paths.restored):
            self.store.sync()
            self.replace(paths.restored, paths.checkpoint)
        self.store.note(is_restoring=0)

    def close(self) -> None:
        self.store.close()
        os.close(self._descriptor)

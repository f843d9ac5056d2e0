"""The SQLite file: its tables, its versions, and who may read it."""

import contextlib
import errno
import os
import sqlite3

from ...errors import InputError, explain
from ...support.drafts import OWNER_ONLY, for_the_owner
from . import id_index

VERSION = 2
COUNTS = "pending, expired, last_event, last_indexed, last_entry"

_OLDEST_SQLITE = (3, 24)  # It brought `ON CONFLICT DO UPDATE`.
# What each version adds.
_TABLES = (
    f"""
    CREATE TABLE events (
        number INTEGER PRIMARY KEY,
        time REAL,       -- Of its first request, by the store's clock.
        id TEXT,
        row BLOB,        -- In JSON. Null once it is in the log,
        digest INTEGER,  -- and this then stands for it.
        answer BLOB      -- Null if it was never predicted.
    );
    {id_index.TABLE}
    CREATE TABLE log (number INTEGER PRIMARY KEY, entry BLOB NOT NULL);
    -- It may lag behind. All events after its `last_event` are pending.
    CREATE TABLE counts ({COUNTS});
    INSERT INTO counts VALUES (0, 0, 0, 0, 0);
    """,
    """
    CREATE TABLE alarms (number INTEGER PRIMARY KEY, alarm TEXT NOT NULL);  -- In JSON.
    CREATE TABLE life (
        is_open,  -- Until the service stops in good order.
        skew      -- See `Clock`.
    );
    INSERT INTO life VALUES (0, 0.0);
    ALTER TABLE events ADD COLUMN has_label;  -- A row that got the default is null, and has none.
    UPDATE events SET has_label = 1 WHERE row IS NULL;
    -- Labels that came before their rows.
    CREATE TABLE early (id TEXT PRIMARY KEY, time REAL, label REAL) WITHOUT ROWID;
    CREATE INDEX early_by_time ON early (time);
    -- The label join: a snapshot, and then the steps that it has taken since.
    CREATE TABLE joining (number INTEGER PRIMARY KEY, record BLOB NOT NULL);
    -- The calls that the history has taken since the checkpoint.
    CREATE TABLE history (number INTEGER PRIMARY KEY, record BLOB NOT NULL);
    """,
)


def connect(path: str) -> sqlite3.Connection:
    """What is deleted is overwritten. SQLite gives its other files the mode of this one."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        oldest = ".".join(map(str, _OLDEST_SQLITE))
        raise InputError(
            f"serve needs SQLite {oldest}, and this Python has {sqlite3.sqlite_version}"
        )
    if not os.path.exists(path):  # Closing a file that SQLite has open would undo its locks.
        os.close(for_the_owner(path, os.O_CREAT))
    for name in (path, f"{path}-wal", f"{path}-shm"):
        with contextlib.suppress(OSError):
            os.chmod(name, OWNER_ONLY)
    db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    # The store does most of the copying from the write-ahead log, off the requests' threads.
    db.executescript(
        """PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
        PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864;
        PRAGMA cache_size = -16000; PRAGMA temp_store = MEMORY; PRAGMA checkpoint_fullfsync = ON;"""
    )
    return db


def migrate(db: sqlite3.Connection, path: str) -> None:
    [version] = db.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise InputError(f"{path} is from a later release. Upgrade srmtds-parallel")
    if version == 1:  # It left expired rows in its free space.
        db.executescript("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY;")
    if version < VERSION:
        tables = "".join(_TABLES[version:])
        db.executescript(f"BEGIN; {tables} PRAGMA user_version = {VERSION}; COMMIT;")


def why_not_written(path: str, error: OSError | sqlite3.Error) -> str:
    """SQLite reports a quota or a limit on a file's size only as a failure to write."""
    if isinstance(error, OSError):
        cause, may_be_full = explain(error), error.errno == errno.ENOSPC
    else:
        cause, may_be_full = str(error), error.sqlite_errorname in _MAY_BE_FULL
    return f"cannot write {path}: {cause}." + (" Is the disk full?" if may_be_full else "")


_MAY_BE_FULL = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")

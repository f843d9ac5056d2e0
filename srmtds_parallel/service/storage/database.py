"""The SQLite file: its tables, its versions, and who may read it."""

import contextlib
import errno
import os
import pathlib
import sqlite3

from ...errors import InputError, explain
from ...support.drafts import OWNER_ONLY, for_the_owner
from . import id_index

VERSION = 2
COUNTS = "expired, last_event, last_indexed, last_entry"

_OLDEST_SQLITE = (3, 24)  # It brought `ON CONFLICT DO UPDATE`.
# What each version adds.
_TABLES = (
    f"""
    CREATE TABLE events (
        number INTEGER PRIMARY KEY,
        time REAL,       -- Of its first request, by the store's clock.
        id TEXT,
        row BLOB,        -- In JSON. Version 1 made it null once it was in the log,
        digest INTEGER,  -- and this then stands for it.
        answer BLOB      -- Null if it was never predicted.
    );
    {id_index.TABLE}
    CREATE TABLE log (number INTEGER PRIMARY KEY, entry BLOB NOT NULL);
    -- Its `last_event` may lag behind.
    CREATE TABLE counts (pending, {COUNTS});
    INSERT INTO counts VALUES (0, 0, 0, 0, 0);
    """,
    f"""
    ALTER TABLE counts RENAME TO old_counts;
    CREATE TABLE counts AS SELECT {COUNTS} FROM old_counts;
    DROP TABLE old_counts;
    CREATE TABLE alarms (number INTEGER PRIMARY KEY, alarm TEXT NOT NULL);  -- In JSON.
    CREATE TABLE life (
        is_open DEFAULT 0,        -- Until the service stops in good order.
        skew DEFAULT 0.0,         -- See `Clock`.
        first_row_at,             -- By that clock, while the model keeps its first rows,
        first_event_at,           -- and the history its first events.
        lineage,                  -- It tells this folder's versions from another's.
        version DEFAULT -1,       -- The one that answers,
        version_mark,             -- and its `Published.mark`.
        last_version DEFAULT -1,  -- A rollback gives no number out again.
        is_restoring DEFAULT 0    -- From a rollback's commit until its checkpoint is in place.
    );
    INSERT INTO life (lineage) VALUES (lower(hex(randomblob(8))));
    -- Now an event keeps its row until it expires, since a rollback may make it wait again.
    ALTER TABLE events ADD COLUMN version;  -- Of the model that answered.
    ALTER TABLE events ADD COLUMN position;  -- The last entry whose labels its features may have.
    CREATE TABLE labels (
        number INTEGER PRIMARY KEY,  -- Of the event.
        label REAL,                  -- Null if it came too late. As the join has it,
        deadline INTEGER,            -- like this.
        accepted INTEGER,            -- The first entry of the log from then on.
        learned INTEGER,             -- The entry that has the row, if any has.
        tracked INTEGER              -- The first entry since a history took it, if one has.
    );
    -- Rows that were learned with the default. Any label for one of them came too late.
    CREATE TABLE defaulted (number INTEGER PRIMARY KEY, label REAL, learned INTEGER);
    INSERT INTO labels SELECT number, NULL, NULL, 0, 0, NULL FROM events WHERE row IS NULL;
    ALTER TABLE log ADD COLUMN n_calls;      -- That the history had taken by then.
    ALTER TABLE log ADD COLUMN first_event;  -- The oldest that the entry refers to.
    -- Labels that came before their rows.
    CREATE TABLE early (id TEXT PRIMARY KEY, time REAL, label REAL, accepted) WITHOUT ROWID;
    CREATE INDEX early_by_time ON early (time);
    -- See `Inbox`.
    CREATE TABLE inbox (turn INTEGER PRIMARY KEY, number, label, last_event);
    -- The label join: a snapshot, and then the steps that it has taken since.
    CREATE TABLE joining (number INTEGER PRIMARY KEY, record BLOB NOT NULL);
    -- The calls that the history has taken since the checkpoint.
    CREATE TABLE history (number INTEGER PRIMARY KEY, record BLOB NOT NULL);
    -- See `Version`. The metrics are in JSON.
    CREATE TABLE versions (version INTEGER PRIMARY KEY, time, position, expires_at, figures);
    CREATE TABLE undone (after, last, position, last_event);  -- See `Rollback`.
    -- See `Timeline`. An interval is in JSON.
    CREATE TABLE timeline (span, start, interval, PRIMARY KEY (span, start)) WITHOUT ROWID;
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


def connect_to_read(path: str) -> sqlite3.Connection:
    address = f"{pathlib.Path(path).absolute().as_uri()}?mode=ro"
    return sqlite3.connect(address, isolation_level=None, uri=True)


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

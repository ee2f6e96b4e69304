"""The SQLite file and the folder's lock: opening them, and setting a damaged file aside."""

import contextlib
import fcntl
import itertools
import os
import sqlite3
import time
from pathlib import Path

from oddwatch.common.errors import OddwatchError

FILE = "state.db"
FORMAT = 2
FAILURES = (OSError, sqlite3.Error, UnicodeDecodeError)  # the last, when a message quotes a damaged schema

SCHEMA = f"""
BEGIN;
CREATE TABLE history (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE alerts (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE feedback (id INTEGER PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE checkpoints (sensor TEXT PRIMARY KEY, chunk INTEGER NOT NULL, body BLOB NOT NULL);
CREATE TABLE notes (key TEXT PRIMARY KEY, body BLOB NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def lock(folder: Path) -> int:
    """Lock the folder itself, which works on a read-only disk too and ends with the process."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    for _ in range(10):  # `in_use` holds it for a moment
        if _take(descriptor, fcntl.LOCK_EX):
            return descriptor
        time.sleep(0.02)
    os.close(descriptor)
    raise OddwatchError(
        f"Another oddwatch is using the state folder {folder}. Stop it, or give this one its own with --state."
    )


def in_use(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return not _take(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def open_to_write(folder: Path) -> sqlite3.Connection:
    database = _connect(folder, "mode=rwc")
    try:
        found = _format(database, folder)
        database.execute("PRAGMA journal_mode = WAL")
        # Commits are rare, so all can be FULL: nothing that was published or pulled is undone by a power cut.
        database.execute("PRAGMA synchronous = FULL")
        database.execute("PRAGMA secure_delete = OFF")  # some builds would write dropped history again, as zeros
        database.execute("PRAGMA journal_size_limit = 4194304")
        if not found:
            database.executescript(SCHEMA)
        elif found < FORMAT:  # the tables are the same, and each checkpoint is migrated as it is read
            database.execute(f"PRAGMA user_version = {FORMAT}")
    except BaseException:
        database.close()
        raise
    return database


def open_to_read(folder: Path) -> sqlite3.Connection | None:
    """For a full or read-only disk, where SQLite cannot create its lock files. None if nothing is stored yet."""
    if not (folder / FILE).exists():
        return None
    database = _connect(folder, "mode=ro&vfs=unix-none" if (folder / f"{FILE}-wal").exists() else "immutable=1")
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    return database if _format(database, folder) else None


def require(folder: Path) -> None:
    if not os.path.exists(folder / FILE):  # noqa: PTH110 - Path.exists raises if the folder is another user's
        raise OddwatchError(
            f"There is no agent's state in {folder}. Name its folder with --state; for the service, use sudo."
        )


def peek(folder: Path, key: str) -> bytes | None:
    """One note, without the lock and without changing anything."""
    require(folder)
    try:
        with contextlib.closing(_connect(folder, "mode=ro")) as database:
            found = (
                _format(database, folder)
                and database.execute("SELECT body FROM notes WHERE key = ?", (key,)).fetchone()
            )
    except FAILURES as error:
        raise OddwatchError(
            f"Cannot read the state in {folder}: {error}. Check its owner; `oddwatch run` sets a damaged one aside."
        ) from error
    return found[0] if found else None


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_ERROR:  # our statements are fixed, so it is the schema that has changed
        return "transaction" not in str(error)
    return isinstance(error, UnicodeDecodeError) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def set_aside(folder: Path) -> Path:
    aside = next(path for number in itertools.count(1) if not (path := folder / f"damaged-{number}.db").exists())
    for suffix in ("-wal", "-shm", ""):
        if (part := folder / f"{FILE}{suffix}").exists():
            part.rename(f"{aside}{suffix}")
    return aside


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _connect(folder: Path, options: str) -> sqlite3.Connection:
    uri = f"{(folder / FILE).absolute().as_uri()}?{options}"
    return sqlite3.connect(uri, uri=True, timeout=1.0, isolation_level=None, check_same_thread=False)


def _format(database: sqlite3.Connection, folder: Path) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT:
        raise OddwatchError(
            f"{folder} was written by a newer oddwatch (format {version}; this one reads {FORMAT}). "
            "Upgrade oddwatch, or name another folder with --state."
        )
    return version

"""The workspace's SQLite file."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from oddwatch.common.errors import OddwatchError

FORMAT = 2
NAME = "workspace.db"

SCHEMA = f"""
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS history (
    node TEXT, sensor TEXT, digest BLOB, first REAL, last REAL, readings INTEGER, channels TEXT,
    times BLOB, content BLOB, UNIQUE (node, sensor, digest));
CREATE INDEX IF NOT EXISTS history_by_time ON history (node, sensor, last, first, readings);
CREATE TABLE IF NOT EXISTS cursors (node TEXT PRIMARY KEY, cursor TEXT);
CREATE TABLE IF NOT EXISTS alerts (node TEXT, sensor TEXT, alert BLOB, UNIQUE (node, sensor, alert));
CREATE TABLE IF NOT EXISTS feedback (node TEXT, sensor TEXT, answered BLOB, UNIQUE (node, sensor, answered));
CREATE TABLE IF NOT EXISTS marks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, node TEXT, sensor TEXT, first REAL, last REAL, verdict TEXT);
CREATE TABLE IF NOT EXISTS bundles (id TEXT PRIMARY KEY, content BLOB);
CREATE TABLE IF NOT EXISTS versions (node TEXT, time REAL, event TEXT, bundle TEXT, note TEXT);
CREATE INDEX IF NOT EXISTS versions_by_node ON versions (node);
CREATE TABLE IF NOT EXISTS attempts (
    node TEXT, sensor TEXT, time REAL, until REAL, request TEXT, tries INTEGER, PRIMARY KEY (node, sensor));
CREATE TABLE IF NOT EXISTS rules (node TEXT PRIMARY KEY, rules BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def create(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise OddwatchError(f"Cannot make the workspace {folder}: {error.strerror}. Name another.") from error
    with transaction(folder) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise OddwatchError(
                f"The workspace {folder} has format {version}, and this oddwatch reads up to {FORMAT}. Upgrade it."
            )
        if version < FORMAT:
            database.executescript(SCHEMA)


@contextlib.contextmanager
def transaction(folder: Path) -> Iterator[sqlite3.Connection]:
    """Opens a new connection each time, so that threads and processes can share the workspace."""
    try:
        with contextlib.closing(sqlite3.connect(folder / NAME, timeout=60)) as database, database:
            yield database
    except sqlite3.DatabaseError as error:
        raise OddwatchError(
            f"Cannot use the workspace {folder}: {error}. Check its disk and owner; if it is damaged, name another."
        ) from error

"""What the agent keeps. Changes wait in memory until `commit`, and go on waiting while the disk fails."""

import errno
import itertools
import logging
import os
import secrets
import sqlite3
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args

import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.store import database

log = logging.getLogger(__name__)

T = TypeVar("T")
Log = Literal["history", "alerts", "feedback"]
LOGS: tuple[Log, ...] = get_args(Log)

MOST_ROWS = 20_000  # of alerts, and of feedback
MOST_WAITING = 16 << 20  # bytes of each log while the disk fails
RETRY_AFTER = 5.0
BODY = "CAST(coalesce(body, '') AS BLOB)"  # bytes, even from a damaged row


class Row(NamedTuple):
    id: int  # grows, and is never used twice in one `Store.id`
    body: bytes


class Checkpoint(NamedTuple):
    chunk: int  # it has learned all history up to this row
    body: bytes  # empty for a sensor that was forgotten


class Store:
    """`read` may be called from any thread; the rest belongs to the working loop."""

    def __init__(self, folder: Path, most_bytes: int = 10**9) -> None:
        self.folder = folder
        self.most_bytes = most_bytes
        self.problem: str | None = None  # why nothing is being written
        self.set_aside: Path | None = None  # the latest damaged database
        self.lost_rows = 0
        self.stored_bytes = 0
        self.last_id = dict.fromkeys(LOGS, 0)  # waiting rows included
        self._notes: dict[str, bytes] = {}
        self._changed_notes: set[str] = set()
        self._rows: dict[Log, deque[Row]] = {name: deque() for name in LOGS}
        self._waiting_bytes = dict.fromkeys(LOGS, 0)
        self._checkpoints: dict[str, Checkpoint] = {}
        self._database: sqlite3.Connection | None = None
        self._folder_lock: int | None = None
        self._lock = threading.RLock()
        self._damaged = False
        self._retry_at = 0.0
        self._open()
        if self.get("id") is None:
            self._new_id()

    @property
    def id(self) -> str:
        """Changes when the logs start again, so that a reader knows that its cursors are void."""
        return self._notes["id"].hex()

    def get(self, key: str) -> bytes | None:
        return self._notes.get(key)

    def names(self, prefix: str) -> list[str]:
        """The rest of each note's key that has this prefix."""
        return [key.removeprefix(prefix) for key, body in self._notes.items() if body and str(key).startswith(prefix)]

    def get_json(self, key: str, kind: type[T]) -> T | None:
        """None also for a damaged note. SQLite has no checksums, and no note is worth failing to start for."""
        try:
            return msgspec.json.decode(self._notes[key], type=kind)
        except (KeyError, ValueError, msgspec.DecodeError):
            return None

    def put(self, key: str, body: bytes) -> None:
        """An empty body removes the note."""
        if self._notes.get(key, b"") != body:
            self._notes[key] = body
            self._changed_notes.add(key)

    def append(self, name: Log, body: bytes) -> int:
        self.last_id[name] += 1
        self._rows[name].append(Row(self.last_id[name], body))
        self._waiting_bytes[name] += len(body)
        while self.problem and self._waiting_bytes[name] > MOST_WAITING:
            self._waiting_bytes[name] -= len(self._rows[name].popleft().body)
            self.lost_rows += 1
        return self.last_id[name]

    def read(self, name: Log, after: int = 0, most_bytes: int = 1 << 20) -> list[Row]:
        """The next committed rows, oldest first: at least one if there is any, else up to `most_bytes`."""
        rows = self._query(f"SELECT id, {BODY} FROM {name} WHERE id > ? ORDER BY id", after, most_bytes=most_bytes)
        # A damaged table can answer with ids that go back, and a reader that follows them would never finish.
        if any(earlier >= later for earlier, later in itertools.pairwise([after, *(row[0] for row in rows)])):
            self._damaged = True
            return []
        return [Row(*row) for row in rows]

    def put_checkpoint(self, sensor: str, body: bytes) -> None:
        self._checkpoints[sensor] = Checkpoint(self.last_id["history"], body)

    def checkpointed(self) -> list[str]:
        return [sensor for (sensor,) in self._query("SELECT sensor FROM checkpoints WHERE typeof(sensor) = 'text'")]

    def checkpoint(self, sensor: str) -> Checkpoint | None:
        found = self._query(
            f"SELECT CAST(coalesce(chunk, 0) AS INTEGER), {BODY} FROM checkpoints WHERE sensor = ?", sensor
        )
        return Checkpoint(*found[0]) if found else None

    def commit(self, urgent: bool = False) -> bool:
        """Write all that waits, in one transaction. False if the disk refuses; a later call tries again."""
        waiting = self._changed_notes or self._checkpoints or any(self._rows.values())
        for _ in range(2):  # damage that the first try finds is set aside by the second
            if (waiting or self._damaged or self.problem) and time.monotonic() >= self._retry_at:
                with self._lock:
                    try:
                        self._write(self._writable(), urgent)
                        break
                    except database.FAILURES as error:
                        self._failed(error)
        return self.problem is None

    def close(self) -> None:
        self._retry_at = 0.0
        self.commit()
        with self._lock:
            self._disconnect()
        if self._folder_lock is not None:
            os.close(self._folder_lock)
            self._folder_lock = None

    def _open(self) -> None:
        try:
            self._folder_lock = database.lock(self.folder)
        except OSError as error:
            if error.errno not in (errno.EROFS, errno.ENOSPC):
                raise OddwatchError(
                    f"Cannot use the state folder {self.folder}: {error.strerror}. Name another with --state."
                ) from error
        try:
            self._writable()
        except database.FAILURES as error:
            self._failed(error)
            try:
                self._database = None if self._damaged else database.open_to_read(self.folder)
            except database.FAILURES as error:
                self._damaged = database.is_damage(error)
                if not self._damaged:
                    raise OddwatchError(f"Cannot read the state in {self.folder}: {error}. Check its owner.") from error
        self._notes = dict(self._query(f"SELECT key, {BODY} FROM notes"))
        floors = self.get_json("ids", dict[str, int]) or {}
        for name in LOGS:
            found = self._query(f"SELECT coalesce(max(id), 0) FROM {name}")
            self.last_id[name] = max(floors.get(name, 0), found[0][0] if found else 0)

    def _writable(self) -> sqlite3.Connection:
        if self._folder_lock is None:
            self._folder_lock = database.lock(self.folder)
        if self._damaged:
            # Closing first would let SQLite fold the write-ahead log into the damaged file and delete it.
            self.set_aside = database.set_aside(self.folder)
            self._disconnect()
            log.error("The state was damaged. It is kept as %s, and a new one begins.", self.set_aside)
            self._damaged = False
            self._changed_notes = set(self._notes)
            self.put("ids", msgspec.json.encode(self.last_id))  # the other notes count on from the old rows
            self._new_id()
        if self._database is None or self.problem:
            self._disconnect()
            self._database = database.open_to_write(self.folder)
        return self._database

    def _write(self, connection: sqlite3.Connection, urgent: bool) -> None:
        # Folding the write-ahead log into the file writes megabytes, so an alert leaves that to the next commit.
        connection.execute(f"PRAGMA wal_autocheckpoint = {0 if urgent else 1000}")
        if self.problem:
            self.put("resumed", secrets.token_bytes(4))  # only a real write shows that the disk works again
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            notes = [(key, self._notes[key]) for key in self._changed_notes]
            connection.executemany("REPLACE INTO notes VALUES (?, ?)", notes)
            emptied = [(key,) for key, body in notes if not body]
            connection.executemany("DELETE FROM notes WHERE key = ?", emptied)
            checkpoints = [(sensor, *checkpoint) for sensor, checkpoint in self._checkpoints.items()]
            connection.executemany("REPLACE INTO checkpoints VALUES (?, ?, ?)", checkpoints)
            self._make_room(connection)
            for name, rows in self._rows.items():
                connection.executemany(f"REPLACE INTO {name} VALUES (?, ?)", rows)
                if rows and name != "history":
                    connection.execute(f"DELETE FROM {name} WHERE id <= ?", (self.last_id[name] - MOST_ROWS,))
            self.stored_bytes = _used_bytes(connection)
        if self.problem:
            log.info("Recording in %s has resumed.", self.folder)
        self.problem = None
        for (key,) in emptied:
            del self._notes[key]
        self._changed_notes.clear()
        self._checkpoints.clear()
        self._rows = {name: deque() for name in LOGS}
        self._waiting_bytes = dict.fromkeys(LOGS, 0)

    def _make_room(self, connection: sqlite3.Connection) -> None:
        """Drop the oldest history. The new rows then carry the ids on, so none is used twice."""
        needed = sum(len(row.body) + 4096 for row in self._rows["history"])
        while needed and _used_bytes(connection) + needed > self.most_bytes:
            if not connection.execute("DELETE FROM history WHERE id = (SELECT min(id) FROM history)").rowcount:
                break

    def drop_forgotten(self, up_to_chunk: int) -> None:
        self._query("DELETE FROM checkpoints WHERE length(body) = 0 AND chunk <= ?", up_to_chunk)

    def _query(self, sql: str, *arguments: object, most_bytes: int | None = None) -> list[Any]:
        """What cannot be read is left out; the next commit deals with the cause."""
        rows: list[Any] = []
        size = 0
        with self._lock:
            try:
                for row in self._database.execute(sql, arguments) if self._database else ():
                    if most_bytes is not None and (size := size + len(row[-1])) > most_bytes and rows:
                        break
                    rows.append(row)
            except database.FAILURES as error:
                self._damaged |= database.is_damage(error)
        return rows

    def _failed(self, error: Exception) -> None:
        first_sign = database.is_damage(error) and not self._damaged
        self._damaged |= first_sign
        self._retry_at = 0.0 if first_sign else time.monotonic() + RETRY_AFTER
        self.problem = (
            f"Cannot write to {self.folder}: {getattr(error, 'strerror', None) or error}. Alerts go on, but nothing is "
            "recorded. Free some space or make the folder writable, and recording resumes by itself."
        )

    def _new_id(self) -> None:
        self.put("id", secrets.token_bytes(4))

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
        self._database = None


def _used_bytes(connection: sqlite3.Connection) -> int:
    pages, free, size = (
        connection.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)

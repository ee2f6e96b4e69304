"""Reads and writes a workspace. Each call is one transaction."""

import hashlib
import json
import math
import sqlite3
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec
import numpy as np

from oddwatch.common.readings import Readings
from oddwatch.common.rules import Rules
from oddwatch.protocol.alerts import Alert
from oddwatch.protocol.control import Answered, Cursor, Updates
from oddwatch_export.labels import Mark
from oddwatch_export.workspace import database
from oddwatch_export.workspace.incidents import IncidentHistory, gather, marks_of, planned_stops

if TYPE_CHECKING:
    from oddwatch.updates.bundle import Bundle

FILES = "(files)"  # stands in for the node of imported files; no real node can have this name
BLOCK = 2**16  # readings in a row of the database

Event = Literal["active", "rolled back", "refused", "not better"]


class Extent(NamedTuple):
    readings: int
    first: float
    last: float


class Version(NamedTuple):
    time: float
    event: Event
    bundle: str | None
    note: str


class Attempt(NamedTuple):
    time: float
    until: float  # the last reading that there was to train on
    request: str
    tries: int  # at that request


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        database.create(folder)

    def nodes(self) -> list[str]:
        """The nodes that have history here."""
        return [node for (node,) in self._run("SELECT DISTINCT node FROM history ORDER BY node")]

    def sensors(self, node: str) -> dict[str, Extent]:
        query = "SELECT sensor, sum(readings), min(first), max(last) FROM history WHERE node = ? GROUP BY sensor"
        return {sensor: Extent(*extent) for sensor, *extent in self._run(query, node)}

    def history(
        self, node: str, sensor: str, start: float = -math.inf, end: float = math.inf, *, most_values: int = 0
    ) -> Readings:
        """In order of time, with every channel that the stretch has. `most_values` keeps only the latest."""
        query = """SELECT channels, times, content FROM history
                   WHERE node = ? AND sensor = ? AND last >= ? AND first <= ? ORDER BY last DESC, rowid DESC"""
        blocks: list[Readings] = []
        count, enough_from = 0, -math.inf
        with database.transaction(self.folder) as connection:
            for channels, stamps, content in connection.execute(query, (node, sensor, start, end)):
                times = np.frombuffer(stamps, "<f8")
                if times.max() < enough_from:  # blocks can overlap in time, so counting alone would leave holes
                    break
                values = np.frombuffer(content, "<f8").reshape(len(times), -1)
                block = Readings(sensor, tuple(json.loads(channels)), times, values)
                blocks.append(block[(times >= start) & (times <= end)])
                count += blocks[-1].values.size
                if 0 < most_values <= count and enough_from == -math.inf:
                    enough_from = min(block.times.min(initial=math.inf) for block in blocks)
        if not blocks:
            return Readings(sensor, (), np.empty(0), np.empty((0, 0)))
        history = _in_order(blocks[::-1])
        return history[-(most_values // len(history.channels)) :]

    def import_history(self, readings: Readings, node: str = FILES) -> None:
        """Add a file's readings. They replace those of the same time, so importing twice doubles nothing."""
        before = self.history(node, readings.sensor)
        kept = before[~np.isin(before.times, readings.times)]
        with database.transaction(self.folder) as connection:
            connection.execute("DELETE FROM history WHERE node = ? AND sensor = ?", (node, readings.sensor))
            _insert(connection, node, _in_order([kept, readings]) if len(kept) else readings)

    def forget(self, node: str, sensor: str) -> None:
        """Drop all that is kept of a sensor. A pull does not bring it back."""
        with database.transaction(self.folder) as connection:
            for table in ("history", "alerts", "feedback", "marks", "attempts"):
                connection.execute(f"DELETE FROM {table} WHERE node = ? AND sensor = ?", (node, sensor))

    def cursor(self, node: str) -> Cursor:
        rows = self._run("SELECT cursor FROM cursors WHERE node = ?", node)
        return msgspec.json.decode(rows[0][0], type=Cursor) if rows else Cursor()

    def add(
        self,
        node: str,
        history: Iterable[Readings] = (),
        alerts: Iterable[Alert] = (),
        feedback: Iterable[Answered] = (),
        cursor: Cursor | None = None,
    ) -> None:
        """Store what was pulled together with its cursor. Rows that are already here are skipped."""
        with database.transaction(self.folder) as connection:
            for readings in history:
                _insert(connection, node, readings)
            for table, records in (("alerts", alerts), ("feedback", feedback)):
                rows = [(node, record.sensor, msgspec.json.encode(record)) for record in records]
                connection.executemany(f"INSERT OR IGNORE INTO {table} VALUES (?, ?, ?)", rows)
            if cursor:
                connection.execute("REPLACE INTO cursors VALUES (?, ?)", (node, msgspec.json.encode(cursor)))

    def rules(self, node: str) -> Rules | None:
        """The sensitivity and limits that the node ran with at the last pull."""
        rows = self._run("SELECT rules FROM rules WHERE node = ?", node)
        return msgspec.msgpack.decode(rows[0][0], type=Rules) if rows else None

    def record_rules(self, node: str, rules: Rules) -> None:
        self._run("REPLACE INTO rules VALUES (?, ?)", node, msgspec.msgpack.encode(rules))

    def incidents(self, node: str, sensor: str) -> list[IncidentHistory]:
        alerts = self._run("SELECT alert FROM alerts WHERE node = ? AND sensor = ? ORDER BY rowid", node, sensor)
        return gather((msgspec.json.decode(text, type=Alert) for (text,) in alerts), self._feedback(node, sensor))

    def marks(self, node: str, sensor: str) -> list[Mark]:
        """For training and the gate: those from incidents and feedback, overruled by those made here."""
        stops = planned_stops(self._feedback(node, sensor))
        return [*marks_of(self.incidents(node, sensor)), *stops, *self.own_marks(node, sensor).values()]

    def own_marks(self, node: str, sensor: str) -> dict[int, Mark]:
        query = "SELECT id, first, last, verdict FROM marks WHERE node = ? AND sensor = ? ORDER BY id"
        return {id: Mark(sensor, *fields) for id, *fields in self._run(query, node, sensor)}

    def add_mark(self, node: str, mark: Mark) -> int:
        query = "INSERT INTO marks VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id"
        return int(self._run(query, node, mark.sensor, *sorted((mark.start, mark.end)), mark.verdict)[0][0])

    def remove_mark(self, id: int) -> None:
        self._run("DELETE FROM marks WHERE id = ?", id)

    def undo_mark(self, node: str, sensor: str) -> Mark | None:
        """Remove the sensor's latest mark, so that the marks it overrode apply again."""
        for id, mark in reversed(self.own_marks(node, sensor).items()):
            self.remove_mark(id)
            return mark
        return None

    def add_bundle(self, content: bytes) -> "Bundle":
        bundle = _unpack(content, "The bundle")
        self._run("INSERT OR IGNORE INTO bundles VALUES (?, ?)", bundle.id, content)
        return bundle

    def bundle_content(self, id: str) -> bytes | None:
        rows = self._run("SELECT content FROM bundles WHERE id = ?", id)
        return rows[0][0] if rows else None

    def bundle(self, id: str | None) -> "Bundle | None":
        content = self.bundle_content(id) if id else None
        return _unpack(content, f"The bundle {id} in the workspace") if content else None

    def record(self, node: str, event: Event, bundle: str | None, note: str = "") -> None:
        self._run("INSERT INTO versions VALUES (?, ?, ?, ?, ?)", node, time.time(), event, bundle, note)

    def catch_up(self, node: str, updates: Updates) -> None:
        """Record a change of bundle that the node reports, unless it is already recorded."""
        if updates.bundle != self.active(node):
            if updates.rolled_back:
                self.record(node, "rolled back", updates.rolled_back.bundle, updates.rolled_back.reason)
            self.record(node, "active", updates.bundle, "" if updates.rolled_back else "It came from elsewhere.")

    def versions(self, node: str) -> list[Version]:
        """What became of each bundle and candidate, oldest first."""
        query = "SELECT time, event, bundle, note FROM versions WHERE node = ? ORDER BY rowid"
        return [Version(*row) for row in self._run(query, node)]

    def active(self, node: str) -> str | None:
        """The id of the node's bundle at the last contact."""
        query = "SELECT bundle FROM versions WHERE node = ? AND event = 'active' ORDER BY rowid DESC LIMIT 1"
        rows = self._run(query, node)
        return rows[0][0] if rows else None

    def attempts(self, node: str) -> dict[str, Attempt]:
        """When `serve` last tried to retrain each sensor."""
        rows = self._run("SELECT sensor, time, until, request, tries FROM attempts WHERE node = ?", node)
        return {sensor: Attempt(*attempt) for sensor, *attempt in rows}

    def record_attempts(self, node: str, attempts: Mapping[str, Attempt]) -> None:
        with database.transaction(self.folder) as connection:
            rows = [(node, sensor, *attempt) for sensor, attempt in attempts.items()]
            connection.executemany("REPLACE INTO attempts VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _feedback(self, node: str, sensor: str) -> list[Answered]:
        rows = self._run("SELECT answered FROM feedback WHERE node = ? AND sensor = ? ORDER BY rowid", node, sensor)
        return [msgspec.json.decode(text, type=Answered) for (text,) in rows]

    def _run(self, query: str, *values: object) -> list[sqlite3.Row]:
        with database.transaction(self.folder) as connection:
            return connection.execute(query, values).fetchall()


def _unpack(content: bytes, name: str) -> "Bundle":
    from oddwatch.updates.bundle import unpack  # it loads Numba, for which a pull need not wait

    return unpack(content, name)


def _insert(connection: sqlite3.Connection, node: str, readings: Readings) -> None:
    channels = json.dumps(readings.channels)
    for start in range(0, len(readings) if readings.channels else 0, BLOCK):
        block = readings[start : start + BLOCK]
        times, content = block.times.astype("<f8").tobytes(), block.values.astype("<f8").tobytes()
        digest = hashlib.sha256(channels.encode() + times + content).digest()[:16]
        connection.execute(
            "INSERT OR IGNORE INTO history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (node, block.sensor, digest, block.times.min(), block.times.max(), len(block), channels, times, content),
        )


def _in_order(blocks: list[Readings]) -> Readings:
    channels = tuple(dict.fromkeys(name for block in blocks for name in block.channels))
    times = np.concatenate([block.times for block in blocks])
    values = np.concatenate([block.with_channels(channels).values for block in blocks])
    order = np.argsort(times, kind="stable")  # a node records late readings as they arrive
    return Readings(blocks[0].sensor, channels, times[order], values[order])

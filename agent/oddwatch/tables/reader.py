"""From a path to readings: text, layout, columns, series, then the config's names."""

import csv
import io
import itertools
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import tzinfo
from pathlib import Path
from typing import TextIO
from zoneinfo import ZoneInfo

import charset_normalizer
import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats, Readings
from oddwatch.config.table_options import TableOptions
from oddwatch.decode import vocabulary
from oddwatch.decode.cleaning import Cleaner, fail_out_of_range
from oddwatch.decode.limits import Dropped
from oddwatch.decode.naming import BARE, Channel, destination
from oddwatch.decode.settings import Sensors
from oddwatch.tables import workbooks
from oddwatch.tables.columns import ColumnReader, Columns, take_states
from oddwatch.tables.layout import find_layout
from oddwatch.tables.numbers import UNREADABLE
from oddwatch.tables.records import as_table
from oddwatch.tables.series import join, split_series

MAX_LINE = 1 << 20
DECIDING_ROWS = 50
_HEAD_LINES = 300
_HEAD_BYTES = 1 << 16
# A header has too few non-ASCII letters to tell more code pages apart.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_NOT_TEXT = {
    (
        b"PK\x03\x04",
        b"\xd0\xcf\x11\xe0",
    ): "it is a zip archive, or a workbook that is not named as one. Unpack or rename it.",
    (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9"): "it is compressed. Unpack it first.",
    (b"PAR1", b"SQLite format", b"%PDF"): "it is not a table of text. Export it as CSV.",
}
_DEFAULTS = TableOptions()


@dataclass(frozen=True)
class Series:
    """One sensor's readings, with the channels that are not watched."""

    readings: Readings
    unwatched: dict[str, str]  # channel -> why

    def watched(self) -> Readings:
        return self.readings.with_channels(tuple(c for c in self.readings.channels if c not in self.unwatched))


def read_tables(path: Path | str, options: TableOptions = _DEFAULTS, sensors: Sensors | None = None) -> list[Readings]:
    """The watched channels of each sensor in a file."""
    return read_files([path], options, sensors)


def read_files(
    paths: Iterable[Path | str],
    options: TableOptions = _DEFAULTS,
    sensors: Sensors | None = None,
    notes: list[str] | None = None,
    stem: str | None = None,
) -> list[Readings]:
    """The watched channels of each sensor in these files. What was skipped or assumed is appended to `notes`.

    With `stem`, each file that holds one sensor is read as if it had that name.
    """
    notes = [] if notes is None else notes
    watched = (series.watched() for series in read_series(paths, options, sensors or {}, notes, stem))
    return [readings for readings in watched if readings.channels]


def read_series(
    paths: Iterable[Path | str], options: TableOptions, sensors: Sensors, notes: list[str], stem: str | None = None
) -> list[Series]:
    parts: dict[str, list[Series]] = {}
    for path in map(Path, paths):
        try:
            found, states = _read_file(path, options, notes)
        except OddwatchError as error:
            raise OddwatchError(f"{path}: {error}") from None
        for readings in found:
            series = apply_settings(
                replace(readings, sensor=stem) if stem and len(found) == 1 else readings, sensors, states
            )
            parts.setdefault(series.readings.sensor, []).append(series)
    return [
        Series(join([part.readings for part in group]), {c: why for part in group for c, why in part.unwatched.items()})
        for group in parts.values()
    ]


def _read_file(path: Path, options: TableOptions, notes: list[str]) -> tuple[list[Readings], set[str]]:
    """Its sensors, and the columns that hold states."""
    zone = time_zone(options.timezone)
    remarks: list[str] = []
    try:
        if path.suffix.lower() in workbooks.SUFFIXES:
            columns = _read_columns(workbooks.read_sheet(path, remarks), replace(options, separator=","), zone, remarks)
        else:
            with open_text(path, options.encoding) as file:
                columns = _read_columns(file, options, zone, remarks)
    except OSError as error:
        raise OddwatchError(f"{error.strerror or error}. Check the path and its permissions.") from None
    except Dropped as error:
        raise OddwatchError(f"{error}.") from None
    except (csv.Error, UnicodeError) as error:
        raise OddwatchError(f"it is not a table of text ({error}). Check --encoding, and its quotes.") from None
    states = take_states(columns)
    found = [kept for readings in split_series(columns, path.stem) if (kept := numeric(readings, columns)).channels]
    if not found:
        raise OddwatchError("no column but the time holds numbers. Check the export, or give --separator.")
    notes.extend(f"{path}: {note}" for note in dict.fromkeys(remarks + columns.notes))
    return found, states


def _read_columns(file: TextIO, options: TableOptions, zone: tzinfo | None, notes: list[str]) -> Columns:
    head = _head(iter(lambda: file.readline(MAX_LINE), ""))
    if not "".join(head).strip("\ufeff \t\n"):
        raise OddwatchError("it is empty. Check that the export worked.")
    head[0] = head[0].lstrip("\ufeff")
    rest: Iterator[str] = file
    if table := as_table(head, file, notes):
        head, rest, options = _head(table), table, replace(options, separator=",")
    if len(head[-1]) >= MAX_LINE:
        raise OddwatchError("it has a line of over a million characters. Put each reading in a row.")
    layout = find_layout(head, options)
    return ColumnReader(layout, options, zone).read(itertools.chain(head[layout.skip :], rest))


def _head(lines: Iterator[str]) -> list[str]:
    head = []
    for line in lines:
        head.append(line)
        if len(head) == _HEAD_LINES or len(line) >= MAX_LINE:
            break
    return head


def time_zone(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError):
        raise OddwatchError(f"--timezone {name} is not a known zone. Give one such as Europe/Berlin or UTC.") from None


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    with io.BufferedReader(io.FileIO(path), _HEAD_BYTES) as raw:
        start = raw.peek()  # leaves a pipe's bytes in place
        for marks, problem in _NOT_TEXT.items():
            if start.startswith(marks):
                raise OddwatchError(problem)
        if encoding is None:
            whole_letters = start.rstrip(bytes(range(128, 256))) if len(start) == _HEAD_BYTES else start
            fitting = charset_normalizer.from_bytes(whole_letters, cp_isolation=_ENCODINGS, threshold=2)
            guess = max(fitting, key=lambda match: match.multi_byte_usage, default=None)
            if guess is None or (not guess.bom and start.count(0) > len(start) / 4):
                raise OddwatchError("it is not text in UTF-8, UTF-16 or Windows-1252. Name its --encoding.")
            encoding = guess.encoding
        try:
            text = io.TextIOWrapper(raw, encoding, errors="replace")
        except LookupError:
            raise OddwatchError(f"--encoding {encoding} is not known. Give one such as utf-8 or cp1251.") from None
        yield text


def numeric(readings: Readings, columns: Columns) -> Readings:
    """Keep the channels that hold numbers. Text among numbers is a failed read."""
    values = readings.values
    has_numbers = np.asarray(np.isfinite(values).any(axis=0))
    if columns.unreadable:
        for i in np.flatnonzero((values == UNREADABLE).any(axis=0) & has_numbers):
            example = columns.unreadable.get(readings.channels[i])
            cells = f"cells such as {example[:40]!r}" if example else f"some cells of {readings.sensor!r}"
            columns.notes.append(
                f"{cells} in column {readings.channels[i]!r} are not numbers and count as failed reads"
            )
        for name in itertools.compress(readings.channels, ~has_numbers):
            if name in columns.unreadable:
                columns.notes.append(f"column {name!r} is left out of {readings.sensor!r}: it holds only text")
    fail_out_of_range(values)
    return readings.with_channels(tuple(itertools.compress(readings.channels, has_numbers)))


def choose_channels(readings: Readings, sensors: Sensors, states: Container[str] = ()) -> list[Channel]:
    """What each column is called and whether it is watched."""
    where = destination(readings.sensor, sensors)
    channels = [
        where.channel(
            name, vocabulary.SWITCH if name in states else _why_unwatched(name, readings.sensor, readings.values[:, i])
        )
        for i, name in enumerate(readings.channels)
    ]
    # A file pulled from a node holds the rates already.
    return [
        replace(channel, rate=False) if channel.rate and (_first_steps(values) < 0).sum() > 4 else channel
        for channel, values in zip(channels, readings.values.T, strict=True)
    ]


def apply_settings(readings: Readings, sensors: Sensors, states: Container[str] = ()) -> Series:
    where, channels = destination(readings.sensor, sensors), choose_channels(readings, sensors, states)
    cleaner = Cleaner()
    cleaner.mark_disconnected(channels, readings.values)
    cleaner.take_rates(channels, readings.times, readings.values)
    named = Readings(where.sensor, tuple(channel.name for channel in channels), readings.times, readings.values)
    return Series(named, {channel.name: channel.why for channel in channels if channel.why})


def _why_unwatched(name: str, sensor: str, values: Floats) -> str | None:
    """Leaves out fewer channels than for a live device, because someone chose a file's columns."""
    if name == BARE and sensor.startswith("sensor."):  # Home Assistant exports every entity, so filter as for a device
        return vocabulary.why_unwatched(sensor, {sensor: values[np.isfinite(values)][0]})
    steps = _first_steps(values)
    if name in vocabulary.MAY_COUNT and len(steps) > 10 and (steps >= 1).all() and not (steps % 1).any():
        return vocabulary.COUNTER
    if vocabulary.is_total(name) and (steps >= 0).all() and (steps > 0).sum() > max(2, len(steps) / 4):
        return vocabulary.TOTAL
    return vocabulary.housekeeping(name)


def _first_steps(values: Floats) -> Floats:
    """The differences between the first values. Using only those keeps alerts independent of later rows."""
    start = values[:DECIDING_ROWS]
    return np.diff(start[np.isfinite(start)])

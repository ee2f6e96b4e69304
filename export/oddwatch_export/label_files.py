"""Labels from files: a list of stretches, or a column beside the readings."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats, Readings
from oddwatch.config.table_options import TableOptions
from oddwatch.decode.settings import Sensors
from oddwatch.tables.numbers import is_number
from oddwatch.tables.reader import open_text, read_series, time_zone
from oddwatch.tables.times import DateColumn, could_be_spreadsheet_day, from_numbers, has_clock
from oddwatch_export.labels import Mark, Verdict, stretches

LARGEST_FILE = 2**20  # characters
VERDICTS: dict[str, Verdict] = {verdict: verdict for verdict in get_args(Verdict)} | {"": "fault"}
LAYOUT = "Give it the columns start and end, and if you like sensor and verdict."


def read_labelled(
    files: Sequence[Path], table: TableOptions, sensors: Sensors, column: str | None, notes: list[str]
) -> tuple[list[Readings], list[Mark]]:
    """Each sensor's watched channels. The label column is not one of them: where it is not 0, it marks a fault."""
    histories, marks, labelled = [], [], False
    for series in read_series(files, table, sensors, notes):
        readings, watched = series.readings, series.watched()
        if column in readings.channels:
            labels, labelled = readings.values[:, readings.channels.index(column)], True
            for rows in stretches(np.isfinite(labels) & (labels != 0)):
                marks.append(
                    Mark(readings.sensor, float(readings.times[rows][0]), float(readings.times[rows][-1]), "fault")
                )
        if channels := tuple(name for name in watched.channels if name != column):
            histories.append(watched.with_channels(channels))
    if column and not labelled:
        raise OddwatchError(f"No file has a column of numbers called {column!r}. `oddwatch inspect FILE` lists them.")
    if not histories:
        raise OddwatchError("No column of these files is watched. `oddwatch inspect FILE` says why.")
    return histories, marks


def read_marks(path: Path, histories: Sequence[Readings], table: TableOptions, notes: list[str]) -> list[Mark]:
    """A row with no sensor is about all of them, and one with no verdict is a fault."""
    try:
        rows = _rows(path)
        times = _times([row[edge] for row in rows for edge in ("start", "end")], table).reshape(-1, 2).tolist()
        sensors = [history.sensor for history in histories]
        marks = [mark for row, span in zip(rows, times, strict=True) for mark in _marks(row, span, sensors)]
    except OSError as error:
        raise OddwatchError(f"Cannot read the labels {path}: {error.strerror}. Check the path.") from None
    except (csv.Error, UnicodeError) as error:
        raise OddwatchError(f"{path}: it is not a table of labels ({error}). {LAYOUT}") from None
    except OddwatchError as error:
        raise OddwatchError(f"{path}: {error}") from None
    if rows and not any(mark.covers(history).any() for mark in marks for history in histories):
        raise OddwatchError(
            f"{path}: no label covers any reading of {', '.join(sensors)}. Check its sensors, dates and --timezone."
        )
    if strangers := sorted({mark.sensor for mark in marks} - set(sensors)):
        notes.append(f"{path}: there are no readings for the labels of {', '.join(strangers[:10])}")
    return marks


def _rows(path: Path) -> list[dict[str, str]]:
    with open_text(path, None) as file:
        text = file.read(LARGEST_FILE + 1)
    if len(text) > LARGEST_FILE:
        raise OddwatchError("it has over a million characters. For a label on each reading, use --label-column.")
    lines = text.lstrip("\ufeff").strip().splitlines(keepends=True) or [""]
    reader = csv.reader(lines, delimiter=max(",;\t|", key=lines[0].count), skipinitialspace=True, strict=True)
    header = [name.strip().lower() for name in next(reader, [])]
    if not {"start", "end"} <= set(header):
        raise OddwatchError(f"its first line is {lines[0].strip()[:80]!r}. {LAYOUT}")
    rows = [dict(zip(header, map(str.strip, row), strict=False)) for row in reader if "".join(row).strip()]
    if "verdict" not in header and any(cell.lower() in ("normal", "ignore") for row in rows for cell in row.values()):
        raise OddwatchError("it holds verdicts, but no column is headed verdict. Rename that column.")
    return [{"start": "", "end": ""} | row for row in rows]


def _times(cells: list[str], table: TableOptions) -> Floats:
    zone = time_zone(table.timezone)
    if not cells:
        return np.empty(0)
    if all(is_number(cell) and cell.replace(".", "", 1).isdecimal() for cell in cells):
        # Whether they are a spreadsheet's days is settled by all of them: 09:00 is as round as 46095.375.
        numbers = np.array(cells, float)
        name = "date" if (numbers % 1).any() and all(map(could_be_spreadsheet_day, numbers)) else "time"
        return np.concatenate([from_numbers(np.array([number]), name, zone) for number in numbers])
    dates = DateColumn(table.dates, zone)
    for cell, usable in zip(cells, dates.add(cells), strict=True):
        if not usable:
            raise OddwatchError(f"{cell[:40]!r} is not a time. Write each start and end as in 2026-03-14 10:20.")
    times = dates.finish()
    # An end with no time of day takes in that whole day.
    times[1::2] += [0 if has_clock(cell) else 86_399.999 for cell in cells[1::2]]
    return times


def _marks(row: dict[str, str], span: list[float], sensors: list[str]) -> list[Mark]:
    verdict = VERDICTS.get(row.get("verdict", "").lower())
    if verdict is None:
        raise OddwatchError(f"{row['verdict'][:40]!r} is not a verdict. Write fault, normal or ignore.")
    if span[0] > span[1]:
        raise OddwatchError(f"the stretch from {row['start']} ends before it starts, at {row['end']}. Swap them.")
    return [Mark(sensor, span[0], span[1], verdict) for sensor in ([row["sensor"]] if row.get("sensor") else sensors)]

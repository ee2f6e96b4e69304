"""Reads a table's rows into arrays a block at a time, so that a file takes little more memory than its numbers."""

import itertools
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import ABSENT, Floats
from oddwatch.config.table_options import TableOptions
from oddwatch.decode.values import STATES
from oddwatch.decode.vocabulary import subject
from oddwatch.tables.layout import VALUE_NAMES, Kind, Layout, Row, split
from oddwatch.tables.numbers import NumberColumn, decimal_marks, failed_unless_finite, is_missing, is_number
from oddwatch.tables.stamps import ZONE_NAME
from oddwatch.tables.times import DateColumn, from_numbers, is_time, zone_in_name

_BLOCK_CELLS = 100_000
_DECIMALS = re.compile(r"\d[.,]\d")
_NUMERIC_KEY = re.compile(
    r"(sensor|device|node|station|machine|asset|series) ?id|id|channel|device|node|station|machine"
)

Cells = Sequence[str] | Floats


@dataclass
class Label:
    """A column of text, as an index into its distinct cells for each row."""

    name: str
    codes: "array[int]" = field(default_factory=lambda: array("i"))
    texts: defaultdict[str, int] = field(default_factory=lambda: defaultdict(itertools.count().__next__))


@dataclass
class Columns:
    times: Floats  # in the file's order
    names: list[str]
    values: Floats
    labels: list[Label]
    unreadable: dict[str, str]  # for a column of numbers, its first cell of text
    notes: list[str]


class ColumnReader:
    def __init__(self, layout: Layout, options: TableOptions, zone: tzinfo | None) -> None:
        self._layout = layout
        said = _zone_text(layout)
        self._zone = zone or zone_in_name(said)
        self._numbers: dict[int, NumberColumn] = {}
        self._labels: dict[int, Label] = {}
        self._values = array("d")
        self._time_numbers = array("d")
        self._rows = self._skipped = 0
        self._first_skipped = ""
        samples = list(zip(*layout.sample, strict=False))
        times = samples[layout.time[0]] if layout.time else ()
        numeric = len(layout.time) == 1 and is_number(times[0]) and not is_time(times[0])
        self._dates = (
            DateColumn(options.dates, self._zone, said if ZONE_NAME.search(said) else "")
            if layout.time and not numeric
            else None
        )
        self._time_column = layout.time[0] if numeric else None

        for i, name in enumerate(layout.names):
            if i == self._time_column or (i not in layout.time and holds_numbers(layout, i, samples[i])):
                self._numbers[i] = NumberColumn(name, point_by_default=layout.separator != ";")
            elif i not in layout.time and layout.kinds[i] is not Kind.TIME and not _is_flux_filler(layout, name):
                self._labels[i] = Label(name)
        marks = {i: decimal_marks(samples[i]) for i in self._numbers}
        for i, column in self._numbers.items():
            found = marks[i] or set().union(*marks.values())
            given = {"point": ".", "comma": ",", None: None}[options.decimal]
            column.mark = given or (min(found) if len(found) == 1 else None)

    def read(self, lines: Iterator[str]) -> Columns:
        while block := list(itertools.islice(lines, max(100, _BLOCK_CELLS // len(self._layout.names)))):
            for _ in range(100):  # do not end a block inside a quoted cell
                if not "".join(block).count('"') % 2:
                    break
                block.extend(itertools.islice(lines, 1))
            if not block[-1].endswith("\n") and self._is_cut(row := split(block, self._layout.separator)[-1]):
                self._skip(row)
                block.pop()
            if block and (cells := self._split_clean(block) or self._split_any(block)):
                self._add(cells)
        return self._finish()

    def _is_cut(self, last: Row) -> bool:
        """Whether the last row is truncated, as after a power cut: too few cells, or 10 in place of 1015.5."""
        sample = self._layout.sample
        if len(last) < len(sample[0]):
            return True
        with_decimals = [bool(_DECIMALS.search(row[-1])) for row in sample[:-1]]
        return len(with_decimals) >= 10 and all(with_decimals) and last[-1].strip(" -").isdigit()

    def _split_clean(self, block: list[str]) -> list[Cells] | None:
        """The fast path: NumPy parses a block if all its rows are complete and all its numbers plain."""
        plain = [i in self._numbers and self._numbers[i].reads_like_python for i in range(len(self._layout.names))]
        if not any(plain) or self._layout.separator == " " or not block[0].strip():
            return None
        dtype = [(str(i), "f8" if is_plain else "O") for i, is_plain in enumerate(plain)]
        try:
            table = np.loadtxt(block, dtype, delimiter=self._layout.separator, quotechar='"', comments=None, ndmin=1)
        except ValueError:
            return None
        if len(table) < len(block) - block.count("\n"):  # a quote ran over the end of a line
            return None
        return [failed_unless_finite(table[name]) if kind == "f8" else table[name].tolist() for name, kind in dtype]

    def _split_any(self, block: list[str]) -> list[Cells]:
        layout, width = self._layout, len(self._layout.names)
        rows = split(block, layout.separator)
        title = layout.header[layout.time[0] if layout.time else -1] if layout.header else None
        whole = (
            row if len(row) == width and title not in row and any(row) and row[0][:1] != "#" else self._mend(row, title)
            for row in rows
        )
        return list(zip(*filter(None, whole), strict=True))

    def _mend(self, row: Row, title: str | None) -> Row | None:
        """Fit a row to the table's width, if that can be done without shifting its cells."""
        layout, width = self._layout, len(self._layout.names)
        cells = [cell.strip() for cell in row]
        if not any(cells) or _is_comment(cells[0]) or list(filter(None, cells)) == list(filter(None, layout.header)):
            return None
        if title and title in cells and not any(map(is_number, cells)):
            raise OddwatchError(
                f"a second table with other columns starts at {layout.separator.join(row)[:80]!r}. "
                "Save each table in a file of its own."
            )
        if len(row) >= width and (not any(cells[width:]) or layout.kinds[-1] is Kind.TEXT):
            return row[:width]
        if len(row) < width and layout.time and max(layout.time) < len(row) - 1:
            return row + [""] * (width - len(row))
        self._skip(row)
        return None

    def _skip(self, row: Sequence[str], count: int = 1) -> None:
        self._skipped += count
        self._first_skipped = self._first_skipped or self._layout.separator.join(row)[:80]

    def _add(self, cells: list[Cells]) -> None:
        usable = self._add_times(cells)
        if not usable.all():
            self._skip([str(column[int(usable.argmin())]) for column in cells], int((~usable).sum()))
            cells = [c[usable] if isinstance(c, np.ndarray) else list(itertools.compress(c, usable)) for c in cells]
        numbers = [self._read(i, cells[i]) for i in self._numbers if i != self._time_column]
        if numbers:
            self._values.frombytes(np.column_stack(numbers).tobytes())
        for i, label in self._labels.items():
            label.codes.extend(map(label.texts.__getitem__, cells[i]))
        self._rows += int(usable.sum())

    def _read(self, column: int, cells: Cells) -> Floats:
        return cells if isinstance(cells, np.ndarray) else self._numbers[column].read(cells)

    def _add_times(self, cells: list[Cells]) -> NDArray[np.bool_]:
        if self._time_column is not None:
            numbers = self._read(self._time_column, cells[self._time_column])
            self._time_numbers.frombytes(numbers[np.isfinite(numbers)].tobytes())
            return np.isfinite(numbers)
        if self._dates is None:
            return np.ones(len(cells[0]), bool)
        first, *others = (cells[i] for i in self._layout.time)
        assert not isinstance(first, np.ndarray)
        if not others:
            return self._dates.add(first)
        return self._dates.add(list(map(self._layout.stamp.spell, first, *others)))

    def _finish(self) -> Columns:
        notes = []
        if self._skipped > max(5, self._rows / 10) or not self._rows:
            raise OddwatchError(
                f"{self._skipped} of its rows have no readable time or the wrong number of cells, such as "
                f"{self._first_skipped!r}. Check --time-column and --separator, or save times as 2026-03-14 08:00:00."
            )
        if self._skipped:
            notes.append(f"skipped {self._skipped} row(s) without a time or with stray cells: {self._first_skipped!r}")
        if self._dates is not None:
            times = self._dates.finish()
        elif self._time_column is not None:
            times = from_numbers(
                np.frombuffer(self._time_numbers), self._numbers.pop(self._time_column).name, self._zone
            )
        else:
            times = np.arange(self._rows, dtype=np.float64)
            notes.append("no column of times was found, so rows count as one second apart (see --time-column)")
        columns = list(self._numbers.values())
        values = np.frombuffer(self._values).reshape(self._rows, len(columns))
        for i, column in enumerate(columns):
            column.rescale(values[:, i])
        unreadable = {column.name: column.unreadable for column in columns if column.unreadable}
        names = [column.name for column in columns]
        if not (filled := np.asarray(~np.isnan(values).all(axis=0))).all():
            if empty := [name for name in itertools.compress(names, ~filled) if name in self._layout.header]:
                notes.append(f"left out as empty: {', '.join(map(repr, empty))[:200]}")
            names, values = list(itertools.compress(names, filled)), values[:, filled]
        return Columns(times, names, values, list(self._labels.values()), unreadable, notes)


def _zone_text(layout: Layout) -> str:
    """Where the file may name its zone: in the cell after the time, or else in the time's heading."""
    if not layout.time:
        return ""
    after = "".join(layout.sample[0][layout.time[-1] + 1 :][:1])
    return after if ZONE_NAME.fullmatch(after) or after in ("UTC", "GMT") else layout.names[layout.time[-1]]


def _is_comment(cell: str) -> bool:
    return cell.startswith(("#", "```")) and not is_missing(cell)


def _is_flux_filler(layout: Layout, name: str) -> bool:
    return "_time" in layout.names and name in ("index", "result", "table")


def holds_numbers(layout: Layout, column: int, sample: Sequence[str]) -> bool:
    name, kind = layout.names[column], layout.kinds[column]
    if subject(name) in VALUE_NAMES:  # Home Assistant's may start with a long run of "on" and "off"
        return True
    if name.startswith("tags.") or {"_time", "_value"} <= set(layout.names) or _is_flux_filler(layout, name):
        return False
    if kind is Kind.TIME:
        return is_number(sample[0])
    # A column of digits can be a sensor id, if its values repeat. If they never do, it numbers the rows.
    beside_value = any(subject(other) in VALUE_NAMES for other in layout.names)
    if _NUMERIC_KEY.fullmatch(subject(name)) or (beside_value and subject(name) == "sensor"):
        if any(cell.isalnum() and not cell.isdigit() for cell in sample):  # here 2A is an id, not 2 amperes
            return False
        return not (all(cell.isdigit() for cell in sample) and len(set(sample)) < len(sample)) and kind is not Kind.TEXT
    return kind is not Kind.TEXT


def take_states(columns: Columns) -> set[str]:
    """Turn the columns of on and off words into numbers, and name them."""
    names = set()
    for label in [*columns.labels]:
        values = np.array([STATES.get(text.strip().lower(), ABSENT) for text in label.texts])
        if np.isfinite(values).any() and all(
            is_missing(text) for text in itertools.compress(label.texts, np.isnan(values))
        ):
            columns.values = np.column_stack([columns.values, values[np.asarray(label.codes)]])
            columns.labels.remove(label)
            columns.names.append(label.name)
            names.add(label.name)
    return names

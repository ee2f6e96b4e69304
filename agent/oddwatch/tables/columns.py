"""Reads a table's rows into arrays, a block at a time, so that a long file takes little more memory than its numbers."""

import itertools
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
from numpy.typing import NDArray

from oddwatch.decode.vocabulary import subject
from oddwatch.errors import OddwatchError
from oddwatch.readings import Floats
from oddwatch.table_options import TableOptions
from oddwatch.tables.layout import VALUE_NAMES, Kind, Layout, Row, split
from oddwatch.tables.numbers import NumberColumn, decimal_marks, failed_unless_finite, is_number
from oddwatch.tables.times import DateColumn, from_numbers, is_time

_BLOCK_CELLS = 100_000
# Columns that say whose reading a row is, even where they hold digits.
KEY_NAME = re.compile(
    r"((sensor|device|entity|node|station|machine|asset|series|metric|tag|channel|variable) ?(id|name)?"
    r"|id|name|model|topic|field|measurement|parameter|quantity|key|host|site|room|location)"
)
_FLUX_COLUMNS = ("index", "result", "table")  # of no meaning in InfluxDB's export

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
        self._zone = zone
        self._numbers: dict[int, NumberColumn] = {}
        self._labels: dict[int, Label] = {}
        self._values = array("d")
        self._time_numbers = array("d")
        self._rows = self._skipped = 0
        self._first_skipped = ""
        samples = list(zip(*layout.sample, strict=False))
        times = samples[layout.time[0]] if layout.time else ()
        numeric = len(layout.time) == 1 and is_number(times[0]) and not is_time(times[0])
        self._dates = DateColumn(options.dates, zone) if layout.time and not numeric else None
        self._time_column = layout.time[0] if numeric else None

        flux = {"_time", "table"} <= set(layout.names)
        for i, (name, kind) in enumerate(zip(layout.names, layout.kinds, strict=True)):
            if i != self._time_column and (i in layout.time or (flux and name in _FLUX_COLUMNS)):
                continue
            is_value = subject(name) in VALUE_NAMES
            tag = name.startswith("tags.") or (flux and "_value" in layout.names and not is_value)
            whole = all(cell.isdigit() for cell in samples[i])
            if i != self._time_column and kind is not Kind.TIME and not is_value:
                # A numeric id repeats. One that never does numbers the rows.
                is_id = whole and KEY_NAME.fullmatch(subject(name)) and len(set(samples[i])) < len(samples[i])
                if kind is Kind.TEXT or tag or is_id:
                    self._labels[i] = Label(name)
                    continue
            if kind is not Kind.TIME or is_number(samples[i][0]):
                self._numbers[i] = NumberColumn(name, None, point_by_default=layout.separator != ";")
        marks = {i: decimal_marks(samples[i]) for i in self._numbers}
        for i, column in self._numbers.items():
            found = marks[i] or set().union(*marks.values())
            given = {"point": ".", "comma": ",", None: None}[options.decimal]
            column.mark = given or (min(found) if len(found) == 1 else None)

    def read(self, lines: Iterator[str]) -> Columns:
        while block := list(itertools.islice(lines, max(100, _BLOCK_CELLS // len(self._layout.names)))):
            for _ in range(100):  # do not end a block inside a quoted cell
                if not (open_quote := "".join(block).count('"') % 2):
                    break
                block.extend(itertools.islice(lines, 1))
            cells = None if open_quote else self._split_clean(block)
            if cells := cells or self._split_any(block, one_by_one=bool(open_quote)):
                self._add(cells)
        return self._finish()

    def _split_clean(self, block: list[str]) -> list[Cells] | None:
        """NumPy's parser takes a block in which every row is whole and every number plain."""
        plain = [i in self._numbers and self._numbers[i].reads_like_python for i in range(len(self._layout.names))]
        if not any(plain) or self._layout.separator == " " or not block[0].strip():
            return None
        dtype = [(str(i), "f8" if is_plain else "O") for i, is_plain in enumerate(plain)]
        try:
            table = np.loadtxt(block, dtype, delimiter=self._layout.separator, quotechar='"', comments=None, ndmin=1)
        except ValueError:
            return None
        return [failed_unless_finite(table[name]) if kind == "f8" else table[name].tolist() for name, kind in dtype]

    def _split_any(self, block: list[str], one_by_one: bool) -> list[Cells]:
        layout, width = self._layout, len(self._layout.names)
        rows = [split([line], layout.separator)[0] for line in block] if one_by_one else split(block, layout.separator)
        if not block[-1].endswith("\n") and len(rows[-1]) < len(layout.sample[0]):  # the power went in mid-line
            self._skip(rows.pop())
        title = layout.header[layout.time[0] if layout.time else -1] if layout.header else None
        whole = (row if len(row) == width and title not in row and any(row) else self._mend(row, title) for row in rows)
        return list(zip(*filter(None, whole), strict=True))

    def _mend(self, row: Row, title: str | None) -> Row | None:
        """Make a row of the table's width out of one that is not, if that can be done without shifting its cells."""
        layout, width = self._layout, len(self._layout.names)
        cells = [cell.strip() for cell in row]
        if (
            not any(cells)
            or cells[0].startswith(("#", "```"))
            or list(filter(None, cells)) == list(filter(None, layout.header))
        ):
            return None
        if title and title in cells and not any(map(is_number, cells)):
            raise OddwatchError(
                f"a second table with other columns starts at {layout.separator.join(row)[:80]!r}. "
                "Save each table in a file of its own."
            )
        if len(row) >= width and (not any(cells[width:]) or layout.kinds[-1] is Kind.TEXT):
            return row[:width]
        if len(row) < width and layout.time and max(layout.time) < len(row):
            return row + [""] * (width - len(row))
        self._skip(row)
        return None

    def _skip(self, row: Sequence[str], count: int = 1) -> None:
        self._skipped += count
        self._first_skipped = self._first_skipped or self._layout.separator.join(row)[:80]

    def _add(self, cells: list[Cells]) -> None:
        usable = self._add_times(cells)
        if not usable.all():
            self._skip([str(column[usable.argmin()]) for column in cells], int((~usable).sum()))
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
        spelling = "{} {}" if len(others) == 1 else "{}-{}-{} {}:{}:{}"
        return self._dates.add([spelling.format(*parts, 0, 0, 0) for parts in zip(first, *others, strict=True)])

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
            if column.factor != 1:
                values[:, i] = [float(f"{value:.14g}") for value in values[:, i] * column.factor]
        unreadable = {column.name: column.unreadable for column in columns if column.unreadable}
        return Columns(times, [c.name for c in columns], values, list(self._labels.values()), unreadable, notes)

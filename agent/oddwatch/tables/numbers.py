"""A column's cells as numbers, with decimal commas, thousands marks, units and error words."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import ABSENT, FAILED, Floats

UNREADABLE = -math.inf  # text; a failed read if the series turns out to hold numbers

_NO_VALUE = {
    **dict.fromkeys(("", "-", "--", "---", "?", "na", "n/a", "null", "none", "undefined", "\\n", "<na>"), ABSENT),
    **dict.fromkeys(("nan", "-nan", "inf", "-inf", "infinity", "-infinity", "ovf"), FAILED),
    **dict.fromkeys(("unavailable", "unknown", "err", "error", "fail", "failed"), FAILED),
}
_NOT_OBSERVED = ("M", "MM")  # as weather services write it
_NUMBER = re.compile(
    r"(?P<sign>[+-]?)[$€£]? ?(?P<digits>\d{1,3}(?:[ '\u2019]\d{3})+(?:[.,]\d+)?|\d[\d.,]*|[.,]\d+)"
    r"(?P<power>[eE][+-]?\d+)? ?(?P<unit>(?:[^\W\d]|[°%‰$€£])(?:[^\s:,;\d]|/\d+|\d(?!\d)){0,9}(?: [CF])?)?"
)
_SPREADSHEET_ERROR = re.compile(r"#[A-Z][A-Z/0]{1,8}[!?]?")
_IN_DOUBT = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# With more than three commas it is a list.
_GROUPED = {".": re.compile(r"\d{1,3}(,\d{2,3}){0,2},\d{3}(\.\d*)?"), ",": re.compile(r"\d{1,3}(\.\d{3})+(,\d*)?")}
_PREFIXES = {"n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "h": 1e2, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_PREFIXES |= {"T": 1e12, "Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_DURATIONS = {"min": 60.0, "mins": 60.0, "hour": 3600.0, "hours": 3600.0, "day": 86_400.0, "days": 86_400.0}


def _tidy(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2013", "-").replace("\u200b", "")
    cell = cell.strip().lstrip("'")
    if cell[:1] == "(" and cell[-1:] == ")":
        return f"-{cell[1:-1]}"
    return f"-{cell[:-1]}" if cell[-1:] == "-" else cell


def is_number(cell: str) -> bool:
    match = _NUMBER.fullmatch(_tidy(cell))
    return match is not None and _mark(match["digits"]) != "neither"


def is_missing(cell: str) -> bool:
    cell = cell.strip()
    return cell.lower() in _NO_VALUE or cell in _NOT_OBSERVED or _SPREADSHEET_ERROR.fullmatch(cell) is not None


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells are certain to use."""
    matches = (_NUMBER.fullmatch(_tidy(cell)) for cell in set(cells))
    return {_mark(match["digits"]) for match in matches if match} & {".", ","}


def _mark(digits: str) -> str:
    points, commas = digits.count("."), digits.count(",")
    if points + commas > 1:
        return next((mark for mark, pattern in _GROUPED.items() if pattern.fullmatch(digits)), "neither")
    return "either" if not points + commas or _IN_DOUBT.fullmatch(digits) else "." if points else ","


class NumberColumn:
    """Reads one column, a block of cells at a time. `mark` is its decimal mark, if known."""

    def __init__(self, name: str, point_by_default: bool) -> None:
        self.name = name
        self.mark: str | None = None
        self.unreadable = ""  # the first cell that was text
        self._point_by_default = point_by_default
        self._unit = ""  # the first one seen: values are in this until `factor` is applied
        self.factor = 1.0  # from that to the plain unit, once the column has mixed W and kW

    @property
    def reads_like_python(self) -> bool:
        return self.mark == "." or (self.mark is None and self._point_by_default)

    def read(self, cells: Sequence[str]) -> Floats:
        if self.reads_like_python:
            try:
                return failed_unless_finite(np.array(cells, np.float64))
            except ValueError:
                pass
        distinct = dict.fromkeys(cells)
        if self.mark is None and len(marks := decimal_marks(distinct)) == 1:
            self.mark = marks.pop()
        values = {cell: self._value(cell) for cell in distinct}
        return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))

    def rescale(self, values: Floats) -> None:
        """Apply `factor` to all that was read."""
        if self.factor != 1:
            values[:] = [float(f"{value:.14g}") for value in values * self.factor]

    def _value(self, cell: str) -> float:
        if self.reads_like_python or (self.mark == "," and "." not in cell):
            try:
                value = float(cell.replace(",", ".") if self.mark == "," else cell)
            except ValueError:
                pass
            else:
                return value if math.isfinite(value) else FAILED
        match = _NUMBER.fullmatch(_tidy(cell))
        mark = _mark(match["digits"]) if match else "neither"
        if match is None or mark == "neither":
            if is_missing(cell):
                return ABSENT if cell.strip() in _NOT_OBSERVED else _NO_VALUE.get(cell.strip().lower(), FAILED)
            self.unreadable = self.unreadable or cell
            return UNREADABLE
        digits = match["digits"]
        if mark == "either":
            mark = self.mark or self._default_mark(digits)
        digits = re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")
        value = float(match["sign"] + digits + (match["power"] or "")) * self._scale(match["unit"], cell)
        return value if math.isfinite(value) else FAILED

    def _default_mark(self, digits: str) -> str:
        if "," in digits or ("." in digits and not self._point_by_default):
            raise OddwatchError(
                f"{digits!r} in column {self.name!r} may have a decimal mark or a thousands mark. "
                "Say which marks decimals with --decimal point or --decimal comma."
            )
        return "."

    def _scale(self, unit: str | None, cell: str) -> float:
        self._unit = self._unit or unit or ""
        if not unit or unit == self._unit:
            return 1.0
        first, this = _readings_of(self._unit), _readings_of(unit)
        base = next((base for base in first if base in this), None)
        if base is None:
            raise OddwatchError(
                f"column {self.name!r} changes its unit from {self._unit} to {unit} at {cell!r}. "
                "Export it unformatted, or convert it to one unit."
            )
        self.factor = first[base]
        return this[base] / first[base]


def _readings_of(unit: str) -> dict[str, float]:
    """Each plain unit that this could be a multiple of: mm is one mm, or a thousandth of an m."""
    if unit in _DURATIONS:
        return {"s": _DURATIONS[unit]}
    prefixed = {unit[len(p) :]: size for p, size in _PREFIXES.items() if unit.startswith(p) and unit != p}
    return {unit: 1.0, **prefixed}


def failed_unless_finite(values: Floats) -> Floats:
    values[~np.isfinite(values)] = FAILED
    return values

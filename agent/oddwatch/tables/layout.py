"""Works out from a file's first lines what separates the columns, where the header is and what each column holds."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto

from oddwatch.common.errors import OddwatchError
from oddwatch.config.table_options import TableOptions
from oddwatch.decode.vocabulary import ELAPSED, TIME, subject, words
from oddwatch.tables.numbers import is_missing, is_number
from oddwatch.tables.stamps import Stamp, from_parts
from oddwatch.tables.times import has_clock, has_date, is_time

MAX_COLUMNS = 2000
VALUE_NAMES = ("value", "val", "state", "reading", "wert", "mean")  # the number in a long table's row

_SEPARATORS = "\t;|, "  # a comma is also a decimal mark and a space is also part of a time, so they come last
_EPOCH = re.compile(r"1\d{9}(\d{3}){0,3}(\.\d+)?")
_UNIT = re.compile(
    r"[\[(].*[\])]|.*[°%/³].*|[kmMh]?(s|V|A|W|Wh|Pa|Hz|bar|g|m|l|L)|deg ?[CFT]?|C|F|K|rpm|ppm|units?|-|"
    r"|mo|dy|hr|mn|sec|ft|n?mi"
)

Row = list[str]


class Kind(Enum):
    TIME = auto()
    NUMBER = auto()
    TEXT = auto()
    EMPTY = auto()


@dataclass(frozen=True)
class Layout:
    separator: str
    skip: int  # lines above the first reading
    header: Row  # as written; empty if there is none
    names: list[str]
    kinds: list[Kind]
    stamp: Stamp
    sample: list[Row]  # the first readings

    @property
    def time(self) -> list[int]:
        return self.stamp.columns


def split(lines: list[str], separator: str) -> list[Row]:
    lines = _trimmed(lines, separator)
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:  # a stray quote must not swallow the rows below it
        return [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]


def _trimmed(lines: list[str], separator: str) -> list[str]:
    """Spaces at the end of a line start no column."""
    return [line.rstrip() + "\n" for line in lines] if separator == " " else lines


def find_layout(lines: list[str], options: TableOptions) -> Layout:
    if any(re.match(r"X_Columns[\t,]No\b", line) for line in lines[:20]):
        raise OddwatchError("it is a LabVIEW file without a column of times. Save it with one X value column.")
    separator = _separator(lines, options)
    reader = csv.reader(_trimmed(lines, separator), delimiter=separator, skipinitialspace=True)
    numbered = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    rows = [row for _, row in numbered]
    body = [row for row in rows if _holds_data(row)]
    if not body:
        raise OddwatchError("it holds no rows of numbers. Check that the export worked, or give --separator.")
    body = body[len(body) // 3 :][:100]  # skip export metadata at the top, which can look like data
    width = Counter(map(len, body)).most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise OddwatchError(f"it has {width} columns, and at most {MAX_COLUMNS} are read. Put each reading in a row.")
    kinds = [column_kind([row[i] for row in body if i < len(row)]) for i in range(width)]
    start = _first_reading(rows, kinds)
    header = _header(rows[:start], kinds, separator)
    sample = [row + [""] * (max(width, len(header)) - len(row)) for row in rows[start:] if _is_reading(row, kinds)]
    if any(sum(map(is_time, row)) > max(2, width / 2, kinds.count(Kind.TIME)) for row in (header, sample[0])):
        raise OddwatchError("its times run across a row. Transpose it, so that each reading is a row.")
    kinds += [Kind.EMPTY] * (len(header) - width)
    names = _names(header, len(kinds))
    skip = numbered[start - 1][0] if start else 0
    return Layout(separator, skip, header, names, kinds, time_columns(names, kinds, sample, options), sample)


def _separator(lines: list[str], options: TableOptions) -> str:
    declared = re.fullmatch(r'"?sep=(.)"?[,;]*\n', lines[0], re.IGNORECASE)
    if given := options.separator or (declared and declared[1]):
        given = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
        if len(given) != 1 or given in '"\r\n':
            raise OddwatchError(f"{given!r} cannot separate columns. Give --separator one character, tab or space.")
        return given
    scores = {}
    for separator in _SEPARATORS:
        rows = [row for row in split(lines[-40:], separator) if len(row) > 1 and _holds_data(row)]
        if separator == " ":  # "21.4 C" is one cell
            rows = [row for row in rows if sum(_kind(cell) in (Kind.TIME, Kind.NUMBER) for cell in row) > 1]
        scores[separator] = len(rows)
    best = next(separator for separator, score in scores.items() if score >= 0.6 * max(scores.values()))
    return best if scores[best] and not (best == "," and options.decimal == "comma" and _pairs(lines)) else "\t"


def _pairs(lines: list[str]) -> bool:
    return all(re.fullmatch(r"-?\d+(,\d+)?", line.strip()) for line in lines[1:] if line.strip())


def _kind(cell: str) -> Kind:
    if is_missing(cell):
        return Kind.EMPTY
    if _EPOCH.fullmatch(cell) or is_time(cell):
        return Kind.TIME
    return Kind.NUMBER if is_number(cell) else Kind.TEXT


def _holds_data(row: Row) -> bool:
    return bool(row) and not row[0].startswith("# ") and any(is_number(cell) or is_time(cell) for cell in row)


def column_kind(cells: list[str]) -> Kind:
    counts = Counter(map(_kind, cells))
    if counts[Kind.NUMBER] > counts[Kind.TIME] / 10:  # large numbers can pass for times, but not the reverse
        counts[Kind.NUMBER] += counts.pop(Kind.TIME, 0)
    distinct = Counter(map(_kind, set(cells)))
    if distinct[Kind.NUMBER] > distinct[Kind.TEXT] + distinct[Kind.TIME]:  # distinct, as error text may be frequent
        return Kind.NUMBER
    kind = max((Kind.TIME, Kind.NUMBER, Kind.TEXT), key=counts.__getitem__)
    return kind if counts[kind] else Kind.EMPTY


def _fits(row: Row, kinds: list[Kind]) -> list[bool]:
    """For each filled cell of a column of times or numbers, whether it is one."""
    found = (_kind(cell) for cell, kind in zip(row, kinds, strict=False) if kind in (Kind.TIME, Kind.NUMBER))
    return [kind is not Kind.TEXT for kind in found if kind is not Kind.EMPTY]


def _is_reading(row: Row, kinds: list[Kind]) -> bool:
    if Kind.TIME in kinds:
        column = kinds.index(Kind.TIME)
        return len(row) > max(column, min(1, len(kinds) - 2)) and _could_be_time(row[column])
    fits = _fits(row, kinds)
    return bool(fits) and fits[0] and 2 * sum(fits) >= len(fits) and 2 * len(row) > len(kinds)


def _could_be_time(cell: str) -> bool:
    return _kind(cell) is Kind.TIME or (_kind(cell) is Kind.NUMBER and not cell[-1].isalpha())


def _first_reading(rows: list[Row], kinds: list[Kind]) -> int:
    readings = [i for i, row in enumerate(rows[:200]) if _is_reading(row, kinds)]
    if not readings:
        raise OddwatchError("its rows do not line up as a table. Give --separator, or remove what is above the header.")
    # A line of export metadata can look like a reading. If so, the header follows it.
    for i in range(readings[0] + 1, readings[:4][-1]):
        above = rows[: readings[0]]
        if _is_header(rows[i], kinds) and _names_time(rows[i]) and not any(_is_header(row, kinds) for row in above):
            return next(row for row in readings if row > i)
    return readings[0]


def _is_header(row: Row, kinds: list[Kind]) -> bool:
    typed = [i for i, kind in enumerate(kinds) if kind in (Kind.TIME, Kind.NUMBER)]
    filled = [i for i in typed if i < len(row) and row[i]]
    return bool(filled) and len(filled) >= len(typed) - 1 and len(row) > typed[-1] and not _is_reading(row, kinds)


def _names_time(row: Row) -> bool:
    return any(TIME.fullmatch(words(cell)) for cell in row)


def _header(above: list[Row], kinds: list[Kind], separator: str) -> Row:
    above = [row for row in above if any(row) and not row[0].lower().startswith(("sep=", "```"))]
    above = [row[1:] if row[0] == "#" and separator == " " else row for row in above]
    above = [_lined_up(row, kinds, separator) for row in above]
    if above and _names_time(above[-1]) and len(above[-1]) > 1 and not _is_header(above[-1], kinds):
        if any(kind is not Kind.EMPTY for kind in kinds[len(above[-1]) :]):
            raise _too_wide(above[-1], kinds)
        return above[-1]
    candidates = [row for row in above[-4:] if _is_header(row, kinds)]
    if not candidates and above and separator == "," and Kind.TIME not in kinds and len(kinds) == 2 * len(above[-1]):
        raise _too_wide(above[-1], kinds)
    # The names may have a row of groups above them and rows of units below.
    named = [row for row in candidates if not all(_UNIT.fullmatch(cell) for cell in row[1:] or row)] or candidates
    timed = [row for row in named if _names_time(row)]
    full = [row for row in timed if words(row[0]) != "ts"] or timed or named
    return full[-1] if full else []


def _lined_up(row: Row, kinds: list[Kind], separator: str) -> Row:
    """A header may be one name short, and only the cells below it show where."""
    if len(row) != len(kinds) - 1:
        return row
    if separator == " " and kinds[:2] == [Kind.TIME, Kind.TIME]:  # the space in a time made two columns of it
        return [row[0], *row]
    if any(
        _names_time([name]) and kinds[i] is not Kind.TIME and kinds[i + 1] is Kind.TIME for i, name in enumerate(row)
    ):
        return ["", *row]  # the rows' own names have none
    return row


def _too_wide(header: Row, kinds: list[Kind]) -> OddwatchError:
    return OddwatchError(
        f"its rows have {len(kinds)} cells and its header has {len(header)}. If commas mark decimals as well as "
        "columns, save it with semicolons (or, for a single column, give --decimal comma). Otherwise mend the header."
    )


def _names(header: Row, width: int) -> list[str]:
    names: dict[str, None] = {}
    for i in range(width):
        cell = " ".join(header[i].removeprefix("# ").split()) if i < len(header) else ""
        cell = re.sub(r"^'(?=['=+\-@])", "", cell)  # remove the apostrophe that guards against spreadsheet formulas
        cell = "" if cell == "#" else cell
        name = cell or ("value" if width == 1 else "index" if header and i == 0 else str(i))
        while name in names:
            name = f"{name} ({i})"
        names[name] = None
    return list(names)


def time_columns(names: list[str], kinds: list[Kind], sample: list[Row], options: TableOptions) -> Stamp:
    spoken = [words(name) for name in names]
    timelike = [i for i, kind in enumerate(kinds) if kind is Kind.TIME]
    if options.time_column:
        found = [i for i, name in enumerate(names) if name.lower() == options.time_column.lower()]
        if not found:
            raise OddwatchError(f"it has no column {options.time_column!r}. Its columns: {', '.join(names[:30])}.")
    elif (parts := from_parts(names)) and set(timelike) <= set(parts.columns):
        return parts
    else:
        named = [i for i, name in enumerate(names) if TIME.fullmatch(subject(name)) and kinds[i] is not Kind.EMPTY]
        elapsed = [i for i, name in enumerate(spoken) if ELAPSED.fullmatch(name) and kinds[i] is Kind.NUMBER]
        found = [i for i in named if i in timelike] or timelike or named or elapsed
    if not found:
        return Stamp([])
    first = sample[0]
    if found[0] in timelike and has_date(first[found[0]]) != has_clock(first[found[0]]):
        dates = [i for i in found + timelike if has_date(first[i])]
        clocks = [i for i in found + timelike if has_clock(first[i]) and not has_date(first[i])]
        if dates and clocks:
            return Stamp(dates[:1] if has_clock(first[dates[0]]) else [dates[0], clocks[0]])
    return Stamp(found[:1])

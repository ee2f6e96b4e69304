"""A column's cells as times: dates in any common spelling, epochs, spreadsheet days and elapsed time."""

import contextlib
import functools
import math
import re
import warnings
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats
from oddwatch.config.table_options import DATE_ORDERS
from oddwatch.decode.vocabulary import words

DAY = 86_400.0
_EPOCH = datetime(1970, 1, 1)
_LATEST = 7e9  # in the year 2191
TIME_RANGE = (-_LATEST / 3, _LATEST)
_SPREADSHEET_EPOCH = 25_569  # 1970-01-01, in days since 1899-12-30
_NEVER = (math.nan,) * len(DATE_ORDERS)

_ISO = re.compile(r"(?P<wall>\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)(Z|[+-]\d\d:?\d\d)?")
_COMPACT = re.compile(  # without colons, as in a file name
    r"((?:19|20)\d\d)-?([01]\d)-?([0-3]\d)(?:[T_ -]?([0-2]\d)[-.]?([0-5]\d)(?:[-.]?([0-5]\d))?(Z|[+-]\d{4})?)?"
)
_CLOCK = re.compile(
    r"(\d\d?):(\d\d?)(?::(\d\d?)(?:[.,:](\d+))?)?\s*(?:([AaPp])\.?[Mm]\.?)?"
    r"\s*(Z|UTC|GMT|[A-Z]{1,3}[SDE]?T\b)?\s*(?:([+-])(\d\d?):?(\d\d)?\b)?(?: UTC| ?\(.*\)| ?\[.*\])?"
)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([-/.年]) ?(\d\d?)[-/.月] ?(\d{1,4})[.日]?")
_MONTH = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_UNITS = {"ms": 1e-3, "millis": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "micros": 1e-6, "ns": 1e-9}
_UNITS |= {"s": 1.0, "sec": 1.0, "seconds": 1.0, "min": 60.0, "minutes": 60.0, "h": 3600.0, "hours": 3600.0}


def has_clock(cell: str) -> bool:
    return _CLOCK.search(cell) is not None


def has_date(cell: str) -> bool:
    return _days(_split(cell)[0]) not in (_NEVER, (0.0,) * len(DATE_ORDERS))


def is_time(cell: str) -> bool:
    return bool(cell.strip()) and not all(map(math.isnan, _parse(cell)[:-1]))


def zone_in_name(name: str) -> tzinfo | None:
    """From a header such as "time (UTC)" or "Date Time, GMT-05:00"."""
    match = re.search(r"(?<![a-z])(?:utc|gmt) ?(?:([+-])([01]?\d):?([0-5]\d)?)?(?![a-z])", name.lower())
    if match is None:
        return None
    sign, hours, minutes = match.groups("0")
    return timezone(int(sign + "1") * timedelta(hours=int(hours), minutes=int(minutes)))


def _split(cell: str) -> tuple[str, re.Match[str] | None]:
    if (compact := _COMPACT.fullmatch(cell)) and (compact[4] or cell.isdigit()):
        year, month, day, hour, minute, second, zone = compact.groups()
        cell = f"{year}-{month}-{day} {hour or 0}:{minute or 0}:{second or 0}{zone or ''}"
    clock = _CLOCK.search(cell)
    rest = cell[: clock.start()] + cell[clock.end() :] if clock else cell
    return rest.strip(" \t,-_@'[]\u202f\xa0").removesuffix("T"), clock


def _parse(cell: str) -> tuple[float, ...]:
    """The wall-clock seconds under each date order, then the offset from UTC. NaN stands for none."""
    day, clock = _split(cell.strip())
    seconds, offset = _clock(clock.groups("")) if clock else (0.0 if day else math.nan, math.nan)
    day_first, month_first, year_first = _days(day)
    return day_first + seconds, month_first + seconds, year_first + seconds, offset


@functools.lru_cache(maxsize=1 << 14)
def _clock(parts: tuple[str, ...]) -> tuple[float, float]:
    hours, minutes, seconds, fraction, half, zone, sign, zone_hours, zone_minutes = parts
    if int(hours) > 24 or int(minutes) > 59 or int(seconds or 0) > 60:
        return math.nan, math.nan
    hour = int(hours) % 12 + 12 * (half in "Pp") if half else int(hours)
    offset = 0.0 if zone in ("Z", "UTC", "GMT") else math.inf if zone else math.nan  # inf: a name such as CST
    if sign:
        offset = int(sign + "1") * (3600 * int(zone_hours) + 60 * int(zone_minutes or 0))
    return 3600 * hour + 60 * int(minutes) + float(f"{seconds or 0}.{fraction}"), offset


@functools.lru_cache(maxsize=4096)
def _days(text: str) -> tuple[float, ...]:
    """The date's midnight under each of DATE_ORDERS. A bare time of day falls on 1970-01-01."""
    if not text:
        return (0.0,) * len(DATE_ORDERS)
    if match := _NUMERIC_DATE.fullmatch(text):
        a, mark, b, c = match.groups()
        if len(a) == 4:
            return (_midnight(a, b, c),) * len(DATE_ORDERS)
        # Dates with dots start with the day wherever they are written.
        return _midnight(c, b, a), *(_NEVER[1:] if mark == "." else (_midnight(c, a, b), _midnight(a, b, c)))
    if len(text) < 40 and _MONTH.search(text) and len(re.findall(r"\d+", text)) == 2:
        from dateutil import parser

        with contextlib.suppress(ValueError, OverflowError):
            day = parser.parse(text, default=_EPOCH, dayfirst=True, ignoretz=True)
            return (_midnight(str(day.year), str(day.month), str(day.day)),) * len(DATE_ORDERS)
    return _NEVER


def full_year(year: str) -> str:
    return ("19" if year >= "70" else "20") + year if len(year) == 2 else year


def _midnight(year: str, month: str, day: str) -> float:
    try:
        seconds = (date(int(full_year(year)), int(month), int(day)) - _EPOCH.date()).days * DAY
    except ValueError:
        return math.nan
    return seconds if -_LATEST / 3 < seconds < _LATEST else math.nan


class DateColumn:
    """Reads times that are written out. Whether the day or the month comes first is settled by the whole file."""

    def __init__(self, order: str | None, zone: tzinfo | None, abbreviation: str = "") -> None:
        """`abbreviation` is the zone that the file names apart from its times."""
        self._abbreviation = abbreviation
        self._orders = [DATE_ORDERS.index(order)] if order else list(range(len(DATE_ORDERS)))
        self._zone = zone
        self._blocks: list[tuple[Floats, Floats]] = []  # wall-clock seconds under each order, and offsets
        self._example = ""

    def add(self, cells: Sequence[str]) -> NDArray[np.bool_]:
        """Returns which cells hold a time. The others are left out."""
        if (iso := _read_iso(cells)) is not None:
            self._blocks.append(iso)
            return np.ones(len(cells), bool)
        parsed = np.array([_parse(cell) for cell in cells])
        usable: NDArray[np.bool_] = np.isfinite(parsed[:, :-1]).any(axis=1)
        if usable.any():
            self._example = self._example or cells[int(usable.argmax())]
            self._blocks.append((parsed[usable, :-1], parsed[usable, -1]))
        return usable

    def finish(self) -> Floats:
        times, offsets = self._settle_order(), np.concatenate([offsets for _, offsets in self._blocks])
        self._blocks.clear()
        if times.max() <= DAY:  # only times of day: a long step back is midnight
            return times + DAY * np.cumsum(np.diff(times, prepend=times[0]) < -DAY / 2)
        if self._zone is None and (np.isinf(offsets).any() or (self._abbreviation and np.isnan(offsets).any())):
            raise OddwatchError(
                f"the zone in {self._abbreviation or self._example!r} is an abbreviation, and those mean different "
                "things around the world. Name the zone, as in --timezone Europe/Berlin."
            )
        local = ~np.isfinite(offsets)
        if local.any():
            offsets[local] = local_offsets(times[local], self._zone)
        return times - offsets

    def _settle_order(self) -> Floats:
        possible: dict[str, Floats] = {}
        for order in self._orders:
            times = np.concatenate([walls[:, order] for walls, _ in self._blocks])
            if not np.isnan(times).any() and not any(np.array_equal(times, other) for other in possible.values()):
                possible[DATE_ORDERS[order]] = times
        if len(possible) > 1:  # prefer a date order under which the log has no huge jumps
            possible = {order: times for order, times in possible.items() if not _yearly(times)} or possible
        if not possible:
            raise OddwatchError(
                f"no one order of day, month and year fits {self._example!r} and all the other dates. "
                "Check --dates, or save the dates as 2026-03-14."
            )
        if len(possible) > 1:
            choices = " or ".join(f"--dates {order}" for order in possible)
            raise OddwatchError(f"the date in {self._example!r} can be read in more than one way. Choose {choices}.")
        return possible.popitem()[1]


def _yearly(times: Floats) -> bool:
    days = np.unique(times // DAY)
    return len(days) > 1 and bool(np.median(np.diff(days)) >= 365)


def _read_iso(cells: Sequence[str]) -> tuple[Floats, Floats] | None:
    """NumPy reads a block of ISO times, all of one length and one offset, twenty times as fast as `_parse` does."""
    match = _ISO.fullmatch(cells[0])
    if match is None:
        return None
    try:
        texts = np.array(cells, f"S{len(cells[0]) + 1}")
        endings = texts.view(np.uint8).reshape(len(cells), -1)[:, match.end("wall") - 1 :]
        if (endings[:, 1:] != endings[0, 1:]).any() or not endings[:, 0].all():
            return None
        with warnings.catch_warnings(action="error"):  # it warns of an offset where we expect digits
            times = texts.astype(f"S{match.end('wall')}").astype("datetime64[us]").astype(np.int64) / 1e6
    except (ValueError, Warning):
        return None
    if not -_LATEST / 3 < times.min() <= times.max() < _LATEST:
        return None
    walls = np.broadcast_to(times[:, None], (len(times), len(DATE_ORDERS)))
    return walls, np.broadcast_to(_parse(cells[0])[-1], len(times))


def local_offsets(walls: Floats, zone: tzinfo | None) -> Floats:
    def offset(wall: float, fold: int = 0) -> float:
        moment = _EPOCH + timedelta(seconds=max(wall, 2 * DAY))
        return (moment.replace(tzinfo=UTC).timestamp()) - moment.replace(tzinfo=zone, fold=fold).timestamp()

    days, day_of = np.unique(walls // DAY, return_inverse=True)
    mornings, evenings = (np.array([offset(day * DAY + at) for day in days]) for at in (-7200, DAY + 7200))
    offsets: Floats = np.round(mornings)[day_of]
    # When summer time ends an hour comes twice, and only the order of the rows tells the two apart.
    rows = np.flatnonzero((np.round(mornings) != np.round(evenings))[day_of])
    latest = -math.inf
    for row in rows if walls[0] <= walls[-1] else rows[::-1]:
        first, second = round(offset(walls[row])), round(offset(walls[row], fold=1))
        offsets[row] = second if first > second and walls[row] - first < latest else first
        latest = walls[row] - offsets[row]
    return offsets


def ticks_per_second(epoch: float) -> float:
    """An epoch's size shows whether it counts seconds, milliseconds, microseconds or nanoseconds."""
    return 1000.0 ** max(0, math.floor(math.log10(epoch / 1e8) / 3))


def could_be_spreadsheet_day(number: float) -> bool:
    return 32_874 < number < 73_051  # from 1990 to 2100


def from_numbers(numbers: Floats, name: str, zone: tzinfo | None) -> Floats:
    """Times from a column of numbers. Elapsed time is counted from 1970."""
    start = numbers[:100]
    typical = float(np.median(start))
    unit = next((_UNITS[word] for word in words(name).split() if word in _UNITS), None)
    if typical > 1e8 and not (unit and typical * unit < 1e8):
        times = numbers / ticks_per_second(typical)
        if len(times) > 5 and (times % 10_000 == 0).all():
            raise OddwatchError(
                f"the times in column {name!r} were rounded to six digits, as a spreadsheet does with "
                f"{numbers[0]:.5E}. Use the file as it was exported."
            )
    elif (
        unit is None
        and could_be_spreadsheet_day(typical)
        and ("dat" in name.lower() or (start.round(3) != start).any())
    ):
        walls = np.round(np.clip(numbers - _SPREADSHEET_EPOCH, 0, _LATEST / DAY) * DAY, 2)
        times = walls - local_offsets(walls, zone)
    else:
        times = numbers * (unit or 1.0)
        steps = np.diff(times, prepend=times[0])
        if 0 < (steps < 0).sum() < (steps > 0).sum() / 5:  # the logger restarted, and its count with it
            times += np.cumsum(np.where(steps < 0, np.median(steps[:100].clip(0)) - steps, 0))
    if (odd := np.abs(times - _LATEST / 3) > _LATEST * 2 / 3).any():
        raise OddwatchError(
            f"{numbers[odd][0]:g} in column {name!r} is not a time. Correct it, or name another --time-column."
        )
    return times

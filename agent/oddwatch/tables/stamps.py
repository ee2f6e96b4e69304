"""Which columns hold a row's time, and how their cells are put together."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta

from oddwatch.decode.vocabulary import words
from oddwatch.tables.times import full_year

ZONE_NAME = re.compile(r"\b(([ECMPAH]|AK|A[ECW]|NZ)[SD]T|[CEW]ES?T|[BIJK]ST)\b")

_CALENDAR = ("year|yyyy|yy|yr", "month|mm|mo", "day|dd|dy", "hour|hh|hr", "minute|min|mm|mn", "second|sec|ss")
_DAY_OF_YEAR = ("year|yyyy|yr", "doy|day of year|julian day|jday")
_HOURS_AND_MINUTES = re.compile(r"(?i:hhmm|hr ?mn|hour.?min(ute)?|time.*|utc|gmt)|" + ZONE_NAME.pattern)


@dataclass(frozen=True)
class Stamp:
    columns: list[int]
    spell: Callable[..., str] = "{} {}".format  # used if there are several


def from_parts(names: list[str]) -> Stamp | None:
    """For a date that is spread over columns of numbers."""
    if len(columns := _leading(_CALENDAR, names)) >= 3:
        return Stamp(columns, _from_calendar)
    if len(columns := _leading(_DAY_OF_YEAR, names)) == 2:
        if clock := [i for i, name in enumerate(names) if _HOURS_AND_MINUTES.fullmatch(name)]:
            return Stamp([*columns, clock[0]], _from_day_and_clock)
        return Stamp(columns + _leading(_CALENDAR[3:], names), _from_day_of_year)
    return None


def _leading(parts: tuple[str, ...], names: list[str]) -> list[int]:
    """The column of each part, up to the first that has none. So "min" is a minute only beside an hour."""
    spoken, columns = [words(name) for name in names], list[int]()
    for part in parts:
        found = [i for i, name in enumerate(spoken) if re.fullmatch(part, name) and i not in columns]
        if not found:
            break
        columns.append(found[0])
    return columns


def _from_calendar(year: str, *rest: str) -> str:
    return "{}-{}-{} {}:{}:{}".format(full_year(year.strip()), *map(str.strip, rest), 0, 0, 0)


def _from_day_of_year(year: str, day: str, *clock: str) -> str:
    try:
        when = date(int(year), 1, 1) + timedelta(int(day) - 1)
    except (ValueError, OverflowError):
        return ""
    return _from_calendar(str(when.year), str(when.month), str(when.day), *clock)


def _from_day_and_clock(year: str, day: str, clock: str) -> str:
    """The clock may be written as 8:05 or as 805."""
    digits = clock.strip().zfill(4)
    return _from_day_of_year(year, day, *(clock.split(":") if ":" in clock else (digits[:-2], digits[-2:])))

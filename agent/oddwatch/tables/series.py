"""Turns a table's columns into each sensor's readings, in order of time."""

import itertools
import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import ABSENT, Floats, Readings
from oddwatch.decode.naming import BARE
from oddwatch.decode.vocabulary import housekeeping, subject
from oddwatch.tables.columns import Columns, Label
from oddwatch.tables.layout import VALUE_NAMES

MAX_SERIES = 10_000
# Names of columns that identify a row's sensor.
_KEY_NAME = re.compile(
    r"((sensor|device|entity|node|station|machine|asset|series|metric|tag|channel|variable) ?(id|name)?"
    r"|id|name|model|topic|field|measurement|parameter|quantity|key|host|site|room|location)"
)
_CHANNEL_KEYS = ("field", "variable", "metric", "parameter", "quantity", "channel")
_UNIT_NAMES = ("unit", "units", "unit of measurement")

Rows = NDArray[np.intp]


def split_series(columns: Columns, stem: str) -> list[Readings]:
    """A wide table is one sensor. In a long one, text columns identify each row's sensor."""
    names, values = tuple(columns.names), columns.values
    measured = [i for i, name in enumerate(names) if not housekeeping(name)]
    single = len(measured) == 1 and subject(names[measured[0]]) in VALUE_NAMES
    keys = _keys(columns, single)
    for label in columns.labels:
        digits = [text for text in itertools.islice(label.texts, 1000) if re.search(r"\d", text)]
        is_id = label in keys or _KEY_NAME.fullmatch(subject(label.name))
        if not is_id and len(digits) > min(len(label.texts) - ("" in label.texts), 1000) / 2:
            columns.notes.append(f"column {label.name!r} is left out: it holds text, such as {digits[0][:40]!r}")
    if not keys:
        return [in_order(Readings(stem, names, columns.times, values))]
    if single:
        values = values[:, measured]
    groups = _groups(keys)
    spellings: dict[str, str] = {}
    for name in map("/".join, groups):
        if (other := spellings.setdefault(re.sub(r"[. ]", "", name).casefold(), name)) != name:
            columns.notes.append(
                f"{other!r} and {name!r} are read as different series; if they are one, spell them alike"
            )
            break
    channel_key = _channel_key(keys, columns.times, groups) if single else None
    sensors: dict[str, list[Readings]] = {}
    for texts, rows in groups.items():
        sensor = ".".join(text for i, text in enumerate(texts) if i != channel_key and text) or stem
        channels = names if not single else (BARE,) if channel_key is None else (texts[channel_key] or BARE,)
        part = in_order(Readings(sensor, channels, columns.times[rows], values[rows]))
        sensors.setdefault(sensor, []).append(part)
    return [join(parts) for parts in sensors.values()]


def _keys(columns: Columns, single: bool) -> list[Label]:
    labels = [label for label in columns.labels if single or len(label.texts) > 1]
    if any(label.name == "_measurement" for label in columns.labels):  # InfluxDB: every other column is a tag
        return sorted(columns.labels, key=lambda label: label.name != "_measurement")
    labels = [label for label in labels if len(label.texts) <= max(10, 0.9 * len(columns.times))]  # not a row's own id
    named = [label for label in labels if _KEY_NAME.fullmatch(subject(label.name)) or label.name.startswith("tags.")]
    if named:
        return named if single or any(len(label.texts) > 1 for label in named) else []
    # A column with any other name is a key if it distinguishes rows that have the same time.
    others = [label for label in labels if len(label.texts) > 1 and "" not in label.texts]
    if others and len(np.unique(columns.times)) <= 0.7 * len(columns.times):
        for label in sorted(others, key=lambda label: (subject(label.name) in _UNIT_NAMES, len(label.texts))):
            pairs = np.unique(columns.times + 1j * np.asarray(label.codes))
            if len(pairs) >= 0.95 * len(columns.times) and 2 * len(label.texts) <= len(columns.times):
                return [label]
    return []


def _groups(keys: list[Label]) -> dict[tuple[str, ...], Rows]:
    codes = np.array([key.codes for key in keys])
    order = np.lexsort(codes[::-1])
    starts = np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1
    if len(starts) >= MAX_SERIES:
        raise OddwatchError(
            f"column {keys[0].name!r} splits it into {len(starts) + 1} series, and at most {MAX_SERIES} are read. "
            "Remove or rename that column if it does not name sensors."
        )
    texts = [[unicodedata.normalize("NFKC", text).strip() for text in key.texts] for key in keys]
    groups: dict[tuple[str, ...], Rows] = {}
    for rows in np.split(order, starts):
        name = tuple(known[code] for known, code in zip(texts, codes[:, rows[0]], strict=True))
        groups[name] = np.union1d(groups[name], rows) if name in groups else rows
    return groups


def _channel_key(keys: list[Label], times: Floats, groups: dict[tuple[str, ...], Rows]) -> int | None:
    """The key that names a channel, not a sensor: by its name, or because its series are read at the same times."""
    if named := [i for i, key in enumerate(keys) if subject(key.name) in _CHANNEL_KEYS]:
        return named[0]
    if len(keys) > 1 or len(groups) == 1 or keys[0].name == "entity_id":
        return None
    return 0 if len(np.unique(times)) <= 1.2 * max(map(len, groups.values())) else None


def in_order(readings: Readings) -> Readings:
    rows, times = row_order(readings.times, readings.values)
    return Readings(readings.sensor, readings.channels, times, readings.values[rows])


def row_order(times: Floats, values: Floats) -> tuple[Rows | slice, Floats]:
    """Sort a file that was saved in another order, but keep the order of a log whose clock stepped back.

    In such a log the row order is correct, so the time is held constant until the clock has caught up.
    """
    steps = np.diff(times)
    if not (steps < 0).any():
        return slice(None), times
    if (steps < 0).sum() > (steps > 0).sum():
        rows, times = row_order(times[::-1], values[::-1])
        return np.arange(len(values))[::-1][rows], times
    runs = sorted((run[0], run[-1]) for run in np.split(times, np.flatnonzero(steps < 0)[:1000] + 1))
    apart = all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(runs))
    if apart or (steps < 0).mean() > 0.05:
        order = np.argsort(times, kind="stable")
        return order, times[order]
    held = np.maximum.accumulate(times)
    behind = times < held
    keep = ~((behind | np.roll(behind, 1)) & _repeats(times, values))  # exports that overlap
    return np.flatnonzero(keep), held[keep]


def _repeats(times: Floats, values: Floats) -> NDArray[np.bool_]:
    """Which rows are copies of the first row that has their time."""
    _, first, group = np.unique(times, return_index=True, return_inverse=True)
    repeats: NDArray[np.bool_] = first[group] != np.arange(len(times))
    rows = np.flatnonzero(repeats)
    repeats[rows] = np.isclose(values[rows], values[first[group[rows]]], 0, 0, equal_nan=True).all(axis=1)
    return repeats


def join(parts: list[Readings]) -> Readings:
    """One sensor's readings from several parts, each in order. Parts that have the same time share a row."""
    if len(parts) == 1:
        return parts[0]
    channels = tuple(dict.fromkeys(name for part in parts for name in part.channels))
    # A part's second reading at one time goes in the second row of that time.
    slots = [part.times + 1j * (np.arange(len(part)) - np.searchsorted(part.times, part.times)) for part in parts]
    rows = np.unique(np.concatenate(slots))
    values = np.full((len(rows), len(channels)), ABSENT)
    for part, slot in zip(parts, slots, strict=True):
        cells = np.ix_(np.searchsorted(rows, slot), np.array([channels.index(name) for name in part.channels]))
        values[cells] = np.where(np.isnan(part.values), values[cells], part.values)
    return Readings(parts[0].sensor, channels, rows.real.copy(), values)

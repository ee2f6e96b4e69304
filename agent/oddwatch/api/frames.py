"""Takes a frame apart into its times and its other columns, by their attributes, so that no library is imported."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from oddwatch.api.arrays import Column, as_cell, to_column
from oddwatch.common.errors import OddwatchError
from oddwatch.config.table_options import TableOptions
from oddwatch.decode.naming import BARE
from oddwatch.tables.layout import Kind, column_kind, time_columns
from oddwatch.tables.stamps import Stamp


class Shaped(Protocol):
    """A pandas or Polars frame, or a pandas Series."""

    @property
    def shape(self) -> tuple[int, ...]: ...


Frame = Shaped | Mapping[str, Any]


def take_apart(frame: Frame) -> tuple[list[Column], list[Column]]:
    """The column of times, or one of dates and one of times of day; and the other columns."""
    columns = [to_column(_name(name), values) for name, values in _items(frame)]
    names = [column.name for column in columns]
    index = [level for level in _index(frame) if level.name not in names]
    columns = index + columns
    _check(columns)
    in_index = (level.name for level in index if _holds_times(level))
    preferred = next(in_index, None) or next((name for name in names if name.lower() == "time"), None)
    example = [column.example for column in columns]
    kinds = [column.kind for column in columns]
    stamp = time_columns([column.name for column in columns], kinds, [example], TableOptions(time_column=preferred))
    if not (found := stamp.columns) or stamp != Stamp(found):  # a date in parts is for the frame's library to join
        raise OddwatchError(
            f"The frame has no times. Put them in its index or a 'time' column. It has: {', '.join(names[:30])}."
        )
    return [columns[i] for i in found], [column for i, column in enumerate(columns) if i not in found]


def _items(frame: Any) -> Iterable[tuple[object, Any]]:
    if isinstance(frame, Mapping):
        return frame.items()
    if hasattr(type(frame), "get_columns"):
        return [(column.name, column) for column in frame.get_columns()]
    if hasattr(type(frame), "iloc"):
        return list(frame.items()) if frame.ndim == 2 else [(BARE if frame.name is None else frame.name, frame)]
    advice = (
        "Call its collect()." if hasattr(frame, "collect") else "Give a pandas or Polars frame, or a dict of arrays."
    )
    raise OddwatchError(f"A {type(frame).__name__} is not a frame with times. {advice}")


def _index(frame: Any) -> list[Column]:
    """The levels of a pandas index, apart from plain row labels."""
    if not hasattr(type(frame), "iloc"):
        return []
    levels = [
        (name, to_column("(index)" if name is None else _name(name), frame.index.get_level_values(i)))
        for i, name in enumerate(frame.index.names)
    ]
    return [level for name, level in levels if name is not None or _holds_times(level)]


def _holds_times(level: Column) -> bool:
    kind = column_kind(list(map(as_cell, level.array[:1].tolist()))) if level.is_numeric else level.kind
    return kind is Kind.TIME


def _name(label: object) -> str:
    return ".".join(filter(None, map(_name, label))) if isinstance(label, tuple) else " ".join(str(label).split())


def _check(columns: list[Column]) -> None:
    if twice := [name for name, count in Counter(column.name for column in columns).items() if count > 1]:
        raise OddwatchError(f"The frame has more than one column {twice[0]!r}. Give each its own name.")
    for column in columns:
        if len(column.array) != len(columns[0].array):
            raise OddwatchError(
                f"Column {column.name!r} has {len(column.array)} values and {columns[0].name!r} has "
                f"{len(columns[0].array)}. Give each one value a reading, with None where there is none."
            )
    if not columns or not len(columns[0].array):
        raise OddwatchError("The frame is empty. Give it at least one reading.")

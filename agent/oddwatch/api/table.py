"""A frame's columns as the table reader would have read them from a file."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from oddwatch.api.arrays import Column
from oddwatch.api.notes import without_advice
from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats
from oddwatch.tables.columns import Columns, Label, holds_numbers
from oddwatch.tables.layout import Kind, Layout
from oddwatch.tables.numbers import NumberColumn
from oddwatch.tables.series import split_series
from oddwatch.tables.stamps import Stamp


def read_table(times: Floats, columns: list[Column]) -> Columns:
    """Its values are a copy, which later steps may change."""
    layout = Layout(",", 0, [], [column.name for column in columns], [column.kind for column in columns], Stamp([]), [])
    numbers: dict[str, Floats] = {}
    labels, unreadable = [], {}
    for i, column in enumerate(columns):
        if column.is_temporal:
            continue
        if not holds_numbers(layout, i, column.sample):
            if column.kind is not Kind.TIME:
                labels.append(label := Label(column.name))
                label.codes.extend(map(label.texts.__getitem__, column.texts()))
        elif column.is_numeric:
            numbers[column.name] = column.array
        else:
            reader = NumberColumn(column.name, point_by_default=True)
            numbers[column.name] = read_texts(reader, column.texts())
            reader.rescale(numbers[column.name])
            if reader.unreadable:
                unreadable[column.name] = reader.unreadable
    values = np.stack(list(numbers.values()), axis=1, dtype=np.float64) if numbers else np.empty((len(times), 0))
    return Columns(times, list(numbers), values, labels, unreadable, [])


def read_texts(reader: NumberColumn, texts: list[str]) -> Floats:
    try:
        return reader.read(texts)
    except OddwatchError as error:
        raise OddwatchError(f"{without_advice(error)}. Convert it to numbers.") from None


def check_one_sensor(table: Columns) -> None:
    """`replay` would split such a table, and judging its rows as one series would give nonsense."""
    if not table.labels:
        return
    first, *others = split_series(table, "")
    if others or (len(first.channels) > 1 and list(first.channels) != table.names):
        names = [readings.sensor for readings in (first, *others)] if others else list(first.channels)
        raise OddwatchError(
            f"These rows belong to several series ({', '.join(names[:8])}). "
            "Give one sensor at a time, with a column for each channel."
        )


def check_distinct(channels: Iterable[str]) -> None:
    if twice := [name for name, count in Counter(channels).items() if count > 1]:
        raise OddwatchError(f"The config gives two columns the name {twice[0]!r}. Rename one, or change its `from`.")

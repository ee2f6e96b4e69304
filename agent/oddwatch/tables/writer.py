"""Writes readings as a CSV file that the reader, a spreadsheet and a data frame all take as it is."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.common.text import printable

_BLOCK = 10_000


def as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a sensor's text for a formula. The reader removes the apostrophe again."""
    cell = printable(cell).strip()
    return "'" + cell if cell.startswith(("=", "+", "-", "@", "'")) else cell


def write_csv(path: Path, *recordings: Readings, with_sensor: bool = False) -> None:
    """Times are in UTC. An absent value is an empty cell and a failed read is `nan`."""
    try:
        _write(path, recordings, with_sensor)
    except OSError as error:
        raise OddwatchError(f"Cannot write {path}: {error.strerror}. Check the folder and its free space.") from None


def _write(path: Path, recordings: Sequence[Readings], with_sensor: bool) -> None:
    channels = tuple(dict.fromkeys(name for readings in recordings for name in readings.channels))
    texts = [*channels, *(readings.sensor for readings in recordings if with_sensor)]
    # Spreadsheets take a file for UTF-8 only if it has a byte order mark.
    encoding = "utf-8" if all(text.isascii() for text in texts) else "utf-8-sig"
    with path.open("w", encoding=encoding, newline="") as file:
        # Quoted, so that a spreadsheet that splits at semicolons cannot start a cell in the middle of a name.
        csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(
            ["sensor"] * with_sensor + ["time", *map(as_text, channels)]
        )
        for readings in recordings:
            sensor = '"' + as_text(readings.sensor).replace('"', '""') + '",' if with_sensor else ""
            for start in range(0, len(readings), _BLOCK):
                block = readings[start : start + _BLOCK].with_channels(channels)
                stamps = np.datetime_as_string(np.round(block.times * 1e3).astype("datetime64[ms]"), timezone="UTC")
                for stamp, row in zip(stamps.tolist(), block.values.tolist(), strict=True):
                    cells = (repr(value) if math.isfinite(value) else "nan" if value > 0 else "" for value in row)
                    file.write(f"{sensor}{stamp},{','.join(cells)}\n")

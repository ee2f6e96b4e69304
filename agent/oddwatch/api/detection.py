"""`detect`: the alerts that a frame of readings would have given."""

from dataclasses import replace

import numpy as np

from oddwatch.api.frames import Frame, take_apart
from oddwatch.api.notes import model_notes, warn
from oddwatch.api.options import ConfigSource, FilePath, Options
from oddwatch.api.result import Result, trace
from oddwatch.api.table import check_distinct, check_one_sensor, read_table
from oddwatch.api.times import column_times
from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats, Readings
from oddwatch.tables.reader import apply_settings, numeric
from oddwatch.tables.series import Rows, row_order


def detect(
    frame: Frame,
    sensitivity: float | None = None,
    bundle: FilePath | None = None,
    config: ConfigSource | None = None,
    *,
    name: str | None = None,
    timezone: str | None = None,
) -> Result:
    """Judge one sensor's readings as `oddwatch replay` does, starting from nothing learned.

    Args:
        frame: A pandas or Polars frame, a pandas Series or a mapping of arrays, with its times in the index or in a
            `time` column. None and NaN are no reading, and infinity is a failed read.
        sensitivity: Higher alerts more. By default the config's, which is 1 unless it says otherwise.
        bundle: The path of a bundle, whose tuning and models are used.
        config: The path of a TOML config, or a dict of the same shape.
        name: The sensor's name. By default the only one in the config and the bundle.
        timezone: The zone of times that have none, such as "Europe/Berlin". By default this machine's.

    Raises:
        OddwatchError: If the frame or an option cannot be used.
    """
    options = Options(sensitivity, bundle, config, name, timezone)
    notes: list[str] = []
    readings, rows, length = _read(frame, options, notes)
    notes += options.misfits(readings.channels)
    engine = options.new_engine()
    result = trace(engine, readings)
    if result.status.learning < 1:
        notes.append(f"too short to learn what is normal ({result.status.learning:.0%} of the way); hard limits apply")
    warn(notes + model_notes(engine))
    if isinstance(rows, slice):
        return result
    evidence, low, high = (_put_back(array, rows, length) for array in (result.evidence, result.low, result.high))
    return replace(result, evidence=evidence, low=low, high=high)


def _read(frame: Frame, options: Options, notes: list[str]) -> tuple[Readings, Rows | slice, int]:
    """The watched channels in order of time, the frame's row for each reading, and the frame's length."""
    clock, columns = take_apart(frame)
    times = column_times(clock, options.zone)
    timed = np.flatnonzero(~np.isnan(times))
    if skipped := len(times) - len(timed):
        notes.append(f"skipped {skipped} row(s) without a time")
        columns = [replace(column, array=column.array[timed]) for column in columns]
    table = read_table(times[timed], columns)
    check_one_sensor(table)
    rows, ordered = row_order(table.times, table.values)
    readings = numeric(Readings(options.origin, tuple(table.names), ordered, table.values[rows]), table)
    if not readings.channels:
        raise OddwatchError("No column but the time holds numbers. Booleans and text are not watched; convert them.")
    series = apply_settings(readings, options.sensors)
    check_distinct(series.readings.channels)
    if not (watched := series.watched()).channels:
        reasons = "; ".join(f"{channel}: {why}" for channel, why in series.unwatched.items())
        raise OddwatchError(f"No column is watched ({reasons}). Rename one, or set `watch` for it in the config.")
    notes += table.notes
    return watched, timed[rows] if skipped else rows, len(times)


def _put_back(array: Floats, rows: Rows, length: int) -> Floats:
    placed = np.full((length, array.shape[1]), np.nan)
    placed[rows] = array
    return placed

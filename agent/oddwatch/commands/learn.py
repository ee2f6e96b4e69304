"""`oddwatch learn`"""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from oddwatch.commands.options import PATH, STATE, config_options
from oddwatch.commands.staging import staged
from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import duration, printable
from oddwatch.config.settings import Config
from oddwatch.config.table_options import TableOptions, table_options
from oddwatch.daemon.local import ask, call
from oddwatch.decode.limits import MAX_CHANNELS
from oddwatch.protocol.status import Report

if TYPE_CHECKING:
    from oddwatch.common.readings import Readings
    from oddwatch.daemon.imports import Known, Staged


@click.command(
    epilog="""\b
Examples:
  oddwatch learn cold_room.csv --as sensors/cold_room
  oddwatch learn history.csv                  an export of Home Assistant, once its sensors have been heard
"""
)
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("--as", "name", metavar="SENSOR", help="What the node calls the sensor in the files.")
@config_options(STATE)
@table_options
def command(files: tuple[Path, ...], name: str | None, config: Config, table: TableOptions) -> None:
    """Teach the node from earlier history, running or not, so that it judges from its first reading.

    It raises nothing about the past. The history is kept, and can be pulled and trained on.
    """
    from oddwatch.daemon.imports import Known
    from oddwatch.tables import read_files

    known, notes = msgspec.msgpack.decode(call(config, "extents"), type=Known), list[str]()
    found = read_files(files, table, config.sensors or known.sensors, notes, name)
    if name and len(found) > 1:
        raise OddwatchError(f"--as names one sensor, and these files hold {len(found)}. Leave it out.")
    history, lines = _stage(_matched(found, known, notes), known, notes)
    for note in notes:
        click.echo(printable(f"Note: {note}"), err=True)
    if not history.extents:
        raise OddwatchError("There is nothing new to learn. `oddwatch inspect FILE` shows what a file holds.")
    content = msgspec.msgpack.encode(history)
    if len(content) > known.disk_mb * 10**6 / 2:
        raise OddwatchError(f"This history takes {len(content) / 1e6:.0f} MB, over half of disk_mb. Give less of it.")
    with staged(config.state, content) as ticket:
        call(config, "learn", ticket.encode())
    while _is_learning(config):
        time.sleep(0.1)
    click.echo("\n".join(map(printable, lines)))


def _matched(found: list["Readings"], known: "Known", notes: list[str]) -> list["Readings"]:
    """Home Assistant's entities under the names of the live channels that they stand for."""
    from oddwatch.tables.entities import is_entity, match
    from oddwatch.tables.series import join

    live = {sensor: extent.channels for sensor, extent in known.extents.items()}
    parts: dict[str, list[Readings]] = {}
    for readings in found:
        if is_entity(readings) and readings.sensor not in live:
            if len(places := match(readings.sensor, live)) != 1:
                why = f"fits both {places[0][0]} and {places[1][0]}" if places else "fits no sensor that has been heard"
                notes.append(f"{readings.sensor} {why}, and is left out. Export it alone, and name it with --as.")
                continue
            notes.append(f"{readings.sensor} is taken for {' '.join(places[0])}.")
            readings = replace(readings, sensor=places[0][0], channels=places[0][1:])
        parts.setdefault(readings.sensor, []).append(readings)
    return [join(group) for group in parts.values()]


def _stage(found: list["Readings"], known: "Known", notes: list[str]) -> tuple["Staged", list[str]]:
    """What the node does not have yet, and a line about each sensor."""
    from oddwatch.daemon.imports import Extent, Staged
    from oddwatch.decode.naming import BARE
    from oddwatch.decode.timing import AHEAD
    from oddwatch.store import chunks

    history, lines = Staged({}, [], []), []
    for readings in found:
        sensor = readings.sensor
        had = known.extents.get(sensor) or Extent(readings.channels[:MAX_CHANNELS], math.inf, math.inf)
        if len(readings.channels) == len(had.channels) == 1 and BARE in (*readings.channels, *had.channels):
            readings = replace(readings, channels=had.channels)
        if others := [channel for channel in readings.channels if channel not in had.channels]:
            notes.append(
                f"{sensor} has no channel {', '.join(others)}, so that is left out. It has {', '.join(had.channels)}."
            )
        readings = readings.with_channels(tuple(channel for channel in had.channels if channel in readings.channels))
        if (ahead := readings.times > time.time() + AHEAD).any():
            notes.append(f"{ahead.sum():,} readings of {sensor} lie in the future and are left out. Check --timezone.")
        earlier, later = (readings[rows & ~ahead] for rows in (readings.times < had.first, readings.times > had.last))
        if not (readings.channels and len(earlier) + len(later)):
            continue
        history.earlier += chunks.pack([earlier])
        history.later += chunks.pack([later])
        history.extents[sensor] = Extent(had.channels, float(readings.times[0]))
        span = duration(readings.times[-1] - readings.times[0])
        new = "" if sensor in known.extents else " It is new here: live readings must come under this name."
        lines.append(f"{sensor}: learned {len(earlier) + len(later):,} readings over {span}.{new}")
    return history, lines


def _is_learning(config: Config) -> bool:
    report = ask(config.state, "status")
    return report is not None and msgspec.json.decode(report, type=Report).relearning

"""`oddwatch status`"""

from collections.abc import Iterator
from datetime import datetime

import click
import msgspec

from oddwatch.commands.options import STATE, config_options
from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import printable
from oddwatch.config.settings import Config
from oddwatch.daemon import local
from oddwatch.protocol.alerts import SensorStatus
from oddwatch.protocol.status import Report
from oddwatch.store import database

EXAMPLES = """\b
Examples:
  oddwatch status
  sudo oddwatch status --json
"""


@click.command(epilog=EXAMPLES)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@config_options(STATE)
def command(config: Config, as_json: bool) -> None:
    """Show each sensor's learning progress and open incidents, from the running agent or as last saved."""
    live = local.ask(config.state, "status")
    if live is None and config.state.is_dir() and database.in_use(config.state):
        raise OddwatchError(
            f"The agent in {config.state} is still starting, or its disk is full or read-only. Its log says which."
        )
    saved = live or database.peek(config.state, "report")
    try:
        report = msgspec.json.decode(saved or b"", type=Report)
    except (ValueError, msgspec.DecodeError) as error:
        raise OddwatchError(f"No agent is running in {config.state}, and none left a report. Start it.") from error
    report.status.online = live is not None
    click.echo(msgspec.json.encode(report) if as_json else "\n".join(map(printable, _lines(report))))


def _lines(report: Report) -> Iterator[str]:
    status = report.status
    if status.online:
        yield f"{status.node} has been running since {_when(status.started)}."
    else:
        yield f"{status.node} is not running. This is how it stood at {_when(status.time)}."
    yield (
        f"Readings: {status.readings:,}   dropped: {status.dropped:,}   alerts to send: {status.outbox}   "
        f"on disk: {status.stored_bytes / 1e6:.1f} MB   bundle: {status.bundle or 'none'}"
    )
    for cause, count in status.dropped_by.items():
        yield f"  {count:,} dropped: {cause}"
    if status.rolled_back:
        yield f"Rolled back: {status.rolled_back}"
    for problem in status.problems:
        yield f"Problem: {problem}"
    yield ""
    if not report.sensors:
        yield "No sensor has reported yet."
        return
    width = min(50, max(len(printable(sensor.sensor)) for sensor in report.sensors))
    yield f"{'sensor':<{max(width, 6)}}  {'state':<12}  {'readings':>11}  {'last reading':<19}  channels"
    for sensor in sorted(report.sensors, key=lambda sensor: (not sensor.incidents, sensor.sensor)):
        yield (
            f"{sensor.sensor:<{max(width, 6)}}  {_state(sensor):<12}  {sensor.readings:>11,}  "
            f"{_when(sensor.last_time):<19}  {', '.join(sensor.channels)}"
        )
        yield from (f"  {incident.id}: {incident.message}" for incident in sensor.incidents)
        yield from (f"  notice: {notice}" for notice in sensor.notices)
        if sensor.snoozed_until:
            yield f"  snoozed until {_when(sensor.snoozed_until)}"


def _state(sensor: SensorStatus) -> str:
    if sensor.incidents:
        return "INCIDENT"
    return "ok" if sensor.learning >= 1 else f"learning {sensor.learning:.0%}"


def _when(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}" if time else "-"

"""`oddwatch replay`: the alerts that recorded files would have given."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from oddwatch.commands.options import PATH, config_options
from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import duration, printable
from oddwatch.config.settings import Config
from oddwatch.config.table_options import TableOptions, table_options
from oddwatch.decode.settings import rules, unmatched
from oddwatch.protocol.alerts import Alert, SensorStatus, moment

if TYPE_CHECKING:
    from oddwatch.common.readings import Readings

_BATCH_VALUES = 250_000  # keeps the engine's working arrays small, however long the file


@click.command(
    epilog="""\b
Examples:
  oddwatch replay cold_room.csv
  oddwatch replay --json --sensitivity 1.5 logs/*.csv
  oddwatch replay --bundle models.bundle -c oddwatch.toml pump.csv
"""
)
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print each alert as a line of JSON.")
@click.option("--bundle", type=PATH, metavar="FILE", help="Use this bundle's tuning and models.")
@click.option("--sensitivity", type=float, metavar="X", help="Higher alerts more.  [default: 1]")
@config_options()
@table_options
def command(
    files: tuple[Path, ...],
    as_json: bool,
    bundle: Path | None,
    sensitivity: float | None,
    config: Config,
    table: TableOptions,
) -> None:
    """Show the alerts that recorded files would have given. Starts from nothing learned and writes no state."""
    if sensitivity is not None and not 0 < sensitivity <= 1000:
        raise click.BadParameter("give a number above 0 and up to 1000, such as 0.5 or 2.", param_hint="--sensitivity")

    from oddwatch.tables import read_files

    notes: list[str] = []
    recordings = read_files(files, table, config.sensors, notes)
    if not recordings:
        raise OddwatchError("No column of these files is watched. `oddwatch inspect FILE` says why.")
    notes += unmatched(config.sensors, {readings.sensor: readings.channels for readings in recordings})

    from oddwatch.engine import Engine

    trained = {}
    if bundle:
        from oddwatch.updates.bundle import read_bundle

        trained = read_bundle(bundle).trained
        if not any(readings.sensor in trained for readings in recordings):
            notes.append(f"{bundle} is for other sensors ({', '.join(trained)}); a table's sensor is its file's stem")
        for readings in recordings:
            models = trained[readings.sensor].models if readings.sensor in trained else None
            if models and (absent := [name for name in models.spec.channels if name not in readings.channels]):
                notes.append(f"the models of {readings.sensor} were trained on {', '.join(absent)}, which it lacks")
    for note in notes:
        click.echo(printable(f"Note: {note}"), err=True)

    engine = Engine(config.node, rules(config.sensors, sensitivity or config.sensitivity), trained)
    for readings in recordings:
        step = max(1, _BATCH_VALUES // len(readings.channels))
        alerts = [
            alert for start in range(0, len(readings), step) for alert in engine.feed(readings[start : start + step])
        ]
        if as_json:
            lines = (msgspec.json.encode(alert).decode() for alert in alerts)
        else:
            lines = (printable(line) for line in _summary(readings, alerts, engine.sensor_status(readings.sensor)))
        for line in lines:
            click.echo(line)
    for sensor, problem in engine.model_errors().items():
        click.echo(printable(f"Note: the models of {sensor} were set aside: {problem}"), err=True)


def _summary(readings: "Readings", alerts: list[Alert], status: SensorStatus) -> Iterator[str]:
    start, end = readings.times[0], readings.times[-1]
    yield (
        f"{readings.sensor}: {len(readings):,} readings of {', '.join(readings.channels)} "
        f"over {duration(end - start)} from {moment(start).astimezone():%Y-%m-%d %H:%M %Z}"
    )
    for alert in alerts:
        yield f"  {alert.time.astimezone():%Y-%m-%d %H:%M:%S}  {alert.state:9}  {alert.kind:7}  {alert.message}"
    incidents = len({alert.id for alert in alerts})
    if incidents:
        yield f"  {incidents} incident{'s' * (incidents > 1)}, {len(status.incidents)} still open at the end."
    elif status.learning >= 1:
        yield "  No incidents."
    if status.learning < 1:
        yield f"  Too short to learn what is normal ({status.learning:.0%} of the way). Hard limits apply regardless."

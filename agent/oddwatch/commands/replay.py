"""`oddwatch replay`: the alerts that recorded files would have given."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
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
    from oddwatch.api.result import Result
    from oddwatch.common.readings import Readings


@click.command(
    epilog="""\b
Examples:
  oddwatch replay cold_room.csv
  oddwatch replay --json --sensitivity 1.5 logs/*.csv
  oddwatch replay --bundle models.bundle -c oddwatch.toml pump.csv
  oddwatch replay --evidence evidence.csv pump.csv
"""
)
@click.argument("files", nargs=-1, required=True, type=PATH)
@click.option("--json", "as_json", is_flag=True, help="Print each alert as a line of JSON.")
@click.option("--bundle", type=PATH, metavar="FILE", help="Use this bundle's tuning and models.")
@click.option("--sensitivity", type=float, metavar="X", help="Higher alerts more.  [default: 1]")
@click.option("--evidence", type=PATH, metavar="FILE", help="Write each reading's evidence and usual range as CSV.")
@config_options()
@table_options
def command(
    files: tuple[Path, ...],
    as_json: bool,
    bundle: Path | None,
    sensitivity: float | None,
    evidence: Path | None,
    config: Config,
    table: TableOptions,
) -> None:
    """Show the alerts that recorded files would have given. Starts from nothing learned and writes no state."""
    if sensitivity is not None and not 0 < sensitivity <= 1000:
        raise click.BadParameter("give a number above 0 and up to 1000, such as 0.5 or 2.", param_hint="--sensitivity")
    if evidence:
        _refuse_inputs(evidence, [*files, bundle, click.get_current_context().params["file"]])

    from oddwatch.tables import read_files, write_csv

    notes: list[str] = []
    recordings = read_files(files, table, config.sensors, notes)
    if not recordings:
        raise OddwatchError("No column of these files is watched. `oddwatch inspect FILE` says why.")
    seen = {readings.sensor: readings.channels for readings in recordings}
    notes += unmatched(config.sensors, seen)

    from oddwatch.api.notes import bundle_notes, model_notes
    from oddwatch.api.result import batches, trace
    from oddwatch.engine import Engine

    trained = {}
    if bundle:
        from oddwatch.updates.bundle import read_bundle

        trained = read_bundle(bundle).trained
        notes += bundle_notes(bundle, trained, seen)
    _tell(notes)

    engine = Engine(config.node, rules(config.sensors, sensitivity or config.sensitivity), trained)
    tables = []
    for readings in recordings:
        if evidence:
            result = trace(engine, readings)
            alerts = result.alerts
            tables.append(_evidence_table(readings, result))
        else:
            alerts = [alert for batch in batches(readings) for alert in engine.feed(batch)]
        if as_json:
            lines = (msgspec.json.encode(alert).decode() for alert in alerts)
        else:
            lines = (printable(line) for line in _summary(readings, alerts, engine.sensor_status(readings.sensor)))
        for line in lines:
            click.echo(line)
    _tell(model_notes(engine))
    if evidence:
        write_csv(evidence, *tables, with_sensor=True)


def _refuse_inputs(output: Path, inputs: list[Path | None]) -> None:
    for path in filter(None, inputs):
        with contextlib.suppress(OSError):  # a file that is not there cannot be overwritten
            if output.samefile(path):
                raise OddwatchError(f"--evidence {output} would overwrite the input {path}. Name another file.")


def _tell(notes: list[str]) -> None:
    for note in notes:
        click.echo(printable(f"Note: {note}"), err=True)


def _evidence_table(readings: "Readings", result: "Result") -> "Readings":
    import numpy as np

    names = [f"evidence.{detector}" for detector in result.detectors]
    names += [f"{part}.{channel}" for channel in readings.channels for part in ("value", "low", "high")]
    ranges = np.stack([readings.values, result.low, result.high], axis=2).reshape(len(readings), -1)
    return replace(readings, channels=tuple(names), values=np.hstack([result.evidence, ranges]))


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

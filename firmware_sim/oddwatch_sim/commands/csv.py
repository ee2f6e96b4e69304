"""`oddwatch-sim csv`."""

from pathlib import Path

import click

from oddwatch.common.errors import OddwatchError
from oddwatch.tables import write_csv
from oddwatch_sim.commands.options import simulation_options
from oddwatch_sim.simulation import Simulation

MOST_ROWS = 10_000_000


@click.command()
@simulation_options(live=False)
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The CSV file.")
def command(simulation: Simulation, count: int, output: Path) -> None:
    """Write a board's readings to a file."""
    if count > MOST_ROWS:
        raise OddwatchError(f"That is {count:,} rows; a file takes at most {MOST_ROWS:,}. Shorten --for.")
    simulation.sensor = output.stem  # as `oddwatch replay` will name it
    readings = simulation.record(count)
    write_csv(output, readings)
    click.echo(f"Wrote {len(readings):,} readings. Try: oddwatch replay {output}", err=True)

"""`oddwatch-export evaluate`: how good the alerts on recordings are."""

import json
from pathlib import Path

import click

from oddwatch.commands.options import PATH, config_options
from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import printable
from oddwatch.config.settings import Config
from oddwatch.config.table_options import TableOptions, table_options
from oddwatch.decode.settings import rules
from oddwatch_export.commands.labelled import label_column_option, labels_option

CAPTIONS = {
    "readings": "readings scored",
    "faults": "labelled faults",
    "found": "faults found",
    "false_alerts": "false alerts",
    "false_per_week": "false alerts a week",
    "healthy_in_alarm_percent": "% of healthy readings in alarm",
    "event_f1": "F1 per fault",
    "nab_score": "NAB score",
    "precision": "precision per reading",
    "recall": "recall per reading",
    "f1": "F1 per reading",
    "balanced_accuracy": "balanced accuracy",
    "mcc": "MCC",
    "g_mean": "G-mean",
}


@click.command(
    epilog="""\b
Examples:
  oddwatch-export evaluate pump.csv --labels faults.csv --bundle site.bundle
  oddwatch-export evaluate runs/*.csv --label-column anomaly --skip 400 --json
"""
)
@click.argument("files", nargs=-1, required=True, type=PATH)
@labels_option
@label_column_option
@click.option("--bundle", type=PATH, metavar="FILE", help="Use this bundle's tuning and models.")
@click.option("--sensitivity", type=float, metavar="X", help="Higher alerts more.  [default: 1]")
@click.option("--skip", type=click.IntRange(0), default=0, metavar="N", help="Do not score the first N readings.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each sensor, then one for all.")
@config_options()
@table_options
def command(
    files: tuple[Path, ...],
    labels: Path | None,
    label_column: str | None,
    bundle: Path | None,
    sensitivity: float | None,
    skip: int,
    as_json: bool,
    config: Config,
    table: TableOptions,
) -> None:
    """Replay FILES and score the alerts against labels. What has no label is taken as healthy."""
    if sensitivity is not None and not 0 < sensitivity <= 1000:
        raise click.BadParameter("give a number above 0, such as 0.5 or 2.", param_hint="--sensitivity")

    from oddwatch.engine import Engine, warm_up
    from oddwatch.updates.bundle import read_bundle
    from oddwatch_export.evaluation import AlertCounts
    from oddwatch_export.label_files import read_labelled, read_marks

    notes: list[str] = []
    histories, marks = read_labelled(files, table, config.sensors, label_column, notes)
    marks += read_marks(labels, histories, table, notes) if labels else []
    if skip >= max(map(len, histories)):
        raise OddwatchError(f"--skip {skip} leaves no reading to score. Lower it.")
    loaded = read_bundle(bundle) if bundle else None
    if loaded and not any(history.sensor in loaded.trained for history in histories):
        raise OddwatchError(
            f"{bundle} is for other sensors ({', '.join(loaded.trained)}). Name each file after its sensor."
        )
    for history in histories:
        seen = loaded.trained_on.get(history.sensor) if loaded else None
        if seen and ((history.times[skip:] >= seen.start) & (history.times[skip:] <= seen.end)).any():
            notes.append(f"the bundle was trained on some of {history.sensor}, which flatters it. See --skip.")

    warm_up()
    chosen = rules(config.sensors, sensitivity or config.sensitivity)
    engine = Engine(config.node, chosen, loaded.trained if loaded else {})
    tallies = {history.sensor: AlertCounts.of(engine.feed(history), history, marks, skip) for history in histories}
    notes += [f"the models of {sensor} were set aside: {why}" for sensor, why in engine.model_errors().items()]
    for note in notes:
        click.echo(printable(f"Note: {note}"), err=True)
    for sensor, tally in tallies.items():
        _show(sensor, tally.figures(), as_json)
    if as_json or len(tallies) > 1:
        _show(None, sum(tallies.values(), AlertCounts()).figures(), as_json)


def _show(sensor: str | None, figures: dict[str, float], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({"sensor": sensor} | {name: round(value, 4) for name, value in figures.items()}))
        return
    click.echo(printable(sensor or "All sensors"))
    for name, caption in CAPTIONS.items():
        if name in figures:
            click.echo(f"  {caption:32}{figures[name]:{'>10,' if isinstance(figures[name], int) else '>10.3f'}}")

"""`oddwatch-export train`: history in, bundle out."""

import functools
import os
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from oddwatch.commands.options import PATH, config_options
from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import duration, printable
from oddwatch.config.settings import Config
from oddwatch.config.table_options import TableOptions, table_options
from oddwatch_export.commands.labelled import label_column_option, labels_option
from oddwatch_export.executor import Executor
from oddwatch_export.workspace.options import workspace_option

if TYPE_CHECKING:
    from oddwatch.common.readings import Readings
    from oddwatch.common.rules import Rules
    from oddwatch.updates.bundle import Bundle
    from oddwatch_export.labels import Mark
    from oddwatch_export.training import Training


@click.command(
    epilog="""\b
Examples:
  oddwatch-export train history.csv -o site.bundle
  oddwatch-export train logs/*.csv --labels faults.csv -o site.bundle --report site.html
  oddwatch-export train --node cellar-pi -o site.bundle
"""
)
@click.argument("files", nargs=-1, type=PATH)
@click.option("-o", "--output", type=PATH, required=True, metavar="BUNDLE", help="The bundle to write.")
@click.option("--report", type=PATH, metavar="FILE", help="Also write a self-contained HTML report.")
@click.option("--node", metavar="NAME", help="Instead of files, use what `pull` has fetched from this node.")
@workspace_option
@click.option(
    "--as",
    "names",
    multiple=True,
    metavar="SENSOR",
    help="What the device calls the one sensor in the files. Repeat it for machines that are to share the model.",
)
@click.option("--twins", metavar="PATTERN", help="Train one model for all sensors whose names match, as in 'pumps/*'.")
@labels_option
@label_column_option
@click.option("--from", "start", type=PATH, metavar="BUNDLE", help="Start from its settings; keep its other sensors.")
@click.option("--update", is_flag=True, help="Go on from the earlier bundle's networks too.")
@click.option("--evaluations", type=click.IntRange(0, 10**6), metavar="N", help="The colony's budget; 0 skips it.")
@click.option("--folds", type=click.IntRange(2, 20), metavar="K", help="Also cross-validate Cheb-MA.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0, metavar="N", help="The same seed, the same bundle.")
@click.option("--jobs", type=click.IntRange(1, 1024), metavar="N", help="Cores to use.  [default: all]")
@click.option("--scheduler", metavar="ADDRESS", help="Train on this Dask cluster.")
@config_options()
@table_options
def command(
    files: tuple[Path, ...],
    output: Path,
    report: Path | None,
    node: str | None,
    workspace: Path,
    names: tuple[str, ...],
    twins: str | None,
    labels: Path | None,
    label_column: str | None,
    start: Path | None,
    update: bool,
    evaluations: int | None,
    folds: int | None,
    seed: int,
    jobs: int | None,
    scheduler: str | None,
    config: Config,
    table: TableOptions,
) -> None:
    """Train the networks and tune all detectors for each sensor in FILES. It needs no labels."""
    if bool(files) == bool(node):
        raise click.UsageError("Give files of history, or --node NAME, but not both.")
    if node and (names or label_column):
        raise click.UsageError("--as and --label-column are about files, so they do not go with --node.")
    if twins is not None and ("*" not in twins or names or update):
        raise click.UsageError("--twins takes a pattern with a *, and goes with neither --as nor --update.")
    if report and report.resolve() == output.resolve():
        raise click.UsageError("The report and the bundle need different names.")
    _check_writable(output, "a bundle", _is_bundle)
    if report:
        _check_writable(report, "a report", lambda path: path.suffix.lower() in (".html", ".htm"))

    from oddwatch.decode import settings
    from oddwatch.engine.trained import is_named, trained_for
    from oddwatch.updates.bundle import TrainedOn, pack, read_bundle
    from oddwatch_export.label_files import read_marks
    from oddwatch_export.training import require_trainer, train_sensor, train_twins

    require_trainer()
    notes: list[str] = []
    rules = settings.rules(config.sensors, config.sensitivity)
    if node:
        histories, marks, earlier, pulled = _from_workspace(workspace, node)
        rules = pulled or rules
    else:
        (histories, marks), earlier = _from_files(files, names, label_column, config, table, notes), None
    marks += read_marks(labels, histories, table, notes) if labels else []
    for note in notes:
        click.echo(printable(f"Note: {note}"), err=True)
    earlier = read_bundle(start) if start else earlier
    if update and not earlier:
        raise click.UsageError("--update needs an earlier bundle. Give --from BUNDLE.")
    trained, trained_on = (dict(earlier.trained), earlier.trained_on) if earlier else ({}, {})

    outcomes: dict[str, Training | OddwatchError]
    if twins:
        if node and not (histories := [one for one in histories if is_named(one.sensor, twins)]):
            raise OddwatchError(f"No sensor of {node} matches {twins!r}.")
        pooled, training = train_twins(twins, histories, marks, seed, rules=rules)
        for sensor in [sensor for sensor in trained if is_named(sensor, twins)]:  # their own would come first
            del trained[sensor]
        latest = max(one.times[-1] for one in histories)
        histories, outcomes = [replace(pooled, times=pooled.times - (pooled.times[-1] - latest))], {twins: training}
    else:
        request = "update" if update else None
        train = functools.partial(
            train_sensor, request=request, seed=seed, rules=rules, evaluations=evaluations, folds=folds or 0
        )
        work = {
            one.sensor: functools.partial(
                train, one, [mark for mark in marks if mark.sensor == one.sensor], trained_for(one.sensor, trained)
            )
            for one in histories
        }
        outcomes = _run(Executor(scheduler, 0 if len(histories) == 1 or jobs == 1 else jobs), work)

    done = [(one, outcome) for one in histories if not isinstance(outcome := outcomes[one.sensor], OddwatchError)]
    for history, training in done:
        for sensor in names or [history.sensor]:
            trained[sensor], trained_on[sensor] = training.trained, TrainedOn.of(history)
        span = duration(history.times[-1] - history.times[0])
        click.echo(printable(f"{history.sensor}: {len(history):,} readings over {span}"))
        for note in training.notes:
            click.echo(printable(f"  {note}"))
    if done:
        _write(output, pack(trained, trained_on))
    if done and report:
        from oddwatch_export.report import render_report

        _write(report, render_report(done).encode())
    if failed := [
        printable(f"{sensor}: {error}") for sensor, error in outcomes.items() if isinstance(error, OddwatchError)
    ]:
        raise OddwatchError("\n".join(["These sensors were not trained.", *failed]))


def _is_bundle(path: Path) -> bool:
    """True for a damaged bundle too. Not every zip archive counts, since a workbook is one as well."""
    return path.suffix == ".bundle" or (zipfile.is_zipfile(path) and zipfile.Path(path, "manifest.json").exists())


def _check_writable(path: Path, what: str, replaceable: Callable[[Path], bool]) -> None:
    """Checked before training, so that no work is lost and a slip such as `-o *.csv` overwrites no recording."""
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise OddwatchError(
            f"Cannot write {path}: {path.parent} is not a folder that you may write in. Choose another."
        )
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or replaceable(path))):
        raise OddwatchError(f"{path} exists and is not {what}. Choose another name, or remove it first.")


def _write(path: Path, content: bytes) -> None:
    from oddwatch.updates.bundle_store import write_whole

    try:
        write_whole(path, content)
    except OSError as error:
        raise OddwatchError(f"Cannot write {path}: {error.strerror}. Check the disk and its permissions.") from error
    click.echo(printable(f"Wrote {path} ({len(content) / 1000:,.1f} kB)."))


def _from_files(
    files: tuple[Path, ...],
    names: tuple[str, ...],
    label_column: str | None,
    config: Config,
    table: TableOptions,
    notes: list[str],
) -> tuple[list["Readings"], list["Mark"]]:
    from oddwatch_export.label_files import read_labelled
    from oddwatch_export.labels import Mark

    histories, marks = read_labelled(files, table, config.sensors, label_column, notes)
    if not names:
        return histories, marks
    if len(histories) > 1:
        raise OddwatchError(
            f"--as names one sensor, and these files hold {len(histories)}. Leave it out, or give --twins."
        )
    name = names[0]
    return [replace(histories[0], sensor=name)], [Mark(name, mark.start, mark.end, mark.verdict) for mark in marks]


def _from_workspace(folder: Path, node: str) -> tuple[list["Readings"], list["Mark"], "Bundle | None", "Rules | None"]:
    from oddwatch_export.fleet.candidates import deployed_on
    from oddwatch_export.training import MOST_VALUES
    from oddwatch_export.workspace.workspace import Workspace

    workspace = Workspace(folder)
    sensors = workspace.sensors(node)
    if not sensors:
        known = ", ".join(workspace.nodes()) or "none"
        raise OddwatchError(
            f"The workspace {folder} has no history of {node!r} (its nodes: {known}). Run `pull` first."
        )
    histories = [workspace.history(node, sensor, most_values=MOST_VALUES) for sensor in sensors]
    marks = [mark for sensor in sensors for mark in workspace.marks(node, sensor)]
    return histories, marks, deployed_on(workspace, node), workspace.rules(node)


def _run(executor: Executor, work: Mapping[str, Callable[..., "Training"]]) -> "dict[str, Training | OddwatchError]":
    """Run the jobs, with a progress bar for each sensor in training and one for the total."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

    from oddwatch.engine import warm_up

    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    tasks: dict[str, TaskID] = {}
    outcomes = {}
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
        whole = bars.add_task(f"{len(work)} sensors", total=len(work), visible=len(work) > 1)

        def show(sensor: str, stage: str, share: float) -> None:
            if sensor not in tasks:
                tasks[sensor] = bars.add_task("", total=1)
            bars.update(tasks[sensor], description=printable(f"{sensor[-40:]}: {stage}"), completed=share)

        if len(work) > 1:
            warm_up()  # once, rather than in every process
        for sensor, outcome in executor.run(work.items(), show):
            outcomes[sensor] = outcome
            bars.advance(whole)
            if sensor in tasks:
                bars.remove_task(tasks[sensor])
    return outcomes

"""What the NAB and SKAB benchmarks share: running the engine, trained or not, and showing it among its peers."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
from msgspec import structs
from rich.console import Console
from rich.progress import track

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.common.rules import Rules
from oddwatch.engine import DETECTORS, ONLINE, Engine, Trained
from oddwatch.protocol.alerts import Alert
from oddwatch_export.executor import Executor
from oddwatch_export.training import require_trainer, train_sensor

Figures = dict[str, float]  # the first is the headline


@dataclass(frozen=True)
class Contest:
    title: str
    recordings: Sequence[Readings]
    learn: Sequence[int]  # the first rows of each, which may be trained on and are not scored
    score: Callable[[list[list[Alert]]], Figures]
    published: Mapping[str, float]


def options(command: Callable[..., None]) -> Callable[..., None]:
    decorators: list[Callable[[Any], Any]] = [
        click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path)),
        click.option("--trained", is_flag=True, help="Also train on each file's unscored first part."),
        click.option(
            "--sensitivity",
            "sensitivities",
            type=click.FloatRange(0, min_open=True),
            multiple=True,
            default=[1.0],
            help="One setting for the whole set. Repeat it to compare.",
        ),
        click.option("--ablation", is_flag=True, help="Also run each detector alone, and all but each."),
        click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the leaderboard here."),
    ]
    return functools.reduce(lambda inner, decorator: decorator(inner), reversed(decorators), command)


def run(contest: Contest, trained: bool, sensitivities: Sequence[float], ablation: bool, plot: Path | None) -> None:
    entries = {"oddwatch": [Trained()] * len(contest.recordings)}
    if trained:
        entries["oddwatch, trained"] = _train(contest)
    ours = {}
    for name, bundle in entries.items():
        for sensitivity in sensitivities:
            label = name if sensitivity == 1 else f"{name}, sensitivity {sensitivity:g}"
            ours[label] = _enter(contest, label, bundle, sensitivity)
    for detector in (DETECTORS if trained else ONLINE) if ablation else ():
        _enter(contest, f"{detector} alone", _without(bundle, set(DETECTORS) - {detector}), 1.0)
        _enter(contest, f"all but {detector}", _without(bundle, {detector}), 1.0)
    if plot:
        _draw(contest, ours, plot)


def _train(contest: Contest) -> list[Trained]:
    require_trainer()
    heads = (readings[:rows] for readings, rows in zip(contest.recordings, contest.learn, strict=True))
    results = Executor().run((index, functools.partial(train_sensor, head)) for index, head in enumerate(heads))
    trained = {}
    for index, result in track(results, "Training", len(contest.learn), console=Console(stderr=True), transient=True):
        if isinstance(result, OddwatchError):
            raise result
        trained[index] = result.trained
    return [trained[index] for index in sorted(trained)]


def _without(bundle: list[Trained], detectors: set[str]) -> list[Trained]:
    off = dict.fromkeys(detectors, 0.0)
    return [replace(one, tuning=structs.replace(one.tuning, gains=one.tuning.gains | off)) for one in bundle]


def _enter(contest: Contest, label: str, bundle: list[Trained], sensitivity: float) -> float:
    figures = contest.score(
        [
            Engine("benchmark", Rules(sensitivity=sensitivity), {readings.sensor: trained}).feed(readings)
            for readings, trained in zip(contest.recordings, bundle, strict=True)
        ]
    )
    click.echo(f"{label:36}" + "  ".join(f"{name} {value:.3g}" for name, value in figures.items()))
    return next(iter(figures.values()))


def _draw(contest: Contest, ours: Mapping[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    ranked = sorted([*contest.published.items(), *ours.items()], key=lambda entry: entry[1])
    figure = Figure(figsize=(6.5, 0.9 + 0.3 * len(ranked)), layout="constrained")
    axes = figure.subplots()
    colours = ["#d9662b" if name in ours else "#9aa5b1" for name, _ in ranked]
    axes.bar_label(axes.barh(*zip(*ranked, strict=True), color=colours), fmt="{:.3g}", padding=3)
    axes.set_title(contest.title, loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    try:
        figure.savefig(path, dpi=110)
    except (OSError, ValueError) as error:
        raise OddwatchError(f"Cannot write {path}: {error}.") from error

"""`oddwatch-export benchmark cheb_ma`: the paper's network on the 13 NAB files of the paper's Table 7."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import torch
from rich.console import Console
from rich.progress import track

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats
from oddwatch.detectors.averages import averaged
from oddwatch.detectors.steps import WINDOW, Grid, Scaling, Stepper
from oddwatch_export.benchmark import paper_cheb_ma as cheb_ma
from oddwatch_export.benchmark.nab_data import NabRecording, load_nab
from oddwatch_export.benchmark.oesnn import print_table
from oddwatch_export.benchmark.paper_cheb_ma import DISCRIMINATOR, FORECAST, GENERATOR
from oddwatch_export.metrics import Confusion, Mask, event_f1, nab_points, nab_score
from oddwatch_export.networks import calibration
from oddwatch_export.networks.descent import seeded

# Identified by the label windows in the paper's Table 2, each with its training length from Table 1.
FILES = {
    **{
        f"artificialWithAnomaly/art_daily_{name}.csv": 3000 for name in ("flatmiddle", "jumpsdown", "jumpsup", "nojump")
    },
    "realAdExchange/exchange-4_cpm_results.csv": 1000,
    "realAWSCloudwatch/ec2_cpu_utilization_825cc2.csv": 3000,
    "realAWSCloudwatch/ec2_network_in_257a54.csv": 3000,
    "realKnownCause/rogue_agent_key_updown.csv": 4000,
    "realKnownCause/ec2_request_latency_system_failure.csv": 3000,
    **{f"realTweets/Twitter_volume_{name}.csv": 10_000 for name in ("FB", "AAPL", "AMZN", "CRM")},
}
FULL = cheb_ma.Recipe(iterations=700)  # the paper's network converges by then
RECIPES = {
    "Cheb-MA": FULL,
    "no graph (K = 1)": replace(FULL, order=1),
    "no adversarial part": replace(FULL, adversarial=0),
    "alpha = 1": replace(FULL, alpha=1),
}
SMOOTHING = 0.4
HINDSIGHT = 201  # rows; about half a label window


def errors(recording: NabRecording, recipe: cheb_ma.Recipe, seed: int) -> tuple[Floats, Mask]:
    """The network's three smoothed scores at every row, and the rows whose windows it was trained on."""
    values, rows = recording.readings.values, np.arange(len(recording.readings))
    near_label = np.convolve(recording.truth, np.ones(WINDOW))[: len(rows)] > 0
    learned = ~near_label & (rows >= WINDOW) & (rows < FILES[recording.readings.sensor])
    scaling = Scaling(float(values[learned].mean()), float(values[learned].std()), patience=3, wander=0, pull=0)
    steps = Stepper(Grid(1, 1, (scaling,))).feed(
        rows.astype(float), np.array(values)
    )  # as in the paper, a row is a step
    windows = torch.from_numpy(steps.windows[:, 0])
    with seeded(seed):
        network = cheb_ma.ChebMa(recipe.order)
        cheb_ma.train(network, windows[torch.from_numpy(learned)], recipe)
    with torch.no_grad():
        scores = network(windows).numpy() * steps.known
    return averaged(scores, (SMOOTHING,))[..., 0], learned


def figures(flags: Mask, recording: NabRecording) -> list[float]:
    """F1 per point, F1 per event and NAB score. Flags less than a network's window apart are one alert."""
    rows = np.flatnonzero(flags)
    alerts = rows[np.diff(rows, prepend=-WINDOW) >= WINDOW]
    alerts = alerts[alerts >= recording.probation]
    truth, windows = recording.truth, recording.windows
    found = sum(bool(((alerts >= window.start) & (alerts < window.stop)).any()) for window in windows)
    return [
        Confusion.of(flags, truth).f1,
        event_f1(found, len(windows), int((~truth[alerts]).sum())),
        nab_score(nab_points(alerts, windows), len(windows)),
    ]


def best_figures(scores: Floats, recording: NabRecording) -> list[float]:
    """Each figure at its best threshold for this file. Choosing that threshold uses the labels."""
    thresholds = np.quantile(scores, 1 - np.geomspace(0.5, 2 / len(scores), 60))
    best: list[float] = np.max([figures(scores > threshold, recording) for threshold in thresholds], axis=0).tolist()
    return best


def measure(recording: NabRecording, seed: int) -> dict[str, list[float]]:
    results = {}
    for name, recipe in RECIPES.items():
        scores, learned = errors(recording, recipe, seed)
        judged = {name: scores[:, GENERATOR]}
        if recipe is FULL:
            judged["by the forecast's error"] = scores[:, FORECAST]
            judged["by the discriminator"] = scores[:, DISCRIMINATOR]
            judged["averaged with hindsight"] = np.convolve(judged[name], np.ones(HINDSIGHT) / HINDSIGHT, "same")
        for label, series in judged.items():
            unaided = series > calibration.peak(series[learned])
            results[label] = best_figures(series, recording) + figures(unaided, recording)
    return results


@click.command("cheb_ma")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--runs", type=click.IntRange(1), default=2, show_default=True)
def command(folder: Path, runs: int) -> None:
    """Train Cheb-MA and its ablations on the paper's files of NAB, whose clone is FOLDER.

    The paper gives F1 0.82 and a NAB score of 79.7.
    """
    recordings = [recording for recording in load_nab(folder) if recording.readings.sensor in FILES]
    if len(recordings) < len(FILES):
        raise OddwatchError(f"{folder} lacks some of the paper's files. Give a clone of github.com/numenta/NAB.")
    results = defaultdict(list)
    for recording in track(recordings, "Training", console=Console(stderr=True), transient=True):
        for seed in range(runs):
            for name, row in measure(recording, seed).items():
                results[name].append(row)
    columns = [
        f"{figure}, {how}" for how in ("best threshold", "no labels") for figure in ("point F1", "event F1", "NAB")
    ]
    print_table("mean of the files", columns, {name: np.mean(rows, axis=0).tolist() for name, rows in results.items()})

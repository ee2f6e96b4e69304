"""`oddwatch-export benchmark oesnn`: HABCOeSNN (Rehan et al., 2025) on NAB, as published and on unseen data."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from msgspec.structs import replace
from rich.console import Console
from rich.progress import track

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats
from oddwatch_export.benchmark.nab_data import NabRecording, load_nab
from oddwatch_export.benchmark.paper_oesnn import Settings, new_state, score
from oddwatch_export.benchmark.ranking import topsis, weighted_sum
from oddwatch_export.benchmark.space import SEARCH_SETS, Space, point_of, settings_at
from oddwatch_export.metrics import Confusion, Mask
from oddwatch_export.tuning.colony import Map, bee_colony, random_search

# OeSNN-UAD as its authors ran it on NAB, with a window and an epsilon from the middle of their grid.
AUTHORS = Settings(
    window=300, epsilon=5, outputs=50, correction=0, following=0.9, memory=2**53, confined=False, eager=False
)
GRID = [replace(AUTHORS, window=window, epsilon=epsilon) for window in range(100, 601, 100) for epsilon in range(2, 8)]
RETUNINGS = 5  # of the adaptive mode, over a file's second half

# The paper's Table 13.
CATEGORIES = (
    "artificialWithAnomaly", "realAdExchange", "realAWSCloudwatch", "realKnownCause", "realTraffic", "realTweets"
)  # fmt: skip
PUBLISHED: dict[str, tuple[float, ...]] = {
    "published: grid": (0.427, 0.234, 0.342, 0.324, 0.340, 0.310),
    "published: set 1": (0.800, 0.408, 0.540, 0.455, 0.545, 0.395),
    "published: set 2": (0.878, 0.473, 0.561, 0.491, 0.603, 0.427),
    "published: set 3": (0.791, 0.384, 0.550, 0.477, 0.577, 0.421),
}

Results = dict[str, dict[str, list[Confusion]]]  # by method and category, one for each file


@dataclass(frozen=True)
class LabelledSeries:
    values: Floats
    truth: Mask

    def until(self, row: int) -> "LabelledSeries":
        return LabelledSeries(self.values[:row], self.truth[:row])

    def flags(self, settings: Settings) -> Mask:
        flags = np.empty(len(self.values), bool)
        score(new_state(settings), self.values, np.empty(len(self.values)), flags)
        return flags

    def confusion(self, settings: Settings) -> Confusion:
        return Confusion.of(self.flags(settings), self.truth)

    def cost(self, space: Space) -> Callable[[Floats], float]:
        confusion = functools.cache(self.confusion)  # a converged colony tries the same settings repeatedly
        return lambda point: -confusion(settings_at(point, space, AUTHORS)).f1

    def tune(self, space: Space, evaluations: int, each: Map, deployed: Settings | None = None) -> Settings:
        if not self.truth.any():  # F1 is 0 whatever the settings
            return deployed or AUTHORS
        start = [point_of(deployed, space)] if deployed else []
        search = bee_colony(self.cost(space), len(space), evaluations, start=start, each=each)
        return settings_at(search.best, space, AUTHORS)


def measure(recording: NabRecording, evaluations: int, each: Map) -> tuple[dict[str, Confusion], dict[str, Confusion]]:
    """Each method's flags on the whole file, and on its second half if that has an anomaly."""
    stream = LabelledSeries(np.ascontiguousarray(recording.readings.values[:, 0]), recording.truth)
    rows, network = len(stream.values), SEARCH_SETS["network"]
    tuned = {name: stream.tune(space, evaluations, each) for name, space in SEARCH_SETS.items()}
    drawn = random_search(stream.cost(network), len(network), evaluations, each=each).best
    once = stream.until(rows // 2).tune(network, evaluations, each)
    chosen = {
        "default": AUTHORS,
        "grid": max(GRID, key=lambda settings: stream.confusion(settings).f1),
        "random search, network": settings_at(drawn, network, AUTHORS),
        **{f"colony, {name}": settings for name, settings in tuned.items()},
        **{f"colony, {name}, another seed": replace(settings, seed=1) for name, settings in tuned.items()},
        "tuned once, on the first half": once,
    }
    flags = {"flag everything": np.ones(rows, bool)} | {name: stream.flags(one) for name, one in chosen.items()}

    # Adaptive: each stretch is flagged with settings that were tuned on all the labels before it.
    flags["adaptive"], deployed = stream.flags(once), once
    for start, stop in itertools.pairwise(np.linspace(rows // 2, rows, RETUNINGS + 2, dtype=int)[1:]):
        deployed = stream.until(start).tune(network, max(evaluations // 10, 1), each, deployed)
        flags["adaptive"][start:stop] = stream.flags(deployed)[start:stop]

    later = slice(rows // 2, rows)
    unseen = ("flag everything", "default", "tuned once, on the first half", "adaptive")
    return (
        {name: Confusion.of(said, stream.truth) for name, said in flags.items()},
        {name: Confusion.of(flags[name][later], stream.truth[later]) for name in unseen if stream.truth[later].any()},
    )


def print_table(title: str, columns: Sequence[str], rows: dict[str, Sequence[float]]) -> None:
    click.echo(f"\n| {title} | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    for name, figures in rows.items():
        click.echo(f"| {name} | {' | '.join(f'{figure:.3f}' for figure in figures)} |")


def print_f1(title: str, results: Results, published: dict[str, tuple[float, ...]]) -> None:
    categories = list(next(iter(results.values()), {}))
    rows = {name: [float(np.mean([c.f1 for c in files])) for files in by.values()] for name, by in results.items()}
    rows |= {name: [row[CATEGORIES.index(category)] for category in categories] for name, row in published.items()}
    print_table(title, [*categories, "mean"], {name: [*row, sum(row) / len(row)] for name, row in rows.items()})


def print_ranking(results: Results) -> None:
    criteria = ("precision", "recall", "f1", "balanced_accuracy", "mcc")
    table = []
    for name in SEARCH_SETS:
        by_category = results[f"colony, {name}"].values()
        means = [np.mean([[getattr(c, key) for key in criteria] for c in files], axis=0) for files in by_category]
        table.append(np.mean(means, axis=0))
    ranked = np.column_stack([table, weighted_sum(table), topsis(table)]).tolist()
    print_table("search set", [*criteria, "weighted sum", "TOPSIS"], dict(zip(SEARCH_SETS, ranked, strict=True)))


@click.command("oesnn")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--evaluations", type=click.IntRange(1), default=10_000, show_default=True, help="For each search.")
@click.option("--category", "categories", type=click.Choice(CATEGORIES), multiple=True, help="Only these.")
@click.option("--jobs", type=click.IntRange(1), default=1, show_default=True, help="Threads. The figures are the same.")
def command(folder: Path, evaluations: int, categories: tuple[str, ...], jobs: int) -> None:
    """Tune OeSNN on each file of NAB, whose clone is FOLDER, and print F1 per point beside the paper's."""
    everything = load_nab(folder)
    recordings = [one for category in categories or CATEGORIES for one in everything if one.category == category]
    if not recordings:
        raise OddwatchError(f"{folder} has no file in these categories. Give a clone of github.com/numenta/NAB.")
    whole: Results = defaultdict(lambda: defaultdict(list))
    later: Results = defaultdict(lambda: defaultdict(list))
    with ThreadPoolExecutor(jobs) as pool:
        for recording in track(recordings, "Tuning", console=Console(stderr=True), transient=True):
            measured = measure(recording, evaluations, pool.map if jobs > 1 else map)
            for results, confusions in zip((whole, later), measured, strict=True):
                for name, confusion in confusions.items():
                    results[name][recording.category].append(confusion)
    print_f1("F1, whole files", whole, PUBLISHED)
    print_f1("F1, second halves", later, {})
    print_ranking(whole)

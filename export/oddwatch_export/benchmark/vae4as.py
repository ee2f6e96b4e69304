"""`oddwatch-export benchmark vae4as`: the paper's Algorithm 1, with the product's drift tests."""

from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import torch
from msgspec.structs import replace
from rich.console import Console
from rich.progress import track

from oddwatch.common.readings import Floats
from oddwatch.detectors.drift import RUN, DriftMonitor
from oddwatch.detectors.steps import LIMIT
from oddwatch_export.benchmark import paper_vae4as as vae4as
from oddwatch_export.benchmark.oesnn import print_table
from oddwatch_export.benchmark.streams import GENERATED, DriftStream, recorded
from oddwatch_export.metrics import Confusion, Mask
from oddwatch_export.networks import calibration
from oddwatch_export.networks.descent import seeded

RECIPE = vae4as.Recipe()
PRETRAINING = 2000
FADING = 0.99
IN_TIME = 1000  # rows after a drift in which an alarm counts as finding it


@dataclass(frozen=True)
class Variant:
    dd1: bool = True
    dd2: bool = True
    fresh_anomalies: bool = False  # each training gets reference anomalies of the concept then in force


VARIANTS = {
    "both": Variant(),
    "DD1 only": Variant(dd2=False),
    "DD2 only": Variant(dd1=False),
    "both, fresh anomalies": Variant(fresh_anomalies=True),
}


class Model:
    """A trained network with its scale and its threshold."""

    def __init__(self, normal: Floats, previous: "Model | None") -> None:
        self.centre, deviations = normal.mean(0), normal.std(0)
        self.spread = np.maximum(deviations, 0.1 * np.median(deviations))
        size = normal.shape[1]
        self.network: vae4as.Vae = previous.network if previous else vae4as.Vae(size, min(size, 8))
        vectors, held_out = torch.from_numpy(self.scale(normal)).float(), torch.arange(len(normal)) % 5 == 4
        drawn = vectors[~held_out][torch.randint(int((~held_out).sum()), (RECIPE.iterations * RECIPE.batch,))]
        vae4as.train(self.network, drawn, RECIPE)
        with torch.no_grad():
            self.threshold = calibration.threshold(self.network(vectors[held_out])[0].numpy())

    def scale(self, vectors: Floats) -> Floats:
        scaled: Floats = ((vectors - self.centre) / self.spread).clip(-LIMIT, LIMIT)
        return scaled

    def judge(self, vectors: Floats) -> tuple[Mask, Floats]:
        """Which vectors are anomalous (Eq. 6), and their latent vectors."""
        with torch.no_grad():
            losses, latents = self.network(torch.from_numpy(self.scale(vectors)).float())
        return losses.numpy() > self.threshold, latents.numpy().astype(float)


def _monitor(model: Model, normal: Floats, anomalies: Floats, stream: DriftStream, variant: Variant) -> DriftMonitor:
    flags, latents = model.judge(normal)
    latents = latents[~flags]
    window = stream.drift_window
    recent = latents[-window:]  # an update keeps the moving window, encoded by the new model
    # A model that was rebuilt from a few rows is updated as soon as there are several times as many.
    replaced_after = len(recent) + min(stream.training_window, 4 * len(normal))
    spec = calibration.drift_spec(latents, model.scale(anomalies), window, replaced_after, window / 2, RUN)
    if not variant.dd1:
        spec = replace(spec, independent=[0.0] * len(spec.independent))
    monitor = DriftMonitor(spec if variant.dd2 else replace(spec, anomalies=[]))
    for latent in recent:
        monitor.observe(latent, latent, normal=True, anomalous=False)
    return monitor


def run(stream: DriftStream, variant: Variant, seed: int) -> tuple[Mask, Mask, list[int]]:
    """Each row's flag and label, and the rows of the drift alarms."""
    rng = np.random.default_rng(seed)
    vectors, truth = stream.draw(rng)
    normal = stream.concepts[0].normal(rng, PRETRAINING)
    anomalies = stream.concepts[0].anomalous(rng, RUN)
    flags, alarms, row = np.zeros(stream.length, bool), [], 0
    model = None
    with seeded(seed):
        while row < stream.length:
            model = Model(normal, model)
            if variant.fresh_anomalies:
                anomalies = stream.concept_at(row).anomalous(rng, RUN)
            monitor, start = _monitor(model, normal, anomalies, stream, variant), row
            flags[start:], latents = model.judge(vectors[start:])
            for vector, latent, flag in zip(model.scale(vectors[start:]), latents, flags[start:].tolist(), strict=True):
                monitor.observe(vector, latent, normal=not flag, anomalous=flag)
                row += 1
                if monitor.request:
                    break
            if monitor.request == "rebuild":
                alarms.append(row - 1)
                normal, model = vectors[max(row - RUN, 0) : row], None
            else:
                # Leave out anomalous sequences, not every flag: that would shrink the threshold at each update.
                in_sequence = np.convolve(flags[start:row], np.ones(21) / 21)[10:-10] > 0.4
                normal = np.concatenate([normal, vectors[start:row][~in_sequence]])[-stream.training_window :]
    return flags, truth, alarms


def prequential_g_mean(flags: Mask, truth: Mask) -> float:
    """The paper's curve, averaged from the first anomaly on. Each class's recall fades with that class's rows."""
    hits, seen, curve = [0.0, 0.0], [0.0, 0.0], []
    for flag, label in zip(flags.tolist(), truth.tolist(), strict=True):
        hits[label], seen[label] = FADING * hits[label] + (flag == label), FADING * seen[label] + 1
        if all(seen):
            curve.append((hits[0] / seen[0] * hits[1] / seen[1]) ** 0.5)
    return float(np.mean(curve))


def measure(stream: DriftStream, variant: Variant, seed: int) -> list[float]:
    flags, truth, alarms = run(stream, variant, seed)
    found = sum(any(0 <= alarm - drift < IN_TIME for alarm in alarms) for drift in stream.drifts)
    return [prequential_g_mean(flags, truth), Confusion.of(flags, truth).g_mean, found, len(alarms) - found]


@click.command("vae4as")
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--runs", type=click.IntRange(1), default=10, show_default=True)
def command(folder: Path | None, runs: int) -> None:
    """Run VAE4AS on the paper's generated streams, and on Wafer and Fraud if FOLDER is given.

    FOLDER holds wafer.tsv (UCR's layout: 1 or -1, then the values) and fraud.csv (ULB's: Time, the features, Class).
    """
    columns = ("prequential G-mean", "pooled G-mean", "drifts found", "false drift alarms")
    for name, stream in (GENERATED | (recorded(folder) if folder else {})).items():
        rows = {}
        for label, variant in track(VARIANTS.items(), name, console=Console(stderr=True), transient=True):
            rows[label] = np.mean([measure(stream, variant, seed) for seed in range(runs)], axis=0).tolist()
        print_table(f"{name}, {len(stream.drifts)} drifts", columns, rows)

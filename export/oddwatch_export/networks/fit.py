"""From one sensor's history to the two models that its device runs."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from oddwatch.detect import cheb_ma as device_cheb_ma
from oddwatch.detect import vae4as as device_vae4as
from oddwatch.detect.models import ModelFiles, ModelSpec
from oddwatch.detect.runtime import Graph
from oddwatch.detect.steps import WINDOW, Grid, Stepper, Steps, smooth
from oddwatch.readings import Floats, Readings
from oddwatch_export.networks import calibration, cheb_ma, graphs, vae4as
from oddwatch_export.networks.grid import fit_grid, why_left_out

FEWEST_WINDOWS = 120
SMALLEST_ERROR = 0.05  # spreads: however well a network fits, less than this is never news
DRIFT_SAMPLES = 200
DAY = 86_400

Progress = Callable[[float], None]

_torch_in_use = threading.Lock()


@dataclass
class Fitted:
    models: ModelFiles | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)  # a loss for each iteration
    notes: list[str] = field(default_factory=list)  # for the user


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """torch's generator and thread count are global. One thread is the fastest for networks this small."""
    with _torch_in_use, torch.random.fork_rng(devices=[]):
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        yield


def fit_models(
    history: Readings,
    *,
    anomalies: Sequence[Readings] = (),
    previous: ModelFiles | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    folds: int = 0,
) -> Fitted:
    """Train both networks on healthy history.

    `anomalies` are confirmed incidents, for the drift test. With `previous` this is an update, which goes on from
    those weights; without, a rebuild. `folds` adds a cross-validation of Cheb-MA to the notes.
    """
    report = progress or (lambda _: None)
    left_out = why_left_out(history)
    fitted = Fitted(notes=[f"The networks leave out {name}: {why}." for name, why in left_out.items()])
    channels = tuple(name for name in history.channels if name not in left_out)
    history = history.with_channels(channels)
    if previous and previous.spec.channels != channels:
        previous = None
    grid = previous.spec.grid if previous else fit_grid(history) if channels else None
    steps = Stepper(grid).feed(history.times, history.values) if grid else None
    windows = int(steps.known.all(1).sum()) if steps else 0
    if grid is None or steps is None or windows < FEWEST_WINDOWS:
        fitted.notes.append(
            f"VAE4AS and Cheb-MA are left out: they need {FEWEST_WINDOWS} windows of {WINDOW} steps in which "
            f"the channels vary and have no gap, and the history has {windows}. Train again when there is more."
        )
        return fitted

    with seeded(seed):
        vae_spec, vae_files = _fit_vae4as(steps, grid, _vectors(anomalies, channels, grid), previous, fitted)
        report(0.4)
        cheb_spec, cheb_files = _fit_cheb_ma(steps, previous, folds, fitted)
        report(1.0)
    fitted.models = ModelFiles(ModelSpec(channels, grid, vae_spec, cheb_spec), vae_files | cheb_files)
    return fitted


def _fit_vae4as(
    steps: Steps, grid: Grid, anomalies: Floats, previous: ModelFiles | None, fitted: Fitted
) -> tuple[device_vae4as.Vae4asSpec, dict[str, bytes]]:
    vectors = torch.from_numpy(device_vae4as.vectors(steps.windows[steps.known.all(1)]))
    count, channels, features = vectors.shape
    network = vae4as.Vae(channels, features, latent=min(channels + 1, 8))
    if previous:
        graphs.load_weights(network, previous.files["vae4as.onnx"])
    fitted.curves["vae4as"] = vae4as.train(network, vectors[_learned(count)], vae4as.Recipe(), vae4as.break_one_channel)

    with torch.no_grad():
        residuals = network.residuals(vectors, network.encode(vectors)[0]).abs().numpy()
        network.tolerance.copy_(torch.from_numpy(calibration.peak(residuals, SMALLEST_ERROR)))
        losses, latents, errors = network(vectors)
    smoothed = errors.numpy().astype(float)[..., None]
    smooth(smoothed, np.ones((count, channels), bool), device_vae4as.SMOOTHING, np.zeros((channels, 1)))
    peaks = calibration.peak(smoothed[..., 0], 0.5)

    if len(anomalies) < WINDOW:
        anomalies = vae4as.break_one_channel(vectors, share=1).flatten(1).numpy().astype(float)
    spacing, window = _drift_window(count, grid.period)
    drift = calibration.drift_spec(latents[::spacing].numpy().astype(float), anomalies, window, count // spacing)
    spec = device_vae4as.Vae4asSpec(peaks.tolist(), vae4as.threshold(losses), spacing, drift)
    return spec, graphs.export("vae4as", network, _examples(vectors), ["loss", "latent", "errors"])


def _fit_cheb_ma(
    steps: Steps, previous: ModelFiles | None, folds: int, fitted: Fitted
) -> tuple[device_cheb_ma.ChebMaSpec, dict[str, bytes]]:
    learned = _learned(len(steps.rows))
    windows = torch.from_numpy(steps.windows[steps.known & learned[:, None]])
    network = cheb_ma.ChebMa()
    if previous:
        graphs.load_weights(network, previous.files["cheb_ma.onnx"])
    curves = cheb_ma.train(network, windows, cheb_ma.Recipe())
    fitted.curves |= {f"cheb_ma {name}": curve for name, curve in curves.items()}
    if folds:
        errors = cheb_ma.cross_validate(windows, folds, cheb_ma.Recipe())
        fitted.notes.append(
            f"Cheb-MA's forecast error over {folds} folds: {min(errors):.2f} to {max(errors):.2f} spreads."
        )
    files = graphs.export("cheb_ma", network, _examples(windows), ["scores"])

    graph = Graph("cheb_ma", files["cheb_ma.onnx"])
    scored = steps.windows[:: device_cheb_ma.STRIDE]
    scores = np.concatenate(
        [device_cheb_ma.errors(graph, part) for part in np.array_split(scored, len(scored) // 256 + 1)]
    )
    smooth(scores, steps.known[:: device_cheb_ma.STRIDE].copy(), device_cheb_ma.SMOOTHING, np.zeros(scores.shape[1:]))
    return device_cheb_ma.ChebMaSpec([(a, b) for a, b in calibration.peak(scores, SMALLEST_ERROR).tolist()]), files


def _learned(count: int) -> NDArray[np.bool_]:
    """Two tenths are held out, so that the calibration includes errors on data that the networks never saw."""
    return np.arange(count) * 10 // count % 5 != 4


def _vectors(stretches: Sequence[Readings], channels: tuple[str, ...], grid: Grid) -> Floats:
    found = [np.empty((0, len(channels), device_vae4as.FEATURES))]
    for stretch in stretches:
        steps = Stepper(grid).feed(stretch.times, stretch.with_channels(channels).values)
        found.append(device_vae4as.vectors(steps.windows[steps.known.all(1)]).astype(float))
    return np.concatenate(found).reshape(-1, len(channels) * device_vae4as.FEATURES)


def _drift_window(steps: int, period: float) -> tuple[int, int]:
    """Steps between samples, and samples in a window: a third of the history, in whole days if it can be."""
    seconds = steps * period / 3
    if seconds >= DAY:
        seconds = min(seconds // DAY, 7) * DAY
    spacing = math.ceil(seconds / period / DRIFT_SAMPLES)
    return spacing, max(round(seconds / period / spacing), WINDOW)


def _examples(inputs: torch.Tensor) -> torch.Tensor:
    return inputs[torch.linspace(0, len(inputs) - 1, 4).long()]

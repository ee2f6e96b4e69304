"""From one sensor's history to the two models that its device runs."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray

from oddwatch.common.readings import Floats, Readings
from oddwatch.detectors import cheb_ma as device_cheb_ma
from oddwatch.detectors import vae4as as device_vae4as
from oddwatch.detectors.models import ModelFiles, ModelSpec
from oddwatch.detectors.runtime import Graph, Singles
from oddwatch.detectors.signal import DAY
from oddwatch.detectors.steps import WINDOW, Grid, Stepper, Steps, smooth
from oddwatch.detectors.vae4as import CLOCK, FEATURES, features, vectors
from oddwatch_export.networks import calibration, cheb_ma, faults, graphs, vae4as
from oddwatch_export.networks.grid import fit_grid, why_left_out, why_patchy

FEWEST_WINDOWS = 120
DRIFT_SAMPLES = 200
MOST_INDEPENDENT = 20  # N_eff. DD1 runs for ever and weeks differ, so a request needs a KS distance of 0.42
DAYS_FOR_CLOCK = 6.5  # with less, the weekend may be unseen
CLOCK_DOUBT = 1800  # seconds; a week has too few days to learn the time of day more finely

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
    history = _without(history, left_out)
    if len(history.channels) > 1:
        left_out |= why_patchy(history, fit_grid(history))
        history = _without(history, left_out)
    fitted = Fitted(notes=[f"The networks leave out {name}: {why}." for name, why in left_out.items()])
    channels = history.channels
    if previous and previous.spec.channels != channels:
        previous = None
    grid = fit_grid(history) if channels else None
    steps = Stepper(grid).feed(history.times, history.values) if grid else None
    windows = int(steps.known.all(1).sum()) if steps else 0
    if grid is None or steps is None or windows < FEWEST_WINDOWS:
        fitted.notes.append(
            f"VAE4AS and Cheb-MA are left out: they need {FEWEST_WINDOWS} windows of {WINDOW} steps in which "
            f"the channels vary and have no gap, and the history has {windows}. Train again when there is more."
        )
        return fitted

    with seeded(seed):
        vae_spec, vae_files = _fit_vae4as(steps, grid, _features(anomalies, channels, grid), previous, seed, fitted)
        report(0.4)
        cheb_spec, cheb_files = _fit_cheb_ma(steps, grid, previous, folds, fitted)
        report(1.0)
    fitted.models = ModelFiles(ModelSpec(channels, grid, vae_spec, cheb_spec), vae_files | cheb_files)
    return fitted


def _fit_vae4as(
    steps: Steps, grid: Grid, anomalies: Singles, previous: ModelFiles | None, seed: int, fitted: Fitted
) -> tuple[device_vae4as.Vae4asSpec, dict[str, bytes]]:
    whole, rng, recipe = steps.known.all(1), np.random.default_rng(seed), vae4as.Recipe()
    summary, times = features(steps.windows[whole]), steps.times[whole]
    count, channels, _ = summary.shape
    daily = bool(np.ptp(times) >= DAYS_FOR_CLOCK * DAY and count * grid.period >= DAYS_FOR_CLOCK * DAY / 2)

    def inputs(summary: Singles, times: Floats) -> torch.Tensor:
        return torch.from_numpy(vectors(summary, times, daily))

    network = vae4as.Vae(channels, FEATURES, latent=min(channels + 1, 8), context=CLOCK)
    if previous:
        graphs.load_weights(network, previous.files["vae4as.onnx"])
    drawn = rng.choice(np.flatnonzero(_learned(count)), recipe.iterations * recipe.batch)
    clock = times[drawn] + rng.uniform(-CLOCK_DOUBT, CLOCK_DOUBT, len(drawn))
    shown = inputs(faults.break_one_channel(summary[drawn], rng), clock)
    fitted.curves["vae4as"] = vae4as.train(network, shown, inputs(summary[drawn], clock), recipe)

    healthy = inputs(summary, times)
    with torch.no_grad():
        network.tolerance.copy_(torch.from_numpy(_tolerance(network, healthy)))
        losses, latents, errors = network(healthy)

    if len(anomalies) < WINDOW:
        anomalies = faults.gross_faults(summary, rng)
    spacing, window = _drift_window(count, grid.period)
    reference = anomalies.reshape(len(anomalies), -1).astype(float)
    watched = torch.cat([latents, errors], 1)[::spacing].numpy().astype(float)
    drift = calibration.drift_spec(watched, reference, window, count // spacing, MOST_INDEPENDENT)
    peaks = calibration.caution(grid, count).tolist()
    spec = device_vae4as.Vae4asSpec(peaks, daily, vae4as.threshold(losses), spacing, drift)
    return spec, graphs.export("vae4as", network, _examples(healthy), ["loss", "latent", "errors"])


def _tolerance(network: vae4as.Vae, healthy: torch.Tensor) -> Floats:
    """For each channel and feature: how far off the network is on healthy history, even if that channel is hidden.

    So the tolerance is tight only where the other channels or the clock pin a channel down. Where they do not, the
    network can still copy what it has seen, and its errors on history would promise far too much.
    """
    peaks = []
    for channel in range(network.shape[0]):
        hidden = healthy.clone()
        hidden[:, channel * FEATURES : (channel + 1) * FEATURES] = torch.from_numpy(faults.HIDDEN)
        residuals = [network.residuals(healthy, network.encode(shown)[0])[:, channel] for shown in (healthy, hidden)]
        errors = torch.cat(residuals, 1).abs().numpy().astype(float)
        smooth(errors, np.ones(errors.shape, bool), device_vae4as.SMOOTHING, np.zeros(errors.shape[1]))
        peaks.append(calibration.peak(errors).reshape(2, FEATURES).max(0))
    return np.array(peaks)


def _fit_cheb_ma(
    steps: Steps, grid: Grid, previous: ModelFiles | None, folds: int, fitted: Fitted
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
    peaks = calibration.peak(scores) * calibration.caution(grid, len(steps.rows))
    return device_cheb_ma.ChebMaSpec(peaks.tolist()), files


def _without(history: Readings, left_out: dict[str, str]) -> Readings:
    return history.with_channels(tuple(name for name in history.channels if name not in left_out))


def _learned(count: int) -> NDArray[np.bool_]:
    """Two tenths are held out, so that the calibration includes errors on data that the networks never saw."""
    return np.isin(np.arange(count) * 10 // count, (4, 9), invert=True)


def _features(stretches: Sequence[Readings], channels: tuple[str, ...], grid: Grid) -> Singles:
    found = [np.empty((0, len(channels), FEATURES), np.float32)]
    for stretch in stretches:
        steps = Stepper(grid).feed(stretch.times, stretch.with_channels(channels).values)
        found.append(features(steps.windows[steps.known.all(1)]))
    return np.concatenate(found)


def _drift_window(steps: int, period: float) -> tuple[int, int]:
    """Steps between samples, and samples in a window: a third of the history, in whole days if it can be."""
    seconds = steps * period / 3
    if seconds >= DAY:
        seconds = min(seconds // DAY, 7) * DAY
    spacing = math.ceil(seconds / period / DRIFT_SAMPLES)
    return spacing, max(round(seconds / period / spacing), WINDOW)


def _examples(inputs: torch.Tensor) -> torch.Tensor:
    return inputs[torch.linspace(0, len(inputs) - 1, 4).long()]

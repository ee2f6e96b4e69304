"""From one sensor's history to the networks that its device runs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from oddwatch.common.readings import Floats, Readings
from oddwatch.common.text import duration
from oddwatch.detectors.cheb_ma import ChebMaSpec
from oddwatch.detectors.models import ModelFiles, ModelSpec, weights_of
from oddwatch.detectors.runtime import Singles
from oddwatch.detectors.signal import DAY
from oddwatch.detectors.steps import WINDOW, Grid
from oddwatch.detectors.vae4as import CLOCK, SPANS, Vae4asSpec, at_times, vectors
from oddwatch_export.networks import calibration, cheb_ma, graphs, readout, vae4as
from oddwatch_export.networks.descent import go_on_from, seeded
from oddwatch_export.networks.grid import (
    finest_step,
    fit_grid,
    following,
    standing,
    whole_steps,
    why_left_out,
    why_patchy,
)

FEWEST_STEPS = 120
DRIFT_SAMPLES = 200
MOST_INDEPENDENT = 20  # N_eff. DD1 runs for ever and weeks differ, so a request needs a KS distance of 0.42
DAYS_FOR_CLOCK = 6.5  # with less, the weekend may be unseen
CLOCK_DOUBT = 1800  # seconds; a week has too few days to learn the time of day more finely

LENGTHS = (1, 2, 4, 8, 16, 32, 64)  # readings in the steps that Cheb-MA tries
TRIED_WINDOWS, LEARNED_WINDOWS = 8_000, 100_000  # of single channels
SKILL = 0.7  # Cheb-MA has a say only where its error is under this share of a plain forecast's
STRIDE = 3
FORECAST_SPANS = (1, 3)  # scored windows in the averages of its errors


@dataclass
class Fitted:
    models: ModelFiles | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)  # a loss for each iteration
    notes: list[str] = field(default_factory=list)  # for the user


def fit_models(
    history: Readings,
    *,
    anomalies: Sequence[Readings] = (),
    previous: ModelFiles | None = None,
    seed: int = 0,
    progress: Callable[[float], None] = lambda share: None,
    folds: int = 0,
) -> Fitted:
    """Train the networks on healthy history.

    `anomalies` are confirmed incidents, for the drift test. With `previous` this is an update, which goes on from
    those weights; without, a rebuild. `folds` adds a cross-validation of Cheb-MA to the notes.
    """
    left_out = why_left_out(history)
    history = _without(history, left_out)
    if len(history.channels) > 1:
        left_out |= why_patchy(history, fit_grid(history))
        history = _without(history, left_out)
    fitted = Fitted(notes=[f"The networks leave out {name}: {why}." for name, why in left_out.items()])
    steps = len(whole_steps(history, fit_grid(history))) if history.channels else 0
    if steps < FEWEST_STEPS:
        fitted.notes.append(
            f"VAE4AS and Cheb-MA are left out: they need {FEWEST_STEPS} windows of {WINDOW} steps in which "
            f"the channels vary and have no gap, and the history has {steps}. Train again when there is more."
        )
        return fitted

    trainer = _Trainer(history, previous if previous and previous.spec.channels == history.channels else None, fitted)
    with seeded(seed):
        vae = trainer.fit_vae4as(anomalies, np.random.default_rng(seed))
        progress(0.5)
        forecaster = trainer.fit_cheb_ma(folds)
        progress(1.0)
    if vae or forecaster:
        fitted.models = ModelFiles(ModelSpec(history.channels, trainer.grid, vae, forecaster), trainer.files)
    return fitted


class _Trainer:
    def __init__(self, history: Readings, previous: ModelFiles | None, fitted: Fitted) -> None:
        self._history, self._previous, self._fitted = history, previous, fitted
        self.grid = fit_grid(history)
        self.files: dict[str, bytes] = {}

    def fit_vae4as(self, anomalies: Sequence[Readings], rng: np.random.Generator) -> Vae4asSpec | None:
        history, channels = self._history, len(self._history.channels)
        if channels < 2:
            self._fitted.notes.append("VAE4AS is left out: it compares channels, and there is one.")
            return None
        steps = whole_steps(history, standing(self.grid))
        if len(steps) < (fewest := calibration.SHORT):
            self._fitted.notes.append(f"VAE4AS is left out: it needs {fewest} steps, and the history has {len(steps)}.")
            return None
        self.grid = following(self.grid, vae4as.linear_errors(vectors(steps, 1, False)))
        steps = whole_steps(history, self.grid)
        healthy = vectors(steps, 1, False)
        timed = at_times(healthy, steps.times + rng.uniform(-CLOCK_DOUBT, CLOCK_DOUBT, len(steps)))
        days = min(np.ptp(steps.times), 2 * len(steps) * self.grid.period) / DAY
        daily = bool(days >= DAYS_FOR_CLOCK and vae4as.needs_clock(timed))
        healthy = timed if daily else healthy

        network = vae4as.Vae(channels)
        if self._previous:
            go_on_from(network, weights_of(self._previous, "vae4as"))
        self._fitted.curves["vae4as"] = vae4as.train(network, healthy)
        peaks = calibration.peaks(vae4as.solve(network, healthy), SPANS, lasting=True)
        with torch.no_grad():
            losses, latents, errors = (output.numpy().astype(float) for output in network(torch.from_numpy(healthy)))
        self.files |= graphs.files("vae4as", network, healthy)
        self._fitted.notes.append(f"VAE4AS compares {channels} channels, in steps of {duration(self.grid.period)}.")

        spacing, window = _drift_window(len(steps), self.grid.period)
        watched, reference = np.hstack([latents, errors])[::spacing], self._anomalous(anomalies, healthy, rng)
        return Vae4asSpec(
            peaks=_listed(peaks),
            rates=tuple(1 / span for span in SPANS),
            slack=1.0,
            latest=1,
            daily=daily,
            threshold=calibration.threshold(losses),
            spacing=spacing,
            drift=calibration.drift_spec(watched, reference, window, len(steps) // spacing, MOST_INDEPENDENT),
        )

    def _anomalous(self, anomalies: Sequence[Readings], healthy: Singles, rng: np.random.Generator) -> Floats:
        """The vectors of confirmed incidents or, with too few, of healthy steps with one channel thrown far out."""
        names = self._history.channels
        found = [vectors(whole_steps(one.with_channels(names), self.grid), 1, False) for one in anomalies]
        if sum(map(len, found)) < WINDOW:
            chosen = np.eye(len(names))[rng.integers(len(names), size=len(healthy))]
            thrown = np.kron(chosen, [1.0, 1.0, 0.0])  # both of its levels, and not its roughness
            return np.add(healthy[:, :-CLOCK], thrown * rng.normal(0, 8, (len(healthy), 1)), dtype=float)
        return np.concatenate(found)[:, :-CLOCK].astype(float)

    def fit_cheb_ma(self, folds: int) -> ChebMaSpec | None:
        names = self._history.channels
        grid = self._best_grid()
        windows = self._windows(grid, LEARNED_WINDOWS)
        network = cheb_ma.ChebMa(len(names))
        if self._previous:
            go_on_from(network, weights_of(self._previous, "cheb_ma"))
        cheb_ma.connect(network, windows)
        self._fitted.curves["cheb_ma"] = cheb_ma.train(network, windows)
        errors, shares = cheb_ma.solve(network, windows, folds or readout.FOLDS)
        if folds:
            means = [part.mean() for part in np.array_split(errors, folds)]
            self._fitted.notes.append(
                f"Cheb-MA's forecast error over {folds} folds: {min(means):.2f} to {max(means):.2f} spreads."
            )
        if not (skilled := shares < SKILL).any():
            self._fitted.notes.append("Cheb-MA is left out: it foretells no channel better than a plain guess does.")
            return None
        self.files |= graphs.files("cheb_ma", network, windows)
        foretold = ", ".join(name for name, chosen in zip(names, skilled, strict=True) if chosen)
        self._fitted.notes.append(f"Cheb-MA foretells {foretold}, in steps of {duration(grid.period)}.")
        peaks = np.max([calibration.peaks(errors[first:], FORECAST_SPANS, STRIDE) for first in range(STRIDE)], axis=0)
        rates = tuple(1 / span for span in FORECAST_SPANS)
        listed = _listed(np.where(skilled, peaks, np.nan))
        return ChebMaSpec(peaks=listed, rates=rates, slack=1.0, grid=grid, stride=STRIDE, column=0)

    def _best_grid(self) -> Grid:
        """The steps at which an untrained network gains most over a plain forecast."""
        finest = finest_step(self._history)
        merits: dict[Grid, float] = {}
        network = cheb_ma.ChebMa(len(self._history.channels))
        for length in LENGTHS:
            grid = fit_grid(self._history, length * finest)
            windows = self._windows(grid, LEARNED_WINDOWS)
            if len(windows) < calibration.SHORT:
                continue
            windows = windows[:: windows[..., 0].size // max(TRIED_WINDOWS, 1000 * windows.shape[1]) + 1]
            cheb_ma.connect(network, windows)
            merits[grid] = np.log(np.minimum(cheb_ma.solve(network, windows)[1], 1)).sum()
        return min(merits, key=merits.__getitem__, default=self.grid)

    def _windows(self, grid: Grid, most: int) -> Singles:
        steps = max(most // len(self._history.channels), 3000)
        return whole_steps(self._history, grid, steps).windows


def _without(history: Readings, left_out: dict[str, str]) -> Readings:
    return history.with_channels(tuple(name for name in history.channels if name not in left_out))


def _listed(peaks: Floats) -> list[float | None]:
    return [None if math.isnan(peak) else float(f"{peak:.4g}") for peak in peaks.ravel().tolist()]


def _drift_window(steps: int, period: float) -> tuple[int, int]:
    """Steps between samples, and samples in a window: a third of the history, in whole days if it can be."""
    seconds = steps * period / 3
    if seconds >= DAY:
        seconds = min(seconds // DAY, 7) * DAY
    spacing = math.ceil(seconds / period / DRIFT_SAMPLES)
    return spacing, max(round(seconds / period / spacing), WINDOW)

"""One sensor's trained networks: what a bundle holds of them, their self-test, and the two running together."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats, Readings
from oddwatch.detectors.averages import averaged
from oddwatch.detectors.cheb_ma import ChebMa, ChebMaSpec
from oddwatch.detectors.drift import DriftMonitor, ks_distance, ks_p_value
from oddwatch.detectors.runtime import Graph, Singles
from oddwatch.detectors.signal import MODEL_SCORES
from oddwatch.detectors.steps import WINDOW, Grid, Scaling, Stepper
from oddwatch.detectors.vae4as import Vae4as, Vae4asSpec, vectors

TOLERANCE = 1e-4  # between torch's outputs and ONNX Runtime's, relative to the largest
_CHUNK = 4096  # values; bounds the memory that one call takes


class ModelSpec(msgspec.Struct, frozen=True):
    channels: tuple[str, ...]
    grid: Grid
    vae4as: Vae4asSpec | None
    cheb_ma: ChebMaSpec | None

    @property
    def networks(self) -> tuple[str, ...]:
        return tuple(name for name in ("vae4as", "cheb_ma") if getattr(self, name))


@dataclass(frozen=True)
class ModelFiles:
    spec: ModelSpec
    files: dict[str, bytes]  # for each network NAME.onnx, NAME.sample and, unless the graph holds them, NAME.weights


class Weight(msgspec.Struct, frozen=True):
    shape: tuple[int, ...]
    values: bytes  # little-endian float32


class Sample(msgspec.Struct, frozen=True):
    """An input and what torch made of it, as little-endian float32."""

    shape: tuple[int, ...]
    input: bytes
    outputs: list[bytes]


class Models:
    def __init__(self, models: ModelFiles) -> None:
        spec, count = models.spec, len(models.spec.channels)
        self._channels = spec.channels
        self._running: list[tuple[Stepper, Vae4as | ChebMa]] = []
        self._vae4as = Vae4as(spec.vae4as, graph_of(models, "vae4as"), count) if spec.vae4as else None
        if self._vae4as:
            self._running.append((_stepper(spec.grid, count), self._vae4as))
        if spec.cheb_ma:
            network = ChebMa(spec.cheb_ma, graph_of(models, "cheb_ma"), count)
            self._running.append((_stepper(spec.cheb_ma.grid or spec.grid, count), network))
        self._state: list[NDArray[Any]] = [array for pair in self._running for part in pair for array in part.state]

    def score(self, readings: Readings) -> Floats:
        """[reading, channel, view], where 1 is as high as healthy history runs and NaN is no new score.

        The readings' channels are those of the spec.
        """
        self.track_drift(None)
        out = np.full((len(readings), len(self._channels), MODEL_SCORES), np.nan)
        rows = _CHUNK // len(self._channels) + 1
        for start in range(0, len(readings), rows):
            # Copies, so that strided and read-only arrays do not each compile a kernel of their own.
            times = np.array(readings.times[start : start + rows], float)
            values = np.array(readings.values[start : start + rows], float, order="C")
            for stepper, network in self._running:
                if steps := stepper.feed(times, values, start):
                    network.score(steps, out)
        return out

    def track_drift(self, healthy: NDArray[np.bool_] | None) -> None:
        """Say which of the readings just scored lay outside incidents."""
        if self._vae4as:
            self._vae4as.track_drift(healthy)

    @property
    def drift(self) -> DriftMonitor | None:
        return self._vae4as.drift if self._vae4as else None

    @property
    def request(self) -> str | None:
        """What the paper would do now: "update" once the training window is replaced, "rebuild" on drift."""
        return self.drift.request if self.drift else None

    def drifted(self) -> list[str]:
        """The channels whose errors have drifted or, if none has, the one that is nearest to it."""
        return [self._channels[at] for at in self.drift.suspects(len(self._channels))] if self.drift else []

    def snapshot(self) -> bytes:
        return b"".join(array.tobytes() for array in self._state)

    def restore(self, blob: bytes) -> None:
        """Continue from a snapshot of the same models."""
        if len(blob) != sum(array.nbytes for array in self._state):
            raise OddwatchError("The saved state is damaged, or belongs to other models.")
        offset = 0
        for array in self._state:
            array[...] = np.frombuffer(blob, array.dtype, array.size, offset).reshape(array.shape)
            offset += array.nbytes


def weights_of(models: ModelFiles, name: str) -> dict[str, Singles]:
    if f"{name}.weights" not in models.files:
        return {}
    stored = msgspec.msgpack.decode(models.files[f"{name}.weights"], type=dict[str, Weight])
    return {key: np.frombuffer(weight.values, "<f4").reshape(weight.shape) for key, weight in stored.items()}


def graph_of(models: ModelFiles, name: str) -> Graph:
    return Graph(name, _file(models, f"{name}.onnx"), weights_of(models, name))


def steady_readings(spec: ModelSpec) -> Readings:
    """Enough of them for both networks to score."""
    own = spec.cheb_ma.grid if spec.cheb_ma else None
    period = max(spec.grid.period, own.period if own else 0.0)
    times = period * np.arange(3 * WINDOW, dtype=np.float64)
    times = np.union1d(times, spec.grid.period * np.arange(3 * WINDOW))
    centres = np.tile([scaling.centre for scaling in spec.grid.scalings], (len(times), 1))
    return Readings("self-test", spec.channels, times, centres)


def self_test(models: ModelFiles) -> None:
    """Check that each graph gives here what it gave in training, and that the whole runs with its settings."""
    try:
        running = Models(models)
        for name in models.spec.networks:
            _check_sample(models, name)
        scores = running.score(steady_readings(models.spec))
        running.track_drift(np.ones(len(scores), bool))
    except (ValueError, IndexError, msgspec.DecodeError) as error:
        raise OddwatchError(f"The models do not fit their settings or samples ({error}). Train again.") from error
    if not np.isfinite(scores).any():
        raise OddwatchError("The models give no score for steady readings. Train the bundle again.")


def warm_up() -> None:
    """Compile or load the networks' kernels now, so that the first bundle does not hold up the readings."""
    steps = Stepper(Grid(1.0, 1.0, (Scaling(0.0, 1.0, 1.0, 0.0, 0.0),))).feed(np.zeros(1), np.zeros((1, 1)))
    averaged(vectors(steps, 1, False), (1.0,))
    ks_p_value(ks_distance(np.zeros(1), np.zeros(1)), 1.0)


def _stepper(grid: Grid, channels: int) -> Stepper:
    if len(grid.scalings) != channels:
        raise ValueError("the steps are for another number of channels")
    return Stepper(grid)


def _check_sample(models: ModelFiles, name: str) -> None:
    sample = msgspec.msgpack.decode(_file(models, f"{name}.sample"), type=Sample)
    outputs = graph_of(models, name)(np.frombuffer(sample.input, "<f4").reshape(sample.shape))
    for output, content in zip(outputs, sample.outputs, strict=True):
        expected = np.frombuffer(content, "<f4").reshape(len(output), -1)
        allowed = TOLERANCE * (1 + abs(expected).max(1, keepdims=True))
        if not (abs(output.reshape(expected.shape) - expected) <= allowed).all():
            raise OddwatchError(
                f"The model {name} fails its self-test: its outputs here differ from those in training. "
                "Train the bundle again, or update ONNX Runtime on this device."
            )


def _file(models: ModelFiles, name: str) -> bytes:
    if name not in models.files:
        raise OddwatchError(f"The model file {name} is missing. Train the bundle again.")
    return models.files[name]

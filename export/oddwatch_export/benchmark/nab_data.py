"""Reads a clone of the Numenta Anomaly Benchmark (Ahmad, Lavin, Purdy and Agha, 2017)."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats, Readings
from oddwatch_export.metrics import Mask


@dataclass(frozen=True)
class NabRecording:
    readings: Readings  # named like "realTraffic/speed_7578.csv"
    windows: list[slice]  # the rows of each labelled anomaly

    @property
    def category(self) -> str:
        return self.readings.sensor.split("/")[0]

    @property
    def probation(self) -> int:
        """The first rows, which NAB does not score."""
        return min(int(0.15 * len(self.readings)), 750)

    @property
    def truth(self) -> Mask:
        rows = np.zeros(len(self.readings), bool)
        for window in self.windows:
            rows[window] = True
        return rows


def _seconds(stamps: ArrayLike) -> Floats:
    return np.array(stamps, "datetime64[us]").astype(np.float64) / 1e6


def load_nab(folder: Path) -> list[NabRecording]:
    """Every row is kept as NAB has it, repeated times included, so that rows count as in NAB's own scorer."""
    path = folder / "labels" / "combined_windows.json"
    recordings = []
    try:
        for name, spans in sorted(
            msgspec.json.decode(path.read_bytes(), type=dict[str, list[tuple[str, str]]]).items()
        ):
            path = folder / "data" / name
            stamps, values = np.loadtxt(path, str, delimiter=",", skiprows=1, ndmin=2, unpack=True)
            times = np.maximum.accumulate(_seconds(stamps))
            windows = [
                slice(int(np.searchsorted(times, start)), int(np.searchsorted(times, end, "right")))
                for start, end in map(_seconds, spans)
            ]
            recordings.append(NabRecording(Readings(name, ("value",), times, values.astype(float)[:, None]), windows))
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise OddwatchError(f"Cannot read {path}: {error}. Give a clone of github.com/numenta/NAB.") from error
    return recordings

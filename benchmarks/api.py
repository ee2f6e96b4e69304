"""`detect` and `Watcher.update` against River's HalfSpaceTrees, in one run. Needs River, pandas and Polars."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import kernel
import numpy as np
import pandas as pd
import polars as pl
from river.anomaly import HalfSpaceTrees

import oddwatch
from oddwatch.common.readings import Readings
from oddwatch.engine import Engine

START = 1_773_446_400
UPDATES = 20_000


def recording(rows: int, channels: int) -> dict[str, np.ndarray]:
    """Noisy waves between 0 and 1, where HalfSpaceTrees expects its values."""
    noise = np.random.default_rng(0).normal(0, 0.05, (channels, rows))
    waves = {f"level{i}": 0.5 + 0.3 * np.sin(np.arange(rows) / (40 + 7 * i)) + noise[i] for i in range(channels)}
    return {"time": (START + np.arange(rows)).astype("datetime64[s]").astype("datetime64[us]"), **waves}


def as_rows(rows: int, channels: int) -> list[dict[str, float]]:
    return pl.DataFrame(recording(rows, channels)).drop("time").to_dicts()


def river_together(rows: list[dict[str, float]]) -> int:
    trees = HalfSpaceTrees(seed=0)
    for row in rows:
        trees.score_one(row)
        trees.learn_one(row)
    return len(rows)


def detect(frame: object, repeats: int) -> int:
    return sum(len(oddwatch.detect(frame).low) for _ in range(repeats))


def watch(times: list, rows: list[dict[str, float]], config: dict | None = None) -> int:
    watcher = oddwatch.Watcher(config=config)
    for time, row in zip(times, rows, strict=True):
        watcher.update(time, row)
    return len(rows)


def feed(batches: list[Readings]) -> int:
    engine = Engine("node")
    for batch in batches:
        engine.feed(batch)
    return sum(map(len, batches))


def as_readings(columns: dict[str, np.ndarray]) -> Readings:
    _, *names = columns
    values = np.column_stack([columns[name] for name in names])
    return Readings("sensor", tuple(names), START + np.arange(len(values), dtype=float), values)


def report(measure: str, contestant: Callable[[], int], peer: float) -> None:
    ours = kernel.nanoseconds(contestant)
    print(f"| {measure} | {ours:,.0f} ns: {peer / ours:.1f}x HalfSpaceTrees |", flush=True)


if __name__ == "__main__":
    print("| measure, per reading | result |\n| --- | --- |")
    peer = kernel.nanoseconds(kernel.river)
    together = kernel.nanoseconds(partial(river_together, as_rows(UPDATES, 8)))
    print(f"| River's HalfSpaceTrees, one for each channel; the ratios are to this | {peer:,.0f} ns a channel |")
    print(f"| one HalfSpaceTrees for 8 channels together | {together:,.0f} ns |")

    for rows, channels in ((1_000_000, 1), (125_000, 8), (1000, 1), (1000, 8)):
        columns, size, repeats = recording(rows, channels), f"{rows:,} x {channels}", max(1, 20_000 // rows)
        frames = {
            "mapping": columns,
            "pandas": pd.DataFrame(columns).set_index("time"),
            "Polars": pl.DataFrame(columns),
        }
        for form, frame in frames.items():
            report(f"`detect`, {size}, {form}", partial(detect, frame, repeats), peer * channels)
        report(f"the engine alone, {size}", partial(feed, [as_readings(columns)]), peer * channels)

    rows, readings = as_rows(UPDATES, 8), as_readings(recording(UPDATES, 8))
    epochs = readings.times.tolist()
    for form, times in {"epochs": epochs, "datetimes": [datetime.fromtimestamp(t, UTC) for t in epochs]}.items():
        report(f"`Watcher.update`, 8 channels, {form}", partial(watch, times, rows), peer * 8)
    cold = [row | {"level0": row["level0"] - 80} for row in rows]
    report("`Watcher.update`, 8 channels, one below -67", partial(watch, epochs, cold), peer * 8)
    totals = [row | {"level0": row["level0"] + i} for i, row in enumerate(rows)]
    rate = {"sensors": {"meter": {"channels": {"level0": {"rate": True}}}}}
    report("`Watcher.update`, 8 channels, one a rate", partial(watch, epochs, totals, rate), peer * 8)
    singly = [readings[i : i + 1] for i in range(UPDATES)]
    report("the engine alone, 8 channels, a reading a call", partial(feed, singly), peer * 8)

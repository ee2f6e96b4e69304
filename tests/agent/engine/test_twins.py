"""The kernels that decide, each against a slow and obvious version."""

import numpy as np
import pytest

from oddwatch.detectors.detector import Measure
from oddwatch.engine import Engine, calibration
from oddwatch.engine.views import HIGH, KEYS, SLOW_HIGH, SLOW_LOW, TABLE
from oddwatch_sim.signals import healthy

SHAPES = ["noisy", "daily", "on_off", "heavy_tailed"]


def channel_of(engine, readings):
    return engine._sensors[readings.sensor].learning.channels[0]


def one_by_one(readings):
    """The channel's record before and after each reading."""
    engine = Engine("node")
    engine.feed(readings[:1])
    for row in range(1, len(readings)):
        before = channel_of(engine, readings).copy()
        engine.feed(readings[row : row + 1])
        yield before, channel_of(engine, readings)


def average(values, span):
    result = [values[0]]
    for count, value in enumerate(values[1:], 2):
        result.append(result[-1] + (value - result[-1]) / min(span, count))
    return np.array(result)


@pytest.mark.parametrize("rows", [200, 383, 384, 1000, 2500])
def test_the_peaks_are_the_maxima_of_equal_blocks_of_all_history(rows):
    readings, engine = healthy("noisy", 2)[:rows], Engine("node")
    assert engine.feed(readings) == []
    channel = channel_of(engine, readings)
    size = next(size for size in (8, 16, 32, 64) if rows < 48 * size)
    for span in (1, 16, 256):
        scores = average(readings.values[:, 0], span)
        expected = [scores[start : start + size].max() for start in range(0, rows - size + 1, size)]
        peaks = channel["views"]["peaks"][: channel["calibration"]["blocks"], KEYS.index(f"level level {span} 1")]
        assert np.allclose(peaks, expected)


def obvious_margin(channel, index):
    view, views, signal, shared = TABLE[index], channel["views"], channel["signal"], channel["calibration"]
    usual, caution = views["usual"][index], TABLE[index].caution
    size = usual - views["centre"][index] + caution.spread * (usual - views["typical"][index])
    smooth = min(shared["slow_variance"] / shared["variance"], 1)
    slow = np.clip((views["usual"][SLOW_HIGH] + views["usual"][SLOW_LOW]) / (signal["high"] - signal["low"]), 0, 1)
    youth = np.sqrt((view.span + 16) / views["seen"][index])
    doubts = [
        caution.base,
        caution.wander * smooth**calibration.WANDER_POWER,
        caution.youth * youth,
        caution.unexplored * youth * slow**calibration.UNEXPLORED_POWER,
        caution.speed * np.log(calibration.SLOW_PERIOD / signal["period"]),
    ]
    margin = calibration.MARGIN * view.margin * size * sum(doubts)
    if view.measure in (Measure.VALUE, Measure.DEPARTURE, Measure.MOVEMENT, Measure.SHAPE):
        margin = max(margin, caution.base * calibration.STEP_MARGIN * signal["step"] / np.sqrt(view.span))
    return margin


@pytest.mark.parametrize("shape", ["noisy", "daily", "on_off"])
def test_each_bar_is_a_high_peak_and_a_margin(shape):
    readings, engine = healthy(shape, 8), Engine("node")
    engine.feed(readings)
    engine._sensors[shape].learning.recalibrate(0)
    channel = channel_of(engine, readings)
    views, blocks = channel["views"], channel["calibration"]["blocks"]
    ready = [index for index in np.flatnonzero(np.isfinite(views["bar"])) if TABLE[index].measure is not Measure.WEAR]
    ready = [index for index in ready if not TABLE[index].learns_faults]
    assert len(ready) > 15
    for index in ready:
        lag = calibration.LAG * (TABLE[index].measure in (Measure.VALUE, Measure.DEPARTURE))
        *_, usual, record = sorted(views["peaks"][: blocks - lag, index])
        centre = views["centre"][index]
        peak = usual + calibration.RECORD * min(record - usual, (usual - centre) / 2)
        floor = centre + views["least"][index]
        assert views["bar"][index] == pytest.approx(max(peak + obvious_margin(channel, index), floor), abs=1e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_episode_opens_just_when_a_view_is_over_its_bar_and_its_bars_then_stand_still(shape):
    readings = healthy(shape, 1)
    readings.values[1000:1100] += 3 * np.ptp(readings.values)
    opened = closed = 0
    for before, after in one_by_one(readings):
        was_open, is_open = before["episode"]["open"], after["episode"]["open"]
        if not was_open and np.array_equal(before["views"]["bar"], after["views"]["bar"]):
            assert is_open == any(after["views"]["scores"] > after["views"]["bar"])
        if was_open and is_open:
            assert np.array_equal(before["views"]["bar"], after["views"]["bar"])
            assert after["views"]["episode_peaks"][HIGH] >= after["signal"]["value"]
        opened, closed = opened + (is_open > was_open), closed + (is_open < was_open)
    assert opened >= closed >= 1

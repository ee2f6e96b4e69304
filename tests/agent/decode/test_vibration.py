import json

import numpy as np
import pytest

from oddwatch.decode.vibration import BAD_SAMPLES, TOO_MANY_AXES, features
from oddwatch.engine import Engine
from oddwatch_sim.accelerometer import Accelerometer
from support.decoding import NOW, PORT, Probe
from support.engine import waking

TICKS = np.arange(2000) / 2000
WAVE = (1 + 2 * np.sin(2 * np.pi * 50.3 * TICKS) + 0.5 * np.sin(2 * np.pi * 600 * TICKS)).round(4)
RING = "x.band_500_750hz"


def test_the_figures_of_two_tones():
    found = features({"": WAVE}, 2000)
    expected = {"rms": 2.125**0.5, "peak": 2.5, "band_0_125hz": 2**0.5, "band_500_750hz": 0.125**0.5, "shaft": 50.3}
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.01)
    assert max(found["band_125_250hz"], found["band_750_1000hz"], found["envelope"]) < 0.005


def test_the_envelope_is_how_much_a_high_tone_swells_and_fades():
    swelling = (1 + 0.5 * np.sin(2 * np.pi * 30 * TICKS)) * np.sin(2 * np.pi * 700 * TICKS)
    assert features({"": swelling}, 2000)["envelope"] == pytest.approx(0.5 / 2**0.5, rel=0.02)


@pytest.mark.parametrize(
    ("document", "name"),
    [
        (WAVE.tolist(), "rms"),
        ({"accel": {"samples": WAVE.tolist()}, "temperature": 40}, "accel.samples.rms"),
        ({"data": np.column_stack([0 * WAVE, WAVE]).tolist()}, "data.y.rms"),
        ({"data": [WAVE.tolist()] * 3}, "data.z.rms"),
        (WAVE[:128].tolist(), "rms"),
    ],
)
def test_an_array_needs_no_config_and_its_samples_are_not_kept(document, name):
    for probe in (Probe().send("bearing", json.dumps(document)), Probe().print(json.dumps(document))):
        (row,) = probe.values()
        assert (row[name], len(row) <= 32) == (pytest.approx(2.125**0.5, rel=0.05), True)


def test_short_blocks_make_a_reading_about_once_a_second():
    probe, sensor = Probe(), Accelerometer(4000)
    for number in range(160):
        probe.send("bearing", sensor.message(250), NOW + number / 16)
    assert len(probe.rows()) in (10, 11)


def test_a_serial_stream_gives_the_same_channels_and_survives_a_cut_line():
    probe, sensor = Probe(), Accelerometer()
    probe.decoder.expect(PORT, 2000)
    rows = probe.print(b"x,y,z\r\n0.1,0." + sensor.lines(6100)).values()
    (block,) = Probe().send("bearing", sensor.message(2000)).values()
    assert len(rows) == 3
    assert rows[0] == pytest.approx(block, rel=0.2)


@pytest.mark.parametrize(
    ("payload", "why"),
    [
        (json.dumps({"x": [0.1] * 200 + ["loud"]}), BAD_SAMPLES),
        (json.dumps([[0.1, 0.2]] * 200 + [[0.1]]), BAD_SAMPLES),
        (json.dumps(dict.fromkeys("abcdefg", [0.1] * 200)), TOO_MANY_AXES),
        (json.dumps({"x": [0.12345] * 100_000}), "shorter blocks"),
    ],
)
def test_a_bad_block_is_explained(payload, why):
    probe = Probe().send("bearing", payload).send("tank", "21.5")
    assert (why in probe.drops[0], probe.values()) == (True, [{"value": 21.5}])


@pytest.mark.parametrize("sample", [None, 1e300])
def test_a_failed_sample_fails_its_axis_only(sample):
    (row,) = Probe().send("bearing", json.dumps({"x": [*WAVE, sample], "y": WAVE.tolist()})).values()
    assert (row["x.rms"], row["y.rms"] < 2) == (np.inf, True)


def replay(seed, *changes):
    """Each change is the seconds that it lasts, and the accelerometer's settings."""
    probe, sensor, now = Probe(), Accelerometer(seed=seed), NOW
    for seconds, settings in changes:
        vars(sensor).update(settings)
        for _ in range(seconds):
            fields = features({f"{axis}.": samples for axis, samples in sensor.block(2000).items()}, 2000)
            probe.send("bearing", json.dumps(fields), now := now + 1)
    (readings,) = probe.decoder.drain()
    return readings, [(alert.time.timestamp() - NOW, alert) for alert in waking(Engine("n").feed(readings))]


@pytest.mark.parametrize("seed", range(3))
def test_impacts_that_hardly_move_the_rms_are_found_and_the_band_is_named(seed):
    readings, ((second, first), *_) = replay(seed, (600, {}), (60, {"damage": 1.0}))
    band, rms = (
        values[600:].mean() / values[:600].mean() for values in readings.with_channels((RING, "z.rms")).values.T
    )
    assert (band, rms < 1.1) == (pytest.approx(1.5, abs=0.05), True)
    assert 600 < second < 620
    assert any("band_500_750hz" in channel for channel in first.channels)


@pytest.mark.parametrize("speed", [14.0, 22.0, 26.0, 30.0, 45.0])
def test_a_change_of_speed_is_no_fault_and_hides_none_that_comes_later(speed):
    changes = (600, {}), (500, {"speed": speed}), (300, {"speed": 24.7}), (300, {"speed": speed}), (60, {"damage": 1.0})
    assert 1700 < replay(0, *changes)[1][0][0] < 1730

"""Alerts depend on the readings so far, and on nothing else."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import ABSENT, FAILED, Readings
from oddwatch.common.rules import ChannelRules, Rules, SensorRules
from oddwatch.engine import Engine
from oddwatch_sim.simulation import simulate
from support.engine import noise, replay, series

RULES = Rules(sensors={"cold_room": SensorRules(channels={"temperature": ChannelRules(max=9.0)})})


def eventful(seed):
    faults = ["door_open@20h+40m", "stuck:humidity@30h+3h", "compressor_failure@40h+27h"]
    readings, _ = simulate("cold_room", 4500, faults, seed=seed)
    readings.values[900:920, 1] = FAILED
    readings.values[np.random.default_rng(seed).random(readings.values.shape) < 0.02] = ABSENT
    readings.times[1500:] += 3600
    return readings


RECORDINGS = [eventful(seed) for seed in range(3)]
cuts = st.lists(st.integers(1, 4499), max_size=25).map(lambda rows: list(itertools.pairwise([0, *sorted(rows), 4500])))


def test_the_recordings_hold_every_kind_of_alert():
    assert {alert.kind for alert in replay(RECORDINGS[0], RULES)} == {"anomaly", "stuck", "limit", "silent", "fault"}


@settings(max_examples=20)
@given(st.sampled_from(RECORDINGS), cuts)
def test_batching_changes_no_alert(readings, batches):
    engine = Engine("node", RULES)
    assert [alert for start, stop in batches for alert in engine.feed(readings[start:stop])] == replay(readings, RULES)


def test_one_reading_at_a_time_gives_the_same_alerts_and_so_none_looks_ahead():
    engine, readings = Engine("node", RULES), RECORDINGS[0]
    alerts = [alert for at in range(len(readings)) for alert in engine.feed(readings[at : at + 1])]
    assert alerts == replay(readings, RULES)


@settings(max_examples=20)
@given(st.sampled_from(RECORDINGS), cuts)
def test_a_restart_from_a_snapshot_changes_no_alert(readings, batches):
    engine, alerts = Engine("node", RULES), []
    for start, stop in batches:
        alerts += engine.feed(readings[start:stop])
        snapshot, engine = engine.snapshot("cold_room"), Engine("node", RULES)
        engine.restore("cold_room", snapshot)
    assert alerts == replay(readings, RULES)


@pytest.mark.parametrize(("scale", "offset"), [(1000, 0), (1, 273.15), (1e-6, 0), (1, 1e6)])
@pytest.mark.parametrize("readings", RECORDINGS)
def test_a_change_of_unit_changes_no_alert(readings, scale, offset):
    converted = Readings(readings.sensor, readings.channels, readings.times, readings.values * scale + offset)

    def outline(alerts):
        return [(alert.time, alert.state, alert.kind, alert.channels) for alert in alerts]

    assert outline(replay(converted)) == outline(replay(readings))


def test_a_trace_has_the_same_alerts_and_shows_why():
    readings = RECORDINGS[0]
    trace = Engine("node").trace(readings)
    assert trace.alerts == replay(readings)
    first = next(alert for alert in trace.alerts if alert.kind == "anomaly")
    at = np.searchsorted(readings.times, first.time.timestamp())
    assert {name: round(line[at], 2) for name, line in trace.evidence.items()} == first.evidence
    assert 1.5 < trace.low[at, 0] < 3 < 4 < trace.high[at, 0] < 5.5


@settings(max_examples=30)
@given(st.lists(st.floats(), min_size=1, max_size=40), st.integers(0, 500))
def test_no_value_makes_an_alert_that_is_not_finite(strange, at):
    values = noise(900, columns=2)
    values[at : at + len(strange), 0] = strange
    values[800:, 1] += 5
    alerts = replay(series(values, channels=("a", "b")))
    numbers = [n for alert in alerts for n in (alert.value, *(alert.expected or ()), *alert.evidence.values())]
    assert np.isfinite([number for number in numbers if number is not None]).all()
    assert alerts[-1].state == "raised"


def test_a_channel_that_appears_later_leaves_the_others_learning_alone():
    engine, values = Engine("node"), noise(700, columns=2)
    values[650:, 1] += 5
    engine.feed(series(values[:600, 1], channels=("old",)))
    (alert,) = engine.feed(series(values, channels=("new", "old"))[600:])
    assert alert.channels == ("old",)


@pytest.mark.parametrize("damage", [lambda blob: blob[:-9], lambda blob: b"", lambda blob: blob.replace(b"level", b"")])
def test_damaged_learning_is_left_out_and_the_open_incident_stays(damage):
    engine, values = Engine("node"), noise(300)
    values[250:] += 5
    alerts = engine.feed(series(values))
    snapshot = engine.snapshot("tank")
    engine.restore("tank", snapshot._replace(learning=damage(snapshot.learning)))
    assert (engine.lacking(), engine.status()[0].incidents) == (["tank"], tuple(alerts))


@pytest.mark.parametrize(("channels", "shape"), [(("a", "a"), (5, 2)), (("a", "b"), (5, 1)), (("a",), (4, 1))])
def test_readings_of_the_wrong_shape_are_refused(channels, shape):
    with pytest.raises(OddwatchError, match=r"same name|a column a channel"):
        Engine("node").feed(Readings("tank", channels, np.arange(5.0), np.zeros(shape)))


def test_a_channel_takes_at_most_48_kb():
    engine = Engine("node")
    engine.feed(series(noise(20_000, columns=8), channels=tuple("abcdefgh")))
    assert len(engine.snapshot("tank").learning) / 8 <= 48_000

"""Hard limits, failed reads and silence."""

import numpy as np

from oddwatch.common.readings import FAILED
from oddwatch.common.rules import ChannelRules, Rules, SensorRules
from oddwatch.engine import Engine
from oddwatch_sim.signals import DAY, healthy
from support.engine import noise, replay, row, series, story

LIMITED = Rules(sensors={"tank": SensorRules(channels={"level": ChannelRules(unit="cm", max=25.0)})})


def test_a_hard_limit_works_from_the_first_reading():
    (alert,) = replay(series([25.04]), LIMITED)
    assert (alert.kind, alert.severity, alert.expected) == ("limit", "critical", (None, 25.0))
    assert alert.message == "tank level is 25.04 cm, above its limit of 25 cm"


def test_a_hard_limit_never_adapts_and_is_the_only_alert():
    values = noise(20_000)
    values[3000:19_000] += 10
    assert story(replay(series(values), LIMITED)) == [("limit", "raised"), ("limit", "recovered")]


def test_hovering_at_a_limit_is_one_incident():
    assert story(replay(series([25.1, 24.9] * 50), LIMITED)) == [("limit", "raised")]


def test_failed_reads_are_one_incident_and_are_never_learned():
    values = noise(1500)
    values[600:700] = FAILED
    values[1400:] += 2
    readings, engine = series(values), Engine("node")
    trace = engine.trace(readings)
    assert story(trace.alerts) == [("fault", "raised"), ("fault", "recovered"), ("anomaly", "raised")]
    assert trace.high[-1, 0] < 20.5


def test_one_failed_read_is_not_an_alert():
    values = noise(600)
    values[::50] = FAILED
    assert replay(series(values)) == []


def test_a_field_that_was_never_readable_is_a_notice():
    engine = Engine("node")
    assert engine.feed(series([FAILED] * 20)) == []
    assert engine.status()[0].notices == ("level has only ever reported failed reads",)


def test_a_gap_in_a_recording_is_a_silence():
    readings = series(noise(600))
    readings.times[400:] += 7200
    raised, cleared = replay(readings)
    assert story([raised, cleared]) == [("silent", "raised"), ("silent", "recovered")]
    assert raised.since.timestamp() == readings.times[399]
    assert row(cleared, readings) == 400


def live():
    engine, readings = Engine("node"), series(noise(101))
    engine.feed(readings[:100])
    assert engine.tick(readings.times[99]) == []
    return engine, readings.times[99], readings[100:]


def test_a_sensor_that_stops_is_raised_once_and_clears_when_it_speaks():
    engine, last, next_reading = live()
    assert engine.tick(last + 120) == []
    (alert,) = engine.tick(last + 600)
    assert alert.message == "tank has sent nothing for 10 min; it usually reports every 60 s"
    assert engine.tick(last + 6000) == []
    assert story(engine.feed(next_reading)) == [("silent", "recovered")]


def test_silence_is_timed_by_the_host_when_the_sensor_s_clock_lags():
    engine = Engine("node")
    engine.feed(series(noise(100)))
    assert engine.tick(2e9) + engine.tick(2e9 + 100) == []
    assert story(engine.tick(2e9 + 1000)) == [("silent", "raised")]


def test_a_link_that_was_down_or_a_clock_that_jumped_is_not_silence():
    engine, last, _ = live()
    engine.excuse(["tank"], last + DAY)
    assert engine.tick(last + DAY + 10) == []
    engine.shift_clock(1e8)
    assert engine.tick(last + DAY + 1e8 + 20) == []


def test_a_sensor_that_reports_on_change_is_not_silent_at_night():
    assert "silent" not in [alert.kind for alert in replay(healthy("on_change", 14))]


def test_a_clock_that_steps_back_raises_nothing():
    readings = series(noise(1200))
    readings.times[700:] -= 1e8
    assert replay(readings) == []


def test_the_status_shows_learning_progress():
    engine = Engine("node")
    engine.feed(series(np.arange(96.0)))
    assert (engine.status()[0].learning, engine.status()[0].readings) == (0.5, 96)


def test_a_channel_that_stays_broken_does_not_hide_the_next():
    values = noise(6000, columns=4)
    values[2000:, 0], values[4000:, 1] = FAILED, FAILED
    values[3000:, 2], values[5000:, 3] = values[2999, 2], values[5000:, 3] + 0.2
    alerts = replay(series(values, channels=tuple("abcd")))
    assert [(alert.state, alert.channels) for alert in alerts] == [
        ("raised", ("a",)),
        ("raised", ("c",)),
        ("escalated", ("a", "b")),
        ("raised", ("d",)),
    ]

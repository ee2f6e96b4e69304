"""What an operator's answer does."""

import math

import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.common.rules import ChannelRules, Rules, SensorRules
from oddwatch.engine import Engine
from oddwatch.protocol.alerts import Feedback
from support.engine import noise, row, series, story


def answered(readings, at, action, rules=None, **more):
    engine = Engine("node", rules)
    before = engine.feed(readings[:at])
    outcome = engine.feedback(Feedback(action=action, sensor="tank", **more), readings.times[at - 1])
    restarted = Engine("node", rules)
    restarted.restore("tank", engine.snapshot("tank"))
    return before, outcome.alerts, restarted.feed(readings[at:])


@pytest.mark.parametrize("answered_at", [3003, 3030, 3400])
@pytest.mark.parametrize("other", [-3, 12])
def test_after_a_false_alarm_the_pattern_stays_quiet_and_a_different_fault_is_raised(answered_at, other):
    values = noise(12_000)
    for start in range(3000, 11_000, 1111):
        values[start : start + 40] += 3
    values[11_500:] += other
    readings = series(values)
    before, _, later = answered(readings, answered_at, "false_alarm")
    assert [row(alert, readings) for alert in before + later if alert.state == "raised"] == [3000, 11_500]


def test_accepting_the_new_normal_clears_at_once_and_stays_quiet():
    values = noise(8000)
    values[3000:] += 3
    (raised,), (cleared,), later = answered(series(values), 3100, "new_normal")
    assert (cleared.id, cleared.reason, later) == (raised.id, "operator", [])


def test_a_confirmed_fault_never_becomes_the_new_normal():
    values = noise(16_000)
    values[3000:15_000] += 3
    readings = series(values)
    _, _, later = answered(readings, 3100, "confirm")
    assert story(later) == [("anomaly", "recovered")]
    assert row(later[0], readings) > 15_000


def test_a_snooze_hides_what_passes_and_raises_what_outlasts_it():
    values = noise(3600)
    values[3010:3020] += 3
    values[3100:] -= 3
    readings = series(values)
    _, _, (alert,) = answered(readings, 3001, "snooze", seconds=200 * 60)
    assert (row(alert, readings), alert.value < 18) == (3200, True)


def test_a_snooze_does_not_hide_a_hard_limit():
    rules = Rules(sensors={"tank": SensorRules(channels={"level": ChannelRules(min=0.0)})})
    _, _, later = answered(series([1, 1, -1]), 2, "snooze", rules)
    assert story(later) == [("limit", "raised")]


@pytest.mark.parametrize(
    ("feedback", "words"),
    [
        (Feedback(action="snooze", sensor="tank", seconds=1e9), "lasts from 0 to"),
        (Feedback(action="snooze", sensor="tank", seconds=math.nan), "lasts from 0 to"),
        (Feedback(action="confirm", sensor="pump"), "no sensor 'pump'"),
        (Feedback(action="confirm", sensor="tank"), "no recent incident on 'tank'"),
        (Feedback(action="confirm", id="0000"), "no recent incident '0000'"),
        (Feedback(action="confirm"), "must name"),
    ],
)
def test_feedback_that_cannot_apply_says_why(feedback, words):
    engine = Engine("node")
    engine.feed(series(noise(10)))
    with pytest.raises(OddwatchError, match=words):
        engine.feedback(feedback, 0.0)


def test_forgetting_a_sensor_clears_its_incidents():
    values, engine = noise(600), Engine("node")
    values[500:] += 5
    engine.feed(series(values))
    assert story(engine.forget("tank", 2e9)) == [("anomaly", "operator")]
    assert not engine.sensors


@pytest.mark.parametrize("action", ["false_alarm", "new_normal"])
def test_an_open_hard_limit_cannot_be_dismissed(action):
    rules = Rules(sensors={"tank": SensorRules(channels={"level": ChannelRules(min=0.0)})})
    with pytest.raises(OddwatchError, match="limit in the config"):
        answered(series([1, -1, -1]), 2, action, rules)


@pytest.mark.parametrize("confirmed_at", [3110, 3400])
def test_confirming_takes_a_dismissal_back(confirmed_at):
    values, engine = noise(3500), Engine("node")
    values[3000:] += 3
    readings = series(values)
    (raised,) = engine.feed(readings[:3100])
    engine.feedback(Feedback(action="false_alarm", id=raised.id), readings.times[3099])
    assert engine.feed(readings[3100:confirmed_at]) == []
    engine.feedback(Feedback(action="confirm", id=raised.id), readings.times[confirmed_at - 1])
    assert story(engine.feed(readings[confirmed_at:])) == [("anomaly", "raised")]


def test_a_silence_called_a_false_alarm_is_allowed_from_then_on():
    engine, readings = Engine("node"), series(noise(100))
    engine.feed(readings)
    last = readings.times[-1]
    assert story(engine.tick(last) + engine.tick(last + 600)) == [("silent", "raised")]
    engine.feedback(Feedback(action="false_alarm", sensor="tank"), last + 600)
    assert engine.tick(last + 1200) == []
    assert story(engine.tick(last + 6000)) == [("silent", "raised")]

"""Slow change against a baseline from health."""

import re

import numpy as np
import pytest

from oddwatch.common.rules import ChannelRules, Rules, SensorRules
from oddwatch.engine import Engine
from oddwatch_sim.signals import healthy
from support.engine import after, answer, blower, day, noise, replay, series, story, waking


def wearing(days, speed, mended=np.inf):
    return np.where(days < mended, 1.03 ** np.maximum(days - 20, 0), 1)


@pytest.mark.parametrize("seed", range(3))
def test_a_wearing_bearing_is_one_incident_that_is_open_and_critical_when_it_fails(seed):
    alerts = after(replay(blower(70, seed, vibration=wearing)), 5)
    assert alerts == waking(alerts)
    assert (len({alert.id for alert in alerts}), len(alerts) <= 4, alerts[-1].severity) == (1, True, "critical")
    assert (alerts[0].channels, day(alerts[0]) < 30) == (("vibration",), True)


def test_it_says_how_much_how_fast_and_when_the_limit_is_reached():
    readings = blower(70, vibration=wearing)
    rules = Rules(sensors={"tank": SensorRules(channels={"vibration": ChannelRules(unit="mm/s", max=11.0)})})
    alerts = replay(readings, rules)
    broken = next(alert for alert in alerts if alert.kind == "limit")
    last = [alert for alert in alerts if alert.time < broken.time][-1]
    words = r"is (\S+) times what it was in January \(.*\), and rising (\S+)% a day; .* 11 mm/s around (\d+) (\w+)"
    times, rate, date, month = re.search(words, last.message).groups()
    assert float(times) == pytest.approx(wearing(day(last) - 0.5, 0), abs=0.1)
    assert float(rate) == pytest.approx(3, abs=1)
    assert (month, abs(int(date) - broken.time.day) <= 5) == (f"{broken.time:%B}", True)


def test_a_repair_clears_it_and_the_next_bearing_is_measured_from_its_own_health():
    def twice(days, speed):
        return wearing(days, speed, 40) * np.where(days < 40, 1, 0.98 * wearing(days - 45, speed))

    alerts = after(replay(blower(90, vibration=twice)), 5)
    (cleared,) = (alert for alert in alerts if alert.state == "cleared")
    assert (cleared.reason, 40 < day(cleared) < 41.5) == ("recovered", True)
    assert 65 < day(after(alerts, 42)[0]) < 76


def test_after_new_normal_the_baseline_starts_again():
    readings, engine = blower(70, vibration=lambda days, speed: wearing(np.minimum(days, 35), speed)), Engine("node")
    engine.feed(readings[: 37 * 288])
    assert story(answer(engine, "new_normal", readings.times[37 * 288])) == [("anomaly", "operator")]
    assert engine.feed(readings[37 * 288 :]) == []


def test_a_creep_far_slower_than_the_bars_adapt_is_found():
    values = noise(200 * 144)
    values[:, 0] += 0.008 * np.maximum(np.arange(len(values)) / 144 - 30, 0)
    engine = Engine("node")
    engine.feed(series(values, period=600))
    (incident,) = engine.status()[0].incidents
    assert incident.evidence["wear"] > 1


@pytest.mark.parametrize("shape", ["noisy", "daily", "weekly", "on_off", "wandering", "bursty"])
def test_healthy_signals_do_not_wear(shape):
    evidence = Engine("node").trace(healthy(shape, 90, period=300, seed=5)).evidence["wear"]
    assert evidence.max() < 1

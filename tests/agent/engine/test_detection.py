"""Quiet on healthy signals, and one true alert on broken ones."""

import re

import numpy as np
import pytest

from oddwatch.common.readings import FAILED, Readings
from oddwatch.common.rules import Rules
from oddwatch_sim.signals import DAY, FAULTS, SHAPES, START, broken, healthy
from oddwatch_sim.simulation import simulate
from support.engine import noise, replay, row, series, story, waking


def after(alerts, days):
    return [alert for alert in waking(alerts) if alert.time.timestamp() >= START + days * DAY]


@pytest.mark.parametrize("shape", SHAPES)
def test_healthy_signals_are_quiet_once_their_pattern_has_repeated(shape):
    learning = 14 if shape == "weekly" else 5
    alerts = [
        alert for seed in (11, 12, 13) for alert in after(replay(healthy(shape, learning + 14, seed=seed)), learning)
    ]
    # These have no bounds, so once in some weeks a reading really is the strangest by far.
    assert len(alerts) <= (shape in ("heavy_tailed", "bursty", "wandering", "on_change"))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_fast_sensor_raises_at_most_two_alerts_on_its_first_day(shape):
    assert len(waking(replay(healthy(shape, 1, period=1, seed=11)))) <= 2


@pytest.mark.parametrize("machine", ["cold_room", "pump", "motor"])
def test_a_fast_machine_raises_at_most_two_alerts_on_its_first_day(machine):
    readings, _ = simulate(machine, DAY, seed=11, period=1)
    assert len(waking(replay(readings))) <= 2


WORDS = {
    "spike": r"is 3\d\.?\d*, above its usual 1\d",
    "level_shift": "above its usual",
    "shift_in_a_cycle": "above its usual|rose by|high for this time of day",
    "slow_ramp": "has averaged .* above its usual average",
    "more_noise": "varies much more|restless|rose by|fell by|unfamiliar course",
    "less_noise": "varies much less than usual",
    "stuck": r"has not changed for \d+ min",
    "missing_cycle": "has not changed for|has not risen to|below its usual average",
    "short_cycle": "cycles every|restless|varies much more",
    "noon_at_night": "is high for this time of day|rose by|above its usual",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_raised_once_in_words_that_fit(fault):
    (alert,) = after(replay(broken(fault, at_day=10.55, days=11.3, seed=11)), 5)
    assert alert.time.timestamp() >= START + 10.55 * DAY
    assert re.search(WORDS[fault], alert.message)
    assert alert.kind == ("stuck" if "not changed" in alert.message else "anomaly")
    if alert.expected:
        assert not alert.expected[0] <= alert.value <= alert.expected[1]


def test_a_level_that_is_normal_at_noon_is_raised_at_night():
    readings = healthy("daily", 11.2)
    noon = 10.5 * 1440
    readings.values[int(noon) :] = 25 + np.random.default_rng(0).normal(0, 0.2, (len(readings) - int(noon), 1))
    (alert,) = waking(replay(readings))
    assert "is high for this time of day" in alert.message


def test_channels_that_are_each_in_range_but_no_longer_agree():
    chance = np.random.default_rng(0)
    load = np.interp(np.arange(9000), np.arange(0, 9000, 40), chance.uniform(0.5, 1, 225))
    values = np.column_stack([5 * load, 40 * load**2]) + chance.normal(0, [0.02, 0.2], (9000, 2))
    values[8700:, 1] *= np.linspace(1, 0.85, 300)
    readings = series(values, channels=("current", "flow"))
    (alert,) = waking(replay(readings))
    assert row(alert, readings) > 8700
    assert re.search("flow is low for this current|current is high for this flow", alert.message)


@pytest.mark.parametrize("period", [1, 60, 600])
def test_one_machine_is_quiet_and_its_slow_fault_is_found_at_any_rate(period):
    readings = healthy("daily", 7, period, seed=11)
    readings.values[:, 0] += 6 * np.maximum(readings.times - START - 6 * DAY, 0) / DAY
    alerts = replay(readings)
    assert len(after(alerts, 1)) == len(after(alerts, 6)) >= 1


def test_a_gross_fault_is_caught_from_the_200th_reading():
    values = noise(260)
    values[200:] += 5
    readings = series(values, period=1)
    assert [row(alert, readings) for alert in replay(readings)] == [200]


@pytest.mark.parametrize("at", [0, 20, 150, 1000])
def test_one_huge_spike_does_not_deafen_it(at):
    values = noise(2600)
    values[at], values[2300:] = 1e30, values[2300:] + 0.4
    readings = series(values)
    alerts = replay(readings)
    assert story(alerts)[:-1] == ([("anomaly", "raised"), ("anomaly", "recovered")] if at == 1000 else [])
    assert 2300 <= row(alerts[-1], readings) < 2320


@pytest.mark.parametrize("fault", [name for name in FAULTS if name not in ("spike", "missing_cycle")])
def test_a_fault_that_lasts_a_week_is_never_called_recovered(fault):
    alerts = [alert for alert in replay(broken(fault, 10.55, 17.55)) if alert.time.timestamp() >= START + 10.55 * DAY]
    assert alerts
    assert "recovered" not in [alert.reason for alert in alerts]


def test_a_fault_that_keeps_returning_is_raised_each_time():
    values, starts = noise(12_000), range(3000, 12_000, 1111)
    for start in starts:
        values[start : start + 60] += 3
    readings = series(values)
    alerts = replay(readings)
    assert story(alerts) == [("anomaly", "raised"), ("anomaly", "recovered")] * len(starts)
    assert [row(alert, readings) for alert in waking(alerts)] == list(starts)
    assert len({alert.id for alert in alerts}) == len(starts)


def test_a_fault_that_gets_much_worse_is_escalated_under_the_same_id():
    values = noise(3600)
    values[3000:] += 3
    values[3300:] += 20
    raised, escalated = replay(series(values))
    assert (escalated.state, escalated.id, escalated.severity) == ("escalated", raised.id, "critical")


def test_one_step_of_a_coarse_signal_is_not_news():
    assert replay(series([20.0] * 3000 + [20.5] * 300 + [20.0] * 300)) == []


def test_the_message_names_the_channel_that_broke():
    values = noise(1000, columns=3)
    values[900:, 1] -= 4
    (alert,) = replay(series(values, channels=("inlet", "outlet", "room")))
    assert alert.channels == ("outlet",)
    assert re.fullmatch(r"tank outlet is 1\d\.?\d*, below its usual 19\.\d+ to 20\.\d+", alert.message)


def test_higher_sensitivity_alerts_more():
    recordings = [healthy("heavy_tailed", 10, seed=seed) for seed in range(4)]
    counts = [sum(len(replay(one, Rules(sensitivity=level))) for one in recordings) for level in (0.3, 3, 30)]
    assert counts[0] < counts[1] < counts[2]


def test_readings_that_all_arrive_at_one_time_are_still_judged():
    values = noise(600)
    values[500:] += 5
    assert story(replay(Readings("tank", ("level",), np.full(600, float(START)), values))) == [("anomaly", "raised")]


@pytest.mark.parametrize(("level", "fault"), [(20, 50), (20, 0), (0, 1)])
def test_a_channel_that_never_moved_is_raised_when_it_leaps(level, fault):
    readings = series([level] * 400 + [fault] * 60 + [level] * 100)
    alerts = replay(readings)
    assert story(alerts) == [("anomaly", "raised"), ("anomaly", "recovered")]
    assert row(alerts[0], readings) == 400


@pytest.mark.parametrize("missed", [10, 40, 70, 150])
@pytest.mark.parametrize("failed", [False, True])
def test_where_a_cycle_has_got_to_after_a_gap_is_not_an_anomaly(missed, failed):
    readings = series(noise(3000)[:, 0] + 2 * np.sin(np.arange(3000) / 20), period=1)
    lost = np.isin(np.arange(3000) // missed, [1000 // missed, 1777 // missed, 2500 // missed])
    readings.values[lost] = FAILED
    assert "anomaly" not in [alert.kind for alert in replay(readings if failed else readings[~lost])]


@pytest.mark.parametrize("seed", range(4))
def test_a_fault_that_has_passed_leaves_no_aftershock(seed):
    assert len(after(replay(broken("missing_cycle", 10.55, 12.5, seed=seed)), 5)) == 1

"""An incident stays true until its fault is mended, and hides nothing meanwhile."""

import itertools

import numpy as np
import pytest

from oddwatch.engine import Engine
from oddwatch.engine.incidents import LIFE, Stage, Turn
from oddwatch_sim.simulation import simulate
from support.engine import after, answer, blower, day, limited, noise, replay, row, series, story, waking


def test_every_open_stage_has_every_turn_and_only_a_told_incident_is_cleared_aloud():
    assert set(LIFE) == set(itertools.product(set(Stage) - {Stage.CLEARED}, Turn))
    assert {stage for (stage, _), (_, state) in LIFE.items() if state == "cleared"} == {Stage.TOLD, Stage.WORSE}


def test_a_gross_fault_is_critical_at_once_and_stays_open_until_it_is_mended():
    values = noise(30_000)
    values[4000:29_000] += 5
    readings = series(values)
    raised, cleared = replay(readings)
    assert (raised.severity, row(raised, readings), cleared.reason) == ("critical", 4000, "recovered")
    assert row(cleared, readings) > 29_000
    assert cleared.peak == values.max()


def test_a_faint_change_that_settles_is_accepted_once_and_stays_accepted():
    values = noise(80_000)
    values[4000:] += 0.25
    alerts = replay(series(values))
    assert story(alerts) == [("anomaly", "raised"), ("anomaly", "new_normal")]
    assert (alerts[0].severity, "new normal" in alerts[1].message) == ("warning", True)


def test_a_change_that_keeps_growing_is_never_accepted_and_escalates_a_few_times():
    values = noise(20_000)
    values[4000:, 0] += np.linspace(0, 8, 16_000) ** 2
    alerts = replay(series(values))
    assert [alert.state for alert in alerts] == ["raised", "escalated", "escalated", "escalated"]
    assert [alert.severity for alert in alerts] == ["warning", "critical", "critical", "critical"]
    assert all(earlier.peak < later.peak for earlier, later in itertools.pairwise(alerts))


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_rest_is_no_recovery_and_a_repair_is(confirmed):
    readings = blower(30, airflow=lambda days, speed: np.where((days > 18) & (days < 26), 0.6, 1))
    engine, cut = Engine("node"), 19 * 288
    alerts = engine.feed(readings[:cut])
    if confirmed:
        answer(engine, "confirm", readings.times[cut])
    *told, cleared = after(alerts + engine.feed(readings[cut:]), 5)
    assert {(alert.id, alert.channels) for alert in told} == {(cleared.id, ("airflow",))}
    assert "airflow is low for this speed" in told[0].message
    assert (cleared.reason, 26 < day(cleared) < 26.6) == ("recovered", True)


def test_a_fault_at_one_speed_is_not_mended_by_running_at_another():
    readings = blower(28, vibration=lambda days, speed: np.where((days > 18) & (speed == 600), 2, 1))
    alerts = after(replay(readings), 5)
    assert alerts[0].channels == ("vibration",)
    assert alerts == waking(alerts)


def test_a_gross_fault_does_not_become_routine_by_coming_back_at_one_hour():
    values, starts = noise(30 * 1440), range(20 * 1440 + 500, 30 * 1440, 1440)
    for start in starts:
        values[start : start + 30] -= 4
    readings = series(values)
    assert [row(alert, readings) for alert in waking(replay(readings))] == list(starts)


def test_what_was_there_from_the_start_becomes_routine():
    values = noise(30 * 1440)
    for start in range(2000, len(values), 2150):
        values[start : start + 30] += 4
    assert not after(replay(series(values)), 8)


def test_a_machine_that_shows_its_speeds_on_its_first_day_is_left_in_peace_after_it():
    speeds = np.repeat(np.tile([1450, 1160, 870, 1160], 18), 2400)
    engine = Engine("node")
    alerts = engine.feed(series(speeds + 30 * (noise(len(speeds))[:, 0] - 20), period=1))
    assert (after(alerts, 1), engine.status()[0].incidents) == ([], ())


@pytest.mark.parametrize("later", [20, 100, 500, 5000])
@pytest.mark.parametrize(("column", "second"), [(0, 6), (0, -12), (1, 4)])
def test_a_second_gross_fault_gets_its_own_alert(later, column, second):
    values = noise(4100 + later, columns=2)
    values[4000:, 0] += 3
    values[4000 + later :, column] += second
    readings = series(values, channels=("a", "b"))
    alert = next(alert for alert in waking(replay(readings)) if row(alert, readings) == 4000 + later)
    assert (alert.severity, f"tank {'ab'[column]} " in alert.message) == ("critical", True)


def test_a_fault_beside_a_standing_one_has_its_own_end():
    values = noise(9000, columns=2)
    values[4000:, 0] += 3
    values[8000:8100, 1] += 3
    standing, raised, cleared = replay(series(values, channels=("a", "b")))
    assert (raised.id == cleared.id != standing.id, cleared.channels, cleared.reason) == (True, ("b",), "recovered")


@pytest.mark.parametrize("accepted_at", [None, 4010, 5000])
def test_a_change_of_unit_does_not_blind_a_channel(accepted_at):
    values = 50 * noise(9000)
    values[8000:8200] *= 1.2
    values[4000:] /= 1000
    readings, engine, cut = series(values), Engine("node"), accepted_at or 6000
    (changed,) = engine.feed(readings[:cut])
    if accepted_at:
        answer(engine, "new_normal", readings.times[cut])
    raised, cleared = engine.feed(readings[cut:])
    assert (8000 <= row(raised, readings) <= 8030, raised.id != changed.id, cleared.id) == (True, True, raised.id)
    assert len(engine.status()[0].incidents) == (not accepted_at)


def test_a_slow_repair_is_no_second_fault():
    values = noise(9000)
    values[4000:, 0] += 30 * np.exp(-np.maximum(np.arange(5000) - 2000, 0) / 100)
    assert story(replay(series(values))) == [("anomaly", "raised"), ("anomaly", "recovered")]


def test_a_sensor_that_was_faulty_when_first_watched_has_one_incident_at_its_repair():
    readings = blower(40, vibration=lambda days, speed: np.where(days < 16, 3, 1))
    engine, cut = Engine("node"), 18 * 288
    assert len({alert.id for alert in after(engine.feed(readings[:cut]), 5)}) == 1
    answer(engine, "new_normal", readings.times[cut])
    assert engine.feed(readings[cut:]) == []


def test_what_outlasts_a_broken_limit_is_raised_then():
    values = noise(4000)
    values[3000:3020] += 7
    values[3000:] += 3
    assert story(replay(series(values), limited(max=25))) == [
        ("limit", "raised"),
        ("limit", "recovered"),
        ("anomaly", "raised"),
    ]


def test_a_broken_limit_hides_no_other_channel():
    values = noise(4000, columns=2)
    values[3000:, 0] += 10
    values[3020:, 1] += 3
    alerts = replay(series(values, channels=("level", "other")), limited(max=25))
    assert [(alert.kind, alert.channels) for alert in alerts] == [("limit", ("level",)), ("anomaly", ("other",))]


@pytest.mark.parametrize("shift", [0.3, 5])
def test_a_snooze_only_delays_what_a_young_sensor_would_accept(shift):
    values, engine = noise(2000), Engine("node")
    values[400:] += shift
    readings = series(values)
    engine.feed(readings[:300])
    answer(engine, "snooze", readings.times[300], seconds=86_400)
    first = engine.feed(readings[300:])[0]
    assert (first.state, row(first, readings)) == ("raised", 300 + 1440)


def test_an_escalation_waits_out_a_snooze():
    values, engine = noise(3600), Engine("node")
    values[3000:] += 1
    values[3200:] += 20
    readings = series(values)
    engine.feed(readings[:3100])
    answer(engine, "snooze", readings.times[3100], seconds=400 * 60)
    (alert,) = engine.feed(readings[3100:])
    assert (alert.state, row(alert, readings)) == ("escalated", 3500)


def test_confirming_one_dismissed_incident_leaves_another_dismissed():
    values, engine = noise(24_000), Engine("node")
    for start, size in ((15_000, 3), (17_000, -3), (20_000, 3), (22_000, -3)):
        values[start : start + 40] += size
    readings = series(values)
    up, down = waking(engine.feed(readings[:18_000]))
    for action, alert in (("false_alarm", up), ("false_alarm", down), ("confirm", down)):
        answer(engine, action, readings.times[18_000], id=alert.id)
    assert [row(alert, readings) for alert in waking(engine.feed(readings[18_000:]))] == [22_000]


def test_a_dry_run_is_laid_at_the_flow_and_not_at_the_current():
    readings, _ = simulate("pump", 4000, ["dry_run@5h"], seed=2)
    assert "pump current" not in replay(readings)[0].message


def test_on_a_fast_sensor_another_channel_is_news_long_before_an_hour():
    values = noise(4000, columns=2)
    values[1500:, 0] += 7
    values[3900:, 1] += 0.6
    alerts = replay(series(values, period=0.1, channels=("a", "b")))
    assert alerts[1].message.startswith("Also: tank b ")

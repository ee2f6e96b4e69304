"""What is missing: a channel, a day's output, and sensors that stop together."""

import dataclasses

import numpy as np

from oddwatch.common.readings import ABSENT
from oddwatch.engine import Engine
from support.engine import after, answer, day, noise, replay, series, story, waking


def test_a_channel_that_stops_is_silent_until_it_is_back():
    values = noise(1000, columns=2)
    values[600:900, 1] = ABSENT
    raised, cleared = replay(series(values, channels=("top", "bottom")))
    assert (raised.kind, raised.channels, cleared.reason) == ("silent", ("bottom",), "recovered")
    assert raised.message == "tank bottom has been missing for 6 min, while the sensor's other channels go on"


def test_a_slow_channel_is_not_missing_between_its_reports_nor_after_the_sensor_s_own_gap():
    values = noise(9000, columns=2)
    values[np.arange(9000) % 100 > 0, 1] = ABSENT
    readings = series(values, channels=("quick", "slow"))
    readings.times[8010:] += 86_400
    assert [alert.channels for alert in replay(readings)] == [(), ()]


def test_a_channel_that_vanishes_in_its_incident_hides_nothing_and_goes_with_one_answer():
    values, engine = noise(5000, columns=2), Engine("node")
    values[1500:, 0] += 7
    values[1510:, 0] = ABSENT
    values[4500:4540, 1] += 2
    readings = series(values, channels=("a", "b"))
    alerts = waking(engine.feed(readings))
    assert [(alert.kind, alert.state, alert.channels) for alert in alerts] == [
        ("anomaly", "raised", ("a",)),
        ("silent", "raised", ("a",)),
        ("anomaly", "raised", ("b",)),
    ]
    answer(engine, "new_normal", readings.times[-1], id=alerts[1].id)
    assert engine.status()[0].incidents == ()


def test_a_day_s_output_that_does_not_come_is_raised_that_day():
    days, chance = np.arange(22 * 288) / 288, np.random.default_rng(0)
    sun = np.maximum(-np.cos(2 * np.pi * days), 0) * chance.uniform(0.3, 1, 22)[days.astype(int)]
    (alert,) = after(replay(series(sun * chance.uniform(900, 1000, len(days)) * (days < 20), period=300)), 8)
    assert (alert.kind, 20.25 < day(alert) < 20.75) == ("stuck", True)


def stopped(count):
    """All but the last of these sensors stop at `now`."""
    engine, readings = Engine("node"), series(noise(200), period=10)
    sensors = [dataclasses.replace(readings, sensor=f"room{i}") for i in range(count)]
    for one in sensors:
        engine.feed(one[:100])
    now, alerts = readings.times[99], []
    for step in range(20):
        alerts += engine.tick(now + 10 * step) + engine.feed(sensors[-1][100 + step : 101 + step])
    return engine, sensors, now + 200, alerts


def test_sensors_that_go_silent_together_make_one_incident_that_names_them():
    engine, sensors, now, (alert,) = stopped(15)
    assert alert.sensors == tuple(f"room{i}" for i in range(14))
    assert alert.message.endswith("and neither have room1, room2, room3, room4, room5, room6, room7, room8 and 5 more")
    assert engine.sensor_status("room3").notices == ("it went silent together with room0",)
    back = [alert for one in sensors for alert in engine.feed(one[150:151]) + engine.tick(now)]
    assert story(back) == [("silent", "recovered")]


def test_one_that_stays_away_gets_an_incident_of_its_own():
    engine, sensors, now, _ = stopped(4)
    alerts = []
    for step in range(20):
        alerts += [alert for i in (0, 1, 3) for alert in engine.feed(sensors[i][150 + step : 151 + step])]
        alerts += engine.tick(now + 10 * step)
    assert [(alert.sensor, alert.state) for alert in alerts] == [("room0", "cleared"), ("room2", "raised")]


def test_one_answer_does_for_them_all():
    engine, _, now, (alert,) = stopped(4)
    answer(engine, "false_alarm", now, sensor=alert.sensor)
    engine.forget("room3", now)
    assert engine.tick(now + 1) + engine.tick(now + 300) == []

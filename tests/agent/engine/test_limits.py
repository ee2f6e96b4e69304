"""Limits with delays and conditions, switches, and planned stops."""

import json

import msgspec
import numpy as np
import pytest

from oddwatch.decode.settings import SensorSettings, rules
from oddwatch.engine import Engine
from oddwatch.protocol.alerts import moment
from oddwatch.tables import read_tables
from support.decoding import NOW, Probe
from support.engine import START, answer, blower, noise, row, series, story, waking


def settings(**channels):
    return {"tank": msgspec.convert({"channels": channels}, SensorSettings)}


def limits(alerts):
    return [alert for alert in alerts if alert.kind == "limit"]


def live(sensors, *messages, until):
    """Each message is a second and a payload. The engine ticks each second, as on a node."""
    probe, engine, alerts, due = Probe(sensors), Engine("n", rules(sensors)), [], dict(messages)
    for second in range(until):
        if second in due:
            alerts += [
                one
                for readings in probe.send("tank", due[second], NOW + second).decoder.drain()
                for one in engine.feed(readings)
            ]
        alerts += engine.tick(NOW + second)
    return [(round(alert.time.timestamp() - NOW), alert.state, alert.message) for alert in alerts]


@pytest.mark.parametrize(("off", "on"), [(False, True), ("OFF", "ON"), ("dry", "wet"), (0, 1)])
def test_a_leak_switch_raises_and_clears_with_one_reading_each(off, on):
    messages = [(second, json.dumps({"water_leak": state})) for second, state in ((0, off), (5, on), (9, off))]
    (raised, cleared) = live(settings(water_leak={"max": 0}), *messages, until=20)
    assert (raised, cleared[:2]) == ((5, "raised", "tank water_leak is on"), (9, "cleared"))


def test_a_state_that_no_rule_names_is_not_watched():
    assert Probe().send("tank", '{"level": 2, "pump": "ON", "ok": true}').send("door", "open").values() == [
        {"level": 2}
    ]


def test_a_delay_runs_out_while_a_switch_says_nothing():
    door = [(0, "closed"), (10, "open"), (100, "closed"), (200, "open"), (400, "closed")]
    assert [one[:2] for one in live(settings(value={"max": 0, "for": "2m"}), *door, until=500)] == [
        (320, "raised"),
        (400, "cleared"),
    ]


def test_states_in_a_file_are_read_as_live_ones_are(tmp_path):
    (path := tmp_path / "tank.csv").write_text(
        "time,level,leak,mode\n2026-01-01 00:00,2,off,yes\n2026-01-01 00:01,2,ON,no\n"
    )
    (readings,) = read_tables(path, sensors=settings(leak={"max": 0}))
    assert (readings.channels, readings.values.tolist()) == (("level", "leak"), [[2, 0], [2, 1]])


def test_a_condition_keeps_a_resting_machine_quiet_and_a_rest_is_no_recovery():
    sensors = settings(airflow={"min": 100, "for": 600, "while": "speed > 0"})
    readings = blower(20, airflow=lambda days, speed: np.where((days >= 10) & (days < 15), 0.1, 1))
    raised, cleared = limits(Engine("n", rules(sensors)).feed(readings))
    assert (row(raised, readings) // 288, row(cleared, readings) // 288) == (10, 15)
    assert raised.message.endswith("below its limit of 100, and has been for 10 min, while speed > 0")


def test_a_limit_on_a_machine_that_stops_does_not_flap():
    assert 1 <= len(waking(limits(Engine("n", rules(settings(airflow={"min": 100}))).feed(blower(56))))) <= 12


def test_a_limit_that_is_broken_each_morning_is_raised_each_time():
    values = noise(5 * 1440)
    values[600::1440] = 150
    alerts = limits(Engine("n", rules(settings(level={"max": 100}))).feed(series(np.repeat(values, 2), 30)))
    assert story(alerts) == [("limit", "raised"), ("limit", "recovered")] * 5


@pytest.mark.parametrize(
    ("channel", "words"),
    [
        ({"for": "2m"}, "belong to a limit"),
        ({"min": 1, "for": "soon"}, "no length of time"),
        ({"min": 1, "while": "speed > fast"}, "write the condition"),
        ({"min": 1, "while": "speed != 0"}, "write the condition"),
    ],
)
def test_a_wrong_rule_is_refused(channel, words):
    with pytest.raises(msgspec.ValidationError, match=words):
        settings(flow=channel)


@pytest.mark.parametrize(
    ("payload", "low"),
    [
        ({"battery": 9, "linkquality": 80}, True),
        ({"battery": 60, "linkquality": 80}, False),
        ({"battery_low": True}, True),
        ({"battery_ok": 0}, True),
        ({"battery": 3}, False),
    ],
)
def test_a_low_battery_is_a_notice(payload, low):
    probe, engine = Probe().send("tank", json.dumps({"level": 2} | payload)), Engine("n")
    engine.notices = probe.decoder.notices
    assert engine.feed(probe.decoder.drain()[0]) == []
    assert engine.status()[0].notices == ("its battery is low",) * low


def test_nothing_is_judged_or_learned_in_a_planned_stop_but_hard_limits():
    values = noise(12 * 1440)
    values[3 * 1440 : 8 * 1440], values[5 * 1440], values[10 * 1440 :] = 5, 150, 5
    readings = series(values)
    readings = readings[(readings.times < START + 6 * 86_400) | (readings.times > START + 7 * 86_400)]
    engine = Engine("n", rules(settings(level={"max": 100})))
    engine.feed(readings[:1440])
    answer(engine, "snooze", START + 86_400, start=moment(START + 3 * 86_400), seconds=5 * 86_400)
    assert "a stop is planned from" in engine.status()[0].notices[0]
    restarted = Engine("n", engine.rules)
    restarted.restore("tank", engine.snapshot("tank"))
    alerts = restarted.feed(readings[1440:])
    assert [(alert.kind, (alert.time.timestamp() - START) // 86_400) for alert in waking(alerts)] == [
        ("limit", 5),
        ("anomaly", 10),
    ]

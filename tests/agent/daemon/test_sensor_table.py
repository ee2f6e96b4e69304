import numpy as np

from oddwatch.common.readings import Readings
from oddwatch.config.settings import Config
from oddwatch.daemon.sensor_table import ESTABLISHED, SensorTable
from oddwatch.decode.settings import SensorSettings


def table_for(**settings):
    table = SensorTable(Config(**settings), evict=lambda sensor: table.remove(sensor))
    return table


def send(table, sensor, count=1, channels=("a",)):
    return table.admit(Readings(sensor, channels, np.zeros(count), np.zeros((count, len(channels)))))


def test_no_newcomer_displaces_an_established_sensor_however_loud():
    table = table_for(max_sensors=3)
    send(table, "freezer", ESTABLISHED)
    for number in range(1000):
        send(table, f"car {number}", 1 + number)
    assert len(table.sensors) == 3
    assert "freezer" in table.sensors


def test_a_steady_newcomer_gets_into_a_table_full_of_passing_sensors():
    table = table_for(max_sensors=10)
    for number in range(100):
        send(table, f"car {number}", 3)
    assert [send(table, "boiler") is not None for _ in range(8)] == [False] * 6 + [True] * 2


def test_too_many_equal_sensors_do_not_take_turns():
    table = table_for(max_sensors=2)
    for _ in range(500):
        assert [send(table, sensor) is not None for sensor in "abc"] == [True, True, False]


def test_a_sensor_that_the_config_names_gets_in_at_once():
    table = table_for(max_sensors=1, sensors={"freezer": SensorSettings()})
    send(table, "car", 50)
    assert send(table, "freezer") is not None


def test_without_room_for_a_new_channel_the_old_ones_go_on():
    table = table_for(max_channels=2)
    send(table, "pump", channels=("a", "b"))
    assert send(table, "pump", channels=("b", "c")).channels == ("a", "b")
    assert table.channels == 2


def test_only_unnamed_sensors_that_could_have_been_heard_are_gone():
    table = table_for(forget_after_days=1, sensors={"named": SensorSettings()})
    for sensor in ("named", "gone", "behind a dead broker", "alive"):
        send(table, sensor)
    table.age += 90_000
    table.excuse(["behind a dead broker"], 90_000)
    send(table, "alive")
    assert table.gone() == ["gone"]

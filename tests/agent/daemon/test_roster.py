import numpy as np

from oddwatch.common.readings import Readings
from oddwatch.config.settings import Config
from oddwatch.daemon.roster import ESTABLISHED, Roster
from oddwatch.decode.settings import SensorSettings


def roster_for(**settings):
    roster = Roster(Config(**settings), evict=lambda sensor: roster.remove(sensor))
    return roster


def send(roster, sensor, count=1, channels=("a",)):
    return roster.admit(Readings(sensor, channels, np.zeros(count), np.zeros((count, len(channels)))))


def test_no_stranger_displaces_an_established_sensor_however_loud():
    roster = roster_for(max_sensors=3)
    send(roster, "freezer", ESTABLISHED)
    for number in range(1000):
        send(roster, f"car {number}", 1 + number)
    assert len(roster.places) == 3
    assert "freezer" in roster.places


def test_a_steady_newcomer_gets_into_a_table_full_of_strangers():
    roster = roster_for(max_sensors=10)
    for number in range(100):
        send(roster, f"car {number}", 3)
    assert [send(roster, "boiler") is not None for _ in range(8)] == [False] * 6 + [True] * 2


def test_too_many_equal_sensors_do_not_take_turns():
    roster = roster_for(max_sensors=2)
    for _ in range(500):
        assert [send(roster, sensor) is not None for sensor in "abc"] == [True, True, False]


def test_a_sensor_that_the_config_names_gets_in_at_once():
    roster = roster_for(max_sensors=1, sensors={"freezer": SensorSettings()})
    send(roster, "car", 50)
    assert send(roster, "freezer") is not None


def test_without_room_for_a_new_channel_the_old_ones_go_on():
    roster = roster_for(max_channels=2)
    send(roster, "pump", channels=("a", "b"))
    assert send(roster, "pump", channels=("b", "c")).channels == ("a", "b")
    assert roster.channels == 2


def test_only_unnamed_sensors_that_could_have_been_heard_are_gone():
    roster = roster_for(forget_after_days=1, sensors={"named": SensorSettings()})
    for sensor in ("named", "gone", "behind a dead broker", "alive"):
        send(roster, sensor)
    roster.age += 90_000
    roster.excuse(["behind a dead broker"], 90_000)
    send(roster, "alive")
    assert roster.gone() == ["gone"]

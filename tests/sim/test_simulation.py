import numpy as np
import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import FAILED
from oddwatch_sim.machines import MACHINES
from oddwatch_sim.script import Event, parse_event
from oddwatch_sim.simulation import START, Simulation, simulate

EFFECTS = [(machine, name) for machine in MACHINES for name in MACHINES[machine].effects]


@pytest.mark.parametrize("machine", MACHINES)
def test_the_seed_alone_decides_the_readings(machine):
    first, again, other = (simulate(machine, 200, seed=seed)[0].values for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(("machine", "name"), EFFECTS)
def test_an_event_shows_in_the_channels_that_its_truth_names_and_not_before(machine, name):
    period = MACHINES[machine].period
    healthy, _ = simulate(machine, 1600)
    changed, (truth,) = simulate(machine, 1600, [Event(name, 1000 * period, 300 * period)])

    assert (truth.start.timestamp(), truth.end.timestamp()) == (changed.times[1000], changed.times[1300])
    assert np.array_equal(changed.values[:1000], healthy.values[:1000])
    for channel in truth.channels:
        column = changed.channels.index(channel)
        difference = np.abs(changed.values[1200:1300, column] - healthy.values[1200:1300, column])
        assert difference.mean() > 3 * MACHINES[machine].channels[channel].noise, channel


@pytest.mark.parametrize("period", [10, 60, 600])
def test_the_thermostat_holds_a_healthy_cold_room_at_any_reporting_period(period):
    temperature = simulate("cold_room", 2 * 86_400 // period, period=period)[0].values[:, 0]
    assert 2 < temperature.min() < 2.8
    assert 4.2 < temperature.max() < 5


def test_the_cold_room_recovers_after_its_door_is_shut():
    temperature = simulate("cold_room", 900, ["door_open@10h+40m"])[0].values[:, 0]
    assert temperature[640] > 10
    assert temperature[760:].max() < 5


def test_drift_builds_up_slowly_stays_and_is_no_fault():
    readings, (truth,) = simulate("cold_room", 4 * 1440, ["drift@1d+2d"])
    days = readings.values[:, 0].reshape(4, 1440).mean(axis=1)
    assert days - days[0] == pytest.approx([0, 0.3, 0.9, 1.2], abs=0.1)
    assert not truth.is_fault


def test_sensor_faults_touch_only_their_channel_and_time():
    script = ["stuck:speed@10s+10s", "failed_read@30s+5s", "offset:current@40s+5s", "silent@50s+5s"]
    healthy, _ = simulate("motor", 60)
    broken, truth = simulate("motor", 60, script)

    expected = healthy.values.copy()
    expected[10:20, 1] = expected[9, 1]
    expected[30:35, 0] = FAILED
    expected[40:45, 2] += 4
    assert broken.values == pytest.approx(np.delete(expected, slice(50, 55), axis=0))
    assert list(broken.times[49:51] - START) == [49, 55]
    assert [each.channels for each in truth] == [("speed",), ("vibration",), ("current",), ()]


def test_an_event_begun_and_ended_by_hand_equals_the_scripted_one():
    simulation = Simulation("pump")
    simulation.record(10)
    simulation.begin("blockage")
    simulation.record(10)
    simulation.end("blockage")
    scripted, truth = simulate("pump", 30, ["blockage@50s+50s"])
    assert np.array_equal(simulation.record(10).values, scripted.values[20:])
    assert simulation.truth() == truth


def test_a_script_line_gives_channel_start_length_and_size():
    assert parse_event("offset:flow@1.5h+20mx0.5") == Event("offset", 5400, 1200, "flow", 0.5)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("blockage", "door_open@12h"),
        ("blockage@soon", "90s, 20m"),
        ("door_open@1h", "Choose from blockage"),
        ("stuck:speed@1h", "It has flow"),
        ("drift@1h", "drift@1d"),
    ],
)
def test_a_mistake_in_a_script_gets_advice(line, advice):
    with pytest.raises(OddwatchError, match=advice):
        Simulation("pump", [line])

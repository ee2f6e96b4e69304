"""The agent on a state folder that another run left, whole or damaged."""

import contextlib
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.config.settings import Config
from oddwatch.daemon.agent import open_agent
from oddwatch.decode.settings import ChannelSettings, SensorSettings
from oddwatch.store.database import FORMAT

LIMITED = {"tank": SensorSettings(channels={"level": ChannelSettings(max=100)})}


def levels(sensor, start, count, level=20.0):
    values = np.random.default_rng(start).normal(level, 0.1, (count, 1))
    return Readings(sensor, ("level",), 1.7e9 + np.arange(start, start + count, dtype=float), values)


def opened(state):
    return open_agent(Config(node="pi", state=state, sensors=LIMITED))


def crash(agent, folder):
    """What a power cut would leave of the state folder now."""
    return shutil.copytree(agent.store.folder, folder)


def test_catching_up_from_history_gives_exactly_the_learning_that_was_lost(tmp_path):
    with opened(tmp_path / "state") as agent:
        agent.take([levels("a", 0, 300), levels("b", 0, 300), levels("forgotten", 0, 300)])
        agent.save(["a"])
        agent.forget("forgotten")
        agent.take([levels("a", 300, 100), levels("b", 300, 100)])
        agent.history.add(levels("b", 50, 3))  # late
        agent.take([levels("b", 400, 10)])
        agent.save()
        learned = {sensor: agent.engine.snapshot(sensor) for sensor in agent.engine.sensors}
        crash(agent, tmp_path / "crashed")
    with opened(tmp_path / "crashed") as agent:
        assert {sensor: agent.engine.snapshot(sensor) for sensor in agent.engine.sensors} == learned


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_state_folder_of_each_format_opens_with_its_learning_incident_and_outbox(tmp_path, version):
    stored = Path(__file__).parents[2] / f"stored/state-{version}"
    with opened(shutil.copytree(stored, tmp_path / "state")) as agent:
        assert {status.sensor: status.readings for status in agent.engine.status()} == {"tank": 410, "well": 300}
        (incident,) = agent.engine.sensor_status("tank").incidents
        assert (list(agent.open_incidents), len(agent.to_broker.queue.waiting)) == ([incident.id], 1)
        agent.take([levels("tank", 410, 400)])
        assert (agent.open_incidents, len(agent.to_broker.queue.waiting)) == ({}, 2)


def test_settings_that_failed_to_start_are_not_remembered_for_local_commands(tmp_path):
    with pytest.raises(OddwatchError, match="trusted key"), open_agent(Config(state=tmp_path, trust=("typo",))):
        pass
    with open_agent(Config(state=tmp_path), for_command=True) as agent:
        assert agent.config.trust == ()


def test_a_limit_on_a_channel_that_never_comes_is_a_problem(tmp_path):
    with opened(tmp_path) as agent:
        agent.take([Readings("tank", ("depth",), np.arange(30.0), np.zeros((30, 1)))])
        assert "channel level is not among those of tank: depth" in agent.status().problems[0]


def test_a_sweep_spares_a_restart_from_catching_up(tmp_path):
    with opened(tmp_path / "state") as agent:
        agent.take([levels("a", 0, 300)])
        agent.checkpoints.sweep_if_due(channels=1)
        agent.store.commit()
        assert agent.store.checkpointed() == []
        agent.checkpoints.values = 10**6
        agent.checkpoints.sweep_if_due(channels=1)
        agent.store.commit()
        crash(agent, tmp_path / "crashed")
    with opened(tmp_path / "crashed") as agent:
        assert (agent.engine.sensor_status("a").readings, agent.checkpoints.values) == (300, 0)


def test_an_engine_failure_on_one_sensor_is_counted_and_spares_the_others(tmp_path):
    broken = Readings("broken", ("a", "b"), np.zeros(2), np.full((2, 2), "text"))
    with opened(tmp_path / "state") as agent:
        agent.history.add = lambda readings: None
        agent.take([broken, levels("tank", 0, 5, level=150)])
        assert (agent.status().dropped, agent.status().incidents) == (1, 1)


@pytest.mark.parametrize("rounds", [20, pytest.param(1500, marks=pytest.mark.soak)])
def test_whatever_bytes_of_the_database_rot_the_agent_starts_and_alerts(tmp_path, rounds):
    with opened(tmp_path / "whole") as agent:
        agent.take([levels("a", 0, 300), levels("tank", 0, 5, level=150)])
    whole = (tmp_path / "whole/state.db").read_bytes()
    used = [place for place, byte in enumerate(whole) if byte and (place < 8 * 4096 or place % 4096 < 8)]
    for seed in range(rounds):
        chance, rotten, state = random.Random(seed), bytearray(whole), tmp_path / "rotten"
        for place in chance.sample(used, chance.choice([1, 3, 30])):
            rotten[place] = chance.randrange(256)
        state.mkdir()
        (state / "state.db").write_bytes(rotten)
        refusal = pytest.raises(OddwatchError, match="newer") if rotten[60:64] > whole[60:64] else None
        with refusal or contextlib.nullcontext(), opened(state) as agent:
            agent.take([levels("tank", 5, 60), levels("tank", 65, 5, level=150)])
            assert agent.store.commit(), (seed, agent.store.problem)
            json.loads(agent.report())
            assert any(alert.sensor == "tank" for alert in agent.open_incidents.values()), seed
        shutil.rmtree(state)

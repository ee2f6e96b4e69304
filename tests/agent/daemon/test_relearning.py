"""Learning that is damaged, or no longer fits, is learned again from history. Facts stay."""

import contextlib
import shutil
import sqlite3
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from oddwatch.common.readings import Readings
from oddwatch.config.settings import Config
from oddwatch.daemon.agent import open_agent
from oddwatch.engine.snapshot import Learned
from oddwatch.store.database import FORMAT

STORED = Path(__file__).parents[2] / "stored"


def levels(sensor, start, count, level=20.0):
    values = np.random.default_rng(start).normal(level, 0.1, (count, 1)).round(2)
    return Readings(sensor, ("level",), 1.7e9 + np.arange(start, start + count, dtype=float), values)


def opened(state):
    return open_agent(Config(node="pi", state=state))


def relearn(agent):
    while agent.relearner:
        agent.relearn()


def spoil(state, change):
    with contextlib.closing(sqlite3.connect(state / "state.db")) as database, database:
        for sensor, body in database.execute("SELECT sensor, body FROM checkpoints").fetchall():
            database.execute("UPDATE checkpoints SET body = ? WHERE sensor = ?", (change(body), sensor))


def cut_short(body):
    return body[:100]


def older(part):
    def change(body):
        learned = msgspec.msgpack.decode(zlib.decompress(body), type=Learned)
        (learned.parts[part] if part else learned).version = 0
        return zlib.compress(msgspec.msgpack.encode(learned))

    return change


def bars(agent, sensor):
    learning = agent.engine._sensors[sensor].learning
    learning.recalibrate(0)
    return learning.channels["views"]["bar"]


CASES = [(version, None) for version in range(1, FORMAT + 1)] + [(FORMAT, cut_short), (FORMAT, older("level"))]


@pytest.mark.parametrize(("version", "change"), CASES)
def test_incidents_snoozes_and_verdicts_go_on(tmp_path, version, change):
    state = shutil.copytree(STORED / f"verdicts-{version}", tmp_path / "state")
    if change:
        spoil(state, change)
    with opened(state) as agent:
        (confirmed,) = agent.engine.sensor_status("confirmed").incidents
        assert change or {status.readings for status in agent.engine.status()} == {3300}
        relearn(agent)
        assert {status.readings for status in agent.engine.status()} == {3300}
        assert agent.engine.sensor_status("snoozed").snoozed_until.timestamp() == 1.7e9 + 6900
        sent = len(agent.to_broker.queue.waiting)
        agent.take([levels("snoozed", 3300, 40, 17), levels("dismissed", 3300, 600), levels("dismissed", 3900, 30, 23)])
        agent.take([levels("confirmed", 3300, 20_000, 23)])
        assert (list(agent.open_incidents), len(agent.to_broker.queue.waiting)) == ([confirmed.id], sent)
        agent.take([levels("confirmed", 23_300, 2000), levels("dismissed", 3930, 10, 17)])
        assert [alert.sensor for alert in agent.open_incidents.values()] == ["dismissed"]


@pytest.mark.parametrize("change", [cut_short, older(None), older("level"), older("oesnn")])
def test_what_is_learned_again_is_what_was_lost_and_raises_no_old_alert(tmp_path, change):
    with opened(tmp_path / "whole") as agent:
        agent.take([levels("tank", 0, 3000), levels("tank", 3000, 20, 25), levels("tank", 3020, 2000)])
    shutil.copytree(tmp_path / "whole", tmp_path / "spoilt")
    spoil(tmp_path / "spoilt", change)
    with opened(tmp_path / "whole") as whole, opened(tmp_path / "spoilt") as agent:
        assert "learned again" in agent.engine.sensor_status("tank").notices[0]
        for one in (whole, agent):
            one.take([levels("tank", 5020, 50)])  # it goes on working meanwhile
        relearn(agent)
        assert np.allclose(bars(agent, "tank"), bars(whole, "tank"))
        assert (agent.engine.sensor_status("tank").notices, len(agent.to_broker.queue.waiting)) == (
            (),
            len(whole.to_broker.queue.waiting),
        )


def test_a_stop_before_it_is_done_is_made_up_at_the_next_start(tmp_path):
    with opened(tmp_path) as agent:
        agent.take([levels("tank", 0, 3000)])
    spoil(tmp_path, cut_short)
    with opened(tmp_path) as agent:
        agent.take([levels("tank", 3000, 10)])
    with opened(tmp_path) as agent:
        relearn(agent)
        assert agent.engine.sensor_status("tank").readings == 3010


def test_history_from_before_a_sensor_was_forgotten_is_not_learned_again(tmp_path):
    with opened(tmp_path) as agent:
        agent.take([levels("tank", 0, 3000, 50)])
        agent.forget("tank")
        agent.take([levels("tank", 3000, 500)])
    spoil(tmp_path, cut_short)
    with opened(tmp_path) as agent:
        relearn(agent)
        assert agent.engine.sensor_status("tank").readings == 500


def test_a_damaged_checkpoint_of_format_1_is_learned_again(tmp_path):
    state = shutil.copytree(STORED / "state-1", tmp_path / "state")
    spoil(state, cut_short)
    with opened(state) as agent:
        relearn(agent)
        assert agent.engine.sensor_status("tank").readings == 410
        assert [alert.sensor for alert in agent.open_incidents.values()] == ["tank"]

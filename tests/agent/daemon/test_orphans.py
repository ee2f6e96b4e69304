"""A change of the config leaves no incident that cannot end, and a sensor that it names is expected."""

import numpy as np
import pytest

from oddwatch.common.readings import Readings
from oddwatch.config.settings import Config
from oddwatch.daemon.agent import open_agent
from oddwatch.decode.settings import ChannelSettings, SensorSettings
from oddwatch.publish.sensor_state import SensorStates

LIMITED = {"channels": {"level": ChannelSettings(max=8)}}


def opened(state, **sensors):
    return open_agent(
        Config(node="pi", state=state, sensors={name: SensorSettings(**one) for name, one in sensors.items()})
    )


def levels(count, level, start=0):
    return Readings(
        "tank", ("level",), 1.7e9 + np.arange(start, start + count, dtype=float), np.full((count, 1), level)
    )


@pytest.mark.parametrize(
    ("before", "later", "expected"),
    [
        (LIMITED, {"tank": {}}, True),
        (LIMITED, {"tank": {"channels": {"level": ChannelSettings(watch=False)}}}, True),
        (LIMITED, {"tank": {"watch": False}}, False),
        (LIMITED, {"cistern": {"origins": "tank", **LIMITED}}, False),
        ({"origins": "p/1", **LIMITED}, {"cistern": {"origins": "p/1", **LIMITED}}, False),
    ],
)
def test_what_the_config_orphans_is_closed_and_its_learning_kept(tmp_path, before, later, expected):
    with opened(tmp_path, tank=before) as agent:
        agent.take([levels(50, 5.0), levels(3, 12.0, 50)])
        assert len(agent.open_incidents) == 1
    with opened(tmp_path, **later) as agent:
        assert (agent.open_incidents, agent.engine.sensor_status("tank").readings) == ({}, 53)
        assert len(agent.engine.tick(agent.now()) + agent.engine.tick(agent.now() + 3000)) == expected


def test_the_same_config_closes_nothing(tmp_path):
    with opened(tmp_path, tank=LIMITED) as agent:
        agent.take([levels(3, 12.0)])
    with opened(tmp_path, tank=LIMITED) as agent:
        assert len(agent.open_incidents) == 1


def test_a_sensor_of_the_config_that_is_never_heard_is_silent_until_it_is(tmp_path):
    sensors = {"tank": {"silent_after": 5}, "well": {}, "off": {"watch": False}}
    with opened(tmp_path, **sensors) as agent:
        agent.expect_sensors(4)
        assert agent.engine.tick(agent.now()) == []
        agent.expect_sensors(6)
        agent.save(alerts=agent.engine.tick(agent.now()))
        (alert,) = agent.open_incidents.values()
        assert (alert.kind, alert.message.startswith("tank is in the config, but has not been heard in 6 s")) == (
            "silent",
            True,
        )
    with opened(tmp_path, **sensors) as agent:
        assert list(agent.open_incidents) == [alert.id]
        agent.take([levels(1, 5.0)])
        assert agent.open_incidents == {}
        agent.expect_sensors(3601)
        assert [alert.sensor for alert in agent.engine.tick(agent.now())] == ["well"]


def test_a_renamed_node_takes_its_incidents_along_and_deletes_its_old_states(tmp_path):
    with opened(tmp_path, tank=LIMITED) as agent:
        agent.take([levels(3, 12.0)])
    sent = {}
    with open_agent(Config(node="cellar", state=tmp_path, sensors={"tank": SensorSettings(**LIMITED)})) as agent:
        agent.publish = lambda topic, payload, **_: sent.update({topic: payload}) or True
        states = SensorStates(agent)
        states.start()
        states.poll()
        assert sent["oddwatch/pi/sensors/tank"] == b""
        assert [alert.node for alert in agent.engine.sensor_status("tank").incidents] == ["cellar"]

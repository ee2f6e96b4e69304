import json

from oddwatch.config.settings import BrokerConfig
from oddwatch_sim.sparkplug import SparkplugLink
from support import node
from support.rigged import RiggedAgent


def test_births_aliases_a_restart_of_either_side_and_a_death(tmp_path, broker, subscriber, new_log, supervised):
    edge, sent = SparkplugLink(BrokerConfig(url=broker.url), "plant", "edge1", "pump"), iter(range(10**6))
    options = {"node": "pi", "state": tmp_path / "state", "constants": {"engine.sensor.RECONNECT": 1.0}}
    agent = supervised(RiggedAgent(new_log("agent"), "--broker", broker.url, "--topic", "spBv1.0/#", **options), False)

    def until_heard():
        def readings():
            edge.send(json.dumps({"flow": 20 + next(sent) % 7 / 10, "pressure": 4.0}).encode())
            return (node.report(agent) or {"by_name": {}})["by_name"].get(edge.sensor, {"readings": 0})["readings"]

        node.wait_for_report(agent)
        before = readings()
        agent.wait_until(lambda: readings() > before + 5, "more readings")

    edge.send(b'{"flow": 20, "pressure": 4}')  # its births come before anyone listens
    agent.start()
    until_heard()
    edge.unplug()
    edge.plug()  # with other aliases
    until_heard()
    agent.restart()
    until_heard()
    edge.unplug()
    agent.wait_for_output(f"{edge.sensor} has sent nothing")
    agent.stop()
    for readings in node.history(agent):
        flow, pressure = readings.with_channels(("flow", "pressure")).values.T
        assert (flow >= 20).all() and (pressure == 4).all()

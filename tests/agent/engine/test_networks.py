"""The engine with a bundle's networks."""

import dataclasses

import pytest

from oddwatch.common.readings import ABSENT
from oddwatch.engine import DETECTORS, Engine, Tuning
from oddwatch_sim.simulation import simulate
from support.fleet import stored_pump


def engine(**gains):
    return Engine("node", trained={"pump": dataclasses.replace(stored_pump(), tuning=Tuning(gains=gains))})


def only(name):
    return dict.fromkeys(set(DETECTORS) - {name}, 0.0)


@pytest.fixture(scope="module")
def blocked():
    return simulate("pump", 1500, ["blockage@1h+10m"], seed=3)[0]


@pytest.mark.parametrize("network", ["vae4as", "cheb_ma"])
def test_each_network_alone_raises_and_clears_a_fault(blocked, network):
    alerts = engine(**only(network)).feed(blocked)
    assert [alert.state for alert in alerts if alert.state != "escalated"] == ["raised", "cleared"]
    assert list(alerts[0].evidence) == [network]


def test_neither_batching_nor_a_restart_changes_an_alert(blocked):
    running, alerts = engine(), []
    for start in range(0, len(blocked), 97):
        alerts += running.feed(blocked[start : start + 97])
        snapshot, running = running.snapshot("pump"), engine()
        running.restore("pump", snapshot)
    assert alerts == engine().feed(blocked) != []


def test_a_network_that_stops_scoring_does_not_hold_an_incident_open():
    readings, _ = simulate("pump", 1500, ["offset:flow@1h+10m"], seed=3)
    readings.values[800:, 2] = ABSENT
    raised, *_, cleared = engine(**only("vae4as")).feed(readings)
    assert (raised.channels, cleared.state) == (("flow",), "cleared")


def test_removing_the_models_keeps_the_open_incident(blocked):
    running = engine()
    raised, *_ = running.feed(blocked[:780])
    running.install({})
    (cleared,) = running.feed(blocked[780:])
    assert (cleared.id, cleared.reason) == (raised.id, "recovered")
    assert "vae4as" not in running.status()[0].detectors

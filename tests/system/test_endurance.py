"""Kills at random moments, and very long runs."""

import itertools
import random
import threading
import time

import numpy as np
import psutil
import pytest

from support import node
from support.waiting import wait_for

TANKS = [f"tank/{number}" for number in range(4)]


@pytest.mark.parametrize("kills", [3, pytest.param(200, marks=pytest.mark.soak)])
def test_no_kill_loses_an_alert_repeats_an_incident_or_leaves_one_open(
    tmp_path, broker, subscriber, start_agent, kills
):
    """Each tank overflows again and again, to a level that numbers the overflow."""
    config = node.write_config(tmp_path, *TANKS, settings="sensitivity = 0.001")
    agent = start_agent("--broker", broker.url, "--topic", "tank/#", "-c", config)
    done = threading.Event()

    def keep_overflowing():
        for overflow in itertools.count(1000):
            for level in [overflow] * 10 + [20] * node.RECOVERY:
                for tank in TANKS:
                    subscriber.publish(tank, node.reading(level), qos=0, wait=False)
                if done.wait(0.002):
                    return

    load = threading.Thread(target=keep_overflowing)
    load.start()
    chance = random.Random(0)
    try:
        for _ in range(kills):
            if chance.random() < 0.8:  # the rest die somewhere in starting
                agent.wait_for_output("is watching")
            time.sleep(chance.uniform(0, 1.5))
            assert agent.running
            agent.kill()
            assert "Traceback" not in agent.output
            agent.start()
    finally:
        done.set()
        load.join()
    agent.wait_for_output("is watching")
    for tank in TANKS:
        node.publish(subscriber, tank, node.RECOVERY)
    node.wait_for_report(agent, lambda report: not report["incidents"] and not report["outbox"])
    assert agent.stop() == 0

    assert not list(agent.state.glob("damaged*"))
    stored = node.alerts(agent)
    wait_for(lambda: node.distinct(subscriber.alerts()) == stored, "every stored alert, in order, and no other")
    print(f"{kills} kills, {len(stored)} alerts, {len(subscriber.alerts()) - len(stored)} delivered twice")
    for tank in TANKS:
        alerts = [alert for alert in stored if alert["sensor"] == tank and alert["state"] != "escalated"]
        raised, cleared = alerts[::2], alerts[1::2]
        assert {(alert["state"], alert["kind"]) for alert in raised} == {("raised", "limit")}
        assert [(alert["id"], "cleared", "recovered") for alert in raised] == [
            (alert["id"], alert["state"], alert.get("reason")) for alert in cleared
        ]
        assert len({round(alert["value"]) for alert in raised}) == len({alert["id"] for alert in raised}) == len(raised)


@pytest.mark.soak
def test_history_on_disk_is_never_more_than_a_minute_behind(start_rigged, port):
    agent = start_rigged("--serial", port.path)
    port.wait_for_reader()
    agent.do("ahead['both'] += 3600")  # past the first minutes, in which it writes more often
    lags = []
    for second in range(150):
        node.write(port, 1)
        time.sleep(1)
        lags.append(second + 1 - node.recorded(agent))
    assert 50 < max(lags) <= 60


@pytest.mark.soak
def test_fifty_million_readings_leave_memory_flat_and_the_store_under_its_cap(tmp_path, start_agent, port):
    agent = start_agent("--serial", port.path, "-c", node.write_config(tmp_path, top="disk_mb = 20"))
    port.wait_for_reader()
    block = b"".join(b"%.2f\n" % value for value in np.random.default_rng(0).normal(20, 1, 1_000_000))
    memory, disk = [], []
    for _ in range(50):
        port.send_noise(block)
        memory.append(psutil.Process(agent.pid).memory_info().rss)
        disk.append((agent.state / "state.db").stat().st_size)
    report = node.wait_for_report(agent, lambda report: report["readings"] >= 50_000_000 - 5)
    print(f"memory {max(memory[:10]) / 1e6:.0f} MB, then {max(memory[10:]) / 1e6:.0f}; store {max(disk) / 1e6:.1f} MB")
    assert report["dropped"] <= 1
    assert max(memory[10:]) < max(memory[:10]) + 5e6
    assert 15e6 < max(disk) <= 20e6

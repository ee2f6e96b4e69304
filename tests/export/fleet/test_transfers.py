"""What pulls and pushes survive, against light nodes on a real broker."""

import threading
import time
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.config.settings import BrokerConfig
from oddwatch.mqtt.link import Message
from oddwatch.protocol import control
from oddwatch.protocol.control import Offer, Order, Part
from oddwatch.updates import installer
from oddwatch.updates.signing import order_id, sign
from oddwatch_export.executor import Cancelled
from oddwatch_export.fleet.conversation import Controller
from oddwatch_export.fleet.pull import pull
from oddwatch_export.fleet.push import Parcel, push
from oddwatch_export.fleet.view import Fleet
from oddwatch_sim.simulation import simulate
from support.fleet import PUMP, alert, bulky, tuned
from support.light_node import KEY, LightNode
from support.waiting import PATIENCE

HISTORY, _ = simulate("pump", 2000, sensor=PUMP, seed=2)


def noise(rows):
    return Readings("noise", tuple("abcdefgh"), np.arange(float(rows)), np.random.default_rng(0).random((rows, 8)))


def test_a_pull_that_is_cut_off_goes_on_and_a_lost_part_is_asked_for_again(server, start_node, workspace):
    history, cancel = noise(50_000), threading.Event()
    node = start_node("pi", history)
    with pytest.raises(Cancelled):
        pull(server.controller, workspace, "pi", lambda *_: cancel.set(), cancel)
    first = workspace.sensors("pi")["noise"].readings
    assert 0 < first < len(history)
    node.lose = [False, False, True]
    assert pull(server.controller, workspace, "pi").readings == len(history) - first
    assert not node.lose
    np.testing.assert_array_equal(workspace.history("pi", "noise").values, history.values)


def test_a_slow_link_is_not_taken_for_a_lossy_one(server, start_node, workspace, monkeypatch):
    node, parts, content = start_node("pi", HISTORY[:10]), [], bulky(700_000)
    take = node.orders.on_part
    monkeypatch.setattr(node.orders, "on_part", lambda part: (time.sleep(0.05), parts.append(part.offset), take(part)))
    monkeypatch.setattr(installer, "try_in_child", lambda *_: None)
    monkeypatch.setattr("oddwatch_export.fleet.push.PAUSE", 0.01)
    push(server.controller, workspace, "pi", Parcel(content))
    assert parts == list(range(0, len(content), control.PART))


def test_an_order_repeated_to_a_busy_node_is_not_reported_as_refused(start_node):
    orders = start_node("pi").orders
    first = sign(KEY, Order("pi", orders.verifier.counter, Offer(100, "00" * 32)))
    orders.on_order(first)
    orders.on_order(first)
    assert orders.refused is None
    orders.on_order(sign(KEY, Order("pi", orders.verifier.counter, Offer(200, "00" * 32))))
    orders.on_order(first)
    assert "old order" in orders.refused


def test_a_broker_with_too_low_a_size_limit_is_named(make_broker, cleanup, workspace, tmp_path):
    url = make_broker("message_size_limit 20000").url
    cleanup.enter_context(LightNode(url, "pi", KEY, tmp_path / "pi", [noise(5000)]))
    controller = Controller(cleanup.enter_context(Fleet(BrokerConfig(url=url))), KEY, 5.0)
    with pytest.raises(OddwatchError, match="passes messages of 64 KB"):
        push(controller, workspace, "pi", Parcel(bulky(100_000)))


def test_the_documented_acl_lets_the_loop_work(make_broker, cleanup, workspace, tmp_path):
    manual = (Path(__file__).parents[3] / "docs/fleet.md").read_text()
    (tmp_path / "acl").write_text(manual[manual.index("user workstation") :].partition("```")[0])
    url = make_broker(f"acl_file {tmp_path / 'acl'}").url
    cleanup.enter_context(LightNode(url.replace("//", "//cellar-pi@"), "cellar-pi", KEY, tmp_path / "pi", [HISTORY]))

    def controller(user):
        fleet = cleanup.enter_context(Fleet(BrokerConfig(url=url, username=user)))
        return Controller(fleet, KEY, PATIENCE if user == "workstation" else 0.5)

    assert pull(controller("workstation"), workspace, "cellar-pi").readings == len(HISTORY)
    assert push(controller("workstation"), workspace, "cellar-pi", Parcel(tuned()))
    with pytest.raises(OddwatchError, match="ACL"):
        pull(controller("dashboard"), workspace, "cellar-pi")


def test_a_damaged_record_is_skipped_and_a_new_state_folder_ends_old_incidents(server, start_node, workspace):
    node = start_node("pi", HISTORY[:100])
    for log in ("history", "alerts", "feedback"):
        node.store.append(log, b"\xff garbage")
    node.store.append("alerts", msgspec.json.encode(alert("a", sensor=PUMP)))
    node.record(HISTORY[100:200])
    assert pull(server.controller, workspace, "pi").readings == 200
    assert workspace.incidents("pi", PUMP)[0].open
    node.begin_again(HISTORY[200:250])
    assert pull(server.controller, workspace, "pi").readings == 50
    assert workspace.incidents("pi", PUMP)[0].end == HISTORY.times[199]


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: st.dictionaries(st.sampled_from(["online", "node", "requests", "bundle", "sensor"]), inner),
).map(msgspec.json.encode)


def test_garbage_on_any_control_topic_harms_neither_side(server, start_node):
    node, fleet = start_node("pi", HISTORY[:10]), server.controller.fleet
    offer = sign(KEY, Order("pi", node.orders.verifier.counter, Offer(100, "00" * 32)))
    node.orders.on_order(offer)

    @given(st.binary(max_size=40) | JSON | st.sampled_from([b'{"a":' * 9000, bytes(70_000), bytes(200), b'"\xff"']))
    def garble(payload):
        node.orders.on_order(payload)
        try:
            node.orders.on_part(Part.decode(payload))
        except OddwatchError:
            assert not 12 < len(payload) <= 12 + control.PART
        with server.controller.talk_to("pi") as conversation:
            for level in ("status", "updates", "sensors/x", "replies", "history"):
                for name in ("pi", "../\x1b"):
                    fleet._take(Message(f"oddwatch/{name}/{level}", payload, False))
            assert conversation.hear(0.002, page=order_id(offer)) is None

    garble()
    assert (node.bundle, list(fleet.nodes())) == (None, ["pi"])
    assert pull(server.controller, server.workspace, "pi").readings == 10

"""What `serve` decides, and what a pull survives, against light nodes on a real broker."""

import logging
import math
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nacl.signing import SigningKey

from oddwatch.config import BrokerConfig
from oddwatch.engine import DETECTORS, Trained, Tuning
from oddwatch.errors import OddwatchError
from oddwatch.protocol import control
from oddwatch.protocol.control import Offer, Order, Part, Updates
from oddwatch.publish.link import Message
from oddwatch.readings import Readings
from oddwatch.updates.bundle import TrainedOn, pack
from oddwatch.updates.signing import order_id, sign
from oddwatch_export import gate
from oddwatch_export.executor import Cancelled, Executor
from oddwatch_export.fleet import candidates
from oddwatch_export.fleet.candidates import propose
from oddwatch_export.fleet.conversation import Controller
from oddwatch_export.fleet.pull import pull
from oddwatch_export.fleet.serve import Server
from oddwatch_export.fleet.view import Fleet
from oddwatch_export.labels import Mark
from oddwatch_export.workspace.workspace import Workspace
from oddwatch_sim.simulation import simulate
from support.fleet import PUMP, alert, stored_pump
from support.light_node import LightNode
from support.processes import run
from support.programs import needs
from support.waiting import PATIENCE, wait_for

KEY = SigningKey(bytes(32))
DEAF = Trained(Tuning(gains=dict.fromkeys(DETECTORS, 0.0)))
HISTORY, _ = simulate("pump", 2000, sensor=PUMP, seed=2)


@pytest.fixture
def trainer(monkeypatch):
    """Stands in for training: it notes what it was given, and returns `.gives`."""

    def train(history, marks, previous, request, *_):
        if history.sensor == "bad":
            raise ValueError("bad data")
        state.calls.append(SimpleNamespace(history=history, marks=marks, request=request))
        return SimpleNamespace(trained=state.gives, notes=[])

    state = SimpleNamespace(gives=stored_pump(), calls=[])
    monkeypatch.setattr(candidates, "train_sensor", train)
    monkeypatch.setattr(gate, "FAULTS", 12)
    return state


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def server(broker, cleanup, workspace):
    fleet = cleanup.enter_context(Fleet(BrokerConfig(url=broker.url)))
    return Server(Controller(fleet, KEY, PATIENCE), workspace, Executor(processes=0), 3600, least_history=0, watch=0)


@pytest.fixture
def start_node(broker, cleanup, tmp_path, server):
    def start(name, *histories):
        node = cleanup.enter_context(LightNode(broker.url, name, KEY, tmp_path / name, histories))
        wait_for(lambda: (view := server.controller.fleet.node(name)).online and view.updates)
        return node

    return start


def test_one_nodes_trouble_stops_no_other(server, start_node, trainer, caplog):
    good = start_node("good", HISTORY, simulate("pump", 1000, sensor="bad")[0])
    stranger, short = start_node("stranger", HISTORY), start_node("short", HISTORY[:100])
    stranger.orders.doorkeeper.keys = [SigningKey.generate().verify_key]
    with caplog.at_level(logging.INFO):
        assert server.serve_round() is False
    assert (list(good.bundle.trained), stranger.bundle, short.bundle) == ([PUMP], None, None)
    for words in ("good: bad: The job failed", "stranger: Refused.", "there are 100", f"good: {PUMP}: Better"):
        assert words in caplog.text


def test_a_candidate_that_fails_the_gate_is_not_pushed_and_is_tried_ever_less_often(
    server, start_node, trainer, monkeypatch
):
    node, trainer.gives = start_node("pi", HISTORY[:900]), DEAF
    began, tried_at = time.time(), []
    for hour in range(10):
        monkeypatch.setattr(time, "time", lambda hour=hour: began + hour * 3601)
        node.record(HISTORY[900 + hour : 901 + hour])
        server.serve_round()
        tried_at += [hour] * (len(trainer.calls) - len(tried_at))
    assert (tried_at, node.bundle) == ([0, 1, 3, 7], None)
    assert server.workspace.versions("pi")[0].note.startswith(f"{PUMP}: Worse: it finds fewer faults.")


def test_training_waits_for_enough_history_and_then_for_new_history(server, start_node, trainer):
    start_node("pi", HISTORY[:900])
    trainer.gives, server.every, server.least_history = DEAF, 0, 86_400
    server.serve_round()
    assert not trainer.calls
    server.least_history = 3600
    for _ in range(3):
        server.serve_round()
    assert len(trainer.calls) == 1


def deploy(workspace, trained, until):
    content = pack(trained, dict.fromkeys(trained, TrainedOn(HISTORY.channels, 0.0, float(until), 1000)))
    workspace.record("pi", "active", workspace.add_bundle(content).id)


def test_a_push_changes_only_the_sensors_that_passed(workspace, trainer):
    workspace.add("pi", [HISTORY])
    deploy(workspace, {PUMP: DEAF, "other": DEAF}, HISTORY.times[1699])
    proposal = propose(workspace, {"pi": {PUMP: None}}, Executor(processes=0))["pi"]
    parcel = proposal.parcel()
    assert workspace.add_bundle(parcel.content).trained == {PUMP: stored_pump(), "other": DEAF}
    assert parcel.replaces == workspace.active("pi")
    # The gate's history is new to both sides.
    assert (len(trainer.calls[0].history), proposal.candidates[PUMP].verdict.readings) == (1700, 300)


def test_nothing_from_an_open_incident_on_reaches_the_trainer(workspace, trainer):
    workspace.add("pi", [HISTORY], [alert("a", sensor=PUMP, time=HISTORY.times[1250], since=HISTORY.times[1200])])
    propose(workspace, {"pi": {PUMP: "first"}}, Executor(processes=0))
    assert len(trainer.calls[0].history) == 900
    assert trainer.calls[0].marks == [Mark(PUMP, HISTORY.times[1200], math.inf, "ignore")]


def test_after_drift_the_models_are_rebuilt_on_what_is_new(workspace, trainer):
    history, _ = simulate("pump", 4000, sensor=PUMP, period=120)
    workspace.add("pi", [history])
    deploy(workspace, {PUMP: DEAF}, history.times[1999])
    propose(workspace, {"pi": {PUMP: "drift"}}, Executor(processes=0))
    assert (trainer.calls[0].history.times[0], trainer.calls[0].request) == (history.times[2000], "rebuild")


def test_a_bundle_from_elsewhere_is_not_replaced_unseen(workspace, trainer):
    workspace.add("pi", [HISTORY])
    workspace.catch_up("pi", Updates(bundle="0123456789ab"))
    proposal = propose(workspace, {"pi": {PUMP: "age"}}, Executor(processes=0))["pi"]
    assert ("not in this workspace" in str(proposal.failures[PUMP]), proposal.parcel()) == (True, None)


def test_push_holds_back_a_bundle_that_does_worse_unless_forced(server, start_node, broker, tmp_path):
    node = start_node("pi", HISTORY[:700])
    pull(server.controller, server.workspace, "pi")
    (tmp_path / "key").write_text(f"ODDWATCH-PRIVATE-KEY-{bytes(KEY).hex()}")
    (tmp_path / "deaf.bundle").write_bytes(pack({PUMP: DEAF}, {PUMP: TrainedOn.of(HISTORY[:400])}))
    push = "oddwatch-export", "push", "deaf.bundle", "--broker", broker.url, "--node", "pi", "--key", "key"
    held = run(*push, "--workspace", "workspace", cwd=tmp_path)
    assert (held.returncode, "Worse: it finds fewer faults" in held.stderr, node.bundle) == (1, True, None)
    assert run(*push, "--workspace", "workspace", "--force", cwd=tmp_path).returncode == 0
    assert node.bundle.trained == {PUMP: DEAF}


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
    offer = sign(KEY, Order("pi", node.orders.doorkeeper.counter, Offer(100, "00" * 32)))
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


def test_systemd_finds_nothing_wrong_with_the_unit(tmp_path):
    text = (Path(__file__).parents[3] / "systemd/oddwatch-serve.service").read_text()
    (unit := tmp_path / "serve.service").write_text(text.replace("/opt/oddwatch/bin/oddwatch-export", needs("true")))
    result = run(needs("systemd-analyze"), "verify", "--recursive-errors=no", unit)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")

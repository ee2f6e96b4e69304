"""What `serve` decides, against light nodes on a real broker."""

import logging
import math
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from nacl.signing import SigningKey

from oddwatch.engine import DETECTORS, Trained, Tuning
from oddwatch.protocol.control import Updates
from oddwatch.updates.bundle import TrainedOn, pack
from oddwatch_export import gate
from oddwatch_export.executor import Executor
from oddwatch_export.fleet import candidates
from oddwatch_export.fleet.candidates import propose
from oddwatch_export.fleet.pull import pull
from oddwatch_export.labels import Mark, marked
from oddwatch_sim.simulation import simulate
from support.fleet import PUMP, alert, stored_pump
from support.light_node import KEY
from support.processes import run
from support.programs import needs, needs_module

DEAF = Trained(Tuning(gains=dict.fromkeys(DETECTORS, 0.0)))
HISTORY, _ = simulate("pump", 2000, sensor=PUMP, seed=2)


@pytest.fixture
def trainer(monkeypatch):
    """Stands in for training: it notes what it was given, and returns `.gives`."""

    def train(history, marks, previous, request, *_, rules, rows):
        if history.sensor == "bad":
            raise ValueError("bad data")
        state.calls.append(SimpleNamespace(history=history[:rows], marks=marks, request=request, rules=rules))
        return SimpleNamespace(trained=state.gives, notes=[])

    state = SimpleNamespace(gives=stored_pump(2), calls=[])
    monkeypatch.setattr(candidates, "train_sensor", train)
    monkeypatch.setattr(gate, "FAULTS", 72)
    return state


def test_one_nodes_trouble_stops_no_other(server, start_node, trainer, caplog):
    good = start_node("good", HISTORY, simulate("pump", 1000, sensor="bad")[0])
    stranger, short = start_node("stranger", HISTORY), start_node("short", HISTORY[:100])
    stranger.orders.verifier.keys = [SigningKey.generate().verify_key]
    with caplog.at_level(logging.INFO):
        assert server.serve_round() is False
    assert (list(good.bundle.trained), stranger.bundle, short.bundle) == ([PUMP], None, None)
    for words in (
        "good: bad: It failed with ValueError",
        "stranger: Refused.",
        "there are 100",
        f"good: {PUMP}: Better",
    ):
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
    assert server.workspace.versions("pi")[0].note.startswith(f"{PUMP}: Worse: it finds fewer injected faults.")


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
    assert workspace.add_bundle(parcel.content).trained == {PUMP: stored_pump(2), "other": DEAF}
    assert parcel.replaces == workspace.active("pi")
    # The gate's history is new to both sides.
    assert (len(trainer.calls[0].history), proposal.candidates[PUMP].verdict.readings) == (1700, 300)


def test_nothing_from_an_open_incident_on_reaches_the_trainer(workspace, trainer):
    workspace.add("pi", [HISTORY], [alert("a", sensor=PUMP, time=HISTORY.times[1250], since=HISTORY.times[1200])])
    propose(workspace, {"pi": {PUMP: "first"}}, Executor(processes=0))
    assert len(trainer.calls[0].history) == (1200 - 12) * 3 // 4  # less the margin, and what the gate keeps
    margin = (HISTORY.times[1250] - HISTORY.times[1200]) / 4
    assert trainer.calls[0].marks == [Mark(PUMP, HISTORY.times[1200] - margin, math.inf, "ignore")]


def test_after_drift_the_models_are_rebuilt_on_what_is_new(workspace, trainer):
    history, _ = simulate("pump", 4000, sensor=PUMP, period=120)
    workspace.add("pi", [history])
    deploy(workspace, {PUMP: DEAF}, history.times[1999])
    propose(workspace, {"pi": {PUMP: "drift"}}, Executor(processes=0))
    (call,) = trainer.calls
    learned = call.history.times[~marked(call.history, call.marks, "ignore")]
    assert (learned[0], len(learned), call.request) == (history.times[2000], 1600, "rebuild")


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
    assert (held.returncode, "Worse: it finds fewer injected faults" in held.stderr, node.bundle) == (1, True, None)
    assert run(*push, "--workspace", "workspace", "--force", cwd=tmp_path).returncode == 0
    assert node.bundle.trained == {PUMP: DEAF}


def test_the_command_says_what_it_waits_for_and_stops_cleanly(start_node, broker, spawn, tmp_path):
    needs_module("torch")
    start_node("pi", HISTORY)
    (tmp_path / "key").write_text(f"ODDWATCH-PRIVATE-KEY-{bytes(KEY).hex()}")
    serve = spawn("oddwatch-export", "serve", "--broker", broker.url, "--key", "key", "--workspace", "w", cwd=tmp_path)
    serve.wait_for_output(f"pi: {PUMP} has 3 h of history; training waits for 24 h")
    assert serve.stop() == 0


def test_systemd_finds_nothing_wrong_with_the_unit(tmp_path):
    text = (Path(__file__).parents[3] / "systemd/oddwatch-serve.service").read_text()
    (unit := tmp_path / "serve.service").write_text(text.replace("/opt/oddwatch/bin/oddwatch-export", needs("true")))
    result = run(needs("systemd-analyze"), "verify", "--recursive-errors=no", unit)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")

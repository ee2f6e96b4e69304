"""Pushes, refusals, rollbacks and feedback, between real agents and a real broker."""

import contextlib
import os
import shutil
import signal
import threading
from dataclasses import replace

import pytest
from msgspec import UNSET
from nacl.signing import SigningKey

from oddwatch.common.errors import OddwatchError
from oddwatch.config.settings import BrokerConfig
from oddwatch.protocol import control
from oddwatch.protocol.alerts import Feedback
from oddwatch.protocol.control import LARGEST_BUNDLE, Cursor, Order, Pull
from oddwatch.updates.bundle import archive, pack, unpack
from oddwatch.updates.signing import create_key, public_key, sign
from oddwatch_export.executor import Cancelled
from oddwatch_export.fleet.conversation import Controller, Refused
from oddwatch_export.fleet.feedback import send_feedback
from oddwatch_export.fleet.pull import pull
from oddwatch_export.fleet.push import Parcel, Pushed, deliver, push, roll_back, roll_out
from oddwatch_export.fleet.view import Fleet
from oddwatch_export.workspace.workspace import Workspace
from support import node
from support.fleet import PUMP, Pump, bulky, expanding, jumpy, members, naming_a_file, tuned, with_files, with_models
from support.processes import run
from support.programs import needs_module
from support.waiting import PATIENCE, wait_for


class Site:
    """A broker that passes 64 KB a message, and a workstation on it."""

    def __init__(self, tmp_path, make_broker, subscribe, start_agent, cleanup):
        self.broker = make_broker("max_packet_size 64000")
        self.heard = subscribe(self.broker)
        self.key_file, self.workspace = tmp_path / "site.key", Workspace(tmp_path / "workspace")
        self.key = create_key(self.key_file)
        self.fleet = cleanup.enter_context(Fleet(BrokerConfig(url=self.broker.url)))
        self.controller = Controller(self.fleet, self.key, PATIENCE)
        self._start_agent = start_agent

    def agent(self, *arguments, trusting=True, **options):
        trust = ("--trust", public_key(self.key)) if trusting else ()
        agent = self._start_agent("--broker", self.broker.url, "--topic", "plant/#", *trust, *arguments, **options)
        agent.wait_for_status(self.heard)
        return agent

    def push(self, content, to="pi", **options):
        return push(self.controller, self.workspace, to, Parcel(content), **options).bundle

    def command(self, *words):
        options = "--broker", self.broker.url, "--key", self.key_file, "--workspace", self.workspace.folder
        return run("oddwatch-export", *words, *options)

    def updates(self, where, of="pi"):
        return wait_for(lambda: (now := self.fleet.node(of).updates) and where(now) and now, "fitting updates")


@pytest.fixture
def site(tmp_path, make_broker, subscribe, start_agent, cleanup):
    return Site(tmp_path, make_broker, subscribe, start_agent, cleanup)


def detectors(agent):
    return node.wait_for_report(agent)["by_name"][PUMP]["detectors"]


def test_a_push_loses_no_reading_and_no_incident_and_outlasts_a_power_cut(site, tmp_path):
    agent = site.agent("-c", node.write_config(tmp_path, "plant/tank"))
    pump = Pump(site.heard, agent)
    pump.play(300)
    node.publish(site.heard, "plant/tank", 10, level=200)
    incident = site.heard.wait_for_alert(kind="limit")["id"]
    (file := tmp_path / "site.bundle").write_bytes(with_models("plant/gone"))
    results = []
    pushing = threading.Thread(target=lambda: results.append(site.command("push", file, "--node", "pi")))
    pushing.start()
    while pushing.is_alive():
        pump.play(5)

    bundle = unpack(file.read_bytes()).id
    assert (results[0].returncode, results[0].stdout) == (
        0,
        f"pi: The bundle {bundle} is active. The node has not seen these sensors in it: plant/gone.\n",
    )
    report = node.wait_for_report(agent)
    assert (report["bundle"], report["dropped"], pump.readings()) == (bundle, 0, pump.simulation.count)
    assert incident in [alert["id"] for alert in report["by_name"]["plant/tank"]["incidents"]]
    listing = run(
        "oddwatch-export", "nodes", "--broker", site.broker.url, "--versions", "--workspace", site.workspace.folder
    )
    for words in (f"pi: online, bundle {bundle}, on probation", f"Open incident {incident}", f"{bundle}  active"):
        assert words in listing.stdout

    agent.kill()
    agent.start()
    assert (node.wait_for_report(agent)["bundle"], "vae4as" in detectors(agent)) == (bundle, True)
    assert site.command("rollback", "--node", "pi").stdout == "pi: No bundle is active; the online detectors go on.\n"
    assert "vae4as" not in detectors(agent)
    assert "nothing to roll back" in site.command("rollback", "--all").stderr
    assert [version.event for version in site.workspace.versions("pi")] == ["active", "rolled back", "active"]


def test_what_is_not_to_be_trusted_is_refused_with_its_reason_and_the_old_bundle_goes_on(site, tmp_path, monkeypatch):
    needs_module("onnx")
    external, weights = naming_a_file("weights.bin")
    (tmp_path / "weights.bin").write_bytes(weights)  # where ONNX Runtime would look, if it were let
    agent = site.agent(cwd=tmp_path)
    pump = Pump(site.heard, agent)
    pump.play(100)
    site.push(tuned())
    old_push = [message for message in site.heard.on("oddwatch/pi/control/#") if not message.retain]
    bundle = site.push(with_models())

    def refusal(content, key=site.key, replaces=UNSET, before=lambda conversation: None):
        with replace(site.controller, key=key).talk_to("pi") as conversation, pytest.raises(Refused) as refused:
            before(conversation)
            deliver(conversation, Parcel(content, replaces))
        return str(refused.value)

    def corrupt_parts(conversation):
        send = conversation.send
        conversation.send = lambda topic, body: send(topic, body[:-1] + b"!" if topic.endswith("bundle") else body)

    def divert(conversation):
        send, conversation.node = conversation.send, "other"
        conversation.send = lambda topic, body: send(control.orders("pi"), body)
        monkeypatch.setattr(control, "replies", lambda _, real=control.replies: real("pi"))

    assert "not signed by a key that the node trusts" in refusal(tuned(), SigningKey.generate())
    assert "changed on its way" in refusal(tuned(), before=corrupt_parts)
    assert "signed for another node, other" in refusal(tuned(), before=divert)
    monkeypatch.undo()
    assert "outside the limit of 64 MB" in refusal(bytes(LARGEST_BUNDLE + 1))
    assert "holds the path '../evil'" in refusal(archive(members(tuned()) | {"../evil": b"x"}))
    assert "expands beyond the limit" in refusal(expanding())
    assert "vae4as cannot be loaded" in refusal(external)
    assert "was judged against no bundle" in refusal(tuned(), replaces=None)
    for message in old_push:
        site.heard.publish(message.topic, message.payload)
    site.updates(lambda now: "old order, sent again" in (now.refused or ""))
    assert "old order, sent again" in run("oddwatch-export", "nodes", "--broker", site.broker.url).stdout

    counter = site.heard.latest(control.replies("pi"))["counter"]
    signed = sign(site.key, Order("pi", counter, Pull(Cursor(), flush=True)))
    answers = len(site.heard.on(control.replies("pi")))
    for unsigned in (signed[64:], bytes(64) + signed[64:]):
        site.heard.publish(control.orders("pi"), unsigned)
    wait_for(lambda: len(site.heard.on(control.replies("pi"))) == answers + 2)
    pump.play(100)
    assert not site.heard.on(control.history_parts("pi"))
    assert (node.wait_for_report(agent)["bundle"], "vae4as" in detectors(agent)) == (bundle, True)
    assert not list(tmp_path.rglob("evil"))
    site.heard.publish(control.orders("pi"), signed)
    wait_for(lambda: site.heard.on(control.history_parts("pi")), "the history, now that the order is signed")


def test_push_says_why_it_did_not_work(site, tmp_path):
    site.agent(trusting=False)
    (file := tmp_path / "site.bundle").write_bytes(tuned())
    result = site.command("push", file, "--node", "pi")
    assert (result.returncode, "pi: Refused. The node trusts no key." in result.stderr) == (1, True)
    with pytest.raises(OddwatchError, match="No node called nobody"):
        push(replace(site.controller, patience=0.1), site.workspace, "nobody", Parcel(tuned()))


def test_transfers_survive_a_broker_restart_and_a_pull_brings_only_what_is_new(site, tmp_path):
    agent = site.agent()
    pump, restarts = Pump(site.heard, agent), []

    def restart_once(stage, share):
        if share > 0.2 and not restarts:
            restarts.append(share)
            site.broker.kill()
            site.broker.start()

    content = bulky(3 << 20)
    assert site.push(content, progress=restart_once) == unpack(content).id == node.report(agent)["bundle"]
    assert restarts[0] < 0.5
    site.heard.wait_until_subscribed()
    agent.wait_until(lambda: not node.report(agent)["problems"], "both of the agent's connections")

    pump.play(300)
    assert pull(site.controller, site.workspace, "pi").readings == 300
    pump.play(50)
    result = site.command("pull", "--node", "pi", "--csv", tmp_path / "out")
    assert result.stdout.startswith("pi: 50 readings")
    assert len((tmp_path / "out/pi/history/plant_pump.csv").read_text().splitlines()) == 351


def test_a_node_that_was_restored_from_a_backup_is_pulled_whole(site, tmp_path):
    agent = site.agent("-c", node.write_config(tmp_path, "plant/tank"))

    def record(count, level=20):
        before = node.wait_for_report(agent)["readings"]
        node.publish(site.heard, "plant/tank", count, level)
        node.wait_for_report(agent, lambda report: report["readings"] == before + count)

    record(10)
    agent.stop()
    shutil.copytree(agent.state, tmp_path / "backup")
    agent.start().wait_for_status(site.heard)
    record(1, level=150)
    pull(site.controller, site.workspace, "pi")
    agent.stop()
    shutil.rmtree(agent.state)
    shutil.copytree(tmp_path / "backup", agent.state)
    agent.start().wait_for_status(site.heard)
    for _ in range(2):  # more rows in each log than the workspace's cursor has passed
        record(1, level=150)
        record(node.RECOVERY)
    pull(site.controller, site.workspace, "pi")
    assert site.workspace.sensors("pi")["plant/tank"].readings == 11 + 2 * (1 + node.RECOVERY)
    assert [incident.open for incident in site.workspace.incidents("pi", "plant/tank")] == [False] * 3


def test_a_bundle_that_floods_is_rolled_back_unattended_and_goes_no_further(site):
    agent = site.agent()
    site.agent(node="second")
    pump = Pump(site.heard, agent)
    pump.play(500)
    good = site.push(tuned())
    parcels = dict.fromkeys(["pi", "second"], Parcel(pack({PUMP: jumpy()})))

    def go_on(_node, stage, _share):
        if stage.startswith("watching"):
            pump.play(50)

    outcomes = dict(roll_out(site.controller, site.workspace, parcels, PATIENCE, go_on))
    assert "rolled the bundle back" in str(outcomes["pi"])
    assert "the online detectors" in str(outcomes["pi"])
    assert "Not sent" in str(outcomes["second"])
    assert not site.heard.on(control.orders("second"))
    status = agent.wait_for_status(site.heard, lambda status: status["rolled_back"])
    assert (status["bundle"], site.workspace.active("pi")) == (good, good)
    pump.play(300)
    assert node.report(agent)["incidents"] == 0

    outcomes = dict(roll_out(site.controller, site.workspace, dict.fromkeys(parcels, Parcel(tuned(2))), 0.1))
    assert [type(outcome) for outcome in outcomes.values()] == [Pushed, Pushed]
    assert roll_back(site.controller, site.workspace, "pi") == good

    # A crash in native code, unlike a power cut, is held against a bundle on probation.
    crashing = site.push(tuned(3))
    os.kill(agent.pid, signal.SIGSEGV)
    agent.wait()
    agent.start()
    assert site.updates(lambda now: now.rolled_back and now.rolled_back.bundle == crashing).bundle == good


def test_feedback_acts_at_once_survives_a_power_cut_and_becomes_marks(site):
    agent = site.agent()
    pump = Pump(site.heard, agent)
    pump.play(1000)
    pump.simulation.begin("dry_run")
    pump.play(30)
    incident = node.report(agent)["by_name"][PUMP]["incidents"][0]["id"]

    def verdicts():
        pull(site.controller, site.workspace, "pi")
        return site.workspace.marks("pi", PUMP)[-1].verdict

    assert verdicts() == "ignore"
    assert "confirmed" in run("oddwatch", "feedback", "confirm", incident, "--state", agent.state).stdout
    assert verdicts() == "fault"
    assert "false alarm" in send_feedback(site.fleet, "pi", Feedback(action="false_alarm", id=incident))
    site.heard.wait_for_alert(id=incident, state="cleared", reason="operator")
    with pytest.raises(OddwatchError, match="A snooze lasts"):
        send_feedback(site.fleet, "pi", Feedback(action="snooze", sensor=PUMP, seconds=1e9))
    site.heard.publish("oddwatch/pi/feedback", "[" * 4000)
    site.heard.wait_for_json(control.feedback_results("pi"), lambda result: "not understood" in result["message"])
    send_feedback(site.fleet, "pi", Feedback(action="snooze", sensor=PUMP))

    agent.kill()
    site.heard.publish("oddwatch/pi/feedback", {"action": "snooze", "sensor": PUMP, "seconds": 0}, retain=True)
    agent.start()
    site.heard.wait_for_json(control.feedback_results("pi"), lambda result: "Retained" in result["message"])
    assert node.wait_for_report(agent)["by_name"][PUMP]["snoozed_until"]
    pull(site.controller, site.workspace, "pi")
    assert [each.answer for each in site.workspace.incidents("pi", PUMP) if each.id == incident] == ["false_alarm"]


def test_install_needs_no_broker_and_no_restart(tmp_path, port, start_agent):
    def install(content):
        (tmp_path / "site.bundle").write_bytes(content)
        return run("oddwatch", "install", tmp_path / "site.bundle", "--state", tmp_path / "state")

    first, second = unpack(tuned()).id, unpack(with_models()).id
    assert install(tuned()).stdout == f"The bundle {first} is active.\n"
    agent = start_agent("--serial", port.path, state=tmp_path / "state")
    assert node.wait_for_report(agent)["bundle"] == first
    assert install(with_models()).returncode == 0
    refused = install(with_files(cheb_ma=b"no graph"))
    assert (refused.returncode, "fails its self-test" in refused.stderr) == (1, True)
    assert node.report(agent)["bundle"] == second
    assert not list(agent.state.glob("incoming*"))

    agent.stop()
    (agent.state / "bundles" / f"{second}.bundle").write_bytes(with_models()[:5000])
    report = node.wait_for_report(agent.start())
    assert (report["bundle"], "damaged" in report["rolled_back"]) == (first, True)
    assert "No bundle is active" in run("oddwatch", "install", "--rollback", "--state", agent.state).stdout


@pytest.mark.soak
def test_a_kill_at_each_stage_of_a_push_leaves_a_whole_bundle_and_the_push_completes(site):
    agent = site.agent()
    pump = Pump(site.heard, agent)
    pump.play(100)
    old = site.push(with_models())
    for number, delay in enumerate([None, *(0.25 * step for step in range(12))]):
        content, cancel = with_models(*(f"{number}-{other}" for other in range(20))), threading.Event()
        timer = threading.Timer(delay or 0, lambda: (agent.kill(), cancel.set()))  # noqa: B023

        def arm(stage, share):
            if share > 0 and (delay is None or stage != "sending") and not timer.ident:  # noqa: B023
                timer.start()  # noqa: B023

        with contextlib.suppress(Cancelled):
            site.push(content, progress=arm, cancel=cancel)
        timer.join()
        assert node.wait_for_report(agent.start())["bundle"] in (old, unpack(content).id)
        assert "vae4as" in detectors(agent)
        old = site.push(content)

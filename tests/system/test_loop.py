"""The whole loop, unattended: a node asks, `serve` trains and pushes, the machine drifts, and it all happens again."""

import pytest

from support.fleet import PUMP, Pump
from support.processes import run
from support.programs import needs_module

needs_module("torch")

TRAINING = 300  # seconds; a cold start of torch and the kernels on a busy machine


@pytest.mark.soak
def test_a_node_gets_models_then_new_ones_after_drift_and_still_catches_a_fault(
    tmp_path, make_broker, subscribe, start_agent, spawn
):
    broker = make_broker("max_packet_size 64000")
    heard, key = subscribe(broker), tmp_path / "site.key"
    public = run("oddwatch-export", "keygen", key).stdout.strip()
    agent = start_agent("--broker", broker.url, "--topic", "plant/#", "--trust", public)
    agent.wait_for_status(heard)
    pump = Pump(heard, agent, period=60)

    def updates(where):
        return agent.wait_until(lambda: where(found := heard.latest("oddwatch/pi/updates")) and found, "news", TRAINING)

    pump.play(4000)
    updates(lambda now: now["requests"] == {PUMP: "first"})
    # The workstation is switched on only now, and finds the request waiting.
    options = "--broker", broker.url, "--key", key, "--workspace", tmp_path / "workspace", "--every", "1s"
    serve = spawn("oddwatch-export", "serve", *options)
    first = agent.wait_for_status(heard, lambda status: status["bundle"], TRAINING)["bundle"]
    serve.wait_for_output(f"The bundle {first} is active")
    assert "Better: " in serve.output
    assert heard.latest("oddwatch/pi/updates")["requests"] == {}

    def fault():
        pump.play(300)
        before = len(heard.alerts(state="raised"))
        pump.simulation.begin("blockage", 40 * 60)
        pump.play(200)
        return agent.wait_until(lambda: heard.alerts(state="raised")[before:], "an alert")[0]

    assert {"oesnn", "vae4as"} <= fault()["evidence"].keys()

    serve.freeze()  # or it would answer in the middle of the drift
    pump.simulation.begin("drift", 86_400)
    pump.play(6000)
    standing = heard.alerts(state="raised")[-1]  # a change of this size is for a person to accept
    heard.publish("oddwatch/pi/feedback", {"id": standing["id"], "action": "new_normal"})
    heard.wait_for_alert(id=standing["id"], state="cleared")
    pump.play(6000)
    updates(lambda now: PUMP in now["requests"])
    serve.thaw()
    serve.wait_until(lambda: serve.output.count(" later readings ") == 2, "the second verdict", TRAINING)
    assert serve.output.count("Better: ") == 2
    second = updates(lambda now: now["bundle"] != first)
    assert (second["previous"], second["rolled_back"], second["requests"]) == (first, None, {})
    assert {"oesnn", "vae4as"} <= fault()["evidence"].keys()
    assert serve.stop() == 0
    assert "Traceback" not in serve.output + agent.output

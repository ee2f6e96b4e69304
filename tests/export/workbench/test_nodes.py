"""A real node, a real broker and a real browser."""

import json

import pytest

from oddwatch_export.workspace.workspace import Workspace
from support.fleet import PUMP, Pump
from support.processes import run
from support.programs import needs_module
from support.waiting import wait_for

needs_module("torch")


@pytest.fixture
def site(tmp_path, broker, subscriber, start_agent):
    """A running node, and the options with which the workbench reaches it."""
    key = tmp_path / "site.key"
    public = run("oddwatch-export", "keygen", key).stdout.strip()
    agent = start_agent("--broker", broker.url, "--topic", "plant/#", "--trust", public)
    agent.wait_for_status(subscriber)
    return agent, ("--broker", broker.url, "--key", key)


def test_from_a_running_node_through_marks_and_training_to_a_new_bundle_and_back(
    site, subscriber, open_workbench, workspace
):
    agent, options = site
    pump = Pump(subscriber, agent, period=60)
    pump.play(100)
    _, visit = open_workbench(*options)
    visit.sees("learning, ")
    pump.play(500)
    pump.simulation.begin("dry_run", 30 * 60)
    pump.play(20)
    visit.sees("incident open")
    pump.play(780)
    visit.sees("Asks for training")

    visit.click(PUMP, "link")
    visit.sees("1,400 readings")
    start, end = visit.drawn()
    visit.page.mouse.click(*visit.point(610 / 1400))
    visit.sees("times its bar")
    visit.page.locator(".item.picked").get_by_role("button", name="Confirm").click()
    visit.sees("confirmed")
    visit.drag(0.1, 0.2)
    visit.click("Leave out")
    visit.sees("2 marks")
    fault, left_out = Workspace(workspace).own_marks("pi", PUMP).values()
    assert (fault.verdict, left_out.verdict) == ("fault", "ignore")
    assert fault.start <= start + 610 * 60 <= fault.end
    assert (left_out.start - start) / (end - start) == pytest.approx(0.1, abs=0.01)

    visit.click("Train", "tab")
    visit.click("Start training")
    visit.sees("Held out from here")
    visit.sees("Injected faults found")
    visit.sees("1 of 1")  # the confirmed fault reached the gate
    push = visit.page.get_by_role("button", name="Push").filter(has_text="…")
    push.click()
    visit.click("Cancel")
    push.click()
    assert Workspace(workspace).active("pi") is None
    visit.page.get_by_role("dialog").last.get_by_role("button", name="Push").click()
    bundle = agent.wait_for_status(subscriber, lambda status: status["bundle"])["bundle"]
    visit.sees(f"The bundle {bundle} is active.")

    visit.click("Fleet", "link")
    visit.sees(f"bundle {bundle}")
    visit.click(PUMP, "link")
    visit.sees(f"Bundle {bundle}")

    visit.click("Deploy", "link")
    visit.click("Roll back…")
    visit.click("Roll back")
    visit.sees("Rolled back to no bundle.")
    agent.wait_for_status(subscriber, lambda status: status["bundle"] is None)
    visit.sees("The workstation ordered it.")


def test_markup_in_names_stays_text_and_a_lost_broker_loses_no_marks(
    site, broker, subscriber, open_workbench, workspace
):
    _, options = site
    sensor, channel = "plant/<script>window.ran=1</script>${window.ran=1}", "<img src=x onerror=window.ran=1>{{1*7}}"
    for row in range(520):
        body = {"time": 1.7e9 + 60 * row, channel: 20 + row * 37 % 11 / 10 + 500 * (row >= 500)}
        subscriber.publish(sensor, json.dumps(body), qos=0, wait=False)
    message = subscriber.wait_for_alert(state="raised")["message"]
    assert sensor in message and channel in message

    def shows_as_text(*texts):
        for text in texts:
            visit.sees(text)
        assert visit.page.evaluate("window.ran ?? document.querySelector('#app script, #app img')") is None

    _, visit = open_workbench(*options)
    shows_as_text(sensor, f"{sensor} {channel}")
    visit.click(sensor, "link")
    visit.drawn()
    shows_as_text(sensor, channel, message)
    assert visit.page.title() == f"{sensor} - oddwatch"

    visit.page.get_by_text(message).first.click()
    visit.click("A false alarm")
    assert subscriber.wait_for_alert(state="cleared")["reason"] == "operator"
    shows_as_text("dismissed")

    broker.stop()
    visit.sees("Marks are still saved")
    visit.drag(0.3, 0.4)
    visit.click("Normal")
    visit.sees("1 mark")
    assert [mark.verdict for mark in Workspace(workspace).own_marks("pi", sensor).values()] == ["normal"]
    visit.click("Deploy", "link")
    visit.sees("The broker is out of reach.")
    broker.start()
    visit.sees("online")
    wait_for(lambda: not visit.page.locator(".banner").count(), "the banner to go")

"""A serial board and a phone, with no broker."""

from oddwatch_sim.links import SerialLink
from support import node
from support.notifications import SECRET
from support.processes import run


def test_each_target_gets_its_severities_and_a_slow_one_holds_up_nothing(tmp_path, new_phone, start_agent):
    everything, urgent, slow = (new_phone().start() for _ in range(3))
    slow.answering.clear()
    board, config = SerialLink(tmp_path / "tty"), node.write_config(tmp_path, str(tmp_path / "tty"))
    targets = "--notify", everything.url, "--notify", f"critical={urgent.url}", "--notify", slow.url
    agent = start_agent("--serial", board.path, "-c", config, *targets)
    board.wait_for_reader()
    node.write(board, 5)
    for line in [b'{"level": NaN}'] * 3:
        board.send(line)
    agent.wait_until(lambda: everything.messages, "the warning")
    node.write(board, 1, level=150)
    agent.wait_until(lambda: urgent.messages and len(everything.messages) == 2, "the critical alert")
    assert [message["type"] for message in everything.messages + urgent.messages] == ["warning", "failure", "failure"]
    assert "above its limit of 100" in urgent.messages[0]["message"]
    assert slow.messages == []


def test_a_storm_is_one_summary(tmp_path, new_phone, broker, subscriber, start_agent):
    phone, sensors = new_phone().start(), [f"tanks/{number}" for number in range(30)]
    config = node.write_config(tmp_path, *sensors, top=f'notify = ["{phone.url}"]\n')
    agent = start_agent("--broker", broker.url, "--topic", "tanks/#", "-c", config)
    agent.wait_for_status(subscriber)
    for sensor in sensors:
        subscriber.publish(sensor, node.reading(150), wait=False)
    (summary,) = agent.wait_until(lambda: phone.messages, "the summary")
    assert (summary["title"], summary["message"].splitlines()[-1]) == ("Incidents on pi: 30 critical", "And 22 more.")


def test_check_sends_a_test_message_only_when_asked_and_shows_no_url(tmp_path, new_phone):
    phone, board = new_phone().start(), SerialLink(tmp_path / "tty")
    check = "oddwatch", "check", "--serial", board.path, "--state", tmp_path / "state", "--for", 0
    said = run(*check, "--notify", phone.url, "--notify", f"nosuch://{SECRET}").stdout
    assert ("1 (json) is a valid URL" in said, "2 (nosuch) is no URL" in said, phone.messages) == (True, True, [])
    said += run(*check, "--notify", phone.url, "--send").stdout + run(*check, "--notify", SECRET).stderr
    assert [message["message"] for message in phone.messages] == ["oddwatch can reach you here."]
    assert "target 1 is no URL" in said
    assert SECRET not in said

import io
import json
from types import SimpleNamespace

import pytest
from rich.console import Console

from oddwatch.commands import overview as module
from oddwatch.commands.overview import Overview
from oddwatch.mqtt.link import Message
from support.docs import code_block
from support.processes import run

ALERT = json.loads(code_block("alerts.md", "json"))
ONLINE = {"node": "pi", "online": True}


def state(sensor, **changes):
    healthy = {"channels": [], "readings": 9, "last_time": None, "learning": 1, "detectors": [], "incidents": []}
    return {"sensor": sensor, "snoozed_until": None, "notices": [], **healthy, **changes}


def screen(messages, rows=None):
    overview = Overview()
    for topic, body in messages:
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        overview.take(Message(f"oddwatch/{topic}", payload, True))
    console = Console(file=io.StringIO(), width=300, color_system=None)
    console.print(overview.render(SimpleNamespace(problem=None, denied={}, broker="mqtt://here"), rows))
    return console.file.getvalue()


def test_text_from_the_broker_is_shown_and_never_obeyed():
    text = "[red]x[/] :smile: \x1b]0;title\x07\x9b2J\r\n\u202e"
    alert = ALERT | {"message": text, "node": text, "id": text}
    shown = screen(
        [
            ("[b]pi/status", ONLINE | {"problems": [text], "bundle": text}),
            ("[b]pi/alerts", alert),
            ("[b]pi/sensors/a", state(text, incidents=[alert], notices=[text])),
        ]
    )
    assert shown.replace("\n", "").isprintable()
    assert shown.count(r"[red]x[/] :smile: \x1b]0;title") == 8
    assert shown.count("[b]pi") == 2


def test_sensors_in_trouble_stay_on_a_small_screen():
    healthy = [(f"pi/sensors/a{number}", state(f"a{number}")) for number in range(50)]
    shown = screen([("pi/status", ONLINE), *healthy, ("pi/sensors/z", state("z", incidents=[ALERT]))], rows=5)
    assert ALERT["message"] in shown
    assert "a49" not in shown


def test_a_sensor_of_an_offline_node_is_not_called_normal():
    assert "normal" in screen([("pi/status", ONLINE), ("pi/sensors/a", state("a"))])
    assert "normal" not in screen([("pi/status", ONLINE | {"online": False}), ("pi/sensors/a", state("a"))])


def test_a_deleted_sensor_goes_and_a_repeated_alert_shows_once():
    shown = screen([("pi/sensors/a", state("gone")), ("pi/sensors/a", b""), ("pi/alerts", ALERT), ("pi/alerts", ALERT)])
    assert "gone" not in shown
    assert shown.count(ALERT["message"]) == 1


@pytest.mark.parametrize(
    "payload",
    [b"\xff", b"[]", b'{"node": "\xff", "online": true}', b'{"x":' + b"[" * 50_000, b" " * 70_000],
    ids=["binary", "list", "not UTF-8", "deep", "huge"],
)
def test_an_unreadable_message_is_counted_and_changes_nothing(payload):
    shown = screen([("pi/status", ONLINE), ("pi/status", payload)])
    assert "Skipped 1 " in shown
    assert "online" in shown


def test_a_time_at_the_end_of_the_calendar_is_survived():
    assert "edge" in screen([("pi/sensors/a", state("edge", last_time="0001-01-01T00:00:00+23:00"))])


def test_a_flood_of_topics_is_bounded(monkeypatch):
    monkeypatch.setattr(module, "MOST_TOPICS", 3)
    assert "Skipped 7 " in screen([(f"pi/sensors/{number}", state("a")) for number in range(10)])


def test_watch_prints_once_when_it_has_no_terminal(broker, subscriber):
    subscriber.publish("oddwatch/pi/status", ONLINE, retain=True)
    subscriber.publish("oddwatch/pi/sensors/a", state("freezer", learning=0.4), retain=True)
    subscriber.publish("oddwatch/other/status", ONLINE, retain=True)
    result = run("oddwatch", "watch", "--broker", broker.url, "--node", "pi")
    assert "learning, 40%" in result.stdout
    assert "other" not in result.stdout

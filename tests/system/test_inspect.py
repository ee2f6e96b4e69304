import json
import time
from pathlib import Path

from oddwatch_sim.links import SerialLink
from support.processes import run

FILES = Path(__file__).parents[1] / "agent/tables/files"


def channels(output):
    lines = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    return {(line["sensor"], line["channel"]): line for line in lines}


def test_a_file_gives_one_line_for_each_channel():
    done = run("oddwatch", "inspect", "--json", FILES / "logger_no_header.csv", env={"TZ": "Europe/Berlin"})
    assert channels(done.stdout)["logger_no_header", "1"] == {
        **{"sensor": "logger_no_header", "channel": "1", "count": 11, "faults": 1, "watched": True, "why": None},
        **{"first_time": "2026-03-14T07:00:00Z", "first": 4.06, "last": 4.12, "min": 4.06, "max": 4.25},
    }
    assert "skipped 1 row" in done.stderr


def test_a_name_cannot_drive_the_terminal(tmp_path):
    (tmp_path / "log.csv").write_text("time,\x1b[2Jlevel\n1773475200,1\n")
    assert "\\x1b[2Jlevel" in run("oddwatch", "inspect", tmp_path / "log.csv").stdout


def test_with_no_arguments_it_turns_to_the_serial_ports():
    done = run("oddwatch", "inspect")
    assert done.returncode == 0
    assert "--serial" in done.stderr or "No serial ports" in done.stderr


def test_live_sources_show_what_is_watched_and_why_not(tmp_path, broker, subscribe, spawn, cleanup):
    link = SerialLink(tmp_path / "tty")
    cleanup.callback(link.unplug)
    sender = subscribe(broker, "unused")
    sender.publish("old/value", "1", retain=True)
    sources = "--serial", tmp_path / "tty", "--broker", broker.url, "--topic", "#"
    for rounds in (10, 50, 300):  # more are needed only on a busy machine
        inspect = spawn("oddwatch", "inspect", "--json", "--for", 100, *sources)
        link.wait_for_reader()
        link.send(b"\nFound probes: 2")
        for _ in range(rounds):
            link.send(b"inlet:-127.00,outlet:6.5")
            sender.publish("zigbee2mqtt/probe", {"temperature": 3.5, "battery": 80})
            sender.publish("zigbee2mqtt/probe/set", {"temperature": 9})
            time.sleep(0.05)
        assert inspect.stop() == 0
        found = {channel: line for (_, channel), line in channels(inspect.output).items()}
        if len(found) == 5 and found["outlet"]["count"] > 2:
            break
    assert {name: line["watched"] for name, line in found.items()} == {
        **{"inlet": True, "outlet": True, "temperature": True},
        **{"battery": False, "Found probes": False},
    }
    assert "diagnostic" in found["battery"]["why"]
    assert (found["inlet"]["count"], found["inlet"]["faults"]) == (0, found["outlet"]["count"])
    assert "zigbee2mqtt/probe/set: a command" in inspect.output


def test_a_source_that_cannot_be_read_is_an_error(tmp_path):
    done = run("oddwatch", "inspect", "--for", 1, "--serial", tmp_path / "none")
    assert done.returncode == 1 and "There is no" in done.stderr

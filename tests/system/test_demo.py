import re
import signal
from pathlib import Path

import pytest

from support.programs import needs_module
from support.waiting import wait_for


@pytest.fixture
def demo(spawn, tmp_path):
    needs_module("amqtt")
    (tmp_path / "scratch").mkdir()
    return lambda *options: spawn(
        "oddwatch-sim", "demo", *options, env={"TMPDIR": tmp_path / "scratch", "COLUMNS": "300"}
    )


def left_behind(process, tmp_path):
    """Its files, and the processes of its session."""

    def session(stat):
        try:
            state, _parent, _group, number = stat.read_text().rpartition(")")[2].split()[:4]
        except OSError:
            return None
        return None if state == "Z" else int(number)

    running = [stat for stat in Path("/proc").glob("[0-9]*/stat") if session(stat) == process.pid]
    return running + list((tmp_path / "scratch").glob("oddwatch*"))


def tells(output, *steps):
    return re.search(".*".join(steps), output, re.DOTALL)


def test_the_devices_half_raises_and_clears_and_leaves_nothing(demo, tmp_path):
    process = demo("--device-only")
    assert process.wait(300) == 0
    assert tells(process.output, "door open", "RAISED[^\n]*cold_room", "shut", "CLEARED[^\n]*cold_room", "half alone")
    assert tells(process.output, "begins to wear", "than it was|times what it was", "replaced", "CLEARED[^\n]*fan")
    assert not left_behind(process, tmp_path)


def test_a_demo_that_is_told_to_stop_leaves_nothing(demo, tmp_path):
    process = demo("--device-only")
    process.wait_for_output("Three boards")
    assert left_behind(process, tmp_path)
    process.popen.send_signal(signal.SIGHUP)
    process.wait()
    assert not left_behind(process, tmp_path)
    assert "Traceback" not in process.output


@pytest.mark.soak
def test_the_whole_loop_brings_two_bundles_and_catches_a_later_fault(demo, tmp_path):
    needs_module("torch")
    process = demo()
    assert process.wait(900) == 0
    steps = "first model", "runs the signed bundle", "have drifted", "runs the signed bundle", "compressor fails"
    assert tells(process.output, *steps, "RAISED", "oesnn[^\n]*vae4as[^\n]*cheb_ma", "CLEARED")
    wait_for(lambda: not left_behind(process, tmp_path), timeout=5)

"""What a small computer suffers: jumping clocks, failing disks, loose cables and broken threads."""

import contextlib
import json
import os
import random
import resource
import socket
import sqlite3
import subprocess
import time
from datetime import datetime

import psutil
import pytest

from support import node
from support.processes import run
from support.programs import needs
from support.rigged import RiggedAgent

YEAR = 365 * 86_400
HURRIED = {"daemon.loop.TICK": 0.05, "store.store.RETRY_AFTER": 0.1, "store.history.SOONEST_FLUSH": 0.1}


@pytest.fixture
def tank(tmp_path, port):
    """The arguments for one serial sensor with a hard limit."""
    return "--serial", port.path, "-c", node.write_config(tmp_path, "tank", settings=f'from = "{port.path}"')


def write_and_wait(agent, port, count, level=20):
    before = node.wait_for_report(agent)["readings"]
    node.write(port, count, level)
    return node.wait_for_report(agent, lambda report: report["readings"] >= before + count)


def test_a_clock_that_jumps_by_years_raises_nothing_and_loses_no_history(start_rigged, tank, port):
    agent = start_rigged(*tank, constants=HURRIED, env={"CLOCK_AHEAD": str(-40 * YEAR)})
    port.wait_for_reader()
    node.write(port, 300)
    node.wait_for_report(agent, lambda report: report["readings"] >= 298)
    for jumps, years in enumerate((40, -10, 15), 1):
        agent.do(f"ahead['wall'] += {years * YEAR}")
        agent.wait_until(lambda jumps=jumps: agent.output.count("clock jumped") == jumps)
        scored = write_and_wait(agent, port, 100)["readings"]
    agent.restart()  # and so back by 45 years
    port.wait_for_reader()
    scored += write_and_wait(agent, port, 100)["readings"]
    agent.wait_until(lambda: node.recorded(agent) == scored)
    assert node.alerts(agent) == []
    assert node.report(agent)["by_name"]["tank"]["readings"] == scored
    node.write(port, 30, level=60)
    agent.wait_for_output("RAISED")


def length_of(cleared):
    return (datetime.fromisoformat(cleared["time"]) - datetime.fromisoformat(cleared["since"])).total_seconds()


def test_a_start_in_the_past_loses_no_learning_and_lengthens_no_snooze_or_incident(start_rigged, tank, port):
    agent = start_rigged(*tank, constants=HURRIED)
    port.wait_for_reader()
    write_and_wait(agent, port, 300)
    run("oddwatch", "feedback", "snooze", "--sensor", "tank", "--for", "60s", "--state", agent.state)
    agent.stop()
    agent.options["env"]["CLOCK_AHEAD"] = str(-YEAR)
    agent.start()
    port.wait_for_reader()
    learned = write_and_wait(agent, port, 200)["by_name"]["tank"]["readings"]
    agent.wait_until(lambda: node.recorded(agent) == learned)
    agent.kill()
    assert node.wait_for_report(agent.start())["by_name"]["tank"]["readings"] == learned

    port.wait_for_reader()
    write_and_wait(agent, port, 1, level=150)
    agent.do(f"ahead['wall'] += {YEAR}")
    agent.wait_for_output("clock jumped")
    snoozed_until = node.report(agent)["by_name"]["tank"]["snoozed_until"]
    assert datetime.fromisoformat(snoozed_until).timestamp() < time.time() + 600
    write_and_wait(agent, port, node.RECOVERY)
    [cleared] = agent.wait_until(lambda: [one for one in node.alerts(agent) if one["state"] == "cleared"])
    assert 0 < length_of(cleared) < 600


def test_closing_an_incident_of_a_sensor_whose_clock_lags_gives_its_true_length(start_rigged, port):
    agent, began = start_rigged("--serial", port.path, constants=HURRIED), time.time() - 2 * 86_400
    port.wait_for_reader()
    node.wait_for_report(agent)
    for minute in range(-1000, 11):
        port.send(
            json.dumps({"time": began + 60 * minute} | json.loads(node.reading(20 if minute < 0 else 90))).encode()
        )
    node.wait_for_report(agent, lambda report: report["readings"] >= 1010 and report["incidents"])
    run("oddwatch", "feedback", "new-normal", node.alerts(agent)[-1]["id"], "--state", agent.state)
    assert 500 < length_of(node.alerts(agent)[-1]) < 1200


def test_a_crash_keeps_the_learning_that_no_checkpoint_held(start_rigged, tank, port):
    agent = start_rigged(*tank, constants=HURRIED)
    port.wait_for_reader()
    node.write(port, 400)
    before = node.wait_for_report(agent, lambda report: report["readings"] >= 398)
    agent.wait_until(lambda: node.recorded(agent) == before["readings"])
    agent.kill()
    assert node.rows(agent, "checkpoints", order="sensor") == []
    assert node.wait_for_report(agent.start())["by_name"] == before["by_name"]


def test_alerts_go_on_while_writes_fail_and_recording_resumes(broker, subscriber, start_rigged, tank, port):
    agent = start_rigged(*tank, "--broker", broker.url, constants=HURRIED)
    agent.wait_for_status(subscriber)
    port.wait_for_reader()
    process, unlimited = psutil.Process(agent.pid), resource.RLIM_INFINITY
    process.rlimit(resource.RLIMIT_FSIZE, (0, unlimited))
    node.write(port, 50)
    node.write(port, 5, level=150)
    raised = subscriber.wait_for_alert(state="raised")
    status = agent.wait_for_status(subscriber, lambda status: not status["recording"])
    assert "Cannot write" in status["problems"][0]

    process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
    report = node.wait_for_report(agent, lambda report: report["recording"] and not report["problems"])
    agent.wait_until(lambda: node.recorded(agent) == report["readings"])
    assert node.alerts(agent)[0] == raised


@pytest.mark.parametrize(
    ("spoil", "mend"),
    [("! cat /dev/zero > {0}/filler", "rm {0}/filler"), ("mount -o remount,ro {0}", "mount -o remount,rw {0}")],
    ids=["full", "read-only"],
)
def test_the_agent_starts_from_a_spoilt_disk_with_its_learning(
    tmp_path, new_log, supervised, start_agent, tank, port, spoil, mend
):
    if subprocess.run([needs("unshare"), "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs user namespaces, for a small disk of its own")
    earlier = start_agent(*tank)
    port.wait_for_reader()
    node.write(port, 300)
    learned = node.wait_for_report(earlier, lambda report: report["readings"] >= 298)["readings"]
    earlier.stop()

    disk = tmp_path / "disk"
    disk.mkdir()
    agent = RiggedAgent(new_log("agent"), *tank, node="pi", state=disk / "state", constants=HURRIED)
    steps = f"mount -t tmpfs -o size=4m none {disk}", f"cp -r {earlier.state} {agent.state}", spoil.format(disk)
    agent.command[:0] = ["unshare", "-rm", "sh", "-c", " && ".join([*steps, 'exec "$@"']), "sh"]
    supervised(agent).wait_for_output("Cannot write")
    port.wait_for_reader()
    node.write(port, 30, level=60)
    agent.wait_for_output("RAISED")
    inside = ["nsenter", "-t", str(agent.pid), "-U", "-m", "--preserve-credentials", "sh", "-c"]
    subprocess.run([*inside, mend.format(disk)], check=True)
    agent.wait_for_output("has resumed")
    agent.state = type(disk)(f"/proc/{agent.pid}/root{agent.state}")
    assert node.wait_for_report(agent)["by_name"]["tank"]["readings"] == learned + 30


def test_a_damaged_checkpoint_keeps_its_incident_and_a_damaged_database_is_set_aside(start_agent, tank, port):
    agent = start_agent(*tank)
    port.wait_for_reader()
    node.write(port, 10, level=150)
    agent.wait_for_output("RAISED")
    agent.stop()
    with contextlib.closing(sqlite3.connect(agent.state / "state.db")) as database, database:
        database.execute("UPDATE checkpoints SET body = substr(body, 1, 99)")
    (still_open,) = node.wait_for_report(agent.start())["by_name"]["tank"]["incidents"]
    agent.stop()
    assert [alert["id"] for alert in node.alerts(agent)] == [still_open["id"]]

    (agent.state / "state.db").write_bytes(garbage := random.Random(0).randbytes(20_000))
    node.wait_for_problem(agent.start(), "damaged-1.db")
    assert (agent.state / "damaged-1.db").read_bytes() == garbage
    port.wait_for_reader()
    node.write(port, 10, level=150)
    agent.wait_until(lambda: node.alerts(agent))


@pytest.mark.soak
def test_a_kernel_cache_cut_short_by_a_power_cut_is_compiled_again(tmp_path, start_agent, tank, port):
    agent = start_agent(*tank, env={"NUMBA_CACHE_DIR": str(tmp_path / "cache")})
    agent.wait_for_output("is watching")
    agent.stop()
    for path in (tmp_path / "cache").rglob("*.nb?"):
        os.truncate(path, path.stat().st_size // 2)
    agent.start().wait_for_output("compiling them again")
    port.wait_for_reader()
    node.write(port, 10, level=150)
    agent.wait_for_output("RAISED")


def test_a_board_that_is_unplugged_reboots_or_babbles_raises_nothing_false(start_agent, tank, port):
    agent = start_agent(*tank)
    port.wait_for_reader()
    noise = random.Random(0)
    for _ in range(300):
        port.send(b"level:%.2f" % noise.gauss(20, 0.1))
    before = node.wait_for_report(agent, lambda report: report["readings"] >= 297)["readings"]
    port.send_noise(b"level:2")
    port.unplug()
    node.wait_for_problem(agent, str(port.path))
    port.plug()
    port.wait_for_reader()
    port.send_noise(b"0000.1\r\nlevel:2\x00\xfe\xffets Jul 29 2019 12:21:46\r\nrst:0x1 (POWERON_RESET),boot:0x13\r\n")
    port.send_noise(random.Random(0).randbytes(300_000) + b"7" * 3_000_000 + b"\r\n")
    for _ in range(50):
        port.send(b"level:%.2f" % noise.gauss(20, 0.1))
    report = node.wait_for_report(agent, lambda report: report["readings"] >= before + 50)
    assert (report["incidents"], report["channels"], node.alerts(agent)) == (0, 1, [])
    assert report["dropped"] > 100
    assert len(agent.output.splitlines()) < 15


@pytest.mark.parametrize(
    ("sabotage", "words"),
    [
        ("oddwatch.sources.serial.select = None", "has died"),
        ("oddwatch.common.worker.HUNG_AFTER = 1; oddwatch.sources.serial.GATHER = 999", "hangs"),
    ],
    ids=["dead", "hung"],
)
def test_a_broken_thread_ends_the_agent_so_that_systemd_starts_it_again(start_rigged, tank, port, sabotage, words):
    agent = start_rigged(*tank, constants=HURRIED)
    port.wait_for_reader()
    agent.do(sabotage)
    node.write(port, 1)
    assert agent.wait() == 1
    assert f"{port.path} {words}" in agent.output


def test_a_hung_working_loop_stops_the_watchdog_pings(start_rigged, tank):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("")
        systemd.settimeout(90)
        environment = {"NOTIFY_SOCKET": f"@{systemd.getsockname()[1:].decode()}", "WATCHDOG_USEC": "100000"}
        agent = start_rigged(*tank, constants=HURRIED, env=environment)
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        agent.do("oddwatch.engine.Engine.tick = lambda *_, time=time: print('stuck', flush=True) or time.sleep(999)")
        agent.wait_for_output("stuck")
        systemd.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(20):  # more than the socket can have queued
                systemd.recv(99)
        assert agent.running

import json
import time

import pytest
import serial

from oddwatch.common.errors import OddwatchError
from oddwatch_sim.firmware import BOOT_BANNER, Board
from oddwatch_sim.links import SerialLink
from oddwatch_sim.simulation import Simulation, simulate
from support.processes import run
from support.waiting import wait_for


@pytest.fixture
def link(tmp_path, cleanup):
    link = SerialLink(tmp_path / "tty")
    cleanup.callback(link.unplug)
    return link


def open_port(path):
    return serial.Serial(str(path), timeout=30)


def printed(link, count, events=(), style="json"):
    with open_port(link.path) as port:
        Board(Simulation("pump", events), link, style).play(count)
        link.send(b"END")
        return port.read_until(b"END").split(b"\r\n")[:-1]


@pytest.mark.parametrize(
    ("style", "pattern"),
    [
        ("json", '{{"flow": null, "pressure": {}, "current": {}}}'),
        ("labels", "flow:nan pressure:{} current:{}"),
        ("columns", "nan,{},{}"),
    ],
)
def test_a_board_prints_as_sketches_do(link, style, pattern):
    values = simulate("pump", 1)[0].values[0]
    assert printed(link, 1, ["failed_read@0s"], style) == [pattern.format(*values[1:]).encode()]


def test_a_reboot_cuts_a_line_and_prints_boot_noise_but_changes_no_other_reading(link):
    clean, troubled = printed(link, 3), printed(link, 3, ["reboot@5s"])
    assert troubled[1].startswith(clean[1][:10])
    assert not troubled[1].isascii()
    assert troubled[:1] + troubled[2:] == [clean[0], *BOOT_BANNER, clean[2]]


def test_cut_lines_run_into_the_next(link):
    lines = printed(link, 40, ["cut_lines@0s"])
    assert len(lines) < 40
    assert any(line.count(b"{") > 1 for line in lines)


def test_an_unplugged_port_fails_for_its_reader_and_comes_back_under_its_name(link):
    board = Board(Simulation("pump", ["unplug@0s+5s"]), link)
    with open_port(link.path) as port:
        board.tick()
        with pytest.raises(OSError):
            port.read()
    assert not link.path.exists()
    board.tick()
    with open_port(link.path) as port:
        board.tick()
        assert "flow" in json.loads(port.readline())


def test_a_board_does_not_wait_for_a_reader_that_left(link):
    board = Board(Simulation("pump"), link)
    board.play(5000)
    assert board.sent == 5000


def test_a_port_never_replaces_a_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(OddwatchError, match="File exists"):
        SerialLink(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_the_serial_command_starts_when_its_port_is_opened_and_tidies_up(tmp_path, spawn):
    path, truth = tmp_path / "tty", tmp_path / "truth.json"
    board = spawn(
        "oddwatch-sim", "serial", "motor", "--port", path, "--speed", 100, "--fault=stuck@0", "--truth", truth
    )
    board.wait_until(path.exists)
    with open_port(path) as port:
        assert json.loads(port.readline()).keys() == {"vibration", "speed", "current", "temperature"}
    assert board.stop() == 0
    assert not path.is_symlink()
    assert [each["event"] for each in json.loads(truth.read_text())] == ["stuck"]


def test_the_mqtt_command_delivers_every_reading_with_times_that_end_now(broker, subscribe):
    listener = subscribe(broker, "sensors/#")
    result = run("oddwatch-sim", "mqtt", "pump", "--broker", broker.url, "--for", "25m", "--speed", "inf", "--clock")
    assert result.returncode == 0, result.stderr
    wait_for(lambda: len(listener.messages) == 300)
    assert listener.latest("sensors/pump")["time"] == pytest.approx(time.time(), abs=100)


def test_the_csv_command_writes_what_the_agent_reads_back(tmp_path):
    from oddwatch.tables import read_tables

    result = run("oddwatch-sim", "csv", "pump", "--for", "1h", "--seed", 4, "-o", tmp_path / "pump.csv")
    assert result.returncode == 0, result.stderr
    (readings,), (expected, _) = read_tables(tmp_path / "pump.csv"), simulate("pump", 720, seed=4)
    assert (readings.times == expected.times).all()
    assert (readings.values == expected.values).all()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["mqtt", "pump", "--broker", "http://localhost"], "Write mqtt://"),
        (["mqtt", "pump", "--broker", "mqtt://localhost", "--topic", "a/#"], "wildcard"),
        (["csv", "pump", "--for", "1h", "--period", "0", "-o", "x.csv"], "above zero"),
        (["csv", "pump", "--for", "9999999d", "-o", "x.csv"], "at most"),
        (["csv", "pump", "--for", "1h", "-o", "no/such/x.csv"], "no/such"),
    ],
)
def test_a_bad_option_gets_advice_and_no_traceback(tmp_path, arguments, advice):
    result = run("oddwatch-sim", *arguments, cwd=tmp_path)
    assert result.returncode != 0
    assert advice in result.stderr
    assert "Traceback" not in result.stderr

import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner

import oddwatch
from oddwatch.cli import main
from oddwatch.common.readings import Readings
from oddwatch.tables import read_tables, write_csv
from support.fleet import PUMP, STORED


def replay(*arguments):
    return CliRunner().invoke(main, ["replay", *map(str, arguments)])


@pytest.fixture
def tank(tmp_path):
    """Steady at 4 for a day, then at 30 for twenty minutes."""
    values = np.random.default_rng(0).normal(4, 0.1, (2000, 1)).round(2)
    values[1500:1520] = 30
    write_csv(tmp_path / "tank.csv", Readings("tank", ("t",), 1_773_446_400 + 60.0 * np.arange(2000), values))
    return tmp_path / "tank.csv"


def test_json_is_one_alert_a_line(tank):
    alerts = [json.loads(line) for line in replay("--json", tank).stdout.splitlines()]
    assert [(alert["sensor"], alert["state"]) for alert in alerts] == [("tank", "raised"), ("tank", "cleared")]
    assert alerts[0]["time"].startswith("2026-03-15T01:0")


def test_the_summary_tells_the_same_in_words(tank):
    first, raised, cleared, last = replay(tank).stdout.splitlines()
    assert first.startswith("tank: 2,000 readings of t")
    assert "raised" in raised and "cleared" in cleared
    assert last.strip() == "1 incident, 0 still open at the end."


def test_the_config_gives_names_and_hard_limits_that_need_no_learning(tmp_path):
    (tmp_path / "log.csv").write_text("time,t\n1773475200,9\n1773475260,9\n1773475320,9\n")
    config = '[sensors.fridge]\nfrom = "log"\n[sensors.fridge.channels.air]\nfrom = "t"\nmax = 8\n'
    (tmp_path / "config.toml").write_text(config)
    alert = json.loads(replay("--json", "-c", tmp_path / "config.toml", tmp_path / "log.csv").stdout)
    assert (alert["sensor"], alert["channels"], alert["kind"]) == ("fridge", ["air"], "limit")


def test_a_short_file_is_not_called_healthy(tmp_path):
    (tmp_path / "log.csv").write_text("time,t\n1773475200,9\n")
    output = replay(tmp_path / "log.csv").stdout
    assert "Too short" in output and "No incidents" not in output


@pytest.mark.parametrize("sensitivity", ["0", "-1", "nan", "inf"])
def test_the_sensitivity_is_a_positive_number(tank, sensitivity):
    assert replay("--sensitivity", sensitivity, tank).exit_code == 2


def test_a_missing_file_is_named(tmp_path):
    result = replay(tmp_path / "none.csv")
    assert result.exit_code == 1 and "none.csv: No such file" in result.stderr


@pytest.mark.parametrize("command", ["replay", "inspect"])
@pytest.mark.parametrize(
    ("config", "note"),
    [
        ("[sensors.tank]\nchannels.temp.max = 8", "channel temp is not among those of tank: t."),
        ("[sensors.tnak]\nchannels.t.max = 8", "none of the config's sensors (tnak) is among these: tank."),
        ("[sensors.tank]\nchannels.t.max = 8\n[sensors.pump]\nchannels.flow.min = 1", None),
    ],
)
def test_a_limit_under_a_misspelt_name_is_pointed_out(tank, command, config, note):
    (path := tank.with_name("config.toml")).write_text(config)
    result = CliRunner().invoke(main, [command, "-c", str(path), str(tank)])
    assert result.exit_code == 0
    assert note in result.stderr if note else not result.stderr


def test_channels_that_the_bundle_expects_are_missed(tank):
    (config := tank.with_name("config.toml")).write_text(f'[sensors."{PUMP}"]\nfrom = "tank"')
    result = replay("--bundle", STORED / "pump-1.bundle", "-c", config, tank)
    assert result.exit_code == 0 and "trained on flow, pressure, current, which it lacks" in result.stderr


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_evidence_file_has_what_detect_gives_and_the_alerts_stay_the_same(tank):
    output = tank.with_name("evidence.csv")
    assert replay("--json", "--evidence", output, tank).stdout == replay("--json", tank).stdout != ""
    (readings,), rows = read_tables(tank), read_rows(output)
    result = oddwatch.detect({"time": readings.times, "t": readings.values[:, 0]})
    names = [*(f"evidence.{detector}" for detector in result.detectors), "value.t", "low.t", "high.t"]
    assert list(rows[0]) == ["sensor", "time", *names]
    assert [row["time"] for row in rows] == [row["time"] for row in read_rows(tank)]
    written = [[float(row[name] or "nan") for name in names] for row in rows]
    np.testing.assert_array_equal(written, np.hstack([result.evidence, readings.values, result.low, result.high]))


def test_several_sensors_share_the_evidence_file_and_their_names_stay_text(tank):
    (other := tank.with_name('=1+1,"é".csv')).write_text("time,@flow\n1773475200,9\n1773475260,nan\n")
    replay("--evidence", output := tank.with_name("evidence.csv"), other, tank)
    rows = read_rows(output)
    assert len(rows) == 2002 and output.read_bytes().startswith(b"\xef\xbb\xbf")
    assert [(row["sensor"], row["value.@flow"], row["value.t"]) for row in rows[:3]] == [
        ('\'=1+1,"é"', "9.0", ""),
        ('\'=1+1,"é"', "nan", ""),
        ("tank", "", read_rows(tank)[0]["t"]),
    ]


@pytest.mark.parametrize("target", ["tank.csv", "link.csv", "config.toml", "pump.bundle"])
def test_the_evidence_never_overwrites_an_input(tank, target, monkeypatch):
    monkeypatch.chdir(tank.parent)
    tank.with_name("link.csv").symlink_to(tank)
    tank.with_name("config.toml").write_text("sensitivity = 1")
    tank.with_name("pump.bundle").write_bytes((STORED / "pump-1.bundle").read_bytes())
    before = tank.with_name(target).read_bytes()
    result = replay("--evidence", target, "-c", "config.toml", "--bundle", "pump.bundle", tank)
    assert result.exit_code == 1 and "would overwrite" in result.stderr
    assert tank.with_name(target).read_bytes() == before


def test_an_evidence_file_that_cannot_be_written_is_named(tank):
    result = replay("--evidence", tank.parent / "none" / "evidence.csv", tank)
    assert result.exit_code == 1 and "Cannot write" in result.stderr

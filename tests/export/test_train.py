import json
import re
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from oddwatch.common.readings import Readings
from oddwatch.engine import Engine, Trained, Tuning
from oddwatch.protocol.alerts import moment
from oddwatch.tables import write_csv
from oddwatch.updates.bundle import pack, read_bundle
from oddwatch_export import training
from oddwatch_export.cli import main
from oddwatch_export.labels import Mark
from oddwatch_export.workspace.workspace import Workspace
from oddwatch_sim.simulation import simulate
from support.engine import blower, waking
from support.programs import needs_module

needs_module("torch")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fitted_on(monkeypatch):
    """What the networks would have been given."""
    from oddwatch_export.networks import fit

    calls = []
    monkeypatch.setattr(fit, "fit_models", lambda history, **rest: calls.append((history, rest)) or fit.Fitted())
    return calls


def export(*words, code=0):
    result = CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def save(folder, readings):
    write_csv(path := folder / f"{readings.sensor}.csv", readings)
    return path


def short(name="pump"):
    return simulate("pump", 60, sensor=name)[0]


def broken():
    history = simulate("cold_room", 1500)[0]
    history.values[1000:1030, 0] += 50
    return history


def test_an_untidy_history_gives_a_bundle_that_runs_and_a_report(tmp_path):
    clean, random = broken(), np.random.default_rng(0)
    channels = ('<img src="x"> $\\温度$', "humidity", "current", "setpoint")
    values = np.column_stack([clean.values, np.full(len(clean), 4.0)])
    untidy = Readings("cold_room", channels, clean.times + random.uniform(0, 20, len(clean)).round(), values)
    untidy.values[random.random(len(untidy)) < 0.05, 1] = np.nan
    path = save(tmp_path, untidy[(np.arange(1500) < 600) | (np.arange(1500) > 700)])

    said = export("train", path, "-o", "site.bundle", "--report", "site.html", "--evaluations", 8).output
    assert "leave out setpoint" in said
    assert "networks skip" in said
    engine = Engine("n", trained=read_bundle(tmp_path / "site.bundle").trained)
    engine.feed(untidy)
    assert {"oesnn", "vae4as", "cheb_ma"} <= set(engine.sensor_status("cold_room").detectors)

    page = (tmp_path / "site.html").read_text()
    assert page.count("<img ") == page.count('<img src="data:image/png') >= len(channels) + 3
    for part in ("&lt;img src=&quot;x&quot;&gt; $\\温度$", "Bee colony", "vae4as: loss", "Alerts after training"):
        assert part in page
    assert "http:" not in page
    assert "flatters" in export("evaluate", path, "--bundle", "site.bundle").stderr


def test_faults_are_kept_from_the_networks_unless_marked_normal(fitted_on):
    history = broken()
    times = history.times
    ignored, fault = (
        Mark("cold_room", times[300], times[320], "ignore"),
        Mark("cold_room", times[500], times[520], "fault"),
    )
    training.train_sensor(history, [ignored, fault], evaluations=0)
    training.train_sensor(history, [Mark("cold_room", times[0], times[-1], "normal")], evaluations=0)
    (cut, given), (whole, _) = fitted_on
    assert not np.isin(times[np.r_[300:321, 500:521, 1000:1030]], cut.times).any()
    assert len(cut) > 800
    assert [len(stretch) for stretch in given["anomalies"]] == [21]
    assert len(whole) == len(history)


def test_as_twice_gives_both_names_the_one_model_and_stores_it_once(tmp_path):
    path = save(tmp_path, simulate("pump", 1500)[0])
    export("train", path, "-o", "one.bundle", "--evaluations", 0, "--as", "a")
    export("train", path, "-o", "two.bundle", "--evaluations", 0, "--as", "a", "--as", "b")
    trained = read_bundle(tmp_path / "two.bundle").trained
    assert trained["a"].models == trained["b"].models is not None
    assert (tmp_path / "two.bundle").stat().st_size < 1.2 * (tmp_path / "one.bundle").stat().st_size


def test_a_new_machine_is_judged_from_its_first_day_against_its_twins(tmp_path):
    files = [save(tmp_path, replace(blower(5, seed), sensor=f"fan{seed}")) for seed in range(3)]
    assert "One model for 3 twins" in export("train", *files, "--twins", "fan*", "-o", "fans.bundle").output
    trained = read_bundle(tmp_path / "fans.bundle").trained

    def alerts(name, trained, **factors):
        return waking(Engine("n", trained=trained).feed(replace(blower(1, 7, **factors), sensor=name)))

    weak = {"airflow": lambda days, speed: 0.7}
    assert "airflow" in alerts("fan9", trained, **weak)[0].channels
    assert alerts("fan9", trained) == alerts("fan9", {}, **weak) == alerts("pump", trained, **weak) == []


def test_too_little_history_is_said_so_and_still_gives_a_bundle_and_a_report(tmp_path):
    said = export(
        "train", save(tmp_path, short()[:3]), "-o", "a.bundle", "--report", "a.html", "--as", "hall/pump"
    ).output
    assert "VAE4AS and Cheb-MA are left out" in said
    assert read_bundle(tmp_path / "a.bundle").trained == {"hall/pump": Trained()}


def test_an_earlier_bundles_settings_and_other_sensors_are_kept(tmp_path):
    earlier = {"pump": Trained(Tuning(gains={"oesnn": 1.5})), "fan": Trained(Tuning(gains={"oesnn": 0.5}))}
    (tmp_path / "site.bundle").write_bytes(pack(earlier))
    export("train", save(tmp_path, short()), "--from", "site.bundle", "-o", "site.bundle")
    assert read_bundle(tmp_path / "site.bundle").trained == earlier


def test_it_trains_what_was_pulled_from_a_node(tmp_path):
    Workspace(tmp_path / "work").add("pi", [short("a"), short("b")])
    export("train", "--node", "pi", "--workspace", "work", "-o", "pi.bundle", "--jobs", 1)
    assert {name: on.readings for name, on in read_bundle(tmp_path / "pi.bundle").trained_on.items()} == {
        "a": 60,
        "b": 60,
    }
    assert "its nodes: pi" in export("train", "--node", "po", "--workspace", "work", "-o", "x.bundle", code=1).output


def test_one_sensors_failure_does_not_cost_the_others(tmp_path, monkeypatch):
    def failing(history, *rest, real=training.train_sensor, **options):
        return real(history, *rest, **options) if history.sensor == "a" else 1 / 0

    monkeypatch.setattr(training, "train_sensor", failing)
    result = export("train", *(save(tmp_path, short(name)) for name in "ab"), "-o", "x.bundle", "--jobs", 1, code=1)
    assert re.search(r"^b: .*division by zero", result.stderr, re.MULTILINE)
    assert list(read_bundle(tmp_path / "x.bundle").trained) == ["a"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-o", "pump.csv"], "is not a bundle"),
        (["-o", "x.bundle", "--report", "pump.csv"], "is not a report"),
        (["-o", "missing/x.bundle"], "not a folder"),
        (["-o", "x.bundle", "--from", "pump.csv"], "damaged or is not a bundle"),
        (["-o", "x.bundle", "--labels", "none.csv"], "Cannot read the labels"),
    ],
)
def test_a_slip_is_refused_and_changes_nothing(tmp_path, words, cause):
    content = save(tmp_path, short()).read_bytes()
    assert cause in export("train", "pump.csv", *words, code=1).stderr
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_evaluate_scores_each_sensor_and_all_together(tmp_path):
    history = broken()
    start, end = (moment(history.times[row]).isoformat() for row in (1000, 1029))
    (tmp_path / "labels.csv").write_text(f"sensor,start,end\ncold_room,{start},{end}\n")
    files = save(tmp_path, history), save(tmp_path, replace(history, sensor="twin"))
    lines = export("evaluate", *files, "--labels", "labels.csv", "--skip", 900, "--json").stdout.splitlines()
    labelled, twin, both = map(json.loads, lines)
    assert (labelled["found"], labelled["recall"], labelled["readings"]) == (1, 1, 600)
    assert {"precision", "f1", "balanced_accuracy", "mcc", "g_mean", "nab_score", "false_per_week"} <= set(labelled)
    assert twin["false_alerts"] == both["false_alerts"] - labelled["false_alerts"] >= 1
    assert "f1" not in twin
    assert "NAB score" in export("evaluate", files[0], "--labels", "labels.csv").stdout


@pytest.mark.soak
def test_the_bundle_is_the_same_on_any_number_of_cores(tmp_path):
    files = [save(tmp_path, simulate(machine, 3000)[0]) for machine in ("pump", "cold_room")]
    for jobs in (1, 2):
        export("train", *files, "-o", f"{jobs}.bundle", "--jobs", jobs)
    assert (tmp_path / "1.bundle").read_bytes() == (tmp_path / "2.bundle").read_bytes()

"""From marks to what the saved bundle raises, and what retraining leaves unlearned."""

import json

import numpy as np
import pytest

from oddwatch.engine import Engine, Trained, Tuning
from oddwatch.protocol.alerts import moment
from oddwatch.tables import write_csv
from oddwatch.updates.bundle import pack, unpack
from oddwatch_export.executor import Executor
from oddwatch_export.fleet.candidates import propose
from oddwatch_export.labels import Mark
from oddwatch_export.training import train_sensor
from oddwatch_export.workspace.workspace import Workspace
from support.engine import blower, day, limited, noise, row, series, waking
from support.processes import run
from support.programs import needs_module

needs_module("torch")

BUMP = 3 * np.sin(np.linspace(0, np.pi, 30))


def tank(rows, seed=0, **changes):
    """at2000=values adds them from that row on."""
    values = noise(rows, seed)
    for place, change in changes.items():
        values[int(place[2:]) :][: len(change), 0] += change
    return series(values, 300.0)


def mark(history, first, last, verdict):
    return Mark("tank", history.times[first], history.times[last], verdict)


def trained_with(history, *marks, **options):
    training = train_sensor(history, [mark(history, *one) for one in marks], **options)
    return unpack(pack({"tank": training.trained})).trained, " ".join(training.notes)


def raised(readings, trained):
    return [row(alert, readings) for alert in Engine("n", trained=trained).feed(readings) if alert.state == "raised"]


def test_marks_change_what_the_saved_bundle_raises(tmp_path):
    history = tank(6000, at3000=BUMP, at5000=np.full(30, 0.1))
    write_csv(tmp_path / "tank.csv", history)
    stamps = [moment(history.times[at]).isoformat() for at in (3000, 3029, 5000, 5030)]
    (tmp_path / "marks.csv").write_text("start,end,verdict\n{},{},normal\n{},{},fault\n".format(*stamps))

    def replayed(*options):
        alerts = map(
            json.loads, run("oddwatch", "replay", "--json", "tank.csv", *options, cwd=tmp_path).stdout.splitlines()
        )
        return [alert["time"][:10] for alert in alerts if alert["state"] == "raised"]

    assert replayed() == [stamps[0][:10]]
    run("oddwatch-export", "train", "tank.csv", "--labels", "marks.csv", "-o", "tank.bundle", cwd=tmp_path)
    assert replayed("--bundle", "tank.bundle") == [stamps[2][:10]]


@pytest.fixture(scope="module")
def dismissed():
    return trained_with(tank(4000, at3000=BUMP), (3000, 3029, "normal"), evaluations=0)[0]


@pytest.mark.parametrize("size", [0.6, 1.0, 1.15])
def test_a_dismissed_pattern_is_not_raised_when_it_returns(dismissed, size):
    later = tank(9000, 1, at3500=size * BUMP, at8000=size * BUMP)
    assert (len(raised(later, {})), raised(later, dismissed)) == (2, [])


@pytest.mark.parametrize(
    "fault",
    [-BUMP, 2 * BUMP, np.full(400, 1.0), np.tile([1.0, -1.0], 15), np.r_[BUMP[:15], np.full(400, 3.0)]],
    ids=["downwards", "larger", "smaller but lasting", "restless", "starts alike and stays"],
)
def test_a_different_fault_on_that_channel_still_is(dismissed, fault):
    assert [3500 <= at < 3600 for at in raised(tank(4500, 1, at3500=fault), dismissed)] == [True]


def test_a_dismissed_change_that_lasts_is_not_raised_either():
    history = tank(6000, at3000=np.full(3000, 4.0))
    trained, _ = trained_with(history, (3000, 3040, "normal"), evaluations=0)
    assert (raised(history, {}), raised(history, trained)) == ([3000], [])


def test_retraining_on_later_history_keeps_the_patterns(dismissed):
    trained, _ = trained_with(tank(2000, 2), previous=dismissed["tank"], evaluations=0)
    assert trained["tank"].tuning.excused == dismissed["tank"].tuning.excused != ()


def test_where_a_mark_cannot_hold_training_says_which_and_why():
    history = tank(7000, at3000=BUMP, at4500=BUMP, at6000=-BUMP)
    marks = (3000, 3029, "normal"), (4500, 4529, "fault"), (5200, 5210, "fault"), (6000, 6029, "normal")
    trained, said = trained_with(history, *marks, rules=limited(min=18))
    assert any(4500 <= at < 4530 for at in raised(history, trained))
    for first, why in ((3000, "cannot be told from a marked fault"), (5200, "is not found"), (6000, "past a limit")):
        assert any(f"{moment(history.times[first]):%Y-%m-%d}" in part and why in part for part in said.split(". "))


def wearing(days):
    return blower(
        days, vibration=lambda days, speed: 1 + 2 * np.expm1(3 * np.clip(days - 20, 0, 28) / 28) / np.expm1(3)
    )


def test_a_bearing_that_wears_under_retraining_is_still_in_alarm_when_it_fails(tmp_path):
    """The node is asked to retrain every fourth day, and gets each candidate whatever the gate says."""
    history, workspace, node, alerts = wearing(48), Workspace(tmp_path), Engine("pi"), []
    models = []
    for first, last in zip([0, *range(16, 48, 4)], range(16, 49, 4), strict=True):
        new = node.feed(days := history[first * 288 : last * 288])
        alerts += new
        workspace.add("pi", [days], new)
        proposal = propose(workspace, {"pi": {"tank": "drift" if first else "first"}}, Executor(processes=0))["pi"]
        if proposal.candidates:
            bundle = workspace.add_bundle(proposal.parcel(["tank"]).content)
            workspace.record("pi", "active", bundle.id)
            node.install(bundle.trained)
            models.append(bundle.trained["tank"].models)
    assert 20 < day(alerts[0]) < 36
    assert "vibration" in alerts[0].channels
    assert [alert for alert in alerts if alert.state == "cleared"] == []
    assert node.status()[0].incidents[0].severity == "critical"
    last_day = Engine("new", trained={"tank": Trained(models=models[-1])}).feed(history[-288:])
    assert waking(last_day)[0].evidence["vae4as"] > 1


@pytest.mark.parametrize(("top", "learned"), [(42, False), (20, True)])
def test_a_faint_drift_is_learned_only_once_it_has_settled(top, learned):
    deployed = Trained(Tuning(gains={"vae4as": 0.3}), train_sensor(blower(14), evaluations=0).trained.models)
    history = blower(42, 1, vibration=lambda days, speed: 1 + 0.01 * np.clip((days - top + 8) / 8, 0, 1))
    training = train_sensor(history, [], deployed, evaluations=0)
    assert (training.trained.models != deployed.models) == learned
    assert any("vibration has drifted and not settled" in note for note in training.notes) != learned

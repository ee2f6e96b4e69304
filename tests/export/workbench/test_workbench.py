"""What the pages are told, without a browser."""

import threading
from types import SimpleNamespace

import pytest

from oddwatch.common.rules import Rules
from oddwatch.config.settings import Config
from oddwatch.config.table_options import TableOptions
from oddwatch.engine import Engine, Trained, Tuning
from oddwatch.tables import write_csv
from oddwatch.updates.bundle import TrainedOn
from oddwatch_export.executor import Executor
from oddwatch_export.fleet import candidates
from oddwatch_export.labels import Mark
from oddwatch_export.workbench.recording import Recording
from oddwatch_export.workbench.workbench import Workbench
from oddwatch_export.workspace.workspace import FILES
from oddwatch_sim.simulation import START, simulate
from support.fleet import PUMP, stored_pump
from support.programs import needs_module
from support.waiting import wait_for


@pytest.fixture
def workbench(workspace):
    return Workbench(workspace, Config(), None, Executor(processes=0))


def test_a_replay_gives_the_engines_alerts_and_says_when_the_models_drifted():
    history = simulate("pump", 16_000, ["dry_run@50m+3m", "drift@4h+1d"], sensor=PUMP)[0]
    replay = Recording(history, stored_pump(), Rules(), threading.Event()).replay()
    assert replay.alerts == Engine("workbench", trained={PUMP: stored_pump()}).feed(history) != []
    assert replay.evidence["vae4as"][600:640].max() > 1
    assert replay.drifts and replay.drifts[0] > START + 4 * 3600


def test_a_files_incidents_are_kept_out_of_training_until_someone_judges_them(workbench, tmp_path):
    write_csv(tmp_path / "pump.csv", simulate("pump", 1000, ["dry_run@10h+30m"], period=60)[0])
    workbench.import_files([tmp_path / "pump.csv"], TableOptions())
    during = START + 10.25 * 3600
    assert [mark.verdict for mark in workbench.marks(FILES, "pump") if mark.start < during < mark.end] == ["ignore"]
    workbench.add_mark(FILES, Mark("pump", during - 60, during + 60, "fault"))
    assert workbench.marks(FILES, "pump")[-1].verdict == "fault"


def test_pushing_one_sensors_candidate_keeps_the_others(workbench, monkeypatch):
    needs_module("torch")

    def train_at_once(history, *_, progress):
        verdict = SimpleNamespace(passed=True)
        return candidates.Candidate(Trained(Tuning(gains={"oesnn": 2})), TrainedOn.of(history), [], verdict)

    monkeypatch.setattr(candidates, "train_candidate", train_at_once)
    for sensor in ("left", "right"):
        workbench.add("pi", [simulate("pump", 10, sensor=sensor)[0]])
        workbench.train("pi", [sensor])
        wait_for(lambda: not workbench.busy("train", "pi"))
        assert workbench.jobs["train", "pi"].error is None

    first = workbench.add_bundle(workbench.proposal("pi").parcel(["left"]).content)
    workbench.record("pi", "active", first.id)
    assert list(workbench.proposal("pi").candidates) == ["right"]
    parcel = workbench.proposal("pi").parcel()
    assert (parcel.replaces, sorted(workbench.add_bundle(parcel.content).trained)) == (first.id, ["left", "right"])

    workbench.record("pi", "active", "0123456789ab")  # one from elsewhere
    assert workbench.proposal("pi").candidates == {}

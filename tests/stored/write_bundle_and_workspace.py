"""Writes a bundle and a workspace in today's formats. Once a format is released, its files here never change."""

import shutil
from pathlib import Path

from oddwatch.engine import Engine
from oddwatch.protocol.alerts import Feedback
from oddwatch.protocol.control import Answered, Cursor
from oddwatch.updates import bundle
from oddwatch_export.labels import Mark
from oddwatch_export.training import train_sensor
from oddwatch_export.tuning.tuner import Effort
from oddwatch_export.workspace import database
from oddwatch_export.workspace.workspace import Attempt, Workspace
from oddwatch_sim.simulation import simulate

HERE = Path(__file__).parent
PUMP = "plant/pump"


def write_bundle():
    history, _ = simulate("pump", 6000, sensor=PUMP, seed=1)
    trained = train_sensor(history, effort=Effort(evaluations=0)).trained
    assert trained.models
    content = bundle.pack({PUMP: trained}, {PUMP: bundle.TrainedOn.of(history)})
    (HERE / f"pump-{bundle.FORMAT}.bundle").write_bytes(content)


def write_workspace():
    folder = HERE / f"workspace-{database.FORMAT}"
    shutil.rmtree(folder, ignore_errors=True)
    workspace = Workspace(folder)
    history, _ = simulate("pump", 600, ["dry_run@40m+2m"], sensor=PUMP)
    alerts = Engine("pi").feed(history)
    answered = Answered(time=alerts[0].time, sensor=PUMP, feedback=Feedback(action="confirm"), incident=alerts[0])
    workspace.add("pi", [history], alerts, [answered], Cursor("store", 1, len(alerts), 1))
    workspace.add_mark("pi", Mark(PUMP, history.times[10], history.times[20], "ignore"))
    workspace.record("pi", "active", workspace.add_bundle(bundle.pack({})).id, "A note.")
    workspace.record_attempts("pi", {PUMP: Attempt(1.0, 2.0, "first None", 1)})


if __name__ == "__main__":
    write_bundle()
    write_workspace()

"""Writes a bundle and a workspace in today's formats. Once a format is released, its files here never change."""

import shutil
from pathlib import Path

from oddwatch.common.rules import Rules
from oddwatch.engine import Engine
from oddwatch.protocol.alerts import Feedback
from oddwatch.protocol.control import Answered, Cursor
from oddwatch.updates import bundle
from oddwatch_export.labels import Mark
from oddwatch_export.training import train_sensor
from oddwatch_export.workspace import database
from oddwatch_export.workspace.workspace import Attempt, Workspace
from oddwatch_sim.simulation import simulate

HERE = Path(__file__).parent
PUMP = "plant/pump"


def write_bundle():
    histories = [simulate(machine, 6000, sensor=f"plant/{machine}", seed=1)[0] for machine in ("pump", "cold_room")]
    trained = {history.sensor: train_sensor(history, evaluations=0).trained for history in histories}
    content = bundle.pack(trained, {history.sensor: bundle.TrainedOn.of(history) for history in histories})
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
    workspace.record_rules("pi", Rules(sensitivity=0.5))
    workspace.record_attempts("pi", {PUMP: Attempt(1.0, 2.0, "first None", 1)})


if __name__ == "__main__":
    write_bundle()
    write_workspace()

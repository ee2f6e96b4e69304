"""Writes the state folder that every later version must open. Run it once for each new format, and keep the old."""

import shutil
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from oddwatch.common.readings import Readings
from oddwatch.config.settings import Config
from oddwatch.daemon.agent import open_agent
from oddwatch.store.database import FILE, FORMAT


def readings(sensor, start, count, level):
    values = np.random.default_rng(start).normal(level, 0.1, (count, 1)).round(2)
    return Readings(sensor, ("level",), 1.7e9 + np.arange(start, start + count, dtype=float), values)


def incident(agent):
    """`tank` has a checkpoint, with an open incident whose alert is not yet delivered. `well` has only history."""
    agent.take([readings("tank", 0, 400, 20), readings("well", 0, 300, 5), readings("tank", 400, 10, 60)])


def verdicts(agent):
    """A passing rise to 23 was dismissed on `dismissed`. One that lasts is confirmed, and `snoozed` is, for an hour."""
    agent.now = lambda: 1.7e9 + 3300
    for sensor, action, last in (("dismissed", "false_alarm", 20), ("confirmed", "confirm", 23), ("snoozed", "", 20)):
        agent.take([readings(sensor, 0, 3000, 20), readings(sensor, 3000, 40, 23), readings(sensor, 3040, 260, last)])
        agent.carry_out("feedback", msgspec.json.encode({"action": action or "snooze", "sensor": sensor}))


def write(name, happen):
    target = Path(__file__).with_name(name)
    with tempfile.TemporaryDirectory() as folder, open_agent(Config(node="pi", state=Path(folder))) as agent:
        happen(agent)
        agent.put_report()
        agent.save()
        agent.store.close()  # before the checkpoints of a clean stop
        target.mkdir(exist_ok=True)
        shutil.copy(Path(folder) / FILE, target)


if __name__ == "__main__":
    write(f"state-{FORMAT}", incident)
    write(f"verdicts-{FORMAT}", verdicts)

"""Writes the state folder that every later version must open. Run it once for each new format, and keep the old."""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from oddwatch.common.readings import Readings
from oddwatch.config.settings import Config
from oddwatch.daemon.agent import open_agent
from oddwatch.store.database import FILE, FORMAT


def readings(sensor, start, count, level):
    values = np.random.default_rng(start).normal(level, 0.1, (count, 1)).round(2)
    return Readings(sensor, ("level",), 1.7e9 + np.arange(start, start + count, dtype=float), values)


def main():
    """`tank` has a checkpoint, with an open incident whose alert is not yet delivered. `well` has only history."""
    target = Path(__file__).with_name(f"state-{FORMAT}")
    with tempfile.TemporaryDirectory() as folder, open_agent(Config(node="pi", state=Path(folder))) as agent:
        agent.take([readings("tank", 0, 400, 20), readings("well", 0, 300, 5), readings("tank", 400, 10, 60)])
        agent.put_report()
        agent.save()
        agent.store.close()  # before the checkpoints of a clean stop
        target.mkdir(exist_ok=True)
        shutil.copy(Path(folder) / FILE, target)


if __name__ == "__main__":
    main()

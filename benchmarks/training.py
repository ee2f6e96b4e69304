"""How long `oddwatch-export train` takes, and what the models then cost the engine."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from oddwatch.common.readings import Readings
from oddwatch.detectors.models import Models
from oddwatch.engine import Engine, warm_up
from oddwatch.tables import write_csv
from oddwatch.updates.bundle import unpack
from oddwatch_sim.simulation import simulate

MACHINES = ("cold_room", "pump", "motor")


def plant(days, channels):
    machines = [simulate(name, days * 1440, period=60, seed=seed)[0] for seed in range(4) for name in MACHINES]
    values = np.hstack([machine.values for machine in machines])[:, :channels]
    return Readings("plant", tuple(f"m{at}" for at in range(channels)), machines[0].times, values)


def train(history):
    with tempfile.TemporaryDirectory() as folder:
        write_csv(Path(folder, "plant.csv"), history)
        start, program = time.perf_counter(), Path(sys.executable).with_name("oddwatch-export")
        subprocess.run([program, "train", "plant.csv", "-o", "plant.bundle"], cwd=folder, check=True, stdout=sys.stderr)
        return time.perf_counter() - start, Path(folder, "plant.bundle").read_bytes()


def nanoseconds(history, trained):
    times = []
    for _ in range(3):
        start = time.process_time_ns()
        Engine("benchmark", trained=trained).feed(history)
        times.append(time.process_time_ns() - start)
    return min(times) / history.values.size


def kilobytes(history, bundle, sensors=200):
    """Each sensor unpacks its own copy of the bundle, as if it had been trained on its own."""
    before, running = psutil.Process().memory_info().rss, []
    for _ in range(sensors):
        running.append(Models(unpack(bundle).trained["plant"].models))
        running[-1].score(history[:200])
    return (psutil.Process().memory_info().rss - before) / sensors / 1000


if __name__ == "__main__":
    warm_up()  # compiling happens once for an installation, so it is left out
    for days, channels in ((7, 8), (3, 33)):
        seconds, bundle = train(plant(days, channels))
        longer, trained = plant(28, channels), unpack(bundle).trained
        print(f"| `train` on {days} days of {channels} channels, start-up included | {seconds:.1f} s |")
        print(f"| the engine with these models, a value | {nanoseconds(longer, trained):.0f} ns |")
        print(f"| memory for these models, a sensor | {kilobytes(longer, bundle):.0f} KB |")

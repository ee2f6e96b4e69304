"""How long `oddwatch-export train` takes on a week of one-minute readings from an 8-channel sensor."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from oddwatch.common.readings import Readings
from oddwatch.engine import warm_up
from oddwatch.tables import write_csv
from oddwatch_sim.simulation import simulate

if __name__ == "__main__":
    warm_up()  # compiling happens once for an installation, so it is left out
    machines = [simulate(name, 7 * 1440, period=60)[0] for name in ("cold_room", "pump", "motor")]
    values = np.hstack([machine.values for machine in machines])[:, :8]
    week = Readings("week", tuple("abcdefgh"), machines[0].times, values)
    with tempfile.TemporaryDirectory() as folder:
        write_csv(Path(folder, "week.csv"), week)
        start = time.perf_counter()
        program = Path(sys.executable).with_name("oddwatch-export")
        subprocess.run([program, "train", "week.csv", "-o", "week.bundle"], cwd=folder, check=True, stdout=sys.stderr)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"| `train` on a week of 8 channels, start-up included | {seconds:.1f} s ({cpu:.1f} s of CPU) |")

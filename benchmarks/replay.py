"""The engine alone, and `oddwatch replay` as a whole command, against River's HalfSpaceTrees. Prints Markdown rows."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import kernel

from oddwatch.common.readings import Readings
from oddwatch.engine import Engine, warm_up
from oddwatch.tables import write_csv
from oddwatch_sim.simulation import simulate


def recording(values: int, channels: int) -> Readings:
    readings, _ = simulate("motor", values // channels, ["imbalance@20h+1h"], seed=7)
    return readings.with_channels(readings.channels[:channels])


def replay(readings: Readings) -> float:
    """Seconds by the clock, start-up included, at the best of three runs."""
    with tempfile.TemporaryDirectory() as folder:
        write_csv(Path(folder, "motor.csv"), readings)
        times = []
        for _ in range(3):
            start = time.perf_counter()
            command = [Path(sys.executable).with_name("oddwatch"), "replay", "--json", Path(folder, "motor.csv")]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    warm_up()
    peer = kernel.nanoseconds(kernel.river)
    million = recording(1_000_000, 4)

    def engine() -> int:
        Engine("bench").feed(million)
        return million.values.size

    ours = kernel.nanoseconds(engine)
    print(f"| engine, all online detectors, per value | {ours:.0f} ns: {peer / ours:.0f}x HalfSpaceTrees |")
    for values, channels in ((1_000_000, 4), (1_000_000, 1), (10_000_000, 4)):
        seconds = replay(recording(values, channels))
        ratio = peer * values / 1e9 / seconds
        print(f"| `replay`, {values:,} values in {channels} column(s) | {seconds:.2f} s: {ratio:.1f}x HalfSpaceTrees |")


if __name__ == "__main__":
    main()

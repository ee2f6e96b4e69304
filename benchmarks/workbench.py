"""How long a user waits for a sensor with a million readings, in headless Chromium. Needs `chromium` on PATH."""

import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from oddwatch.common.readings import Readings
from oddwatch.engine import warm_up
from oddwatch_export.workspace.workspace import Workspace
from oddwatch_sim.simulation import simulate

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.browser import Visit, address_of, chromium
from support.processes import Process

READINGS = 1_000_000
SENSORS = ("first", "second", "third")  # each is opened once, so that nothing is cached
FAULTS = ("blockage@10d+2h", "cavitation@30d+6h", "dry_run@50d+10m")


def timed(visit: Visit, action: Callable[[], object], until: str) -> float:
    """Seconds from the action until the plot has been painted and `until` holds for its data attributes."""
    start = time.perf_counter()
    action()
    visit.page.wait_for_function(
        f"(({{drawn, waiting}}) => drawn && {until})({{...document.querySelector('.plot')?.dataset}})"
    )
    return time.perf_counter() - start


def measure(visit: Visit, sensor: str) -> dict[str, list[float]]:
    def zoom(button: str) -> float:
        before = visit.page.locator(".plot").get_attribute("data-drawn")
        area = visit.page.get_by_role("button", name=button).bounding_box()
        return timed(visit, lambda: visit.page.mouse.click(area["x"] + 9, area["y"] + 9), f"drawn !== '{before}'")

    visit.sees(sensor)
    drawn = timed(visit, lambda: visit.click(sensor, "link"), "true")
    replayed = drawn + timed(visit, lambda: None, "waiting === 'false'")
    zooms = [zoom(button) for button in ("Closer", "Closer", "Closer", "Closer", "Wider", "Show all")]
    visit.click("Fleet", "link")
    return {
        "From the click on a sensor until its readings are drawn | 2 s": [drawn],
        "Until the usual range and the evidence are drawn too | ": [replayed],
        "A zoom, with all of these | 0.5 s": zooms,
    }


def main() -> None:
    if not (program := shutil.which("chromium")):
        sys.exit("This needs `chromium` on PATH.")
    warm_up()  # compiling happens once per installation
    pump = simulate("pump", READINGS, FAULTS)[0]
    with tempfile.TemporaryDirectory() as folder, chromium(program) as browser:
        for sensor in SENSORS:
            Workspace(Path(folder)).import_history(Readings(sensor, pump.channels, pump.times, pump.values))
        process = Process(Path(folder, "log"), "oddwatch-export", "ui", "--no-browser", "--workspace", folder).start()
        try:
            visit = Visit(browser, address_of(process))
            runs = [measure(visit, sensor) for sensor in SENSORS]
        finally:
            process.kill()
    print(f"| {READINGS:,} readings of {len(pump.channels)} channels | Target | Median | Slowest |")
    print("| --- | --- | --- | --- |")
    for row in runs[0]:
        seconds = [each for run in runs for each in run[row]]
        print(f"| {row} | {statistics.median(seconds):.2f} s | {max(seconds):.2f} s |")


if __name__ == "__main__":
    main()

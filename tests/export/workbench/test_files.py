"""The workbench with no broker and no device."""

import json
import signal

import pytest

from oddwatch.tables import write_csv
from oddwatch.updates.bundle import unpack
from oddwatch_export.workspace.workspace import FILES, Workspace
from oddwatch_sim.simulation import simulate
from support.processes import run
from support.programs import needs_module
from support.waiting import wait_for

needs_module("torch")


@pytest.fixture
def pump_csv(tmp_path):
    write_csv(tmp_path / "pump.csv", simulate("pump", 1400, ["dry_run@10h+30m"], period=60)[0])
    return tmp_path / "pump.csv"


def test_from_a_dropped_file_through_what_if_and_training_to_a_bundle(tmp_path, pump_csv, open_workbench, workspace):
    _, visit = open_workbench()
    visit.choose(pump_csv)
    visit.sees("1,400 readings")
    start, end = visit.drawn()

    visit.drag(0.25, 0.5)
    zoomed = visit.redrawn(lambda: visit.click("Zoom in"))
    assert [(time - start) / (end - start) for time in zoomed] == pytest.approx([0.25, 0.5], abs=0.01)
    assert visit.redrawn(lambda: visit.click("Show all")) == (start, end)

    visit.click("Dismiss")
    visit.sees("dismissed")
    visit.click("Undo")
    wait_for(lambda: not Workspace(workspace).own_marks(FILES, "pump"), "the mark to go")

    visit.click("What if", "tab")
    slider = visit.page.get_by_role("slider")
    slider.click(position={"x": slider.bounding_box()["width"] - 1, "y": 10})
    visit.sees("sensitivity = 4")
    (tmp_path / "what-if.toml").write_text(visit.page.locator(".setting").inner_text())
    replayed = run("oddwatch", "replay", "--json", "-c", tmp_path / "what-if.toml", pump_csv).stdout.splitlines()
    now, what_if = map(int, visit.page.locator(".figures > .h3").all_inner_texts()[:2])
    assert what_if == len({json.loads(line)["id"] for line in replayed}) != now

    visit.click("Train", "tab")
    visit.click("Start training")
    visit.click("Cancel")
    visit.sees("Cancelled.")
    visit.click("Start training")
    visit.click("Deploy", "link")  # the training belongs to no page
    visit.click("pump", "link")
    with visit.page.expect_download() as download:
        visit.click("Save bundle")
    assert list(unpack(download.value.path().read_bytes()).trained) == ["pump"]


def test_bad_files_are_explained_and_marks_outlive_them_and_a_restart(tmp_path, pump_csv, open_workbench, workspace):
    process, visit = open_workbench(pump_csv)
    visit.drawn()
    visit.drag(0.7, 0.8)
    visit.click("Fault")
    visit.sees("1 mark")

    visit.click("Fleet", "link")
    (bad := tmp_path / "bad").mkdir()
    (bad / "pump.csv").write_bytes(b"PK\x03\x04" + bytes(100))
    visit.drop(bad / "pump.csv")
    visit.sees("pump.csv: it is a zip archive")
    (bad / "tank.csv").write_text("time,level\n" + "".join(f"03/04/2026 10:{n:02},{n % 7}\n" for n in range(30)))
    visit.drop(bad / "tank.csv")
    visit.page.get_by_label("--dates").first.click()
    visit.click("day-first", "option")
    visit.click("Read again")
    visit.sees("3 Apr 2026, 10:00")
    visit.drawn()
    visit.click("Train", "tab")
    visit.click("Start training")
    visit.sees("Try again when there are more.")

    process.popen.send_signal(signal.SIGINT)
    assert process.wait() == 0
    _, visit = open_workbench()
    visit.click("pump", "link")
    visit.sees("1,400 readings")
    visit.sees("1 mark")

    visit.click("Fleet", "link")
    for remaining in (["tank"], []):
        visit.click("Remove")
        visit.page.get_by_role("dialog").get_by_role("button", name="Remove").click()
        visit.page.get_by_role("link", name="pump").wait_for(state="detached")
        wait_for(lambda: list(Workspace(workspace).sensors(FILES)) == remaining, "it to go")  # noqa: B023
    visit.click("Open a simulated sample")
    visit.sees("temperature")
    visit.sees("Confirm")

import csv
import math
import shutil
import sqlite3

import numpy as np
import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.common.rules import Rules
from oddwatch.protocol.alerts import Feedback, moment
from oddwatch.protocol.control import Answered, RolledBack, Updates
from oddwatch.tables import read_tables
from oddwatch_export.labels import Mark, marked
from oddwatch_export.workspace.export import export_csv
from oddwatch_export.workspace.incidents import with_margin
from oddwatch_export.workspace.workspace import FILES, Workspace
from oddwatch_sim.simulation import simulate
from support.fleet import PUMP, STORED, alert


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


def readings(times, channels=("flow",), value=1.0):
    return Readings("pump", channels, np.array(times, float), np.full((len(times), len(channels)), value))


def answer(about, action):
    return Answered(time=moment(0), sensor=about.sensor, feedback=Feedback(action=action), incident=about)


def rows(workspace, *verdicts):
    history = readings(range(100))
    return history.times[marked(history, workspace.marks("pi", "pump"), *verdicts)].tolist()


def span(first, last):
    return list(range(first, last + 1))


def test_history_comes_back_in_order_with_every_channel_and_nothing_twice(workspace):
    blocks = [readings([5, 6]), readings([1, 9], ("head", "flow"), 2.0)]
    workspace.add("pi", blocks)
    workspace.add("pi", blocks)
    history = workspace.history("pi", "pump").with_channels(("flow", "head"))
    assert history.times.tolist() == [1, 5, 6, 9]
    np.testing.assert_array_equal(history.values, [[2, 2], [1, np.nan], [1, np.nan], [2, 2]])
    assert workspace.sensors("pi") == {"pump": (4, 1, 9)}
    assert workspace.history("pi", "pump", 5, 6).times.tolist() == [5, 6]
    assert len(workspace.history("other", "pump")) == 0


def test_a_cap_on_values_keeps_the_latest_readings_even_if_some_came_late(workspace):
    workspace.add("pi", [readings([10, 11, 12]), readings([1, 2, 3, 13])])
    assert workspace.history("pi", "pump", most_values=3).times.tolist() == [11, 12, 13]


def test_importing_a_file_again_replaces_what_has_the_same_time(workspace):
    workspace.import_history(readings([1, 2, 3]))
    workspace.import_history(readings([3, 4], value=7.0))
    assert workspace.history(FILES, "pump").values.ravel().tolist() == [1, 1, 7, 7]


def test_forgetting_a_sensor_leaves_other_nodes_alone(workspace):
    for node in ("pi", "other"):
        workspace.add(node, [readings([1])], [alert("a")])
        workspace.add_mark(node, Mark("pump", 0, 1, "fault"))
    workspace.forget("pi", "pump")
    assert (workspace.nodes(), workspace.marks("pi", "pump"), len(workspace.marks("other", "pump"))) == (
        ["other"],
        [],
        2,
    )


@pytest.mark.parametrize(
    ("actions", "verdict"),
    [([], "ignore"), (["confirm"], "fault"), (["false_alarm"], "normal"), (["false_alarm", "confirm"], "fault")],
)
def test_an_incident_is_marked_by_its_latest_feedback(workspace, actions, verdict):
    alerts = [alert("a", "raised", 15, 10), alert("a", "cleared", 20, 10, reason="recovered")]
    workspace.add("pi", alerts=alerts, feedback=[answer(alerts[1], action) for action in actions])
    assert rows(workspace, verdict) == span(8, 22)


@pytest.mark.parametrize(
    ("others", "marked"),
    [
        pytest.param([(100, 200)], (75, 225), id="alone"),
        pytest.param([(100, 200), (75, 225)], (75, 225), id="a second verdict covers all of the first"),
        pytest.param([(0, 90), (220, 300)], (95, 210), id="neighbours keep their own verdicts"),
    ],
)
def test_a_verdict_on_an_incident_leaves_room_for_an_earlier_alert_and_a_later_clear(others, marked):
    assert with_margin(100, 200, others) == marked


def test_an_open_incident_keeps_all_that_follows_from_training(workspace):
    dismissed = alert("b", "cleared", 70, 60, kind="limit", reason="operator")
    workspace.add("pi", alerts=[alert("a", "raised", 55, 50), dismissed], feedback=[answer(dismissed, "false_alarm")])
    assert rows(workspace, "ignore") == span(49, 99)


def test_a_confirmed_fault_that_the_node_got_used_to_lasts_until_the_next_change(workspace):
    absorbed = alert("a", "cleared", 20, 10, reason="new_normal")
    workspace.add("pi", alerts=[absorbed], feedback=[answer(absorbed, "confirm")])
    assert rows(workspace, "fault") == span(8, 99)
    workspace.add("pi", alerts=[alert("repair", "cleared", 70, 60, reason="new_normal")])
    assert rows(workspace, "fault") == span(8, 60)


def test_own_marks_overrule_incidents_and_can_be_undone(workspace):
    workspace.add("pi", alerts=[alert("a", "cleared", 20, 10, reason="recovered")])
    workspace.add_mark("pi", Mark("pump", 30, 15, "fault"))
    last = Mark("pump", 25, math.inf, "normal")
    workspace.add_mark("pi", last)
    assert (rows(workspace, "ignore"), rows(workspace, "fault")) == (span(8, 14), span(15, 24))
    assert Workspace(workspace.folder).undo_mark("pi", "pump") == last
    assert rows(workspace, "fault") == span(15, 30)
    workspace.undo_mark("pi", "pump")
    assert (workspace.undo_mark("pi", "pump"), rows(workspace, "ignore")) == (None, span(8, 22))


def test_a_rollback_that_happened_while_it_was_off_is_recorded_once(workspace):
    workspace.record("pi", "active", "new")
    for _ in range(2):
        workspace.catch_up("pi", Updates(bundle="old", rolled_back=RolledBack("new", moment(0), "It floods.")))
    assert [version[1:3] for version in workspace.versions("pi")[1:]] == [("rolled back", "new"), ("active", "old")]


def test_an_export_reads_back_the_same_and_keeps_names_as_text_inside_its_folder(workspace, tmp_path):
    names = ["../../=up", "a/b", "A_b"]
    histories = [simulate("pump", 50, sensor=name, seed=seed)[0] for seed, name in enumerate(names)]
    workspace.add("pi", histories, [alert("a", sensor="a/b", message="=cmd()")])
    *files, incidents = export_csv(workspace, "pi", tmp_path / "out")
    assert sorted(files) == sorted((tmp_path / "out/history").iterdir())
    assert sorted(read_tables(file)[0].values.tolist() for file in files) == sorted(
        h.values.tolist() for h in histories
    )
    assert [row["message"] for row in csv.DictReader(incidents.read_text("utf-8-sig").splitlines())] == ["'=cmd()"]


def test_a_newer_or_damaged_workspace_is_refused_and_left_alone(workspace):
    file = workspace.folder / "workspace.db"
    with sqlite3.connect(file) as database:
        database.execute("PRAGMA user_version = 3")
    database.close()
    with pytest.raises(OddwatchError, match=r"format 3.*Upgrade"):
        Workspace(workspace.folder)
    file.write_bytes(b"garbage" * 1000)
    with pytest.raises(OddwatchError, match="Cannot use the workspace"):
        Workspace(workspace.folder)
    assert file.read_bytes() == b"garbage" * 1000


@pytest.mark.parametrize(("format", "rules"), [(1, None), (2, Rules(sensitivity=0.5))])
def test_a_workspace_of_each_format_still_opens(tmp_path, format, rules):
    workspace = Workspace(shutil.copytree(STORED / f"workspace-{format}", tmp_path / "copy"))
    assert workspace.rules("pi") == rules
    assert workspace.history("pi", PUMP).values.shape == (600, 3)
    assert {mark.verdict for mark in workspace.marks("pi", PUMP)} == {"fault", "ignore"}
    assert workspace.bundle(workspace.active("pi")).trained == {}
    assert (workspace.cursor("pi").store, workspace.attempts("pi")[PUMP].tries) == ("store", 1)

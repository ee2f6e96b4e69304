import pytest

from oddwatch_export.settling import incident_marks
from oddwatch_export.workspace.incidents import gather, marks_of
from support.fleet import alert


@pytest.mark.parametrize(
    ("severity", "reason", "is_learned"),
    [("warning", "new_normal", True), ("critical", "new_normal", False), ("warning", "recovered", False)],
)
def test_only_the_settled_half_of_a_faint_change_is_learned(severity, reason, is_learned):
    usual = {"since": 1000, "severity": severity}
    alerts = [alert("a", time=1000, **usual), alert("a", "cleared", 9000, reason=reason, **usual)]
    [from_node], [(from_replay, _)] = marks_of(gather(alerts, ())), incident_marks(alerts, ())
    assert [mark.end == 5000 if is_learned else mark.end >= 9000 for mark in (from_node, from_replay)] == [True, True]

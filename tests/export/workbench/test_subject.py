import pytest

from support.programs import needs_module

needs_module("nicegui")

from oddwatch_export.workbench.subject import with_margin  # noqa: E402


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

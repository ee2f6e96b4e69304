import numpy as np
import pytest

from oddwatch.common.readings import Readings
from oddwatch.protocol.alerts import Alert, moment
from oddwatch_export.evaluation import AlertCounts
from oddwatch_export.labels import Mark, marked, stretches
from oddwatch_export.metrics import Confusion, in_alarm, nab_points, nab_score, waking_rows, weeks

HOURS = Readings("s", ("v",), 1.7e9 + 0.0004 + 3600.0 * np.arange(169), np.zeros((169, 1)))


def alert(id, state, row, kind="anomaly"):
    time = moment(HOURS.times[row])
    names = {"node": "n", "sensor": "s", "channels": ("v",), "severity": "warning", "message": ""}
    return Alert(id=id, state=state, kind=kind, time=time, since=time, value=0, expected=None, evidence={}, **names)


def mark(first, last, verdict="fault", sensor="s"):
    return Mark(sensor, HOURS.times[first], HOURS.times[last], verdict)


def test_the_figures_of_a_confusion_by_hand():
    said, true = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [6, 2, 4, 8], axis=1).astype(bool)
    counts = Confusion.of(said, true)
    assert counts == Confusion(2, 2, 0, 0) + Confusion(4, 0, 4, 8)
    assert (counts.precision, counts.recall, counts.f1) == pytest.approx((0.75, 0.6, 2 / 3))
    assert (counts.balanced_accuracy, counts.g_mean) == pytest.approx((0.7, 0.48**0.5))
    assert counts.mcc == pytest.approx(np.corrcoef(said, true)[0, 1])
    assert (Confusion().f1, Confusion(quiet=5).mcc) == (0, 0)


def test_nab_rewards_early_alerts_and_charges_for_false_ones():
    def score(*rows):
        return nab_score(nab_points(np.array(rows, int), [slice(100, 120)]), 1)

    assert (score(), score(100), score(100, 105)) == (0, 100, 100)
    assert 50 < score(119) < score(110) < 100
    assert score(50, 100) == score(100, 900) == pytest.approx(94.5)
    assert 94.5 < score(100, 122) < 100


def test_alerts_map_to_their_rows_and_silence_is_not_scored():
    alerts = [alert("a", "raised", 5), alert("a", "escalated", 7), alert("a", "cleared", 9)]
    alerts += [alert("b", "raised", 20, "silent"), alert("c", "raised", 160)]
    assert waking_rows(alerts, HOURS).tolist() == [5, 7, 160]
    assert stretches(in_alarm(alerts, HOURS)) == [slice(5, 9), slice(160, 169)]


def test_a_later_mark_overrules_an_earlier_and_other_sensors_marks_do_not_count():
    marks = [mark(10, 30), mark(15, 19, "normal"), mark(50, 60, sensor="other")]
    assert stretches(marked(HOURS, marks, "fault")) == [slice(10, 15), slice(20, 31)]


def test_an_outage_is_not_counted_as_quiet_time():
    outage = Readings("s", ("v",), np.array([0, 86_400 * 70.0]), np.zeros((2, 1)))
    assert weeks(outage, np.ones(2, bool)) == pytest.approx(1 / 7)


def test_a_tally_reports_as_much_as_the_labels_allow():
    alerts = [alert("a", "raised", 12), alert("a", "cleared", 22), alert("b", "raised", 80), alert("b", "cleared", 81)]
    assert AlertCounts.of(alerts, HOURS, []).figures() == pytest.approx(
        {"readings": 169, "false_alerts": 2, "false_per_week": 2, "healthy_in_alarm_percent": 1100 / 169}
    )
    figures = AlertCounts.of(alerts, HOURS, [mark(10, 19), mark(40, 49), mark(80, 80, "ignore")]).figures()
    assert [figures[name] for name in ("faults", "found", "false_alerts", "precision", "recall")] == [2, 1, 0, 0.8, 0.4]
    assert AlertCounts.of(alerts, HOURS, [mark(10, 19)], skip=30).figures().get("faults") is None

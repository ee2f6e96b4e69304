from dataclasses import replace

import numpy as np
import pytest

from oddwatch.common.readings import Readings
from oddwatch.engine import DETECTORS, Trained, Tuning
from oddwatch_export.labels import Mark
from oddwatch_export.tuning import tuner
from oddwatch_export.tuning.faults import KINDS
from oddwatch_export.tuning.judge import Scorecard, judge, make_trial
from oddwatch_export.tuning.objective import Assessment, better, sign_test
from oddwatch_export.tuning.tuner import Effort, tune

DEAF = Tuning(gains=dict.fromkeys(DETECTORS, 0.0))
DULL = Tuning(gains=dict.fromkeys(DETECTORS, 0.1))


def steady(count=2400, period=300.0, seed=0):
    values = 20 + np.random.default_rng(seed).normal(0, 1, (count, 1))
    return Readings("tank", ("level",), 1.7e9 + period * np.arange(count), values)


def with_fault(history, first, last):
    values = history.values.copy()
    values[first : last + 1] += 40
    return replace(history, values=values), Mark("tank", history.times[first], history.times[last], "fault")


def run(history, deployed=None, **effort):
    return tune(history, [], deployed, Effort(**{"evaluations": 12} | effort), 0, lambda share: None)


def test_faults_of_every_kind_go_into_healthy_later_rows_only():
    history, mark = with_fault(steady(), 1500, 1600)
    history.values[::7] = np.nan
    original = history.values.copy()
    trial = make_trial(history, [mark], since=history.times[1000], faults=60)
    assert {fault.kind for fault in trial.faults} == set(KINDS)
    for fault in trial.faults:
        rows = slice(fault.start, fault.start + len(fault.readings))
        assert trial.healthy[rows].all()
        assert not np.array_equal(fault.readings.values, original[rows], equal_nan=True)
        np.testing.assert_array_equal(np.isnan(fault.readings.values), np.isnan(original[rows]))
    assert not trial.healthy[:1000].any()
    np.testing.assert_array_equal(history.values, original)


@pytest.mark.parametrize("values", [np.ones((500, 1)), np.full((500, 1), np.inf), np.ones((1, 1)), np.ones((0, 1))])
def test_a_history_with_nothing_to_break_is_still_judged(values):
    card = judge(Trained(), make_trial(Readings("tank", ("level",), 60.0 * np.arange(len(values)), values)))
    assert (card.total, card.false_alerts, card.false_per_week) == (0, 0, 0)


def test_an_alert_is_a_find_where_a_fault_is_marked_and_false_where_none_is():
    history, mark = with_fault(steady(), 1500, 1520)
    since = history.times[1400]
    known, unknown = (judge(Trained(), make_trial(history, marks, since=since)) for marks in ([mark], []))
    assert known.events == (True,)
    assert unknown.false_alerts == known.false_alerts + 1
    assert sum(known.faults) > len(known.faults) / 3
    assert judge(Trained(DEAF), make_trial(history, [mark], since=since)).found == 0


def test_injected_faults_leave_no_trace_in_the_healthy_run():
    history, _ = with_fault(steady(), 1500, 1520)
    cards = [judge(Trained(), make_trial(history, faults=count)) for count in (0, 40)]
    assert cards[0] == replace(cards[1], faults=(), hidden=frozenset())
    assert cards[1].hidden


def outcome(found, false=0, near=0, events=()):
    return Assessment(Scorecard(events, tuple(i in found for i in range(20)), false, 1.0, 0.0), near)


def test_only_a_gain_beyond_chance_that_costs_nothing_is_better():
    old = outcome(range(10), false=1, near=2, events=(True, False))
    same = {"false": 1, "near": 2, "events": (True, False)}
    assert better(outcome(range(15), **same), old)
    assert better(outcome(range(10), **same | {"events": (True, True)}), old)
    assert not better(outcome(range(12), **same), old)
    assert not better(outcome(range(4, 16), **same), old)
    for cost in ({"false": 2}, {"near": 3}, {"events": (False, True)}):
        assert not better(outcome(range(20), **same | cost), old)
    assert (sign_test(0, 0), sign_test(5, 0), sign_test(3, 1)) == (1, 1 / 32, 5 / 16)


def test_ending_one_false_incident_is_one_win_however_many_faults_it_hid():
    old = outcome(range(10), false=1)
    assert better(outcome(range(20)), old)
    assert not better(outcome(range(20)), replace(old, card=replace(old.card, hidden=frozenset(range(10, 20)))))


def test_much_more_quiet_is_worth_a_few_injected_faults_but_no_marked_one():
    old = outcome(range(20), false=4, events=(True,))
    assert better(outcome(range(18), false=2, events=(True,)), old)
    assert not better(outcome(range(18), false=3, events=(True,)), old)
    assert not better(outcome(range(17), false=0, events=(True,)), old)
    assert not better(outcome(range(20), false=0, events=(False,)), old)


def test_the_same_seed_gives_the_same_tuning_on_any_number_of_threads():
    alone = run(steady())
    assert alone == run(steady(), threads=3)
    assert len(alone.convergence) == 12


@pytest.mark.parametrize(("days", "labelled", "highest"), [(8, False, 1), (30, False, 2), (8, True, 2)])
def test_a_gain_may_rise_only_on_a_month_of_history_or_with_marked_faults(monkeypatch, days, labelled, highest):
    history, mark = with_fault(steady(period=days * 36.0), 1000, 1020)
    corners = []

    def search(history, marks, space, *_):
        corners.append(space.tuning(np.ones(len(space.start))))
        return Tuning(), []

    monkeypatch.setattr(tuner, "_search", search)
    tune(history, [mark] if labelled else [], None, Effort(), 0, lambda share: None)
    assert max(corners[0].gains.values(), default=1) == highest


def test_deployed_settings_that_miss_faults_are_replaced():
    tuned = run(steady(), DULL)
    trial = make_trial(unseen := steady(seed=1), since=unseen.times[1200], faults=60)
    assert judge(Trained(tuned.tuning), trial).found > judge(Trained(DULL), trial).found


@pytest.mark.parametrize("candidate", [DEAF, Tuning(gains=dict.fromkeys(DETECTORS, 50.0))])
def test_a_winner_that_is_deaf_or_noisy_on_later_data_is_turned_down(monkeypatch, candidate):
    monkeypatch.setattr(tuner, "_search", lambda *_: (candidate, []))
    assert run(steady()).tuning == Tuning()


@pytest.mark.parametrize(
    ("history", "why"),
    [(steady(999), "1,000 readings"), (steady(1999), "2,000 readings"), (steady(period=1.0), "days of history")],
)
def test_a_short_history_changes_nothing_however_good_the_winner_looks(monkeypatch, history, why):
    monkeypatch.setattr(tuner, "_search", lambda *_: (DULL, []))
    monkeypatch.setattr(tuner, "assess", lambda tuning, _: outcome(range(20 if tuning == DULL else 5)))
    assert run(steady(period=600.0)).tuning == DULL
    tuned = run(history)
    assert tuned.tuning == Tuning()
    assert why in tuned.note

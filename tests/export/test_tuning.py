from dataclasses import replace

import numpy as np
import pytest

from oddwatch.common.readings import Readings
from oddwatch.engine import DETECTORS, Trained, Tuning
from oddwatch_export.labels import Mark
from oddwatch_export.tuning import tuner
from oddwatch_export.tuning.comparison import compare
from oddwatch_export.tuning.faults import KINDS
from oddwatch_export.tuning.judge import Margins, Scorecard, judge, make_trial

DEAF = Tuning(gains=dict.fromkeys(DETECTORS, 0.0))
DULL = Tuning(gains=dict.fromkeys(DETECTORS, 0.1))


def steady(count=2400, period=300.0, seed=0):
    values = 20 + np.random.default_rng(seed).normal(0, 1, (count, 1))
    return Readings("tank", ("level",), 1.7e9 + period * np.arange(count), values)


def with_fault(history, first, last):
    values = history.values.copy()
    values[first : last + 1] += 40
    return replace(history, values=values), Mark("tank", history.times[first], history.times[last], "fault")


def run(history, deployed=None, marks=(), seed=0):
    return tuner.tune(history, marks, None, Trained(deployed or Tuning()), None, seed, len(history))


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
    assert (card.faults, card.false_alerts) == ((), 0)


def test_an_alert_is_a_find_where_a_fault_is_marked_and_false_where_none_is():
    history, mark = with_fault(steady(), 1500, 1520)
    since = history.times[1400]
    known, unknown = (judge(Trained(), make_trial(history, marks, since=since)) for marks in ([mark], []))
    assert known.events == (1500,)
    assert unknown.false_alerts == known.false_alerts + 1
    assert sum(known.faults) > len(known.faults) / 3
    assert judge(Trained(DEAF), make_trial(history, [mark], since=since)).events == (None,)


def test_injected_faults_leave_no_trace_in_the_healthy_run():
    history, _ = with_fault(steady(), 1500, 1520)
    cards = [judge(Trained(), make_trial(history, faults=count)) for count in (0, 40)]
    assert cards[0].alerts == cards[1].alerts
    np.testing.assert_array_equal(cards[0].margins.blocks, cards[1].margins.blocks)
    assert cards[1].hidden


def test_an_incident_that_is_raised_before_its_mark_has_found_it_early():
    history, _ = with_fault(steady(), 1500, 1560)
    card = judge(Trained(), make_trial(history, [Mark("tank", history.times[1509], history.times[1560], "fault")]))
    assert (card.events, card.false_alerts) == ((1500,), 0)


def test_two_marked_faults_that_touch_are_two_and_one_marked_twice_is_one():
    history = steady()
    marks = [Mark("tank", history.times[a], history.times[b], "fault") for a, b in ((10, 300), (290, 400), (20, 280))]
    assert make_trial(history, marks).events == [slice(10, 301), slice(301, 401)]


@pytest.mark.parametrize("gain", [1.3, 2.0])
def test_kept_margins_foretell_which_faults_a_gain_finds(gain):
    trial = make_trial(history := steady(), since=history.times[1200], faults=72)
    kept = judge(Trained(), trial).margins.faults.max(1) * gain > 1
    real = judge(Trained(Tuning(gains=dict.fromkeys(DETECTORS, gain))), trial)
    seen = [i for i in range(len(kept)) if i not in real.hidden]
    assert (kept == real.faults)[seen].mean() > 0.9


def outcome(found, false=0, near=0, events=(), dismissed=0, hidden=()):
    margins = Margins((np.arange(16) < near)[:, None] * 0.9, np.empty((0, 1)), np.empty((0, 1)))
    faults = tuple(i in found for i in range(60))
    return Scorecard([], events, dismissed, faults, frozenset(hidden), false, 1.0, 0.0, margins)


def test_only_a_gain_beyond_chance_that_costs_nothing_is_better():
    same = {"false": 1, "near": 8, "events": (100, None), "dismissed": 1}
    old = outcome(range(10), **same)
    assert compare(old, outcome(range(15), **same)).better
    for gain in ({"events": (100, 200)}, {"events": (56, None)}, {"false": 0}, {"dismissed": 0}, {"near": 1}):
        assert compare(old, outcome(range(10), **same | gain)).better
    for draw in (range(10), range(12), range(4, 16)):
        assert compare(old, outcome(draw, **same)) == (None, None)
    for cost in ({"false": 2}, {"dismissed": 2}, {"events": (None, 200)}):
        assert compare(old, outcome(range(20), **same | cost)).loss


def test_faults_that_lay_inside_a_false_incident_are_no_wins():
    assert compare(outcome(range(10)), outcome(range(20))).better
    assert not compare(outcome(range(10), hidden=range(10, 18)), outcome(range(20))).better


def test_quiet_is_worth_a_tenth_of_the_injected_faults_but_no_marked_one():
    old = outcome(range(60), false=4, events=(5,))
    assert compare(old, outcome(range(55), false=2, events=(5,))).better
    assert not compare(old, outcome(range(50), false=0, events=(5,))).better
    assert not compare(old, outcome(range(60), false=0, events=(None,))).better


def faintly_marked():
    history = steady(6000)
    history.values[5000:5030] += 1
    return history, None, [Mark("tank", history.times[5000], history.times[5030], "fault")]


def test_the_same_seed_gives_the_same_tuning_after_thousands_of_evaluations():
    tuned = run(*faintly_marked())
    assert tuned == run(*faintly_marked())
    assert len(tuned.convergence) == 3000
    assert tuned.convergence[-1] > tuned.convergence[0]


def test_scouts_fly_within_the_trainers_budget(monkeypatch):
    searches = []
    monkeypatch.setattr(
        tuner, "bee_colony", lambda *a, real=tuner.bee_colony, **k: searches.append(real(*a, **k)) or searches[-1]
    )
    run(*faintly_marked())
    monkeypatch.setattr(tuner, "VISITS", 10**6)
    run(*faintly_marked())
    with_scouts, without = (search.points[-1000:].std(0).mean() for search in searches)
    assert with_scouts > 2 * without


def test_no_detector_is_lowered_unless_it_has_raised_a_false_alert():
    blocks = np.zeros((16, len(DETECTORS)))
    blocks[::2, 0], blocks[::2, 1] = 1.1, 0.9
    nothing = np.zeros((0, len(DETECTORS)))
    gains = tuner._search(Margins(blocks, nothing, nothing), Tuning(), 3000, 0)[0].gains
    assert [name for name, gain in gains.items() if gain < 1] == [DETECTORS[0]]


def test_deployed_settings_that_miss_faults_are_replaced():
    tuned = run(steady(), DULL)
    trial = make_trial(unseen := steady(seed=1), since=unseen.times[1200], faults=60)
    assert sum(judge(Trained(tuned.tuning), trial).faults) > sum(judge(Trained(DULL), trial).faults)


@pytest.mark.parametrize("candidate", [DEAF, Tuning(gains=dict.fromkeys(DETECTORS, 50.0))])
def test_a_winner_that_is_deaf_or_noisy_on_later_data_is_turned_down(monkeypatch, candidate):
    monkeypatch.setattr(tuner, "_search", lambda *_: (candidate, []))
    assert run(steady()).tuning == Tuning()


def test_a_short_history_is_not_tuned():
    tuned = run(steady(999), DULL)
    assert (tuned.tuning, "needs 1,000 readings" in tuned.note) == (DULL, True)

import re
from dataclasses import replace

import pytest

from oddwatch.engine import DETECTORS, Trained, Tuning
from oddwatch_export import gate
from oddwatch_export.gate import TooLittleHistory, compare
from oddwatch_export.labels import Mark
from oddwatch_export.tuning.judge import Scorecard
from oddwatch_sim.simulation import simulate
from support.fleet import PUMP, jumpy, stored_pump

DEAF = Trained(Tuning(gains=dict.fromkeys(DETECTORS, 0.0)))
NERVOUS = Trained(Tuning(gains=dict.fromkeys(DETECTORS, 50.0)))
HEALTHY, _ = simulate("pump", 2000, sensor=PUMP, seed=2)
CUT = HEALTHY.times[1399]


@pytest.fixture(autouse=True)
def fewer_faults(monkeypatch):
    monkeypatch.setattr(gate, "FAULTS", 18)


def test_a_candidate_that_finds_more_passes_and_the_verdict_gives_the_figures():
    verdict = compare(DEAF, Trained(), HEALTHY, [], CUT)
    found = verdict.candidate.card.found
    assert verdict.passed
    assert str(verdict).startswith(f"Better: it finds more faults. On 600 later readings (50 min) it found {found} of")


@pytest.mark.parametrize(
    ("candidate", "why"),
    [(lambda: DEAF, "fewer faults"), (lambda: NERVOUS, "alarm|false alerts"), (jumpy, "alarm|false alerts")],
)
def test_a_worse_candidate_is_rejected_even_when_the_deployed_models_are_stale(candidate, why):
    verdict = compare(stored_pump(), candidate(), HEALTHY, [], CUT, stale=True)
    assert (verdict.passed, verdict.worse) == (False, True)
    assert re.match(f"Worse: .*({why})", verdict.reason)


def test_a_draw_goes_to_the_deployed_side_unless_its_models_are_stale():
    draw = compare(stored_pump(), stored_pump(), HEALTHY, [], CUT)
    assert (draw.passed, draw.worse) == (False, False)
    assert compare(stored_pump(), stored_pump(), HEALTHY, [], CUT, stale=True).passed


@pytest.mark.parametrize(
    ("stale", "strained", "found", "passed"),
    [(True, 0.1, 55, True), (True, 0.1, 40, False), (True, 0.0, 55, False), (False, 0.1, 55, False)],
)
def test_stale_models_get_no_credit_for_being_close_to_their_bar(monkeypatch, stale, strained, found, passed):
    deployed, candidate = stored_pump(), replace(stored_pump())

    def judge(trained, trial, sensitivity=1.0):
        count = 70 if trained is deployed else found if trained is candidate else 50
        in_alarm = strained if trained is deployed and sensitivity > 1 else 0.0
        return replace(
            real(Trained(), replace(trial, faults=[])), faults=tuple(n < count for n in range(72)), in_alarm=in_alarm
        )

    real = gate.judge
    monkeypatch.setattr(gate, "judge", judge)
    assert compare(deployed, candidate, HEALTHY, [], CUT, stale=stale).passed == passed


def test_the_operators_feedback_counts_wherever_it_lies():
    history, (truth,) = simulate("pump", 2000, ["dry_run@1h+3m"], sensor=PUMP, seed=2)
    start, end = truth.start.timestamp(), truth.end.timestamp()
    missed = compare(Trained(), DEAF, history, [Mark(PUMP, start, end, "fault")], CUT)
    assert "misses a confirmed fault" in missed.reason
    nagging = compare(DEAF, Trained(), history, [Mark(PUMP, start, end, "normal")], CUT)
    assert "the operator said that all was normal" in nagging.reason


def test_history_that_was_trained_on_or_lies_in_an_incident_decides_nothing():
    with pytest.raises(TooLittleHistory, match="there are 0"):
        compare(DEAF, Trained(), HEALTHY, [], HEALTHY.times[-1])
    with pytest.raises(TooLittleHistory, match="there are 100"):
        compare(DEAF, Trained(), HEALTHY, [Mark(PUMP, HEALTHY.times[1500], float("inf"), "ignore")], CUT)


def test_faults_that_lay_inside_a_false_incident_are_no_wins():
    finder = Scorecard((), (True,) * 10, 1, 1.0, 0.0)
    blind = replace(finder, faults=(False,) * 10)
    assert gate._gain(blind, finder) == "it finds more faults"
    assert gate._gain(replace(blind, hidden=frozenset(range(8))), finder) is None

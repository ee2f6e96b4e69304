import re

import pytest

from oddwatch.common.rules import ChannelRules, Rules, SensorRules
from oddwatch.engine import DETECTORS, Trained, Tuning
from oddwatch_export import gate
from oddwatch_export.gate import TooLittleHistory, compare
from oddwatch_export.labels import Mark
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
    found = sum(verdict.candidate.faults)
    assert verdict.passed
    assert str(verdict).startswith(
        f"Better: it finds more injected faults. On 600 later readings (50 min) it found {found} of"
    )


@pytest.mark.parametrize(
    ("candidate", "why"),
    [(lambda: DEAF, "fewer injected faults"), (lambda: NERVOUS, "alarm|false alerts"), (jumpy, "alarm|false alerts")],
)
def test_a_worse_candidate_is_rejected(candidate, why):
    verdict = compare(stored_pump(), candidate(), HEALTHY, [], CUT)
    assert (verdict.passed, verdict.worse) == (False, True)
    assert re.match(f"Worse: .*({why})", verdict.reason)


def test_a_draw_is_no_better():
    draw = compare(stored_pump(), stored_pump(), HEALTHY, [], CUT)
    assert (draw.passed, draw.worse, draw.reason) == (False, False, "No better than what is deployed.")


def test_both_sides_run_with_the_nodes_sensitivity_and_limits():
    def deployed(rules):
        return compare(Trained(), DEAF, HEALTHY, [], CUT, rules=rules).deployed

    assert sum(deployed(Rules(sensitivity=0.1)).faults) < sum(deployed(None).faults)
    limited = Rules(sensors={PUMP: SensorRules(channels={"flow": ChannelRules(max=0.0)})})
    assert deployed(limited).alerts[0].kind == "limit"


def test_the_operators_feedback_counts_wherever_it_lies():
    history, (truth,) = simulate("pump", 2000, ["dry_run@1h+3m"], sensor=PUMP, seed=2)
    start, end = truth.start.timestamp(), truth.end.timestamp()
    missed = compare(Trained(), DEAF, history, [Mark(PUMP, start, end, "fault")], CUT)
    assert "misses a marked fault" in missed.reason
    nagging = compare(DEAF, Trained(), history, [Mark(PUMP, start, end, "normal")], CUT)
    assert "a person said that all was normal" in nagging.reason


def test_history_that_was_trained_on_or_lies_in_an_incident_decides_nothing():
    with pytest.raises(TooLittleHistory, match="there are 0"):
        compare(DEAF, Trained(), HEALTHY, [], HEALTHY.times[-1])
    with pytest.raises(TooLittleHistory, match="there are 100"):
        compare(DEAF, Trained(), HEALTHY, [Mark(PUMP, HEALTHY.times[1500], float("inf"), "ignore")], CUT)

from types import SimpleNamespace

import pytest

from oddwatch.updates.probation import AT_ONCE, FLOOD, LASTING, Probation
from support.fleet import alert

MODELS, BOTH = {"oesnn": 0.3, "vae4as": 2.0}, {"oesnn": 1.2, "vae4as": 2.0}


def failure(probation, readings=0, errors=None):
    return probation.failure(errors or {}, lambda _: SimpleNamespace(readings=readings))


def flooded(count, gains=None, **fields):
    probation = Probation({"pump": 0})
    for number in range(count):
        for state in ("raised", "cleared"):
            probation.observe(alert(str(number), state, **{"evidence": MODELS} | fields), gains or {}, 1000)
    return probation


def test_incidents_that_only_the_models_see_are_a_flood_from_the_fifth():
    assert failure(flooded(FLOOD - 1)) is None
    assert "5 incidents on pump" in failure(flooded(FLOOD))


@pytest.mark.parametrize("fields", [{"evidence": BOTH}, {"kind": "limit"}, {"kind": "silent"}, {"sensor": "unchanged"}])
def test_what_would_have_been_raised_anyway_is_not_the_bundles_fault(fields):
    assert failure(flooded(3 * FLOOD, **fields)) is None


def test_a_flood_through_raised_gains_is_the_bundles_fault():
    assert failure(flooded(FLOOD, gains={"oesnn": 10}, evidence={"oesnn": 3.0}))
    assert failure(flooded(FLOOD, gains={"oesnn": 10}, evidence={"oesnn": 30.0})) is None


def test_an_incident_that_proves_real_no_longer_counts():
    confirmed, seen_later = flooded(FLOOD), flooded(FLOOD)
    confirmed.excuse("0")
    seen_later.observe(alert("0", "cleared", evidence=BOTH), {}, 1000)
    assert failure(confirmed) is failure(seen_later) is None


def test_a_trickle_on_every_sensor_is_a_flood_too():
    probation = Probation(dict.fromkeys("abcde", 0))
    for number, sensor in enumerate("abcde" * 2):
        assert failure(probation) is None
        probation.observe(alert(str(number), sensor=sensor, evidence=MODELS), {}, 1000)
    assert "10 incidents" in failure(probation)


@pytest.mark.parametrize(("after", "fails"), [(AT_ONCE, True), (AT_ONCE + 1, False)])
def test_one_endless_incident_counts_only_if_it_came_with_the_bundle(after, fails):
    probation = Probation({"pump": 5000})
    probation.observe(alert("a", evidence=MODELS), {}, 5000 + after)
    assert failure(probation, 5000 + after + LASTING - 1) is None
    assert bool(failure(probation, 5000 + after + LASTING)) == fails


def test_models_that_fail_end_it():
    assert "out of memory" in failure(Probation({"pump": 0}), errors={"pump": "out of memory"})
    assert failure(Probation({"pump": 0}), errors={"other": "out of memory"}) is None

"""What every detector must do. Each is run through the engine, and its views' raw scores are compared."""

import dataclasses
import functools

import msgspec
import numpy as np
import pytest

from oddwatch import detectors
from oddwatch.common.readings import ABSENT, FAILED, Readings
from oddwatch.detectors.detector import Sighting
from oddwatch.engine import NETWORKS, Engine, Trained
from oddwatch.engine.views import PLACES
from oddwatch_sim.signals import DAY, START
from oddwatch_sim.simulation import simulate
from support.fleet import stored_cold_room

pytestmark = pytest.mark.parametrize("detector", detectors.ALL, ids=lambda detector: detector.name)
STOPS = 40


@functools.cache
def healthy(trained):
    """A cold room for the networks, which were trained on one, and else three weeks of a load that follows the day."""
    if trained:
        return simulate("cold_room", 1500, sensor="pump", seed=3)[0]
    times, chance = START + np.arange(0.0, 21 * DAY, 600), np.random.default_rng(0)
    load = 2 + np.sin(2 * np.pi * times / DAY) + 0.3 * np.sin(times / 3000)
    values = np.column_stack([5 * load, 20 * load]) + chance.normal(0, 0.1, (len(times), 2))
    return Readings("pump", ("current", "flow"), times, values)


def recording(detector):
    readings = healthy(detector.name in NETWORKS)
    return dataclasses.replace(readings, values=readings.values.copy())


def new_engine(detector):
    return Engine("node", trained={"pump": stored_cold_room()} if detector.name in NETWORKS else {})


def channels(engine):
    return engine._sensors["pump"].learning.channels[: len(engine.sensor_status("pump").channels)]


def scores(detector, readings, batch=None, restart=False):
    """Its scores at evenly spread readings, as [stop, channel, view]."""
    engine, found = new_engine(detector), []
    for rows in np.array_split(np.arange(len(readings)), STOPS):
        for start in range(rows[0], rows[-1] + 1, batch or len(rows)):
            engine.feed(readings[start : min(start + (batch or len(rows)), rows[-1] + 1)])
        found.append(channels(engine)["views"]["scores"][:, PLACES[detector.name]].copy())
        if restart:
            snapshot, engine = engine.snapshot("pump"), new_engine(detector)
            engine.restore("pump", snapshot)
    return np.array(found)


def test_each_view_scores_and_can_be_put_into_words(detector):
    assert np.isfinite(scores(detector, recording(detector))).any(axis=(0, 1)).all()
    engine = new_engine(detector)
    engine.feed(recording(detector))
    channel = channels(engine)[0]
    for view in detector.views:
        seen = Sighting(view, 2.0, (0.5, 1.0), channel["detectors"][detector.name], channel["signal"], "A", "flow")
        assert "nan" not in detector.say(seen).text != ""


def test_batching_changes_no_score(detector):
    """Beyond the rounding of a network, which works in single precision on numbers of about 1."""
    in_batches, at_once = (scores(detector, recording(detector), batch) for batch in (7, None))
    assert np.allclose(in_batches, at_once, rtol=1e-5, atol=1e-5)


def test_a_restart_changes_no_score(detector):
    assert np.array_equal(scores(detector, recording(detector), restart=True), scores(detector, recording(detector)))


@pytest.mark.parametrize(("scale", "offset"), [(1000, 0), (1e-6, 0), (1, 273.15)])
def test_a_change_of_unit_changes_no_evidence(detector, scale, offset):
    readings = recording(detector)
    converted = dataclasses.replace(readings, values=readings.values * scale + offset)
    engine = new_engine(detector)
    if detector.name in NETWORKS:  # they are trained in a unit, and would be again
        models, replace = stored_cold_room().models, msgspec.structs.replace

        def convert(spec):
            scalings = [
                replace(one, centre=one.centre * scale + offset, spread=one.spread * scale)
                for one in spec.grid.scalings
            ]
            return replace(spec, grid=replace(spec.grid, scalings=tuple(scalings)))

        spec = replace(convert(models.spec), cheb_ma=convert(models.spec.cheb_ma))
        engine.install({"pump": Trained(models=dataclasses.replace(models, spec=spec))})
    expected = new_engine(detector).trace(readings).evidence[detector.name]
    assert expected.any()
    assert np.allclose(engine.trace(converted).evidence[detector.name], expected, atol=1e-3)


def test_a_flat_signal_is_no_evidence(detector):
    readings = recording(detector)
    readings.values[:] = readings.values[0] if detector.name in NETWORKS else 21.5
    evidence = new_engine(detector).trace(readings).evidence[detector.name]
    is_model = detector.name in NETWORKS  # which knows that a cold room is not flat
    assert np.isfinite(evidence).all() if is_model else not evidence.any()


@pytest.mark.parametrize("strange", [1e300, -1e300, 5e-324, ABSENT, FAILED])
def test_huge_and_missing_values_spoil_no_score(detector, strange):
    readings = recording(detector)
    for start in (0, 300, 700):
        readings.values[start : start + 3, 0] = strange
    found = scores(detector, readings)
    assert not np.isnan(found).any()
    assert not (found == np.inf).any()
    assert np.isfinite(found[-STOPS // 4 :]).any()

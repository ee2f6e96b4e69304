"""What is no measurement: codes, lone glitches, totals, angles, and failed reads that come by habit."""

import numpy as np
import pytest

from oddwatch.common.readings import FAILED
from oddwatch.engine import Engine
from support.engine import after, day, limited, noise, replay, row, series, story, waking


@pytest.mark.parametrize("code", [85, -9999, 999, 6553.5, -99.99, 327.67, 4294967295, 3.4e38])
def test_a_code_is_reported_once_breaks_no_limit_and_widens_no_bar(code):
    values = noise(6000)
    values[40::170] = code
    values[5900:] = noise(100) + 1
    readings, engine = series(values), Engine("node", limited(min=0, max=30))
    glitch, cleared, fault, *_ = engine.feed(readings)
    assert (story([glitch, cleared]), row(fault, readings)) == ([("fault", "raised"), ("fault", "recovered")], 5900)
    assert f"glitches: it gave {code:.10g} between readings of about" in glitch.message
    assert engine.status()[0].notices == ("level glitches: 35 so far, which were left out",)


def test_wild_readings_that_no_list_knows_are_glitches_from_the_second_on():
    values = noise(6000)
    values[500::170, 0] = np.random.default_rng(0).uniform(40, 4000, len(values[500::170]))
    values[5900:] = 70
    readings = series(values)
    alerts = waking(replay(readings))
    assert [(alert.kind, row(alert, readings)) for alert in alerts] == [
        ("anomaly", 500),
        ("fault", 671),
        ("anomaly", 5901),
    ]


def test_a_code_that_stays_is_a_probe_that_cannot_be_read():
    values = noise(700)
    values[600:] = -9999
    (alert,) = replay(series(values))
    assert alert.message.startswith("tank level cannot be read: the last 3 reads gave -9999, which is no measurement")


@pytest.mark.parametrize("level", [85, 999])
def test_a_real_value_that_looks_like_a_code_is_a_measurement(level):
    engine = Engine("node")
    assert engine.feed(series((noise(3000) * 10 - 200 + level).round()[1:])) == []
    assert engine.status()[0].notices == ()


@pytest.mark.parametrize("resets", [False, True])
def test_a_total_under_any_name_is_not_judged(resets):
    use = np.random.default_rng(0).exponential(1, (10, 288)) * np.arange(1, 11)[:, None]
    readings, engine = series((use.cumsum(1) if resets else use.cumsum()).ravel(), period=300), Engine("node")
    assert engine.feed(readings) == []
    assert "like a running total" in engine.status()[0].notices[0]


def test_a_total_is_judged_if_the_config_asks_and_its_limits_always_are():
    values = np.arange(3000.0) + 1e6 * (np.arange(3000) > 2900)
    assert story(replay(series(values), limited(watch=True)))[-1][0] == "anomaly"
    assert story(replay(series(values), limited(max=1e5))) == [("limit", "raised")]


def test_a_level_that_fills_slowly_and_empties_at_once_is_no_total():
    values = np.arange(6000.0) % 200
    values[5800:] = 200 + np.arange(200) * 3
    assert story(replay(series(values)))[0] == ("anomaly", "raised")


@pytest.mark.parametrize("start", [0, -180])
def test_an_angle_may_wrap(start):
    heading = np.linspace(300, 365, 6000).clip(310) + 80 * (noise(6000)[:, 0] - 20)
    engine = Engine("node")
    alerts = engine.feed(series(heading % 360 + start, period=300))
    assert not [alert for alert in alerts if alert.value is not None and alert.value < start + 90]
    assert "like an angle" in engine.status()[0].notices[0]


def test_a_load_near_360_that_dies_is_still_raised():
    values = 330 + 40 * (noise(3100) - 20)
    values[3000:] = noise(100) - 17
    assert replay(series(values))[0].severity == "critical"


@pytest.mark.parametrize("failed", [False, True])
def test_nights_without_readings_stop_being_news_and_a_day_without_is(failed):
    readings = series(noise(12 * 288), period=300)
    hours = np.arange(12 * 288) / 12
    away = (abs(hours % 24 - 12) > 5 + hours / 500) | (abs(hours - 10 * 24 - 12) < 10)
    readings.values[away] = FAILED
    (alert,) = after(waking(replay(readings if failed else readings[~away])), 3)
    assert (alert.kind, 10.25 < day(alert) < 10.6) == ("fault" if failed else "silent", True)


def test_a_few_failed_reads_at_each_wake_are_reported_once_and_many_again():
    values = noise(9000)
    values[np.arange(9000) % 5 < 3] = values[8900:] = FAILED
    assert story(replay(series(values))) == [("fault", "raised"), ("fault", "new_normal"), ("fault", "raised")]

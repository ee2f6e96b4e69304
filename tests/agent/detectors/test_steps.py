import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddwatch.common.readings import ABSENT, FAILED
from oddwatch.detectors.steps import LIMIT, WINDOW, Grid, Scaling, Stepper

STEADY = Scaling(centre=0.0, spread=100.0, patience=30.0, wander=0.0, pull=0.0)
WANDERING = Scaling(centre=0.0, spread=1.0, patience=30.0, wander=0.9, pull=0.05)


def feed(times, values, period=1.0, scaling=STEADY):
    values = np.array(values, float).reshape(len(times), -1)
    return Stepper(Grid(1.0, period, (scaling,) * values.shape[1])).feed(np.array(times, float), values)


def test_a_step_is_the_mean_of_its_period_and_ends_with_its_last_reading():
    steps = feed(np.arange(400), np.arange(400), period=4.0)
    assert steps.rows.tolist() == list(range(3, 400, 4))
    assert steps.known[:, 0].tolist() == [False] * (WINDOW - 1) + [True] * (101 - WINDOW)
    np.testing.assert_allclose(100 * steps.windows[-1, 0], np.arange(400).reshape(-1, 4).mean(1)[-WINDOW:], rtol=1e-6)


def test_jitter_changes_nothing():
    times, values = np.arange(100.0), np.arange(100.0)
    jittered = times + np.random.default_rng(0).uniform(-0.2, 0.2, 100)
    np.testing.assert_array_equal(feed(jittered, values).windows, feed(times, values).windows)


def test_a_sensor_that_reports_on_change_gives_the_same_windows():
    times, values = np.arange(101), np.arange(101) // 5
    np.testing.assert_array_equal(feed(times[::5], values[::5]).windows, feed(times, values).windows)


@pytest.mark.parametrize("missing", [ABSENT, FAILED])
def test_a_channel_holds_its_value_until_its_patience_runs_out(missing):
    values = np.ones((100, 2))
    values[50:, 1] = missing
    steps = feed(np.arange(100), values)
    assert steps.known[WINDOW:, 0].all()
    assert np.flatnonzero(steps.known[:, 1])[-1] == 49 + STEADY.patience


@pytest.mark.parametrize("jump", [1e9, 500, -500])
def test_no_window_spans_a_gap_or_a_clock_step(jump):
    steps = feed(np.r_[0:50, 50 + jump : 100 + jump], [0] * 50 + [100] * 50)
    assert len(steps.rows) == 100
    assert np.ptp(steps.windows, axis=2).max() == 0
    assert steps.known[-1].all()


def test_the_baseline_follows_a_wandering_channel_and_never_a_steady_one():
    ramp = np.linspace(0, 10, 2000)
    assert abs(feed(np.arange(2000), ramp, scaling=WANDERING).windows[-1, 0, -1]) < 0.2
    assert feed(np.arange(2000), 100 * ramp).windows[-1, 0, -1] == pytest.approx(10)


def test_a_channel_that_wandered_since_training_is_caught_up_with_at_once():
    steps = feed(np.arange(WINDOW), [8] * WINDOW, scaling=WANDERING)
    assert abs(steps.windows[-1]).max() < 1


@pytest.mark.parametrize("readings", [1, 20])
def test_a_code_for_no_reading_leaves_no_trace(readings):
    values = np.zeros(100)
    values[50 : 50 + readings] = -9999
    assert not feed(np.arange(100), values, scaling=WANDERING).windows.any()


def test_a_gross_fault_is_cut_off_and_hardly_moves_the_baseline():
    values = np.zeros(100)
    values[50:52] = 1e300, 2e300
    steps = feed(np.arange(100), values, scaling=WANDERING)
    assert steps.windows.max() == LIMIT
    assert abs(steps.windows[-1]).max() < 0.1


def test_a_huge_value_in_the_first_window_leaves_no_trace_either():
    steps = feed(np.arange(400), [1e300] + [0] * 399, scaling=WANDERING)
    assert abs(steps.windows[-1]).max() < 0.1


@given(
    st.lists(st.tuples(st.sampled_from([0, 0.3, 1, 2.5, 29, 100, -7]), st.floats()), min_size=40, max_size=150),
    st.sampled_from([1.0, 3.0]),
    st.integers(1, 9),
)
def test_any_readings_give_bounded_windows_that_do_not_depend_on_batching(readings, period, batch):
    waits, values = np.array(readings).T
    times, values = waits.cumsum(), values[:, None]
    whole = feed(times, values, period, WANDERING)
    stepper = Stepper(Grid(1.0, period, (WANDERING,)))
    parts = [stepper.feed(times[at : at + batch], values[at : at + batch]) for at in range(0, len(times), batch)]
    np.testing.assert_array_equal(np.concatenate([part.windows for part in parts]), whole.windows)
    assert (abs(whole.windows) <= LIMIT).all()

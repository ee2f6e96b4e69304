import math
from dataclasses import dataclass

import msgspec
import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddwatch_export.benchmark.paper_oesnn import Settings, new_state, normal_draw, score


@numba.njit
def draw(seed, count):
    return normal_draw(seed, count)


def run(values, config=None, state=None):
    state = new_state(config or Settings()) if state is None else state
    errors, flags = np.empty(len(values)), np.empty(len(values), bool)
    score(state, np.ascontiguousarray(values, float), errors, flags)
    return errors, flags


def signal(length, seed=0):
    random = np.random.default_rng(seed)
    return np.sin(np.arange(length) / 9) + random.standard_t(3, length) / 5


@dataclass
class Neuron:
    weights: np.ndarray
    threshold: float
    output: float
    updated: int
    merges: int = 1


def literal(values, config, beta=1.6, interval=100.0):
    """The paper's equations as written, with nothing remembered but the neurons."""
    fields, mod = config.inputs, config.modulation
    farthest = math.dist(mod ** np.arange(fields), mod ** np.arange(fields)[::-1])
    neurons, errors, flags, normal = [], [], [], []
    for t, value in enumerate(values):
        window = values[max(t + 1 - config.window, 0) : t + 1]
        low, high = window.min(), window.max()

        guess = window.mean() + window.std() * draw(config.seed, t + 1)
        if t < config.window and not config.eager:
            errors.append(abs(value - guess))
            flags.append(False)
            normal.append(True)
            continue

        def confine(output, low=low, high=high):
            return min(max(output, low), high) if config.confined else output

        x, bottom, top = (value, low, high) if high > low else (1e-3, -1, 1)  # a flat window counts as mid-range
        centres = bottom + (2 * np.arange(1, fields + 1) - 3) / 2 * (top - bottom) / (fields - 2)  # Eq. 1
        width = (top - bottom) / (fields - 2) / beta  # Eq. 2
        x += (top - bottom) * (-1e-7 if x == top else 1e-7)  # the window's extremes lie midway between two fields
        excitation = np.exp(-((x - centres) ** 2) / (2 * width**2))  # Eq. 3
        times = interval * (1 - excitation)  # Eq. 4
        sequence = np.lexsort((-excitation, times))  # far fields' times all round to the interval
        order = np.argsort(sequence)

        fired, potentials = None, np.zeros(len(neurons))
        for j in sequence:
            potentials += [neuron.weights[j] * mod ** order[j] for neuron in neurons]  # Eq. 5
            past = [i for i, neuron in enumerate(neurons) if potentials[i] > neuron.threshold]
            if past:
                fired = neurons[max(past, key=potentials.__getitem__)]
                break

        error = abs(value - confine(fired.output)) if fired else math.nan
        usual = [errors[i] for i in range(t + 1 - len(window), t) if normal[i]]
        watching = t >= config.window
        unusual = not fired or (watching and bool(usual) and error - np.mean(usual) > config.epsilon * np.std(usual))
        errors.append(error)
        flags.append(unusual and watching)
        normal.append(not unusual)

        weights = mod**order  # Eq. 6
        output = guess if unusual else guess + config.correction * (value - guess)
        if not unusual:
            fired.output = confine(fired.output) + config.following * (value - confine(fired.output))
        new = Neuron(weights, config.threshold * np.sum(weights * mod**order), output, t)  # Eq. 7
        near = min(neurons, key=lambda neuron: math.dist(neuron.weights, weights), default=None)
        if near and math.dist(near.weights, weights) <= config.similarity * farthest:
            m = min(near.merges, config.memory - 1)
            near.weights = (new.weights + near.weights * m) / (m + 1)  # Eq. 8
            near.threshold = (new.threshold + near.threshold * m) / (m + 1)  # Eq. 9
            near.output = (new.output + confine(near.output) * m) / (m + 1)
            near.merges, near.updated = m + 1, t
        elif len(neurons) < config.outputs:
            neurons.append(new)
        else:
            neurons[min(range(len(neurons)), key=lambda i: neurons[i].updated)] = new
    if not config.eager:
        errors[: config.window] = [math.nan] * config.window
    return np.array(errors), np.array(flags)


@pytest.mark.parametrize(
    "config",
    [
        Settings(),
        Settings(window=50, epsilon=2, outputs=50, memory=2**53, confined=False, eager=False),
        Settings(window=50, epsilon=2, correction=0, following=0.9, eager=False),
        Settings(window=40, epsilon=3, similarity=0.3, threshold=0.85, seed=7),
        Settings(window=64, epsilon=1.5, similarity=0.55, modulation=0.8, correction=0.4, memory=8),
        Settings(window=30, epsilon=3, inputs=14, outputs=5, threshold=0.7, confined=False),
        Settings(window=25, epsilon=2, inputs=5, outputs=1, similarity=0.01, threshold=0.3),
    ],
)
def test_the_kernel_computes_the_papers_equations(config):
    values = signal(700)
    values[600] += 10
    errors, flags = run(values, config)
    expected_errors, expected_flags = literal(values, config)
    np.testing.assert_allclose(errors, expected_errors, rtol=1e-9, atol=1e-12)
    np.testing.assert_array_equal(flags, expected_flags)
    assert 0 < flags.sum() < len(flags)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.integers(0, 900), max_size=12), st.sampled_from([0.15, 0.4]))
def test_batching_and_copying_the_state_change_nothing(cuts, similarity):
    values, config = signal(900), Settings(window=70, epsilon=3, similarity=similarity)
    state, parts = new_state(config), []
    for batch in np.split(values, sorted(cuts)):
        state = np.frombuffer(state.tobytes()).copy()
        parts.append(run(batch, state=state))
    np.testing.assert_array_equal(np.concatenate(parts, axis=1), run(values, config))


@pytest.mark.parametrize(("scale", "offset"), [(1000, 0), (1, 273.15), (1e-9, 0), (1, 1e9)])
@pytest.mark.parametrize("coarse", [False, True])
def test_the_unit_does_not_matter(scale, offset, coarse):
    values = signal(3000).round(1) if coarse else signal(3000)
    errors, flags = run(values)
    converted_errors, converted_flags = run(values * scale + offset)
    np.testing.assert_array_equal(converted_flags, flags)
    np.testing.assert_allclose(converted_errors / scale, errors, atol=1e-4)


def test_values_that_are_not_finite_are_not_learned():
    values = signal(600)
    holed = np.insert(values, [0, 250, 250, 400], [np.nan, np.inf, -np.inf, np.nan])
    errors, flags = run(holed)
    kept = np.isfinite(holed)
    np.testing.assert_array_equal(errors[kept], run(values)[0])
    assert np.isnan(errors[~kept]).all()
    assert not flags[~kept].any()


@pytest.mark.parametrize("spike", [1e30, -1.7e308])
def test_a_huge_spike_does_not_deafen_it(spike):
    values = np.sin(np.arange(3000) / 9)
    values[500], values[2500] = spike, 4
    errors, flags = run(values)
    assert flags[500]
    assert flags[2500]
    assert np.max(errors[700:2500]) <= 2


def test_a_year_of_readings_leaves_the_errors_as_they_were():
    errors, _ = run(np.tile(signal(10_000), 53) + 1e9)
    assert errors[-10_000:].mean() == pytest.approx(errors[20_000:30_000].mean(), rel=0.02)


def test_a_constant_is_predicted_exactly():
    errors, flags = run(np.full(1000, 0.1))
    assert not errors[1:].any()
    assert not flags.any()


def test_the_seed_decides_the_draws_and_they_are_normal():
    assert not np.array_equal(run(signal(300), Settings(seed=1))[0][1:], run(signal(300))[0][1:])
    draws = np.array([draw(3, count) for count in range(20_000)])
    assert (draws.mean(), draws.std()) == pytest.approx((0, 1), abs=0.03)
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.03


def test_the_state_is_small_and_a_bundle_cannot_make_it_huge():
    assert new_state(Settings()).nbytes <= 14_000
    for text in ('{"window": 1000000000}', '{"window": 0}', '{"inputs": 2}', '{"outputs": 0}', '{"memory": 0}'):
        with pytest.raises(msgspec.ValidationError):
            msgspec.json.decode(text, type=Settings)

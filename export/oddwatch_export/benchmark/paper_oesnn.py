"""OeSNN-UAD (Maciąg et al., 2021): an evolving spiking network that predicts each value of one channel.

Input neurons fire in order of their receptive field's distance from the value, so Eq. 1-4 of Rehan et al. (2025) come
down to which of 2 x (inputs - 2) equal slices of the window's range the value lies in. The slice fixes the firing
order; the order fixes which output neuron fires and which one learns, until some weight changes.
"""

import math
from statistics import NormalDist
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from oddwatch.common.jit import kernel, step
from oddwatch.common.readings import Floats
from oddwatch.detectors.signal import LARGEST

Share = Annotated[float, Meta(ge=0, le=1)]


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The bounds are checked on decoding, so that a bundle cannot size the state at will."""

    window: Annotated[int, Meta(ge=2, le=5000)] = 180  # W
    epsilon: Annotated[float, Meta(ge=0, le=100)] = 10.0  # deviations above the mean error that make a flag
    inputs: Annotated[int, Meta(ge=3, le=50)] = 10  # nGRFs
    outputs: Annotated[int, Meta(ge=1, le=200)] = 16  # NOsize; ten inputs have only 16 firing orders
    similarity: Share = 0.15  # SIM, as a share of the largest distance between two weight vectors
    modulation: Share = 0.6  # mod
    threshold: Share = 0.6  # C
    correction: Share = 0.9  # xi: how far a normal value pulls the candidate neuron's output
    following: Share = 0.0  # how far it pulls the output of the neuron that fired, which is xi in the authors' code
    # The paper has none of the next three. Without them a year-old neuron no longer learns, one absurd value spoils
    # its output for good, and the first window goes unwatched.
    memory: Annotated[int, Meta(ge=1, le=2**53)] = 256  # cap on M, the merges that a neuron averages over
    confined: bool = True  # keep outputs inside the window's range
    eager: bool = True  # grow neurons during the first window too
    seed: Annotated[int, Meta(ge=0, le=2**32)] = 0


# The state is one flat array: these scalars, then the tables that the last five point to.
WINDOW, EPSILON, INPUTS, OUTPUTS, MERGE_WITHIN, FIRE_ABOVE, CORRECTION, FOLLOWING, MEMORY, CONFINED, EAGER = range(11)
SEED, SEEN, SLOT, ANCHOR, NEURON_COUNT, CHANGES, POWERS, ORDERS, ANSWERS, NEURONS, RING = range(11, 22)
LAP = 22  # the summary of this lap of the ring so far
# A summary of readings: their extremes, their sums about ANCHOR, and the sums of the normal ones' errors.
LOW, HIGH, SUM, SQUARES, ERRORS, ERROR_SUM, ERROR_SQUARES, SUMMARY = range(8)
VALUE, ERROR = LOW, HIGH  # what a ring slot holds once this lap has passed it
ANSWERED_AT, FIRES, NEAREST, MOVES, ANSWER = range(5)  # remembered for each firing order
OUTPUT, MERGES, UPDATED, WEIGHTS = range(4)  # an output neuron

NONE = -1
NUDGE = 1e-5  # coarse values sit exactly on the edges of slices: rounding, and so the unit, must not pick the side
NORMAL_QUANTILES = np.array([NormalDist().inv_cdf((i + 0.5) / 1024) for i in range(1024)])


def new_state(settings: Settings) -> Floats:
    """The settings and all learning, for `score` to update in place."""
    inputs, slices = settings.inputs, 2 * (settings.inputs - 2)
    powers = settings.modulation ** np.arange(inputs, dtype=np.float64)
    centres, middles = np.arange(inputs) - 0.5, (np.arange(slices) + 0.5) / 2
    orders = np.argsort(np.abs(middles[:, None] - centres), axis=1)
    ring = np.zeros((settings.window + 1, SUMMARY))
    ring[:, LOW], ring[:, HIGH] = math.inf, -math.inf
    tables = [powers, orders.ravel(), np.zeros(slices * ANSWER), np.zeros(settings.outputs * (WEIGHTS + inputs))]
    head = np.zeros(LAP + SUMMARY)
    head[[WINDOW, EPSILON, INPUTS, OUTPUTS]] = settings.window, settings.epsilon, inputs, settings.outputs
    head[[CORRECTION, FOLLOWING, MEMORY]] = settings.correction, settings.following, settings.memory
    head[[CONFINED, EAGER, SEED]] = settings.confined, settings.eager, settings.seed
    head[MERGE_WITHIN] = settings.similarity**2 * np.sum((powers - powers[::-1]) ** 2)  # a squared distance
    head[FIRE_ABOVE] = settings.threshold * np.sum(powers**2)  # Eq. 7; the same for every neuron, so Eq. 9 keeps it
    head[CHANGES] = 1
    head[POWERS : RING + 1] = np.cumsum([len(table) for table in (head, *tables)])
    return np.concatenate([head, *tables, ring.ravel()])


@step
def _start_lap(state: Floats, anchor: float) -> None:
    """Turn each slot of the ring into a summary of itself and all later slots.

    A window is then one such summary plus the new lap's. Nothing is ever subtracted from a sum, so a spike leaves no
    trace, and the anchor stays in the window for the whole lap, so an offset costs no precision.
    """
    if state[SEEN] > 0:
        low, high, total, squares, errors, error_sum, error_squares = math.inf, -math.inf, 0.0, 0.0, 0.0, 0.0, 0.0
        for slot in range(int(state[WINDOW]) - 1, 0, -1):
            at = int(state[RING]) + slot * SUMMARY
            value, error = state[at + VALUE], state[at + ERROR]
            low, high = min(low, value), max(high, value)
            total += value - anchor
            squares += (value - anchor) ** 2
            if error != NONE:
                errors, error_sum, error_squares = errors + 1, error_sum + error, error_squares + error * error
            state[at + LOW], state[at + HIGH], state[at + SUM], state[at + SQUARES] = low, high, total, squares
            state[at + ERRORS], state[at + ERROR_SUM], state[at + ERROR_SQUARES] = errors, error_sum, error_squares
    state[ANCHOR] = state[LAP + LOW] = state[LAP + HIGH] = anchor
    for field in range(SUM, SUMMARY):
        state[LAP + field] = 0.0


@step
def _record_normal(state: Floats, here: int, error: float) -> None:
    state[here + ERROR] = error
    state[LAP + ERRORS] += 1
    state[LAP + ERROR_SUM] += error
    state[LAP + ERROR_SQUARES] += error * error


@step
def _first_to_fire(state: Floats, order: int) -> int:
    """Eq. 5: the neuron that passes its threshold after the fewest spikes; of several, the one furthest past it."""
    inputs, powers, neurons = int(state[INPUTS]), int(state[POWERS]), int(state[NEURONS])
    winner, last_rank, highest = NONE, inputs - 1, 0.0
    for index in range(int(state[NEURON_COUNT])):
        neuron, potential = neurons + index * (WEIGHTS + inputs), 0.0
        for rank in range(last_rank + 1):
            potential += state[neuron + WEIGHTS + int(state[order + rank])] * state[powers + rank]
            if potential > state[FIRE_ABOVE]:
                if rank < last_rank or potential > highest:
                    winner, last_rank, highest = neuron, rank, potential
                break
    return winner


@step
def _nearest(state: Floats, order: int) -> tuple[int, float]:
    """The neuron that this order's candidate merges into, if any is near enough, and their squared distance."""
    inputs, powers, neurons = int(state[INPUTS]), int(state[POWERS]), int(state[NEURONS])
    nearest, least = NONE, state[MERGE_WITHIN]
    for index in range(int(state[NEURON_COUNT])):
        neuron, distance = neurons + index * (WEIGHTS + inputs), 0.0
        for rank in range(inputs):
            distance += (state[neuron + WEIGHTS + int(state[order + rank])] - state[powers + rank]) ** 2
            if distance > least:
                break
        if distance < least or (distance == least and nearest == NONE):
            nearest, least = neuron, distance
    return nearest, least


@step
def _blank_neuron(state: Floats) -> int:
    """A free place in the repository, or else the place of the neuron that learned longest ago."""
    size, neurons, count = WEIGHTS + int(state[INPUTS]), int(state[NEURONS]), int(state[NEURON_COUNT])
    if count < state[OUTPUTS]:
        state[NEURON_COUNT] += 1
        return neurons + count * size
    oldest = neurons
    for index in range(count):
        if state[neurons + index * size + UPDATED] < state[oldest + UPDATED]:
            oldest = neurons + index * size
    for field in range(size):
        state[oldest + field] = 0.0
    return oldest


@step
def _merge_weights(state: Floats, neuron: int, order: int, share: float) -> None:
    """Eq. 6 and 8."""
    powers = int(state[POWERS])
    for rank in range(int(state[INPUTS])):
        weight = neuron + WEIGHTS + int(state[order + rank])
        state[weight] += share * (state[powers + rank] - state[weight])
    state[CHANGES] += 1


@step
def normal_draw(seed: int, count: int) -> float:
    """A standard normal number that depends on its arguments alone (SplitMix64), so no generator needs saving."""
    bits = (np.uint64(count) + (np.uint64(seed) << np.uint64(40))) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(NORMAL_QUANTILES[bits >> np.uint64(54)])


@step
def _slide(state: Floats, value: float) -> tuple[int, float, float, float]:
    """Add a value to the window. Gives its place in the ring, the extremes, and a draw from the window's normal."""
    slot = int(state[SLOT])
    if slot == 0:
        _start_lap(state, value)
    here = int(state[RING]) + slot * SUMMARY
    older = here + SUMMARY
    state[SEEN] += 1
    state[SLOT] = slot + 1 if slot + 1 < state[WINDOW] else 0
    state[here + VALUE], state[here + ERROR] = value, NONE
    state[LAP + LOW], state[LAP + HIGH] = min(state[LAP + LOW], value), max(state[LAP + HIGH], value)
    state[LAP + SUM] += value - state[ANCHOR]
    state[LAP + SQUARES] += (value - state[ANCHOR]) ** 2
    each = 1 / min(state[SEEN], state[WINDOW])
    shift = (state[LAP + SUM] + state[older + SUM]) * each
    deviation = math.sqrt(max((state[LAP + SQUARES] + state[older + SQUARES]) * each - shift * shift, 0.0))
    guess = state[ANCHOR] + shift + deviation * normal_draw(int(state[SEED]), int(state[SEEN]))
    return here, min(state[LAP + LOW], state[older + LOW]), max(state[LAP + HIGH], state[older + HIGH]), guess


@step
def _stands_out(state: Floats, older: int, error: float) -> bool:
    """Whether error - mean > epsilon x deviation of the window's normal errors, multiplied out by their count."""
    count = state[LAP + ERRORS] + state[older + ERRORS]
    total = state[LAP + ERROR_SUM] + state[older + ERROR_SUM]
    spread = count * (state[LAP + ERROR_SQUARES] + state[older + ERROR_SQUARES]) - total * total
    excess = count * error - total
    return bool(excess > NUDGE * total and excess * excess > state[EPSILON] ** 2 * spread)


@step
def predict(state: Floats, value: float) -> tuple[float, bool]:
    """Predict a finite value, then learn it. Gives |value - prediction|, NaN if no neuron fired, and the verdict."""
    value = min(max(value, -LARGEST), LARGEST)
    here, low, high, output = _slide(state, value)
    watching = bool(state[SEEN] > state[WINDOW])
    if not (watching or state[EAGER]):
        _record_normal(state, here, abs(value - output))
        return math.nan, False

    # Encode, and look up what the network does with this firing order.
    inputs = int(state[INPUTS])
    slices = 2 * (inputs - 2)
    place = min(int((value - low) / (high - low) * slices + NUDGE), slices - 1) if high > low else slices // 2
    order, answer = int(state[ORDERS]) + place * inputs, int(state[ANSWERS]) + place * ANSWER
    if state[answer + ANSWERED_AT] != state[CHANGES]:
        state[answer + ANSWERED_AT] = state[CHANGES]
        state[answer + FIRES] = _first_to_fire(state, order)
        state[answer + NEAREST], state[answer + MOVES] = _nearest(state, order)
    fired, neuron = int(state[answer + FIRES]), int(state[answer + NEAREST])
    floor, ceiling = (low, high) if state[CONFINED] else (-math.inf, math.inf)

    # Classify. Only a normal value corrects the outputs.
    error, unusual = math.nan, True
    if fired != NONE:
        prediction = min(max(state[fired + OUTPUT], floor), ceiling)
        error = abs(value - prediction)
        unusual = watching and _stands_out(state, here + SUMMARY, error)
        if not unusual:
            output += state[CORRECTION] * (value - output)
            state[fired + OUTPUT] = prediction + state[FOLLOWING] * (value - prediction)
            _record_normal(state, here, error)

    # Merge the candidate neuron into its nearest, or add it.
    moves = neuron == NONE or state[answer + MOVES] > 0
    if neuron == NONE:
        neuron = _blank_neuron(state)
    state[neuron + MERGES], state[neuron + UPDATED] = min(state[neuron + MERGES] + 1, state[MEMORY]), state[SEEN]
    share = 1 / state[neuron + MERGES]
    kept = min(max(state[neuron + OUTPUT], floor), ceiling) if share < 1 else output
    state[neuron + OUTPUT] = kept + share * (output - kept)
    if moves:
        _merge_weights(state, neuron, order, share)
    return error, unusual and watching


@kernel
def score(state: Floats, values: Floats, errors: Floats, flags: NDArray[np.bool_]) -> None:
    """`predict` each value. One that is not finite is skipped. There are no flags in the first window."""
    for i in range(len(values)):
        errors[i], flags[i] = predict(state, values[i]) if math.isfinite(values[i]) else (math.nan, False)

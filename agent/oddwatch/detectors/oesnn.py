"""OeSNN as a memory of shapes: has the channel moved like this before?

The input is the last 16 steps less their mean. Receptive fields turn each step into a firing order, and an output
neuron's weights are the rank-order code of the window that made it. The squared distance between two such codes grows
by about the same for each order between them, until their fields no longer overlap. So a neuron is kept as its 16
orders, a byte each, and the nearest one is found without the weights. Three layers take steps of different lengths.

The repository evolves. A window that is further than the similarity radius from every neuron becomes one. When the
repository is full the radius widens, and neurons that then lie within it of an older one merge into that.
"""

from typing import Any

import numpy as np

from oddwatch.common.jit import inlined, step
from oddwatch.common.readings import Floats
from oddwatch.common.text import duration
from oddwatch.detectors.detector import NO_SCORE, NOT_READY, Caution, Detector, Measure, Sighting, View, Words

WINDOW = 16  # steps
LAYERS = ("quick", "middle", "slow")
LENGTHS = (1, 4, 16)  # readings in a step of each layer
ORDERS = 48.0  # firing orders across the channel's usual range
FIELDS = 1.5  # widths of that range, on either side of it, that the fields reach; further out is a matter of level
APART = 15  # orders at which two codes no longer overlap
MIDDLE = 127  # the order of a step that lies at the window's mean
CAPACITY = 160  # neurons,
SPARE = 32  # of which so many are kept free for an episode's shapes
GROWTH = 1.3  # of the radius
FIRST_SCORE = 8 * WINDOW  # steps; before that everything is new

LAYER = np.dtype(
    [
        ("neurons", "u1", (WINDOW, CAPACITY)),
        ("healthy", "i8"),  # the first so many. The rest are of the latest episode, and count once that is excused
        ("count", "i8"),
        ("radius", "f8"),
        ("total", "f8"),  # of the readings in the step being filled
        ("readings", "i8"),
        ("steps", "i8"),
        ("suspect_until", "i8"),  # the last step at which the window to be learned overlaps an episode
        ("far_until", "i8"),  # and at which the latest window holds a value beyond the fields
        ("levels", "f8", 2 * WINDOW),  # rings of the latest steps, and of their windows' distances
        ("distances", "u1", WINDOW),
        ("score", "f8"),
        ("input", "u1", WINDOW),
        ("apart", "u1", CAPACITY),
    ],
    align=True,
)
STATE = np.dtype([("unit", "f8"), ("relearn_until", "i8"), *((name, LAYER) for name in LAYERS)], align=True)


@step
def observe(own: Any, signal: Any, scores: Floats) -> None:
    scores[0] = _take(own.quick, signal, LENGTHS[0], own.unit)
    scores[1] = _take(own.middle, signal, LENGTHS[1], own.unit)
    scores[2] = _take(own.slow, signal, LENGTHS[2], own.unit)


@step
def review(own: Any, signal: Any, usual: Floats, least: Floats) -> None:
    """The fields follow the channel's usual range."""
    unit = (signal.high - signal.low) / ORDERS
    if unit > 0 and not own.unit / 1.5 < unit < own.unit * 1.5:
        _rescale(own.quick, own.unit / unit)
        _rescale(own.middle, own.unit / unit)
        _rescale(own.slow, own.unit / unit)
        if unit > 2 * own.unit > 0:  # the shapes that fill the new range are still to be learned
            own.relearn_until = signal.count + signal.history // 2
        own.unit = unit
    relearning = signal.count < own.relearn_until
    least[0] = least[1] = least[2] = NOT_READY if relearning else max(own.unit, signal.resolution / 2)


@inlined
def _take(layer: Any, signal: Any, length: int, unit: float) -> float:
    """The mean distance of the latest window's steps from the nearest healthy neuron's, in the channel's unit."""
    if signal.unusual_for:
        layer.count = layer.healthy if signal.unusual_for == 2 else layer.count
        layer.suspect_until = layer.steps + 2 * WINDOW
    elif signal.excused:
        layer.healthy, layer.suspect_until = layer.count, 0
    if max(signal.value - signal.high, signal.low - signal.value) > FIELDS * (signal.high - signal.low):
        layer.far_until = layer.steps + WINDOW
    layer.total += signal.value
    layer.readings += 1
    if layer.readings == length:
        layer.levels[layer.steps % (2 * WINDOW)] = layer.total / length
        layer.total, layer.readings = 0.0, 0
        layer.steps += 1
        if unit and layer.steps >= 2 * WINDOW and (length > 1 or layer.steps % 2 == 0):
            # A window is learned once it has passed whole, so that a fault cannot hide behind its own start.
            if layer.distances[layer.steps % WINDOW] >= layer.radius and layer.steps > layer.far_until + WINDOW:
                _encode(layer, WINDOW, unit)
                _learn(layer, layer.steps > layer.suspect_until)
            _encode(layer, 0, unit)
            distance = layer.distances[layer.steps % WINDOW] = _nearest(layer, layer.healthy)
            layer.score = distance * unit / WINDOW if layer.steps > layer.far_until else NO_SCORE
    return float(layer.score) if layer.healthy and layer.steps >= FIRST_SCORE else NO_SCORE


@step
def _encode(layer: Any, back: int, unit: float) -> None:
    """Make the window that ended `back` steps ago the input."""
    first, last, mean, scale = layer.steps - back - WINDOW, 2 * WINDOW - 1, 0.0, 1 / unit
    for i in range(WINDOW):
        mean += layer.levels[(first + i) & last] / WINDOW
    for i in range(WINDOW):
        layer.input[i] = _order((layer.levels[(first + i) & last] - mean) * scale)


@inlined
def _order(offset: float) -> int:
    return int(np.rint(min(max(offset, -MIDDLE), MIDDLE))) + MIDDLE


@step
def _nearest(layer: Any, count: int) -> int:
    """The input's distance from the nearest of the first `count` neurons. It stays in bytes, 32 to an instruction."""
    apart, neurons = layer.apart, layer.neurons
    for neuron in range(CAPACITY):
        apart[neuron] = 0
    for i in range(WINDOW):
        order = layer.input[i]
        for neuron in range(CAPACITY):
            other = neurons[i, neuron]
            apart[neuron] += min(np.uint8(max(order, other) - min(order, other)), np.uint8(APART))
    least = np.uint8(WINDOW * APART)
    for neuron in range(count):
        least = min(least, apart[neuron])
    return int(least)


@step
def _learn(layer: Any, healthy: bool) -> None:
    if layer.count < CAPACITY and _is_new(layer, layer.healthy if healthy else layer.count):
        if healthy:  # it takes the place of the first suspect one, which moves to the end
            for i in range(WINDOW):
                layer.neurons[i, layer.count] = layer.neurons[i, layer.healthy]
        _put(layer, layer.healthy if healthy else layer.count)
        layer.count += 1
        layer.healthy += healthy
    while layer.healthy >= CAPACITY - SPARE or (healthy and layer.count == CAPACITY):
        _merge(layer)


@step
def _merge(layer: Any) -> None:
    layer.radius, kept = max(layer.radius * GROWTH, 1.0), 1
    for neuron in range(1, layer.healthy):
        for i in range(WINDOW):
            layer.input[i] = layer.neurons[i, neuron]
        if _is_new(layer, kept):
            _put(layer, kept)
            kept += 1
    layer.count = layer.healthy = kept


@step
def _is_new(layer: Any, count: int) -> bool:
    return bool(not count or _nearest(layer, count) > layer.radius)


@step
def _put(layer: Any, neuron: int) -> None:
    for i in range(WINDOW):
        layer.neurons[i, neuron] = layer.input[i]


@step
def _rescale(layer: Any, factor: float) -> None:
    layer.radius *= min(factor, 1.0)
    for i in range(WINDOW):
        for neuron in range(layer.count):
            layer.neurons[i, neuron] = _order((np.int64(layer.neurons[i, neuron]) - MIDDLE) * factor)


def say(seen: Sighting) -> Words:
    layer = seen.own[LAYERS[LENGTHS.index(seen.view.span // WINDOW)]]
    levels = np.roll(layer["levels"], -layer["steps"])[WINDOW:]
    lately, course = duration(seen.view.span * seen.signal["period"]), seen.band(levels.min(), levels.max(), seen.value)
    text = f"has taken an unfamiliar course over the last {lately}, within {course}"
    return Words(
        f"{text}: it is {seen.size(seen.score)} off the nearest that it knows, and seldom {seen.size(seen.usual[1])}"
    )


MARGINS = (0.9, 1.7, 1.2)
CAUTION = Caution(spread=0.55, wander=0.2, youth=2.5, unexplored=20.0, crowd=1.0)

DETECTOR = Detector(
    name="oesnn",
    version=2,
    views=tuple(
        View("shape", Measure.SHAPE, WINDOW * length, margin, echo=WINDOW * length, caution=CAUTION)
        for length, margin in zip(LENGTHS, MARGINS, strict=True)
    ),
    state=STATE,
    observe=observe,
    review=review,
    say=say,
)

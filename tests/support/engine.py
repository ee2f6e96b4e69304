"""Running the engine on arrays."""

import numpy as np

from oddwatch.common.readings import Readings
from oddwatch.engine import Engine
from oddwatch_sim.signals import START


def series(values, period=60.0, channels=("level",), start=START):
    values = np.array(values, float).reshape(len(values), -1)
    return Readings("tank", channels, start + period * np.arange(len(values), dtype=float), values)


def noise(count, seed=0, columns=1):
    return 20 + np.random.default_rng(seed).normal(0, 0.1, (count, columns))


def replay(readings, rules=None):
    return Engine("node", rules).feed(readings)


def waking(alerts):
    return [alert for alert in alerts if alert.state != "cleared"]


def story(alerts):
    return [(alert.kind, alert.reason or alert.state) for alert in alerts]


def row(alert, readings):
    return int(np.searchsorted(readings.times, alert.time.timestamp() - 1e-3))

"""Running the engine on arrays."""

import numpy as np

from oddwatch.common.readings import Readings
from oddwatch.common.rules import ChannelRules, Rules, SensorRules
from oddwatch.engine import Engine
from oddwatch.protocol.alerts import Feedback
from oddwatch_sim.signals import DAY, START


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


def answer(engine, action, now, **more):
    return engine.feedback(Feedback(action=action, **({"sensor": "tank"} | more)), now).alerts


def limited(**limits):
    return Rules(sensors={"tank": SensorRules(channels={"level": ChannelRules(**limits)})})


def blower(days, seed=0, **factors):
    """A machine that rests and runs at two speeds. A factor takes days and speeds, and scales a channel."""
    chance, count = np.random.default_rng(seed), int(days * 288)
    speed = np.repeat(chance.choice([0, 600, 900], count), chance.integers(8, 30, count))[:count].astype(float)
    healthy = {"airflow": 0.4 * speed, "vibration": 0.1 + (speed / 500) ** 2}
    columns = [
        value * chance.normal(1, 0.02, count) * (factors[name](np.arange(count) / 288, speed) if name in factors else 1)
        for name, value in healthy.items()
    ]
    return series(np.column_stack([speed, *columns]).round(3), 300.0, ("speed", *healthy))


def day(alert):
    return (alert.time.timestamp() - START) / DAY


def after(alerts, days):
    return [alert for alert in alerts if day(alert) >= days]

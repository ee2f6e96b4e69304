"""Whatever operators, limits and restarts do, a gross fault is told and stays open until a person accepts it."""

import numpy as np
import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import ABSENT
from oddwatch.common.rules import ChannelRules, Rules, SensorRules
from oddwatch.engine import Engine
from oddwatch.protocol.alerts import Feedback
from support.engine import noise, series

NAMES = ("a", "b", "c")
ROWS, PERIOD = 6000, 300.0


class Run:
    """Two lasting gross faults, among random limits, snoozes, verdicts, restarts and a channel that vanishes."""

    def __init__(self, seed):
        chance = self.chance = np.random.default_rng(seed)
        first = int(chance.integers(400, 3000))
        second = first + int(chance.choice([15, 70, 300, 2000]))
        sign, columns = chance.choice([-1, 1]), chance.integers(2, size=2)
        self.faults = [(first, NAMES[columns[0]]), (second, NAMES[columns[1]])]
        values = noise(ROWS, seed, 3)
        values[first:, columns[0]] += sign * chance.uniform(3, 8)
        values[second:, columns[1]] += chance.choice([sign * chance.uniform(5, 10), -sign * chance.uniform(15, 20)])
        gone = int(chance.integers(300, ROWS))
        values[gone : gone + int(chance.choice([50, ROWS])), 2] = ABSENT
        self.readings = series(values, PERIOD, NAMES)
        limits = {name: ChannelRules(min=20 - chance.uniform(1, 12), max=20 + chance.uniform(1, 12)) for name in NAMES}
        self.rules = Rules(
            sensors={"tank": SensorRules(channels={k: v for k, v in limits.items() if chance.random() < 0.4})}
        )
        self.engine = Engine("node", self.rules)
        self.alerts, self.open, self.accepted, self.snoozed_until = [], {}, {}, 0.0

    def take(self, alerts):
        for alert in alerts:
            assert (alert.state == "raised") == (alert.id not in self.open)
            self.alerts.append(alert)
            self.open[alert.id] = alert
            if alert.state == "cleared":
                del self.open[alert.id]

    def meddle(self, now):
        action = self.chance.choice(
            ["restart", "snooze", "confirm", "false_alarm", "new_normal"], p=[0.5, 0.2, 0.2, 0.05, 0.05]
        )
        if action == "restart":
            snapshot, self.engine = self.engine.snapshot("tank"), Engine("node", self.rules)
            self.engine.restore("tank", snapshot)
        elif action == "snooze":
            seconds = self.chance.uniform(600, 86_400)
            self.take(self.engine.feedback(Feedback(action="snooze", sensor="tank", seconds=seconds), now).alerts)
            self.snoozed_until = now + seconds
        elif self.alerts:
            alert = self.alerts[self.chance.integers(len(self.alerts))]
            try:
                outcome = self.engine.feedback(Feedback(action=str(action), id=alert.id), now)
            except OddwatchError:  # an open limit
                return
            self.take(outcome.alerts)
            if action != "confirm":
                self.accepted |= dict.fromkeys(outcome.incident.channels, now)

    def is_told(self, name, since):
        return any(
            name in one.channels and one.state != "cleared" and one.time.timestamp() >= since for one in self.alerts
        )

    def is_open(self, name):
        incidents = self.engine.sensor_status("tank").incidents
        return any(name in alert.channels and alert.id in self.open for alert in incidents)


@pytest.mark.parametrize("seed", range(120))
def test_a_lasting_gross_fault_is_open_or_accepted_and_a_second_gets_its_own_alert(seed):
    run = Run(seed)
    times, checked, start = run.readings.times, 0, 0
    for stop in [*sorted(set(run.chance.integers(250, ROWS, 40).tolist())), ROWS]:
        run.take(run.engine.feed(run.readings[start:stop]))
        now, start = times[stop - 1], stop
        for at, name in run.faults:
            if at + 2 < stop and now > run.snoozed_until + PERIOD:
                checked += 1
                assert run.is_told(name, times[at])
                assert run.is_open(name) or run.accepted.get(name, 0) >= times[at]
        run.meddle(now)
    assert checked

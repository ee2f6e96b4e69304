"""Learns a sensor again from its stored history, in silence, on a copy whose learning the real one then takes over."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats, Readings
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.engine.learning import Learning
from oddwatch.engine.sensor import Sensor
from oddwatch.engine.snapshot import EVERYTHING
from oddwatch.engine.verdicts import answer
from oddwatch.engine.views import BY_PARTNER, PLACES
from oddwatch.protocol.alerts import Alert
from oddwatch.protocol.control import Answered


class Relearning:
    def __init__(self, sensor: Sensor, copy: Sensor, verdicts: Iterable[Answered]) -> None:
        self._sensor, self._copy = sensor, copy
        copy.incidents.stops = sensor.incidents.stops
        self._verdicts = deque(verdict for verdict in verdicts if verdict.incident)

    def feed(self, readings: Readings) -> None:
        """Take the next of its history, and give the operator's verdicts again where they were given."""
        readings = readings[readings.times >= self._sensor.first_time]
        while self._verdicts and len(readings) and self._verdicts[0].time.timestamp() < readings.times[-1]:
            cut = int(np.searchsorted(readings.times, self._verdicts[0].time.timestamp(), "right"))
            self._learn(readings[:cut])
            self._answer(self._verdicts.popleft())
            readings = readings[cut:]
        self._learn(readings)

    def finish(self) -> list[Alert]:
        """Hand over what the sensor lacked. Gives the alerts that make its incidents agree with that."""
        while self._verdicts:
            self._answer(self._verdicts.popleft())
        sensor, learned = self._sensor, self._copy.learning
        lacking, sensor.lacking = sensor.lacking, frozenset()
        if lacking != EVERYTHING:
            for detector in lacking:
                _take_detector(sensor.learning, learned, detector)
            return []
        if learned.sensor["readings"] > sensor.learning.sensor["readings"]:
            sensor.replace_learning(learned, self._copy.networks)
        return sensor.responder.reconcile(is_past=sensor.is_retired)

    def _learn(self, readings: Readings) -> None:
        if readings.values.size:
            self._copy.feed(self._copy.align(readings), live=False)

    def _answer(self, verdict: Answered) -> None:
        """The copy's incidents have other ids, so the verdict goes to the one of the same kind and time."""
        assert verdict.incident
        incident = self._copy.incidents.like(verdict.incident)
        if incident:
            try:
                answer(
                    self._copy.learning,
                    self._copy.incidents,
                    incident,
                    verdict.feedback.action,
                    verdict.time.timestamp(),
                )
            except OddwatchError:  # the config now has a limit there
                return


def _take_detector(learning: Learning, learned: Learning, detector: str) -> None:
    place = PLACES[detector]
    for source, name in enumerate(learned.names):
        if name not in learning.names:
            continue
        column = learning.names.index(name)
        channel, other = learning.channels[column], learned.channels[source]
        learning.own_state(detector)[column] = learned.own_state(detector)[source]
        learning.view_state(detector)[column] = learned.view_state(detector)[source]
        views = channel["views"]
        views["peaks"][:, place] = _reblock(other["views"]["peaks"][:, place], other, channel)
        views["accepted_until"][place] += channel["signal"]["age"] - other["signal"]["age"]
        views["episode_peaks"][place] = views["scores"][place]
        if BY_PARTNER[place].any():
            partner = learned.names[other["pairing"]["partner"]]
            channel["pairing"] = other["pairing"]
            known = other["pairing"]["partner"] >= 0 and partner in learning.names
            channel["pairing"]["partner"] = learning.names.index(partner) if known else -1
        learning.recalibrate(column)


def _reblock(peaks: Floats, source: np.void, target: np.void) -> Floats:
    """One channel's peaks in the blocks of another, which may have had more history or less. Both end now."""
    count, size = source["calibration"]["blocks"], source["calibration"]["block_size"]
    wanted, wanted_size = target["calibration"]["blocks"], target["calibration"]["block_size"]
    newest_first, result = peaks[:count][::-1], np.full_like(peaks, NO_SCORE)
    for back in range(wanted):
        covered = newest_first[back * wanted_size // size : -(-(back + 1) * wanted_size // size)]
        result[wanted - 1 - back] = covered.max(axis=0, initial=NO_SCORE)
    return result

"""Follows a sensor's episodes and those of its channels' copies, and decides how each one ends."""

from typing import Any

import numpy as np

from oddwatch.detectors.detector import NO_SCORE, Context
from oddwatch.detectors.signal import DAY
from oddwatch.engine import episodes, explain, layout, routine
from oddwatch.engine.incidents import Incident, Incidents, Stage
from oddwatch.engine.learning import Learning
from oddwatch.engine.recovery import CALM_READINGS
from oddwatch.engine.reporter import Reporter
from oddwatch.engine.screen import ANGLE, TOTAL
from oddwatch.engine.views import BY_PARTNER, IS_VALUE, SIGNS
from oddwatch.protocol.alerts import Alert

MENDING = 0.9  # of its distance from health; a channel that has come back this far is on its way to health


class Anomalies:
    def __init__(self, learning: Learning, incidents: Incidents, now: float) -> None:
        self.learning, self.incidents, self.now = learning, incidents, now
        self._reporter = Reporter(learning, incidents, now)

    def follow(self) -> list[Alert]:
        """Act on the events of the latest row, and clear them. `announce` gives the alerts that wake people."""
        learning, alerts = self.learning, []
        columns = np.flatnonzero(learning.channels["events"]).tolist()
        columns.sort(key=lambda column: -explain.blame(learning.channels[column]))
        for column in [column for column in columns if self._is_secondhand(learning.channels[column])]:
            episodes.cancel(learning.channels[column])
        for column in columns:
            alerts += self._follow_channel(column)
        for column in learning.records["column"][len(learning.names) :].tolist():
            alerts += self._follow_copy(column)
        learning.records["events"] = 0
        return alerts

    def _follow_channel(self, column: int) -> list[Alert]:
        channel = self.learning.channels[column]
        events, episode = channel["events"], channel["episode"]
        if events & (layout.CALMED | layout.OUTLASTED) and (alerts := self._end(column)) is not None:
            return alerts
        if episode["dismissed"] and events & (layout.WORSENED | layout.NEWS):
            episode["dismissed"] = 0  # this is not what was dismissed
        if events & (layout.OPENED | layout.WORSENED | layout.NEWS):
            self._reporter.report(channel, bool(events & layout.NEWS))
        if events & layout.LASTED and self.learning.copy_of(column) is None:
            self.learning.add_copies([column])
        return []

    def _follow_copy(self, column: int) -> list[Alert]:
        learning, name = self.learning, self.learning.names[column]
        place = learning.copy_of(column)
        assert place is not None
        channel, copy = learning.channels[column], learning.records[place]
        events, episode = copy["events"], copy["episode"]
        if events & layout.OPENED:
            episode["wake_at"] = 0
            episode["worse_at"] = episode["deeper_at"] = np.inf  # the channel's own record sees to that
            if _is_towards_health(channel, copy):  # wait to see whether it is a repair
                episode["wake_at"] = CALM_READINGS
            else:
                self._reporter.report_beneath(copy, name)
        elif events & layout.LASTED and not _is_mending(channel, copy):
            self._reporter.report_beneath(copy, name)
        elif events & (layout.LASTED | layout.OUTLASTED):
            for incident in self.incidents.of("anomaly", name):
                incident.beneath = False
            learning.drop_copy(column)
            learning.add_copies([column])
        elif events & layout.CALMED:
            routine.learn_a_little(copy)
            routine.learn_routine(copy)
            episodes.recover(copy)
            learning.recalibrate(place)
            ended = [incident for incident in self.incidents.of("anomaly", name) if incident.beneath]
            return self._leave(ended, copy, name)
        return []

    def _end(self, column: int) -> list[Alert] | None:
        """None if the episode goes on."""
        learning = self.learning
        channel, name = learning.channels[column], learning.names[column]
        episode, incidents = channel["episode"], self.incidents.of("anomaly", name)
        calmed, confirmed = bool(channel["events"] & layout.CALMED), any(one.confirmed for one in incidents)
        if not (calmed or self._may_settle(channel, incidents)):
            episodes.stand(channel)
            return None

        peaks = episodes.unusual_peaks(channel)
        for incident in incidents:
            incident.peaks[name] = episodes.by_key(peaks)
            incident.adapted |= not calmed or episodes.has_moved(channel)
            incident.note(explain.by_detector([channel], learning.detectors, "episode_peaks"))
        alerts = self._leave(incidents, channel, name)
        if calmed:
            if not confirmed:
                if not routine.is_grave(channel) and all(len(one.alert.channels) == 1 for one in incidents):
                    routine.learn_a_little(channel)
                routine.learn_routine(channel)
            if episode["dismissed"]:
                episodes.accept(channel, peaks, episodes.DISMISSED_KEPT)
            episodes.recover(channel)
        elif (place := self._better_copy(column)) is not None:
            learning.adopt_copy(column, place)
        elif episode["dismissed"]:
            dismissed = channel["views"]["dismissed"] > NO_SCORE
            episodes.settle(channel, np.where(dismissed, peaks, NO_SCORE), episodes.DISMISSED_KEPT)
        else:
            episodes.outlast(channel)
        learning.drop_copy(column)
        learning.recalibrate(column)
        return alerts

    def _may_settle(self, channel: Any, incidents: list[Incident]) -> bool:
        episode = channel["episode"]
        if episode["dismissed"] and episodes.is_elsewhere(channel):
            # Its copy is to take over, which cannot be taken back. That waits a day, and for a calm moment.
            if episode["deadline"] == -np.inf:
                episode["deadline"] = self.now + DAY
            return self.now >= episode["deadline"] and self._better_copy(channel["column"]) is not None
        if episode["dismissed"]:
            return not episode["calm_readings"]
        if channel["checks"]["past_limit"] or any(one.confirmed or one.stage is not Stage.TOLD for one in incidents):
            return False
        kind = channel["screen"]["kind"]
        if kind == ANGLE or (kind == TOTAL and episode["late_height"] > episode["early_height"] > 0):
            return True  # it has turned out to be an angle, or a total that goes on counting
        return episodes.has_settled(channel)

    def _better_copy(self, column: int) -> int | None:
        """The copy's place, if the channel's own learning says nothing of where it is now."""
        place = self.learning.copy_of(column)
        if place is None or not episodes.is_elsewhere(self.learning.channels[column]):
            return None
        return None if self.learning.records[place]["episode"]["open"] else place

    def _leave(self, incidents: list[Incident], record: Any, name: str) -> list[Alert]:
        alerts, value = [], float(record["signal"]["value"])
        for incident in incidents:
            if name == incident.alert.channels[0]:
                incident.change(peak=float(record["episode"]["peak"]))
            alerts += self.incidents.leave(incident, name, value, self.now)
        return alerts

    def _is_secondhand(self, channel: Any) -> bool:
        """Whether it has only just come to disagree with a partner that is itself wrong."""
        partner = self.learning.channels[channel["pairing"]["partner"]]["episode"]
        just_opened = channel["events"] & layout.OPENED and not episodes.fired(channel)[~BY_PARTNER].any()
        return bool(just_opened and partner["open"] and partner["states"][Context.PARTNER])


def _is_towards_health(channel: Any, copy: Any) -> bool:
    wrong = channel["views"]["scores"] > channel["views"]["bar"]
    return bool(SIGNS[episodes.fired(copy) & IS_VALUE].sum() * SIGNS[wrong & (IS_VALUE | BY_PARTNER)].sum() < 0)


def _is_mending(channel: Any, copy: Any) -> bool:
    middle = channel["signal"]["middle"]
    return bool(abs(channel["signal"]["value"] - middle) < MENDING * abs(copy["episode"]["averages"][2] - middle))

"""Turns a sensor's episodes into incidents: which one each belongs to, when it is news, and how it ends."""

from typing import Any

import numpy as np

from oddwatch.detectors.detector import NO_SCORE, Context
from oddwatch.detectors.signal import DAY
from oddwatch.engine import episodes, explain, layout
from oddwatch.engine.explain import Finding
from oddwatch.engine.incidents import Incident, Incidents, Stage
from oddwatch.engine.judge import CALM_READINGS, GROSS, ONSET, SETTLING
from oddwatch.engine.learning import Learning
from oddwatch.engine.screen import ANGLE, MEASUREMENT, TOTAL
from oddwatch.engine.views import BY_PARTNER, IS_VALUE, SIGNS
from oddwatch.protocol.alerts import Alert

WORSE = 3.0  # times the depth that was last told
MOST_ESCALATIONS = 3  # after these, only something new is told, as an incident of its own
SPREAD_AFTER = 3600.0  # seconds; a faint channel that joins sooner is the same news
MENDING = 0.9  # of its distance from health; a channel that has come back this far is on its way to health


class Anomalies:
    def __init__(self, learning: Learning, incidents: Incidents, now: float) -> None:
        self.learning, self.incidents, self.now = learning, incidents, now
        self._reading = int(learning.sensor["readings"])

    def follow(self) -> list[Alert]:
        """Act on the events of the latest row, and clear them. `announce` gives the alerts that wake people."""
        learning, alerts = self.learning, []
        columns = sorted(
            np.flatnonzero(learning.channels["events"]), key=lambda at: -explain.blame(learning.channels[at])
        )
        for column in [column for column in columns if self._is_secondhand(learning.channels[column])]:
            episodes.cancel(learning.channels[column])
        for column in columns:
            alerts += self._follow_channel(int(column))
        for column in learning.records["column"][len(learning.names) :].tolist():
            alerts += self._follow_copy(column)
        learning.records["events"] = 0
        return alerts

    def report(self, record: Any, news: bool = False) -> None:
        """Tell of an open episode, unless people know as much already. `news` is something else than they were told."""
        episode, name = record["episode"], self.learning.names[record["column"]]
        height, depth = float(episode["height"]), float(episode["depth"])
        episode["worse_at"], episode["deeper_at"] = (GROSS, np.inf) if height < GROSS else (np.inf, WORSE * depth)
        if (self._limit_covers(name) and not news) or record["screen"]["kind"] != MEASUREMENT:
            return
        incident = self._incident_for(name)
        if incident is None:
            self._begin(record, name, news)
            return
        quiet_for = self._reading - incident.worse_at
        if name not in incident.alert.channels:
            leapt = height >= GROSS and self._reading - incident.began_at > ONSET and quiet_for > ONSET
            began = self._finding(record, name, news).since  # a slow view may only now have noticed the same thing
            news = leapt or (quiet_for > SETTLING and began - incident.began > SPREAD_AFTER)
        now_gross = height >= GROSS and incident.alert.severity != "critical"
        # How much worse it is cannot be said of a channel that has shown no range yet.
        has_range = record["signal"]["high"] > record["signal"]["low"]
        worse = height >= GROSS and depth >= WORSE * incident.depth and quiet_for > SETTLING and has_range
        if news and incident.escalations >= MOST_ESCALATIONS:
            self._begin(record, name, news)
        elif news or now_gross or (worse and incident.escalations < MOST_ESCALATIONS):
            how = (
                "Also"
                if name not in incident.alert.channels
                else "Worse"
                if news or depth > 1.5 * incident.depth
                else "Still"
            )
            self.incidents.worsen(incident, name, self._finding(record, name, news), self.now, how)
            incident.depth, incident.worse_at = max(incident.depth, depth), self._reading
        else:
            incident.join(name)
            incident.depth = max(incident.depth, depth) if quiet_for <= SETTLING else incident.depth

    def _follow_channel(self, column: int) -> list[Alert]:
        channel = self.learning.channels[column]
        events, episode = channel["events"], channel["episode"]
        if events & (layout.CALMED | layout.OUTLASTED) and (alerts := self._end(column)) is not None:
            return alerts
        if episode["dismissed"] and events & (layout.WORSENED | layout.NEWS):
            episode["dismissed"] = 0  # this is not what was dismissed
        if events & (layout.OPENED | layout.WORSENED | layout.NEWS):
            self.report(channel, bool(events & layout.NEWS))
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
            if self._towards_health(channel, copy):  # wait to see whether it is a repair
                episode["wake_at"] = CALM_READINGS
            else:
                self._report_beneath(copy, name)
        elif events & layout.LASTED and not self._is_mending(channel, copy):
            self._report_beneath(copy, name)
        elif events & (layout.LASTED | layout.OUTLASTED):
            for incident in self.incidents.of("anomaly", name):
                incident.beneath = False
            learning.drop_copy(column)
            learning.add_copies([column])
        elif events & layout.CALMED:
            episodes.learn_a_little(copy)
            episodes.learn_routine(copy)
            episodes.recover(copy)
            learning.recalibrate(place)
            ended = [incident for incident in self.incidents.of("anomaly", name) if incident.beneath]
            return self._leave(ended, copy, name)
        return []

    def _report_beneath(self, copy: Any, name: str) -> None:
        channel = self.learning.channels[copy["column"]]
        recent = [one for one in self.incidents.of("anomaly") if self._reading - one.worse_at <= SETTLING]
        if recent:
            recent[-1].join(name)
        elif channel["episode"]["told_beneath"] < MOST_ESCALATIONS and channel["signal"]["age"] > DAY:
            channel["episode"]["told_beneath"] += 1
            self._begin(copy, name, True, True)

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
                if not episodes.is_grave(channel) and all(len(one.alert.channels) == 1 for one in incidents):
                    episodes.learn_a_little(channel)
                episodes.learn_routine(channel)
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

    def _incident_for(self, name: str) -> Incident | None:
        """The one that the channel is or was part of, or else one that is still developing."""
        anomalies = [incident for incident in reversed(self.incidents.of("anomaly")) if not incident.beneath]
        own = (incident for incident in anomalies if name in incident.active)
        return next(own, None) or next(
            (one for one in anomalies if not one.confirmed and self.now - one.began < DAY), None
        )

    def _begin(self, record: Any, name: str, sudden: bool, beneath: bool = False) -> None:
        finding = self._finding(record, name, sudden)
        if beneath:
            finding = finding._replace(
                words=f"has changed again: it {finding.words.replace('its usual', 'its recent')}"
            )
        incident = self.incidents.begin("anomaly", name, finding, self.now)
        incident.beneath, incident.depth = beneath, float(record["episode"]["depth"])
        incident.began_at = incident.worse_at = self._reading
        if (partner := self._suspect_partner(record)) is not None:
            incident.name(partner)

    def _finding(self, record: Any, name: str, sudden: bool) -> Finding:
        learning = self.learning
        partner, sudden = learning.names[record["pairing"]["partner"]], sudden and record["episode"]["readings"] > 0
        finding = explain.anomaly(record, learning.unit(name), partner, sudden)
        judged = [record, *(one for one in learning.judged() if one["signal"]["unusual_for"] <= SETTLING)]
        return finding._replace(evidence=explain.by_detector(judged, learning.detectors))

    def _suspect_partner(self, record: Any) -> str | None:
        """Where two channels disagree and nothing else speaks for the partner, it may be the one that is wrong."""
        over, partner, channels = episodes.fired(record), record["pairing"]["partner"], self.learning.channels
        if not over[BY_PARTNER].any() or over[IS_VALUE].any():
            return None
        followers = channels[channels["pairing"]["partner"] == partner]
        agree = (followers["views"]["scores"] <= followers["views"]["edge"])[:, BY_PARTNER].all(axis=1)
        return None if agree.any() or channels[partner]["pairing"]["partner"] >= 0 else self.learning.names[partner]

    def _is_secondhand(self, channel: Any) -> bool:
        """Whether it has only just come to disagree with a partner that is itself wrong."""
        partner = self.learning.channels[channel["pairing"]["partner"]]["episode"]
        only_partner = not episodes.fired(channel)[~BY_PARTNER].any()
        return bool(channel["events"] & layout.OPENED and only_partner and partner["open"] and partner["states"][Context.PARTNER])

    def _limit_covers(self, name: str) -> bool:
        """Whether an open limit alert has told of this. If it outlasts the limit, it is told then."""
        limits = self.incidents.of("limit")
        at_once = any(self._reading - limit.began_at <= ONSET for limit in limits)
        return not self.incidents.of("anomaly", name) and (at_once or bool(self.incidents.of("limit", name)))

    @staticmethod
    def _is_mending(channel: Any, copy: Any) -> bool:
        now, before = (
            abs(value - channel["signal"]["middle"])
            for value in (channel["signal"]["value"], copy["episode"]["averages"][2])
        )
        return bool(now < MENDING * before)

    @staticmethod
    def _towards_health(channel: Any, copy: Any) -> bool:
        wrong = channel["views"]["scores"] > channel["views"]["bar"]
        return bool(SIGNS[episodes.fired(copy) & IS_VALUE].sum() * SIGNS[wrong & (IS_VALUE | BY_PARTNER)].sum() < 0)

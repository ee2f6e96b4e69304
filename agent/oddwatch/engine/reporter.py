"""Decides which incident an episode belongs to, and whether it is news."""

from typing import Any

import numpy as np

from oddwatch.detectors.signal import DAY
from oddwatch.engine import episodes, excuses, explain
from oddwatch.engine.episodes import WORSE
from oddwatch.engine.explain import Finding
from oddwatch.engine.incidents import Incident, Incidents
from oddwatch.engine.judge import GROSS, ONSET, SETTLING
from oddwatch.engine.learning import Learning
from oddwatch.engine.screen import MEASUREMENT
from oddwatch.engine.views import BY_PARTNER, IS_FIT, IS_VALUE

MOST_ESCALATIONS = 3  # after these, only something new is told, as an incident of its own
SPREAD_AFTER, SPREAD_READINGS = 3600.0, 600  # a faint channel that joins within both is the same news


class Reporter:
    def __init__(self, learning: Learning, incidents: Incidents, now: float) -> None:
        self.learning, self.incidents, self.now = learning, incidents, now
        self._reading = int(learning.sensor["readings"])

    def report(self, record: Any, news: bool = False) -> None:
        """Tell of an open episode, unless people know as much already. `news` is something else than they were told."""
        episode, name = record["episode"], self.learning.names[record["column"]]
        if self.learning.sensor["new_speed"] and not self.incidents.of("anomaly", name):
            episode["worse_at"] = episode["deeper_at"] = np.inf
            return
        patterns = [pattern for pattern in self.learning.tuning.excused if pattern.channel == name]
        if not self.incidents.of("anomaly", name) and excuses.cover(record, patterns):
            return
        height, depth = float(episode["height"]), float(episode["depth"])
        episode["worse_at"], episode["deeper_at"] = (GROSS, np.inf) if height < GROSS else (np.inf, WORSE * depth)
        if (self._limit_covers(name) and not news) or record["screen"]["kind"] != MEASUREMENT:
            return
        incident = self._incident_for(name)
        if incident is None:
            self._begin(record, name, news)
            return
        quiet_for, finding = self._reading - incident.worse_at, self._finding(record, name, news)
        is_other = name not in incident.active
        if is_other:  # a slow view may only now have noticed the same thing, so it matters when this began
            spread = min(SPREAD_AFTER, SPREAD_READINGS * self.learning.sensor["period"])
            later = name not in incident.alert.channels and finding.since - incident.began > spread
            news = quiet_for > ONSET if height >= GROSS else later and quiet_for > SETTLING
        now_gross = height >= GROSS and incident.alert.severity != "critical"
        # How much worse it is cannot be said of a channel that has shown no range yet.
        has_range = record["signal"]["high"] > record["signal"]["low"]
        worse = height >= GROSS and depth >= WORSE * incident.depth and quiet_for > SETTLING and has_range
        if news and incident.escalations >= MOST_ESCALATIONS:
            self._begin(record, name, news)
        elif news or now_gross or (worse and incident.escalations < MOST_ESCALATIONS):
            how = "Worse" if news or depth > 1.5 * incident.depth else "Still"
            self.incidents.worsen(incident, name, finding, self.now, "Also" if is_other else how)
            incident.depth, incident.worse_at = max(incident.depth, depth), self._reading
        else:
            incident.join(name)
            incident.depth = max(incident.depth, depth) if quiet_for <= SETTLING else incident.depth

    def report_beneath(self, copy: Any, name: str) -> None:
        """Tell of an episode of a channel's copy."""
        channel = self.learning.channels[copy["column"]]
        if channel["episode"]["excused_for"] or self.learning.sensor["new_speed"]:  # nothing was told of the first
            return
        recent = [one for one in self.incidents.of("anomaly") if self._reading - one.worse_at <= SETTLING]
        if recent:
            recent[-1].join(name)
        elif channel["episode"]["told_beneath"] < MOST_ESCALATIONS and channel["signal"]["age"] > DAY:
            channel["episode"]["told_beneath"] += 1
            self._begin(copy, name, True, True)

    def _incident_for(self, name: str) -> Incident | None:
        """The one that the channel is part of, or else one that is still developing."""
        anomalies = [incident for incident in reversed(self.incidents.of("anomaly")) if not incident.beneath]
        own = [incident for incident in anomalies if name in incident.active]
        developing = [incident for incident in anomalies if not incident.confirmed and self.now - incident.began < DAY]
        return next(iter(own + developing), None)

    def _begin(self, record: Any, name: str, sudden: bool, beneath: bool = False) -> None:
        finding = self._finding(record, name, sudden)
        if beneath:
            words = finding.words.replace("its usual", "its recent")
            finding = finding._replace(words=f"has changed again: it {words}")
        incident = self.incidents.begin("anomaly", name, finding, self.now)
        incident.beneath, incident.depth = beneath, float(record["episode"]["depth"])
        incident.began_at = incident.worse_at = self._reading
        if (partner := self._suspect_partner(record)) is not None:
            incident.name(partner)
        if not episodes.fired(record)[~IS_FIT].any():
            for other in self._misfits():
                incident.name(other)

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

    def _misfits(self) -> list[str]:
        """The few channels that fit worse than they ever did in health. Any of them may be the one that is wrong."""
        scores = self.learning.channels["views"]["scores"][:, IS_FIT].max(axis=1)
        return [self.learning.names[column] for column in np.argsort(-scores)[:3] if scores[column] > 1]

    def _limit_covers(self, name: str) -> bool:
        """Whether an open limit alert has told of this. If it outlasts the limit, it is told then."""
        limits = self.incidents.of("limit")
        at_once = any(self._reading - limit.began_at <= ONSET for limit in limits)
        return not self.incidents.of("anomaly", name) and (at_once or bool(self.incidents.of("limit", name)))

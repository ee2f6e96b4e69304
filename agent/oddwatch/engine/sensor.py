"""One sensor: runs the kernel over its readings, and hands over the events at each row where that stops."""

import contextlib

import msgspec
import numpy as np
from numpy.typing import NDArray

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats, Readings
from oddwatch.common.rules import ChannelRules, Rules, SensorRules
from oddwatch.common.text import duration
from oddwatch.engine import explain, snapshot, verdicts
from oddwatch.engine.incidents import Incident, Incidents
from oddwatch.engine.learning import NO_MODEL_SCORES, NO_TRACE, Learning
from oddwatch.engine.networks import Networks, fingerprint
from oddwatch.engine.presence import RECONNECT
from oddwatch.engine.responder import Responder
from oddwatch.engine.snapshot import EVERYTHING, FACTS_VERSION, Facts, Learned, Snapshot
from oddwatch.engine.trained import Trained
from oddwatch.engine.views import NETWORKS
from oddwatch.protocol.alerts import Alert, SensorStatus, moment, with_stop

MOST_STOPS = 32

_NO_ROWS = np.ones(0, bool)


class Sensor:
    def __init__(self, node: str, name: str, rules: Rules, trained: Trained) -> None:
        self.incidents = Incidents(node, name)
        self.networks = Networks(trained.models)
        self.heard_at: float | None = None  # the first tick after its latest reading
        self.dead_at: float | None = None  # when it said that it was gone
        self._ticked_at = 0.0
        self.first_time = np.inf
        self.is_retired = False
        self.lacking: frozenset[str] = frozenset()  # detectors whose stored learning did not fit
        self._rules, self._trained = rules, trained
        self.learning = self._new_learning()

    @property
    def responder(self) -> Responder:
        return Responder(self.learning, self.incidents)

    def install(self, trained: Trained) -> None:
        if trained == self._trained:
            return
        self._trained = trained
        if fingerprint(trained.models) != self.networks.key:
            self.networks = Networks(trained.models)
            self.learning.forget_models()
        self.learning.tune(trained.tuning, self.networks.running)

    def align(self, readings: Readings) -> Readings:
        """The readings as the kernel takes them: contiguous, with a column for each channel ever seen."""
        if readings.values.shape != (len(readings.times), len(readings.channels)) or readings.times.ndim != 1:
            raise OddwatchError(f"The readings of {readings.sensor!r} need a row a time and a column a channel.")
        if readings.channels != self.learning.names:
            if len(set(readings.channels)) < len(readings.channels):
                raise OddwatchError(f"Two channels of {readings.sensor!r} have the same name.")
            self.first_time = min(self.first_time, float(readings.times.min(initial=np.inf)))
            if new := [name for name in readings.channels if name not in self.learning.names]:
                self.learning.add_channels(new)
            readings = readings.with_channels(self.learning.names)
        times, values = _plain(readings.times), _plain(readings.values)
        if times is readings.times and values is readings.values:
            return readings
        return Readings(readings.sensor, readings.channels, times, values)

    def feed(self, readings: Readings, live: bool, trace: Floats = NO_TRACE) -> list[Alert]:
        """Take aligned readings. If `live`, ticks notice silence; otherwise a gap in the times stands for it."""
        incidents, rows = self.incidents, len(readings.times)
        if incidents.snoozed_until and (awake := readings.times >= incidents.snoozed_until).any():
            cut = int(awake.argmax())
            alerts = self.feed(readings[:cut], live, trace[:cut]) if cut else []
            incidents.snoozed_until = 0.0
            return alerts + incidents.announce(readings.times[cut]) + self.feed(readings[cut:], live, trace[cut:])

        self.heard_at, self.dead_at, self.is_retired = None, None, False
        if incidents.stops and (stopped := self._stopped(readings.times)).any() != stopped.all():
            cut = int((stopped != stopped[0]).argmax())
            return self.feed(readings[:cut], live, trace[:cut]) + self.feed(readings[cut:], live, trace[cut:])
        is_stopped = self.learning.sensor["stopped"] = bool(incidents.stops) and stopped[0]
        alerts = incidents.end("silent", None, None, float(readings.times[0])) if incidents.open else []
        model_scores = NO_MODEL_SCORES if is_stopped else self.networks.score(readings)
        healthy, row = np.ones(rows, bool) if self.networks.models else _NO_ROWS, 0
        while row < rows:
            start, row = row, self.learning.scan(readings, model_scores, trace, row)
            if incidents.open:
                healthy[start:row] = False
            if self.learning.has_events():
                alerts += self.responder.act(live)
                healthy[row - 1 : row] &= not incidents.open
        self.networks.track_drift(healthy)
        return alerts

    def is_overdue(self, now: float) -> bool:
        """Call it at each tick."""
        sensor, self._ticked_at = self.learning.sensor, now
        if self.heard_at is None or now < self.heard_at:
            self.heard_at = now
        if self.incidents.stops and self.incidents.stop_at(now):
            self.excuse(now)
            return False
        if self.dead_at is not None and now - self.dead_at > RECONNECT and not self.is_retired:
            return True
        allowed = sensor["silent_after"]
        return bool(
            now - self.heard_at > allowed and not self.is_retired and now > self.learning.due(self.heard_at, allowed)
        )

    def own_time(self, now: float) -> float:
        """What its own clock shows now, which may lag the host's by days."""
        return float(self.learning.sensor["time"]) + (0.0 if self.heard_at is None else now - self.heard_at)

    def lapse(self, now: float) -> list[Alert]:
        """Let the delays of its limits run between readings, on the sensor's own clock."""
        learning = self.learning
        if self.heard_at is None or self.is_retired or not learning.sensor["has_limits"]:
            return []
        learning.lapse(time := self.own_time(now))
        return self.responder.act(True, time) if learning.has_events() else []

    def plan_stop(self, start: float, seconds: float) -> None:
        self.incidents.stops = with_stop(self.incidents.stops, start, seconds)[-MOST_STOPS:]

    def learn_again(self, channels: tuple[str, ...], since: float) -> None:
        """Its stored history now goes back further. A channel that is new is not missed before it has been heard."""
        self.is_retired |= not self.learning.sensor["readings"]
        if new := [name for name in channels if name not in self.learning.names]:
            self.learning.add_channels(new)
            self.learning.channels["checks"]["missing"][-len(new) :] = 1
        self.first_time, self.lacking = min(self.first_time, since), EVERYTHING

    def is_expected(self, now: float) -> bool:
        """Whether its pace is known, and this is no hour at which it is always away."""
        known = self.learning.sensor["silent_after"] < np.inf and not self.is_retired
        return bool(known and self.learning.due(now, 1.0) <= now + 1)

    def begin_silence(self, now: float) -> Incident:
        sensor, since = self.learning.sensor, now if self.heard_at is None else self.heard_at
        finding = (
            explain.silence(since, now, sensor["period"]) if sensor["readings"] else explain.never_heard(since, now)
        )
        return self.incidents.begin("silent", None, finding, now)

    def excuse(self, now: float) -> None:
        self.heard_at, self.learning.sensor["excused"] = now, 1

    def retire(self, now: float) -> list[Alert]:
        """Close its incidents, and expect no readings until it sends one. What it has learned is kept."""
        self.is_retired, incidents = True, self.incidents
        alerts = [
            alert for name in self.learning.names for alert in verdicts.retire(self.learning, incidents, name, now)
        ]
        return alerts + [
            alert
            for one in [*incidents.open]
            for alert in incidents.clear(one, "operator", "is no longer watched", None, now)
        ]

    def close_orphans(self, now: float) -> list[Alert]:
        """Close the incidents of channels that the config has switched off, and of limits that it has dropped."""
        learning, incidents, alerts = self.learning, self.incidents, []
        for name, channel in zip(learning.names, learning.channels, strict=True):
            rules = learning.rules.channels.get(name, ChannelRules())
            if rules.watch is False:
                alerts += verdicts.retire(learning, incidents, name, now)
            for incident in incidents.of("limit", name) if (rules.min, rules.max) == (None, None) else ():
                channel["checks"]["past_limit"], channel["episode"]["worse_at"] = 0, 0.0
                alerts += incidents.drop(incident, name, "no longer has a limit", now)
        return alerts

    def status(self) -> SensorStatus:
        learning, incidents, models = self.learning, self.incidents, self.networks.models
        notices = [
            f"{name} {notice}"
            for name, channel in zip(learning.names, learning.channels, strict=True)
            if (notice := explain.notice(channel))
        ]
        notices += [f"it went silent together with {one.part_of}" for one in incidents.open if one.part_of]
        if self.lacking:
            notices.append("it is being learned again from its history")
        now = self._ticked_at or float(learning.sensor["time"])
        notices += [
            f"a stop is planned from {moment(start):%d %B %H:%M} UTC, for {duration(end - start)}"
            for start, end in incidents.stops
            if start > now
        ]
        quiet_until = max(incidents.snoozed_until, incidents.stop_at(now) or 0.0)
        if self.networks.error:
            notices.append(f"its models are set aside: {self.networks.error}")
        if models and models.request == "rebuild":
            drifted = ", ".join(models.drifted())
            notices.append(f"{drifted} has drifted from what its models were trained on; retraining is requested")
        return SensorStatus(
            sensor=incidents.sensor,
            channels=learning.names,
            readings=int(learning.sensor["readings"]),
            last_time=moment(float(learning.sensor["time"])) if learning.sensor["readings"] else None,
            learning=round(learning.progress(), 2),
            detectors=tuple(name for name in learning.detectors if models or name not in NETWORKS),
            incidents=tuple(incident.alert for incident in incidents.told()),
            snoozed_until=moment(quiet_until) if quiet_until else None,
            notices=tuple(notices),
        )

    def shift_clock(self, seconds: float, has_own_clock: bool) -> None:
        """Move what was stamped by the host's clock, so that each length and deadline stays true."""
        self.heard_at = None if self.heard_at is None else self.heard_at + seconds
        self.incidents.snoozed_until += seconds if self.incidents.snoozed_until else 0
        for incident in self.incidents.of("silent") if has_own_clock else self.incidents.open:
            incident.began += seconds
            incident.change(since=moment(incident.alert.since.timestamp() + seconds))
        if has_own_clock:
            return
        sensor = self.learning.sensor
        sensor["excused"] = 1
        if sensor["readings"]:
            sensor["time"] += seconds
            sensor["first_time"] += seconds
        episode, checks = self.learning.records["episode"], self.learning.records["checks"]
        for times in (
            *(episode[name] for name in ("since", "opened_at", "deadline", "past_starts")),
            checks["failed_since"],
            checks["failing_since"],
            *(self.learning.records["limit"][name] for name in ("broken_since", "kept_since", "mended_at")),
        ):
            times += seconds

    def snapshot(self) -> Snapshot:
        facts = Facts(FACTS_VERSION, self.learning.names, self.first_time, self.incidents, self.is_retired)
        models = self.networks.models.snapshot() if self.networks.models else b""
        learned = snapshot.save(self.learning, self.lacking, self.networks.key, models)
        return Snapshot(msgspec.msgpack.encode(facts), msgspec.msgpack.encode(learned))

    def restore(self, stored: Snapshot) -> None:
        """Take the facts, and of the learning what fits. Either may be damaged without the other."""
        channels: tuple[str, ...] = ()
        self.first_time = -np.inf
        with contextlib.suppress(ValueError):
            facts = msgspec.msgpack.decode(stored.facts, type=Facts)
            self.incidents = msgspec.structs.replace(facts.incidents, node=self.incidents.node)
            for incident in self.incidents.open:  # the node may have been renamed
                incident.change(node=self.incidents.node)
            self.first_time, channels, self.is_retired = facts.first_time, facts.channels, facts.is_retired
        try:
            learned = msgspec.msgpack.decode(stored.learning, type=Learned)
            if learned.channels != channels:  # without its facts, nothing says which of its episodes were told of
                raise ValueError("it does not go with the facts")
            self.lacking = snapshot.load(learned, self.learning)
            if learned.models_key != self.networks.key:
                self.learning.forget_models()
            elif self.networks.models and learned.models:
                self.networks.models.restore(learned.models)
        except (ValueError, OddwatchError):
            self.lacking, self.learning = EVERYTHING, self._new_learning()
            self.learning.add_channels(list(channels))
            self.responder.resume_checks()

    def replace_learning(self, learning: Learning, networks: Networks) -> None:
        """Take over a copy's learning. The checks of limits and failed reads go on as they were."""
        earlier, self.learning = self.learning, learning
        if missing := [name for name in earlier.names if name not in learning.names]:
            learning.add_channels(missing)
        for name, channel in zip(earlier.names, earlier.channels, strict=True):
            for part in ("checks", "limit"):
                learning.channels[learning.names.index(name)][part] = channel[part]
        learning.sensor["excused"] = 1
        if networks.key == self.networks.key:
            self.networks = networks
        else:
            learning.forget_models()
        learning.tune(self._trained.tuning, self.networks.running)

    def _stopped(self, times: Floats) -> NDArray[np.bool_]:
        rows: NDArray[np.bool_] = np.any([(times >= start) & (times < end) for start, end in self.incidents.stops], 0)
        return rows

    def _new_learning(self) -> Learning:
        rules = self._rules.sensors.get(self.incidents.sensor, SensorRules())
        return Learning(rules, self._rules.sensitivity, self._trained.tuning, self.networks.running)


def _plain(array: Floats) -> Floats:
    """Any other layout or type would compile the kernel again."""
    return array if array.flags.carray and array.dtype == np.float64 else np.array(array, np.float64, order="C")

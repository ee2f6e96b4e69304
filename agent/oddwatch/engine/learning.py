"""One sensor's learned arrays, and the settings that are written into them.

There is a record for each channel. After those come copies: while a channel's episode lasts, its own record keeps the
memory of health, and a copy learns the present state afresh, to see the next thing that goes wrong.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oddwatch.common.readings import Floats, Readings
from oddwatch.common.rules import SHAFT, ChannelRules, SensorRules
from oddwatch.detectors.signal import DAY
from oddwatch.engine import views
from oddwatch.engine.calibration import FIRST_BLOCK, WARM_UP, forget_views
from oddwatch.engine.layout import ALWAYS, CHANNEL, NEVER, SENSOR
from oddwatch.engine.partners import FIRST_REVIEW, unpair
from oddwatch.engine.scan import due, lapse, recalibrate, scan
from oddwatch.engine.screen import MEASUREMENT, SPEED, SWITCH
from oddwatch.engine.trained import Tuning

NO_MODEL_SCORES = np.empty((0, 0, 0))
NO_TRACE = np.empty((0, 0))

_NEW_CHANNEL = np.zeros(1, CHANNEL)
_NEW_CHANNEL["pairing"]["partner"], _NEW_CHANNEL["signal"]["model_scores"] = -1, np.nan
_NEW_CHANNEL["presence"]["silent_after"] = np.inf
_NEW_CHANNEL["signal"]["rest_mark"] = _NEW_CHANNEL["calibration"]["floor"] = -np.inf
_NEW_CHANNEL["calibration"]["block_size"], _NEW_CHANNEL["calibration"]["least"] = FIRST_BLOCK, np.inf
_NEW_CHANNEL["limit"]["latest"] = np.nan
_NEW_CHANNEL["limit"]["broken_since"] = _NEW_CHANNEL["limit"]["kept_since"] = np.inf
forget_views(_NEW_CHANNEL["views"], slice(None))


class Learning:
    def __init__(self, rules: SensorRules, sensitivity: float, tuning: Tuning, networks: Sequence[str]) -> None:
        self.rules, self.tuning = rules, tuning
        self._sensitivity, self._networks = sensitivity * rules.sensitivity, networks
        self.names: tuple[str, ...] = ()
        self.products = np.zeros((0, 1))
        sensor = np.zeros(1, SENSOR)
        sensor["silent_after"], sensor["review_at"] = np.inf, FIRST_REVIEW
        # The kernel gets bytes because Numba takes longer to check a large record's type than to score a reading.
        self.sensor, self.sensor_bytes, self._events = sensor[0], sensor.view(np.uint8), sensor["events"]
        self._hold(np.zeros((0, CHANNEL.itemsize), np.uint8))
        self.apply_settings()

    def scan(self, readings: Readings, model_scores: Floats, trace: Floats, start: int) -> int:
        return scan(
            self.sensor_bytes,
            self._flat_bytes,
            self.products,
            readings.times,
            readings.values,
            model_scores,
            trace,
            start,
        )

    def lapse(self, time: float) -> None:
        lapse(self.sensor_bytes, self._flat_bytes, len(self.names), float(time))

    def has_events(self) -> bool:
        return bool(self._events[0])

    def recalibrate(self, place: int) -> None:
        recalibrate(self._flat_bytes, place)

    def due(self, since: float, allowed: float) -> float:
        """When a gap in the sensor's readings becomes a silence."""
        return due(self.sensor_bytes, float(since), float(allowed))

    def unit(self, name: str) -> str:
        return self.rules.channels.get(name, ChannelRules()).unit

    def judged(self) -> list[Any]:
        """The channels that are neither totals nor angles."""
        return [channel for channel in self.channels if channel["screen"]["kind"] == MEASUREMENT]

    def progress(self) -> float:
        return min(int(self.channels["signal"]["count"].max(initial=0)) / WARM_UP, 1.0)

    def add_channels(self, names: list[str]) -> None:
        before = len(self.names)
        self.names += tuple(names)
        self.products, self.sensor["pairings"] = np.zeros((len(self.names), len(self.names) + 1)), 0
        self._insert(before, range(before, len(self.names)))

    def add_copies(self, columns: Sequence[int]) -> None:
        self._insert(len(self.records), columns)

    def copy_of(self, column: int) -> int | None:
        """The place of its copy's record."""
        places = np.flatnonzero(self.records["column"] == column)
        return int(places[1]) if len(places) > 1 else None

    def drop_copy(self, column: int) -> None:
        if (place := self.copy_of(column)) is not None:
            self._hold(np.delete(self.channel_bytes, place, 0))

    def adopt_copy(self, column: int, place: int) -> None:
        """What the copy has learned becomes the channel's own."""
        channel, copy = self.records[column], self.records[place]
        pairings = channel["signal"]["pairings"]
        for part in ("signal", "calibration", "episode", "pairing", "views", "detectors"):
            channel[part] = copy[part]
        channel["signal"]["pairings"] = pairings
        for other in self.channels:
            if other["pairing"]["partner"] == column:
                unpair(other)

    def tune(self, tuning: Tuning, networks: Sequence[str]) -> None:
        if tuning.excused != self.tuning.excused:  # each episode that a pattern covers is looked at again
            self.channels["episode"]["worse_at"][self.channels["episode"]["excused_for"] > 0] = 0.0
        self.tuning, self._networks = tuning, networks
        self.apply_settings()

    def forget_models(self) -> None:
        """New models have errors of their own. What the old ones found wrong stays so until they have scored."""
        self.channels["signal"]["model_scores"] = np.nan
        for place, record in enumerate(self.records):
            if record["episode"]["open"]:
                for name in views.NETWORKS:
                    record["detectors"][name]["until"] = record["signal"]["age"] + DAY
                continue
            for name in views.NETWORKS:
                self.own_state(name)[place] = 0
            forget_views(record["views"], views.IS_MODEL)
            self.recalibrate(place)

    def own_state(self, detector: str) -> Any:
        """A detector's state, as a row of bytes for each record."""
        return self.records["detectors"][detector][:, None].view(np.uint8)

    def view_state(self, detector: str) -> Floats:
        """What the engine keeps of a detector's views: [record, field, view]."""
        rows = CHANNEL["views"].itemsize // 8 // views.COUNT
        table: Floats = self.records["views"][:, None].view(np.float64).reshape(-1, rows, views.COUNT)
        return table[:, :, views.PLACES[detector]]

    def apply_settings(self) -> None:
        self.sensor["set_silent_after"] = self.rules.silent_after or 0
        self.sensor["silent_after"] = self.rules.silent_after or self.sensor["silent_after"]
        gains = {name: self._sensitivity * self.tuning.gains.get(name, 1.0) for name in views.DETECTORS}
        gains |= {name: 0.0 for name in views.NETWORKS if name not in self._networks}
        self.detectors = tuple(name for name in gains if gains[name])
        leeway = np.array([1 / gain if gain else np.inf for gain in gains.values()])[views.DETECTOR_OF]
        conditions = {one.condition.channel for one in self.rules.channels.values() if one.condition}
        limited = {name for name, one in self.rules.channels.items() if (one.min, one.max) != (None, None)}
        shaft = next((at for at, name in enumerate(self.names) if name.rpartition(".")[2] == SHAFT), -1)
        self.sensor["has_limits"], self.sensor["shaft"] = bool(limited), shaft
        for row, channel in enumerate(self.records):
            name = self.names[channel["column"]]
            rules = self.rules.channels.get(name, ChannelRules())
            channel["screen"]["asked_for"] = bool(rules.watch)
            role = SWITCH if name in limited | conditions else MEASUREMENT
            channel["screen"]["role"] = SPEED if channel["column"] == shaft else role
            channel["calibration"]["crowd"] = len(self.names)
            self._set_limits(channel, rules)
            if not np.array_equal(channel["views"]["leeway"], leeway):
                channel["views"]["leeway"] = leeway
                self.recalibrate(row)

    def _set_limits(self, channel: Any, rules: ChannelRules) -> None:
        checks, limit, condition = channel["checks"], channel["limit"], rules.condition
        checks["min"] = -np.inf if rules.min is None else rules.min
        checks["max"] = np.inf if rules.max is None else rules.max
        limit["delay"], limit["condition"] = rules.delay, NEVER if condition else ALWAYS
        if condition and condition.channel in self.names:
            limit["condition"] = self.names.index(condition.channel)
            limit["least"], limit["most"] = condition.least, condition.most

    def _insert(self, at: int, columns: Sequence[int]) -> None:
        new = np.repeat(_NEW_CHANNEL.view(np.uint8)[None], len(columns), 0)
        new.ravel().view(CHANNEL)["column"] = columns
        self._hold(np.vstack([self.channel_bytes[:at], new, self.channel_bytes[at:]]))
        self.apply_settings()

    def _hold(self, channel_bytes: Any) -> None:
        self.channel_bytes, self._flat_bytes = channel_bytes, channel_bytes.ravel()
        self.records = self._flat_bytes.view(CHANNEL)
        self.channels = self.records[: len(self.names)]

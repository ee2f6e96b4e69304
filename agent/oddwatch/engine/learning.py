"""One sensor's learned arrays, and the settings that are written into them."""

from typing import Any

import numpy as np

from oddwatch import detectors
from oddwatch.common.readings import Floats, Readings
from oddwatch.common.rules import ChannelRules, SensorRules
from oddwatch.engine import views
from oddwatch.engine.calibration import FIRST_BLOCK, WARM_UP, forget_views
from oddwatch.engine.layout import CHANNEL, SENSOR
from oddwatch.engine.partners import FIRST_REVIEW
from oddwatch.engine.scan import recalibrate, scan
from oddwatch.engine.trained import Tuning

NO_MODEL_SCORES = np.empty((0, 0, 0))
NO_TRACE = np.empty((0, 0))

_NEW_CHANNEL = np.zeros(1, CHANNEL)
_NEW_CHANNEL["pairing"]["partner"], _NEW_CHANNEL["signal"]["model_scores"] = -1, np.nan
_NEW_CHANNEL["calibration"]["block_size"], _NEW_CHANNEL["calibration"]["least"] = FIRST_BLOCK, np.inf
forget_views(_NEW_CHANNEL["views"], slice(None))


class Learning:
    tables: Floats  # a row for each channel, with the state of detectors whose size depends on tuning

    def __init__(self, rules: SensorRules, sensitivity: float, tuning: Tuning, with_networks: bool) -> None:
        self.rules, self.tuning = rules, tuning
        self._sensitivity, self._with_networks = sensitivity * rules.sensitivity, with_networks
        self.names: tuple[str, ...] = ()
        self.products = np.zeros((0, 1))
        sensor = np.zeros(1, SENSOR)
        sensor["silent_after"], sensor["review_at"] = np.inf, FIRST_REVIEW
        # The kernel gets bytes because Numba takes longer to check a large record's type than to score a reading.
        self.sensor, self.sensor_bytes, self._events = sensor[0], sensor.view(np.uint8), sensor["events"]
        self._lay_out_tables()
        self._hold(np.zeros((0, CHANNEL.itemsize), np.uint8))
        self.apply_settings()

    def scan(self, readings: Readings, model_scores: Floats, trace: Floats, start: int) -> int:
        return scan(
            self.sensor_bytes,
            self._flat_bytes,
            self.tables,
            self.products,
            readings.times,
            readings.values,
            model_scores,
            trace,
            start,
        )

    def has_events(self) -> bool:
        return bool(self._events[0])

    def recalibrate(self, column: int) -> None:
        recalibrate(self._flat_bytes, self.tables, column)

    def unit(self, name: str) -> str:
        return self.rules.channels.get(name, ChannelRules()).unit

    def progress(self) -> float:
        return min(int(self.channels["signal"]["count"].max(initial=0)) / WARM_UP, 1.0)

    def add_channels(self, names: list[str]) -> None:
        self.names += tuple(names)
        self.tables = np.vstack([self.tables, *[self._new_table] * len(names)])
        self.products, self.sensor["pairings"] = np.zeros((len(self.names), len(self.names) + 1)), 0
        self._hold(np.vstack([self.channel_bytes, *[_NEW_CHANNEL.view(np.uint8)] * len(names)]))
        self.apply_settings()

    def tune(self, tuning: Tuning, with_networks: bool) -> None:
        """A detector whose settings have changed starts afresh."""
        kept = {name: self.own_state(name) for name in self._places if self.settings(name) == getattr(tuning, name)}
        self.tuning, self._with_networks = tuning, with_networks
        if len(kept) < len(self._places):
            self._lay_out_tables()
            for name in self._places:
                if name in kept:
                    self.own_state(name)[:] = kept[name]
                else:
                    forget_views(self.channels["views"], views.PLACES[name])
        self.apply_settings()

    def settings(self, detector: str) -> Any:
        return getattr(self.tuning, detector) if detector in self._places else None

    def forget_models(self) -> None:
        """New models' scores are on a new scale."""
        self.channels["signal"]["model_scores"] = np.nan
        for name in views.NETWORKS:
            self.own_state(name)[:] = 0
        forget_views(self.channels["views"], views.IS_MODEL)
        for column in range(len(self.names)):
            self.recalibrate(column)

    def own_state(self, detector: str) -> Any:
        """A detector's state, as a row of bytes for each channel."""
        if detector in self._places:
            return self.tables[:, self._places[detector]].view(np.uint8)
        return self.channels["detectors"][detector][:, None].view(np.uint8)

    def view_state(self, detector: str) -> Floats:
        """What the engine keeps of a detector's views: [channel, field, view]."""
        rows = CHANNEL["views"].itemsize // 8 // views.COUNT
        table: Floats = self.channels["views"][:, None].view(np.float64).reshape(-1, rows, views.COUNT)
        return table[:, :, views.PLACES[detector]]

    def apply_settings(self) -> None:
        self.sensor["set_silent_after"] = self.rules.silent_after or 0
        self.sensor["silent_after"] = self.rules.silent_after or self.sensor["silent_after"]
        for name, place in self._places.items():
            self.channels["detectors"][name] = place.start, place.stop
        gains = {name: self._sensitivity * self.tuning.gains.get(name, 1.0) for name in views.DETECTORS}
        if not self._with_networks:
            gains |= dict.fromkeys(views.NETWORKS, 0.0)
        self.detectors = tuple(name for name in gains if gains[name])
        leeway = np.array([1 / gain if gain else np.inf for gain in gains.values()])[views.DETECTOR_OF]
        for column, (name, channel) in enumerate(zip(self.names, self.channels, strict=True)):
            rules = self.rules.channels.get(name, ChannelRules())
            channel["calibration"]["crowd"] = len(self.names)
            channel["checks"]["min"] = -np.inf if rules.min is None else rules.min
            channel["checks"]["max"] = np.inf if rules.max is None else rules.max
            if not np.array_equal(channel["views"]["leeway"], leeway):
                channel["views"]["leeway"] = leeway
                self.recalibrate(column)

    def _lay_out_tables(self) -> None:
        self._places: dict[str, slice] = {}
        self._new_table = np.empty(0)
        for detector in detectors.ALL:
            if callable(detector.state):
                start, new = len(self._new_table), detector.state(getattr(self.tuning, detector.name))
                self._new_table = np.append(self._new_table, new)
                self._places[detector.name] = slice(start, len(self._new_table))
        self.tables = np.tile(self._new_table, (len(self.names), 1))

    def _hold(self, channel_bytes: Any) -> None:
        self.channel_bytes, self._flat_bytes = channel_bytes, channel_bytes.ravel()
        self.channels = self._flat_bytes.view(CHANNEL)

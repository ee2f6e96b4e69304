"""One sensor's learned arrays, and the settings that are written into them."""

from typing import Any

import msgspec
import numpy as np

from oddwatch.common.readings import Floats, Readings
from oddwatch.common.rules import ChannelRules, SensorRules
from oddwatch.detectors import oesnn, views
from oddwatch.engine.calibration import FIRST_BLOCK, WARM_UP
from oddwatch.engine.partners import FIRST_REVIEW
from oddwatch.engine.scan import recalibrate, scan
from oddwatch.engine.state import CHANNEL, SENSOR
from oddwatch.engine.trained import Tuning

NO_MODEL_SCORES = np.empty((0, 0, 2))
NO_TRACE = np.empty((0, 0))

_MODEL_VIEWS = views.named(*views.NETWORKS)


class Saved(msgspec.Struct):
    names: tuple[str, ...]
    settings: oesnn.Settings
    sensor: bytes
    channels: bytes
    oesnn_states: bytes
    products: bytes


class Memory:
    def __init__(self, rules: SensorRules, sensitivity: float) -> None:
        self.rules, self._sensitivity, self._tuning = rules, sensitivity * rules.sensitivity, Tuning()
        self._with_networks = False
        self.names: tuple[str, ...] = ()
        self._oesnn_states = np.empty((0, len(oesnn.new_state(self._tuning.oesnn))))
        self.products = np.zeros((0, 1))
        self._hold(np.zeros(1, SENSOR), np.zeros(0, CHANNEL))
        self.sensor["silent_after"], self.sensor["review_at"] = np.inf, FIRST_REVIEW
        self._apply_settings()

    def scan(self, readings: Readings, model_scores: Floats, trace: Floats, start: int) -> int:
        return scan(
            self._sensor_bytes,
            self._channel_bytes,
            self._oesnn_states,
            self.products,
            readings.times,
            readings.values,
            model_scores,
            trace,
            start,
        )

    def has_news(self) -> bool:
        return bool(self._news[0])

    def recalibrate(self, column: int) -> None:
        recalibrate(self._channel_bytes, column)

    def unit(self, name: str) -> str:
        return self.rules.channels.get(name, ChannelRules()).unit

    def learning(self) -> float:
        return min(int(self.channels["motion"]["count"].max(initial=0)) / WARM_UP, 1.0)

    def add_channels(self, names: list[str]) -> None:
        new = np.zeros(len(names), CHANNEL)
        new["partner"], new["scores"], new["model_scores"] = -1, views.NO_SCORE, views.NO_SCORE
        new["episode"]["first_day"] = views.NO_SCORE
        calibration = new["calibration"]
        calibration["block_size"], calibration["block"] = FIRST_BLOCK, views.NO_SCORE
        calibration["bar"] = calibration["edge"] = calibration["least"] = np.inf
        self.names += tuple(names)
        self._oesnn_states = np.vstack([self._oesnn_states, *(oesnn.new_state(self._tuning.oesnn) for _ in names)])
        self.products, self.sensor["pairings"] = np.zeros((len(self.names), len(self.names) + 1)), 0
        self._hold(self._sensor_bytes.view(SENSOR), np.append(self._channel_bytes, new.view(np.uint8)).view(CHANNEL))
        self._apply_settings()

    def tune(self, tuning: Tuning, with_networks: bool) -> None:
        if tuning.oesnn != self._tuning.oesnn:
            self._oesnn_states = np.tile(oesnn.new_state(tuning.oesnn), (len(self.names), 1))
            self._unlearn(views.named("oesnn"))
        self._tuning, self._with_networks = tuning, with_networks
        self._apply_settings()

    def forget_models(self) -> None:
        """New models' scores are on a new scale."""
        self.channels["model_scores"] = views.NO_SCORE
        self._unlearn(_MODEL_VIEWS)
        for column in range(len(self.names)):
            self.recalibrate(column)

    def save(self) -> Saved:
        arrays = (self._sensor_bytes, self._channel_bytes, self._oesnn_states, self.products)
        return Saved(self.names, self._tuning.oesnn, *(array.tobytes() for array in arrays))

    def restore(self, saved: Saved) -> None:
        """Raises ValueError if the sizes do not fit."""
        count, size = len(saved.names), len(oesnn.new_state(saved.settings))
        tuning, self._tuning, self.names = self._tuning, Tuning(oesnn=saved.settings), saved.names
        self._oesnn_states = np.frombuffer(bytearray(saved.oesnn_states)).reshape(count, size)
        self.products = np.frombuffer(bytearray(saved.products)).reshape(count, count + 1)
        sensor, channels = (
            np.frombuffer(bytearray(saved.sensor), SENSOR),
            np.frombuffer(bytearray(saved.channels), CHANNEL),
        )
        self._hold(sensor.reshape(1), channels.reshape(count))
        self.tune(tuning, self._with_networks)

    def _hold(self, sensor: Any, channels: Any) -> None:
        # The kernel gets bytes because Numba takes longer to check a large record's type than to score a reading.
        self.sensor, self.channels, self._news = sensor[0], channels, sensor["news"]
        self._sensor_bytes, self._channel_bytes = sensor.view(np.uint8), channels.view(np.uint8)

    def _unlearn(self, chosen: Any) -> None:
        calibration = self.channels["calibration"]
        for scores in (calibration["peaks"], calibration["block"], self.channels["episode"]["peaks"]):
            scores[:, chosen] = views.NO_SCORE
        calibration["accepted_until"][:, chosen] = 0
        calibration["bar"][:, chosen] = calibration["edge"][:, chosen] = np.inf

    def _apply_settings(self) -> None:
        self.sensor["set_silent_after"] = self.rules.silent_after or 0
        self.sensor["silent_after"] = self.rules.silent_after or self.sensor["silent_after"]
        gains = {name: self._sensitivity * self._tuning.gains.get(name, 1.0) for name in views.DETECTORS}
        if not self._with_networks:
            gains |= dict.fromkeys(views.NETWORKS, 0.0)
        self.detectors = tuple(name for name in gains if gains[name])
        margins = [view.margin / gains[view.detector] if gains[view.detector] else np.inf for view in views.TABLE]
        for column, (name, channel) in enumerate(zip(self.names, self.channels, strict=True)):
            rules = self.rules.channels.get(name, ChannelRules())
            channel["calibration"]["crowd"] = len(self.names)
            channel["min"] = -np.inf if rules.min is None else rules.min
            channel["max"] = np.inf if rules.max is None else rules.max
            if not np.array_equal(channel["calibration"]["margins"], margins):
                channel["calibration"]["margins"] = margins
                self.recalibrate(column)

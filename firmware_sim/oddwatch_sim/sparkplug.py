"""A simulated machine as a Sparkplug B edge node with one device. It reports by exception, under aliases."""

import contextlib
import json
import time
from typing import Any

from oddwatch.config.settings import BrokerConfig
from oddwatch.decode.sparkplug import REBIRTH, Payload
from oddwatch.mqtt.connect import Will
from oddwatch.mqtt.link import Link, Message

INT64, DOUBLE, BOOLEAN = 4, 10, 11


class SparkplugLink:
    def __init__(self, broker: BrokerConfig, group: str, node: str, device: str) -> None:
        self.sensor = f"spBv1.0/{group}/{node}/{device}"
        self._broker, self._parts = broker, (group, node, device)
        self._session = self._sequence = 0
        self._sent: dict[str, Any] = {}  # empty until the births
        self._link = self._connect().__enter__()

    def plug(self) -> None:
        self._session, self._sent = self._session + 1, {}
        self._link = self._connect().__enter__()

    def unplug(self) -> None:
        self._link.publish(self._topic("NDEATH"), self._death())
        self._link.close()

    def wait_for_reader(self) -> None:
        """Returns at once, since the broker is already connected."""

    def send(self, message: bytes) -> None:
        with contextlib.suppress(ValueError):  # a boot message
            self._report(json.loads(message))

    def send_noise(self, noise: bytes) -> None:
        self._link.publish(self._topic("DDATA"), noise, qos=0)

    def _report(self, fields: dict[str, Any]) -> None:
        stamp, sent = int(1000 * fields.pop("time", time.time())), self._sent
        self._sent = fields
        if not sent:
            birth, self._sequence = Payload(timestamp=stamp), 0
            birth.metrics.add(name="bdSeq", datatype=INT64, long_value=self._session)
            birth.metrics.add(name=REBIRTH, datatype=BOOLEAN, boolean_value=False)
            self._publish("NBIRTH", birth)
        payload = Payload(timestamp=stamp)
        for place, (name, value) in enumerate(fields.items()):
            if not sent or sent[name] != value:
                alias = (place + self._session) % len(fields) + 1  # a node may choose anew with each birth
                named = {} if sent else {"name": name, "datatype": DOUBLE}
                payload.metrics.add(alias=alias, is_null=value is None, double_value=value, **named)
        if payload.metrics:
            self._publish("DDATA" if sent else "DBIRTH", payload)

    def _publish(self, kind: str, payload: Any) -> None:
        payload.seq, self._sequence = self._sequence, (self._sequence + 1) % 256
        self._link.publish(self._topic(kind), payload.SerializeToString(), qos=0)

    def _connect(self) -> Link:
        return Link(
            self._broker,
            [self._topic("NCMD")],
            self._obey,
            will=Will(self._topic("NDEATH"), self._death(), retain=False),
        )

    def _obey(self, message: Message) -> None:
        if REBIRTH.encode() in message.payload:
            self._sent = {}

    def _death(self) -> bytes:
        payload = Payload()
        payload.metrics.add(name="bdSeq", datatype=INT64, long_value=self._session)
        return bytes(payload.SerializeToString())

    def _topic(self, kind: str) -> str:
        group, node, device = self._parts
        return f"spBv1.0/{group}/{kind}/{node}" + f"/{device}" * kind.startswith("D")

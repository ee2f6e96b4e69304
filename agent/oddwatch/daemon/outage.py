"""Raises one incident for a broker outage, instead of one for each sensor behind that broker."""

import secrets

import msgspec

from oddwatch.common.text import duration
from oddwatch.protocol.alerts import Alert, moment

BROKER = "$broker"  # the incident's sensor. No topic that is read starts with $.
GRACE = 60.0  # seconds; a broker's restart or a slow boot should not raise an incident


class Outage:
    def __init__(self, node: str, still_open: Alert | None) -> None:
        self._node = node
        self._open = still_open
        self._down_for = 0.0

    def update(self, up: bool, cause: str | None, elapsed: float, now: float) -> list[Alert]:
        self._down_for = 0.0 if up else self._down_for + elapsed
        if self._open and up:
            message = f"{self._node} hears its broker again"
            if (lasted := now - self._open.since.timestamp()) > 0:
                message += f", after {duration(lasted)}"
            raised, self._open = self._open, None
            return [
                msgspec.structs.replace(raised, state="cleared", reason="recovered", time=moment(now), message=message)
            ]
        if self._open or self._down_for < GRACE:
            return []
        self._open = Alert(
            id=secrets.token_hex(4),
            node=self._node,
            sensor=BROKER,
            channels=(),
            state="raised",
            kind="silent",
            severity="warning",
            time=moment(now),
            since=moment(now - self._down_for),
            message=f"{self._node} cannot hear its MQTT sensors. {cause or 'The broker does not answer.'}",
            value=None,
            expected=None,
            evidence={},
        )
        return [self._open]

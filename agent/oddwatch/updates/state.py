"""What the updates service keeps in the store across restarts."""

import contextlib
from typing import Self

import msgspec
from msgspec import Struct

from oddwatch.protocol.control import Answered
from oddwatch.store.store import Store
from oddwatch.updates.probation import Probation

KEY = "updates"


class UpdateState(Struct):
    bundle: str | None = None  # the bundle that the other fields refer to
    probation: Probation | None = None
    answered: set[str] = set()  # sensors with feedback since they were last trained
    feedback_read: tuple[str, int] = ("", 0)  # the store's id, and the last feedback row read from it

    @classmethod
    def load(cls, store: Store) -> Self:
        with contextlib.suppress(ValueError, msgspec.DecodeError):
            return msgspec.json.decode(store.get(KEY) or b"{}", type=cls)
        return cls()

    def put(self, store: Store) -> None:
        store.put(KEY, msgspec.json.encode(self, order="deterministic"))

    def read_feedback(self, store: Store) -> bool:
        """Take in the feedback stored since the last call. True if there was any."""
        after = self.feedback_read[1] if self.feedback_read[0] == store.id else 0
        rows = store.read("feedback", after) if after < store.last_id["feedback"] else []
        for row in rows:
            with contextlib.suppress(ValueError, msgspec.DecodeError):
                answered = msgspec.json.decode(row.body, type=Answered)
                if answered.incident and answered.incident.kind in ("anomaly", "stuck"):
                    self.answered.add(answered.sensor)
                    if self.probation and answered.feedback.action == "confirm":
                        self.probation.excuse(answered.incident.id)
            self.feedback_read = store.id, row.id
        return bool(rows)

    def forget(self, sensor: str) -> None:
        self.answered.discard(sensor)
        if self.probation:
            self.probation.forget(sensor)

"""MQTT messages that wait to be decoded. In a flood, the busiest topics lose messages first."""

from collections import Counter, deque
from collections.abc import Container

MOST_MESSAGES = 100_000
MOST_BYTES = 24 << 20
MOST_TAKEN_BYTES = 1 << 20

Waiting = tuple[str, bytes, float, bool]  # topic, payload, arrival, retained


def size_of(message: Waiting) -> int:
    return len(message[0]) + len(message[1])


class Backlog:
    def __init__(self) -> None:
        self.messages: deque[Waiting] = deque()
        self.size = 0

    @property
    def full(self) -> bool:
        return len(self.messages) >= MOST_MESSAGES or self.size >= MOST_BYTES

    def add(self, arrived: list[Waiting]) -> None:
        self.messages.extend(arrived)
        self.size += sum(map(size_of, arrived))

    def take(self, count: int) -> list[Waiting]:
        """The oldest messages; fewer if they are large, since decoding time grows with size."""
        if self.size > MOST_TAKEN_BYTES:
            count = min(count, 1 + len(self.messages) * MOST_TAKEN_BYTES // self.size)
        if len(self.messages) <= count:
            taken = list(self.messages)
            self.messages.clear()
            self.size = 0
        else:
            taken = [self.messages.popleft() for _ in range(count)]
            self.size -= sum(map(size_of, taken))
        return taken

    def shed(self, regulars: Container[str]) -> Counter[str | None]:
        """Cut it to a quarter, and count the loss by topic.

        Each regular topic has an equal share, and all other topics have one between them, under None. What a quiet
        topic does not use goes to the rest.
        """
        least = MOST_BYTES // MOST_MESSAGES
        claims = [(topic if topic in regulars else None, len(topic) + len(body)) for topic, body, _, _ in self.messages]
        loads: Counter[str | None] = Counter()
        for owner, size in claims:
            loads[owner] += size if size > least else least
        room, others = MOST_BYTES // 4, len(loads)
        for load in sorted(loads.values()):
            if load * others > room:
                break
            room, others = room - load, others - 1
        share = room // others if others else MOST_BYTES
        kept: deque[Waiting] = deque()
        lost: Counter[str | None] = Counter()
        for message, (owner, size) in zip(self.messages, claims, strict=True):
            if loads[owner] > share:  # the oldest go first
                loads[owner] -= size if size > least else least
                lost[owner] += 1
            else:
                kept.append(message)
        self.messages, self.size = kept, sum(map(size_of, kept))
        return lost

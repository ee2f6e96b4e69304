"""The time of day, which on a computer with no clock battery can jump by years."""

import time

JUMP = 2.0  # smaller corrections are not worth following


class Clock:
    """Follows the host's clock only when `jump` is called, so that no jump goes unnoticed or falls inside a batch."""

    def __init__(self) -> None:
        self.offset = time.time() - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self.offset

    def jump(self) -> float:
        """Follow the host's clock, and return the step; nearly always 0."""
        before, wall, after = time.monotonic(), time.time(), time.monotonic()
        step = wall - after - self.offset
        if abs(step) < JUMP + (after - before):
            return 0.0
        self.offset += step
        return step

"""A background thread that can be checked for having died or hung."""

import threading
import time
from collections.abc import Callable

HUNG_AFTER = 150.0  # longer than any name look-up and connection attempt takes


class Worker(threading.Thread):
    """`work` must loop while `goes_on()`. Each call of that also shows that the thread is not hung."""

    def __init__(self, name: str, work: Callable[[], object]) -> None:
        super().__init__(name=name, target=work, daemon=True)
        self._stopping = threading.Event()
        self._alive_at = time.monotonic()

    def goes_on(self) -> bool:
        self._alive_at = time.monotonic()
        return not self._stopping.is_set()

    def pause(self, seconds: float) -> None:
        self._stopping.wait(seconds)

    def stop(self) -> None:
        self._stopping.set()

    def excuse(self) -> None:
        """Restart the hang timer, after the whole process was stalled."""
        self._alive_at = time.monotonic()

    def trouble(self, now: float) -> str | None:
        if not self.is_alive():
            return f"The thread for {self.name} has died."
        if now - self._alive_at > HUNG_AFTER:
            return f"The thread for {self.name} hangs."
        return None

"""A background thread whose health can be asked for."""

import threading
import time
from collections.abc import Callable

HUNG_AFTER = 150.0  # longer than any name look-up and connection attempt takes


class Worker(threading.Thread):
    """`work` loops while `goes_on()`, which is also its sign of life."""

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
        """The whole process was held up, so the thread is not to blame."""
        self._alive_at = time.monotonic()

    def trouble(self, now: float) -> str | None:
        if not self.is_alive():
            return f"The thread for {self.name} has died."
        if now - self._alive_at > HUNG_AFTER:
            return f"The thread for {self.name} hangs."
        return None

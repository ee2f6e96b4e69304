"""A long task in its own thread. It belongs to no page, so it continues when the user leaves the page."""

import logging
import threading
from collections.abc import Callable

from oddwatch.common.errors import OddwatchError
from oddwatch_export.executor import Cancelled

log = logging.getLogger(__name__)


class Job:
    def __init__(self, stage: str, work: Callable[["Job"], object]) -> None:
        self.stage, self.share = stage, 0.0
        self.cancel = threading.Event()
        self.result: object = None
        self.error: OddwatchError | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    @property
    def cancelled(self) -> bool:
        return isinstance(self.error, Cancelled)

    def report(self, stage: str, share: float) -> None:
        self.stage, self.share = stage, share

    def stop(self) -> None:
        self.cancel.set()
        self._thread.join(2)

    def _run(self, work: Callable[["Job"], object]) -> None:
        try:
            self.result = work(self)
        except OddwatchError as error:
            self.error = error
        except Exception as error:  # or the page would show neither a result nor a reason
            log.exception("A job failed")
            self.error = OddwatchError(f"It failed with {type(error).__name__}: {error}. The terminal has details.")

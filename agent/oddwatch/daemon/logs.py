"""The agent's log, on standard error."""

import logging
import os
import time

from oddwatch.common.text import printable

log = logging.getLogger(__name__)

PRIORITIES = {logging.INFO: 6, logging.WARNING: 4}


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        """The journal adds the time itself, and reads the priority from a prefix."""
        if "JOURNAL_STREAM" in os.environ and not os.isatty(2):
            return f"<{PRIORITIES.get(record.levelno, 3)}>{printable(record.message)}"
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {printable(record.message)}"


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("oddwatch").setLevel(logging.INFO)


class ProblemLog:
    """Logs each problem as it appears, unless it was present in the last minute, and logs when none is left."""

    def __init__(self) -> None:
        self._said: dict[str, float] = {}  # problem -> when it was last there
        self._troubled = False

    def show(self, problems: set[str]) -> None:
        now = time.monotonic()
        self._said = {problem: seen for problem, seen in self._said.items() if now - seen < 60}
        for problem in sorted(problems - self._said.keys()):
            log.warning("%s", problem)
            self._troubled = True
        self._said |= dict.fromkeys(problems, now)
        if self._troubled and not problems:
            log.info("The problems above are over.")
            self._troubled = False

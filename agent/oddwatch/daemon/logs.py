"""The agent's log, on standard error."""

import logging
import os

from oddwatch.text import printable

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

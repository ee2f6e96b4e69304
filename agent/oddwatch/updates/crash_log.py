"""Tells a crash from a power cut. A crash or a hang in native code leaves a trace, and a power cut leaves none."""

import contextlib
import faulthandler
import logging
from pathlib import Path

log = logging.getLogger(__name__)

FILE = "crash.log"


def enable(state: Path) -> None:
    with contextlib.suppress(OSError):
        faulthandler.enable((state / FILE).open("w"))


def last_run_crashed(state: Path) -> bool:
    """Renames the trace, so that each crash is reported once."""
    path = state / FILE
    with contextlib.suppress(OSError):
        if path.stat().st_size:
            log.error("The last run crashed. Its trace is in %s.", path.replace(path.with_name(f"last-{FILE}")))
            return True
    return False

"""Alerts on a phone, through Apprise. It is large and slow to load, so each message gets a process of its own."""

import contextlib
import hashlib
import json
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from oddwatch.common.text import printable
from oddwatch.common.worker import Worker
from oddwatch.config.notify import Target
from oddwatch.protocol.alerts import Alert
from oddwatch.sinks.outbox import Queue, Sink
from oddwatch.store.store import Store

CURSORS = "notified/"
PATIENCE = 60.0  # seconds for one message
GATHER = 1.0  # seconds for which an alert waits for others
FIRST_RETRY, LONGEST_RETRY = 2.0, 300.0
STORM = 4  # alerts that wait together make one summary
MOST_LINES = 8
# After a burst of messages there is one in six minutes, which keeps within what ntfy.sh allows a day.
BURST, REFILL, REFILL_IF_CRITICAL = 10, 360.0, 30.0
INVALID, FAILED = 2, 3  # exit codes


class Note(NamedTuple):
    title: str
    body: str
    kind: str  # Apprise's: success, warning or failure


def send(target: Target, note: Note | None) -> str | None:
    """What went wrong, if anything. With no note, only the URL is checked. Nothing here may repeat the URL."""
    command, request = [sys.executable, "-P", "-m", __name__], json.dumps([target.url, note]).encode()
    try:
        code = subprocess.run(command, input=request, capture_output=True, timeout=PATIENCE).returncode
    except subprocess.TimeoutExpired:
        return f"{target} did not answer within {PATIENCE:.0f} s. Check the service and the network."
    except OSError as error:
        return f"Cannot start the sender for {target}: {error.strerror}. Is the device short of memory?"
    if code == INVALID:
        return f"{target} is no URL that Apprise knows. An example: ntfys://ntfy.sh/SECRET-TOPIC"
    return f"{target} did not take the message. Check the URL, the service and the network." if code else None


def compose(alerts: Sequence[Alert]) -> Note:
    waking = [alert for alert in alerts if alert.state != "cleared"]
    kind = "failure" if any(alert.severity == "critical" for alert in waking) else "warning" if waking else "success"
    if len(alerts) == 1:
        (alert,) = alerts
        title = f"{alert.severity.capitalize() if waking else 'Cleared'}: {alert.sensor}"
        return Note(printable(title), f"{printable(alert.message)}\n{_where(alert)}", kind)
    latest = {alert.id: alert for alert in alerts}.values()
    counts = Counter("cleared" if alert.state == "cleared" else alert.severity for alert in latest)
    ranked = sorted(latest, key=lambda alert: (alert.state == "cleared", alert.severity != "critical"))
    lines = [f"{alert.state.capitalize()} {alert.id}: {printable(alert.message)}" for alert in ranked[:MOST_LINES]]
    lines += [f"And {len(ranked) - MOST_LINES} more."] * (len(ranked) > MOST_LINES)
    totals = ", ".join(f"{counts[name]} {name}" for name in ("critical", "warning", "cleared") if counts[name])
    return Note(f"Incidents on {alerts[0].node}: {totals}", "\n".join(lines), kind)


def _where(alert: Alert) -> str:
    return f"{alert.node}, {alert.time.astimezone():%d %b %H:%M}, incident {alert.id}"


def cursor_of(target: Target) -> str:
    return CURSORS + hashlib.sha256(target.url.encode(errors="replace")).hexdigest()[:16]


class NotifySink(Sink):
    def __init__(self, store: Store, target: Target, wake: Callable[[], None]) -> None:
        super().__init__(Queue(store, cursor_of(target), store.last_id["alerts"]))
        self.threads = (Worker(str(target), self._work),)
        self._store, self._target, self._wake = store, target, wake
        self._job: tuple[int, Note] | None = None  # the last alert that the note covers
        self._asked, self._done = threading.Event(), threading.Event()
        self._problem: str | None = None
        self._due: float | None = None
        self._pause = FIRST_RETRY
        self._sent_at = self._spent_until = 0.0  # each message moves the second on, and time brings it back

    def deliver(self) -> None:
        now = time.monotonic()
        if self._done.is_set():
            self._finish(now)
        if self._job or not self.queue.waiting:
            return
        self._due = self._due or now + GATHER
        if now < self._due:
            return
        wanted = self._wanted()
        if not wanted:
            self.queue.confirm(self.queue.waiting[-1].id)
            self._due = None
            return
        is_spent = self._spent_until - now > (BURST - 1) * REFILL
        if is_spent and (compose([*wanted.values()]).kind != "failure" or now - self._sent_at < REFILL_IF_CRITICAL):
            self._due = now + REFILL_IF_CRITICAL / 6
            return
        covered = [*wanted] if is_spent or len(wanted) >= STORM else [next(iter(wanted))]
        self._job = covered[-1], compose([wanted[number] for number in covered])
        self._asked.set()

    def problems(self) -> list[str]:
        return [f"{self._problem} Its alerts wait."] if self._problem else []

    def close(self) -> None:
        """A message that is on its way would be sent again by the next run, unless it is confirmed."""
        if self._job and self._done.wait(5.0):
            self._finish(time.monotonic())

    def _wanted(self) -> dict[int, Alert]:
        found = {}
        for row in self.queue.waiting:
            with contextlib.suppress(ValueError):  # a damaged row
                alert = msgspec.json.decode(row.body, type=Alert)
                if self._target.least in ("warning", alert.severity):
                    found[row.id] = alert
        return found

    def _finish(self, now: float) -> None:
        assert self._job
        (last, _), self._job = self._job, None
        self._done.clear()
        if self._problem:
            self._due, self._pause = now + self._pause, min(2 * self._pause, LONGEST_RETRY)
            return
        self.queue.confirm(last)
        self._store.commit()
        self._due, self._pause, self._sent_at = now if self.queue.waiting else None, FIRST_RETRY, now
        self._spent_until = min(max(self._spent_until, now) + REFILL, now + BURST * REFILL)

    def _work(self) -> None:
        while self.threads[0].goes_on():
            if self._asked.wait(30.0) and self._job:
                self._asked.clear()
                self._problem = send(self._target, self._job[1])
                self._done.set()
                self._wake()


def _main() -> int:
    import apprise

    url, note = json.load(sys.stdin)
    services = apprise.Apprise()
    if not services.add(url):
        return INVALID
    if note is None:
        return 0
    title, body, kind = note
    return 0 if services.notify(body, title, kind, apprise.NotifyFormat.TEXT) else FAILED


if __name__ == "__main__":
    sys.exit(_main())

"""The agent's side of `oddwatch install`, which installs or rolls back a bundle without a broker."""

from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.updates.bundle import read_bytes
from oddwatch.updates.installer import Installer
from oddwatch.updates.jobs import JobThread


class LocalCommands:
    """The working loop cannot wait for a job, so the caller repeats its request with the same ticket.

    The reply is empty while the job runs, and then the id of the running bundle as JSON.
    """

    def __init__(self, state: Path, installer: Installer, jobs: JobThread, running: Callable[[], str | None]) -> None:
        self._state, self._installer, self._jobs, self._running = state, installer, jobs, running
        self._by_ticket: dict[bytes, Future[None]] = {}

    def install(self, name: bytes) -> bytes:
        """`name` is a file that the caller has put in the state folder. It is also the ticket."""
        path = self._state / name.decode()
        return self._reply(name, lambda: self._installer.install(read_bytes(path)))

    def roll_back(self, ticket: bytes) -> bytes:
        running = self._running()
        if ticket not in self._by_ticket and not running:
            raise OddwatchError("No bundle is active, so there is nothing to roll back.")
        return self._reply(ticket, lambda: self._installer.roll_back(running or "", "An operator ordered it."))

    def _reply(self, ticket: bytes, job: Callable[[], None]) -> bytes:
        if ticket not in self._by_ticket:
            self._by_ticket[ticket] = self._jobs.submit(job)
        if not self._by_ticket[ticket].done():
            return b""
        self._by_ticket.pop(ticket).result()
        return msgspec.json.encode(self._running())

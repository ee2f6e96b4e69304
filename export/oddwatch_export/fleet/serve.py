"""The unattended loop: read the requests, pull, train, gate, push. Its state is kept in the workspace."""

import logging
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import duration, printable
from oddwatch.protocol.control import NEEDS, Need, Updates
from oddwatch_export.executor import Cancelled, Executor, contained
from oddwatch_export.fleet.candidates import Candidate, Proposal, propose
from oddwatch_export.fleet.conversation import Controller
from oddwatch_export.fleet.pull import Pulled, pull
from oddwatch_export.fleet.push import AT_ONCE, WATCH, Parcel, roll_out
from oddwatch_export.gate import TooLittleHistory
from oddwatch_export.workspace.workspace import Attempt, Workspace

log = logging.getLogger(__name__)

MOST_DOUBLINGS = 5
RETRY = 300.0  # seconds before pulling again from a node that could not be served


@dataclass
class Server:
    controller: Controller
    workspace: Workspace
    executor: Executor = field(default_factory=Executor)
    every: float = 6 * 3600.0  # seconds between retrainings of a sensor; doubled each time that one does not help
    least_history: float = 86_400.0  # seconds; a model trained on less than a day would alert on the daily cycle
    watch: float = WATCH
    stop: threading.Event = field(default_factory=threading.Event)
    _not_before: dict[str, float] = field(default_factory=dict)

    def run(self) -> None:
        """Until `stop` is set."""
        problem = None
        while not self.stop.is_set():
            if problem != (problem := self.controller.fleet.problem):
                log.log(logging.WARNING if problem else logging.INFO, "%s", problem or "Connected again.")
            try:
                self.serve_round()
            except Cancelled:
                return
            except OddwatchError as error:  # a failure of the disk or the cluster may be temporary
                log.error("%s", printable(str(error)))
                self.stop.wait(min(self.every, RETRY))
            self.stop.wait(1.0)

    def serve_round(self) -> bool:
        """Answer the requests that are due. False if something went wrong for some node."""
        fleet = self.controller.fleet
        nodes = fleet.nodes().values() if fleet.link.connected else ()
        asking = {view.name: view.updates for view in nodes if view.online and view.updates and view.updates.requests}
        asking = {node: its for node, its in asking.items() if time.monotonic() >= self._not_before.get(node, 0)}
        due = {node: needs for node, updates in asking.items() if (needs := self._due(node, updates))}
        with ThreadPoolExecutor(AT_ONCE) as pool:
            ready = dict(zip(due, pool.map(self._prepare, due, due.values()), strict=True))
        wanted = {node: needs for node, needs in ready.items() if needs}
        proposals = propose(self.workspace, wanted, self.executor, cancel=self.stop, done=_tell) if wanted else {}
        parcels = {node: parcel for node, proposal in proposals.items() if (parcel := _parcel(proposal))}
        failures = [error for proposal in proposals.values() for error in proposal.failures.values()]
        well = None not in ready.values() and all(isinstance(error, TooLittleHistory) for error in failures)
        for node, outcome in roll_out(self.controller, self.workspace, parcels, self.watch, cancel=self.stop):
            well &= not isinstance(outcome, OddwatchError)
            _say(node, outcome, warn=isinstance(outcome, OddwatchError))
        # Recorded last, so that a round that is interrupted is run again.
        for node, needs in wanted.items():
            self._count_attempts(proposals[node], needs, asking[node])
        return well

    def _due(self, node: str, updates: Updates) -> dict[str, Need]:
        attempts, due = self.workspace.attempts(node), {}
        for sensor, need in updates.requests.items():
            last = attempts.get(sensor)
            tries = last.tries if last and last.request == _request(need, updates) else 0
            wait = self.every * 2 ** min(max(tries - 1, 0), MOST_DOUBLINGS)
            if not (last and 0 <= time.time() - last.time < wait):
                due[sensor] = need
        return due

    def _prepare(self, node: str, needs: dict[str, Need]) -> dict[str, Need] | None:
        """Pull, and keep the sensors that have something new to train on. None if the node cannot be served."""
        try:
            if (pulled := pull(self.controller, self.workspace, node, cancel=self.stop)) != Pulled():
                _say(node, f"{pulled}.")
        except Exception as error:
            _say(node, contained(error), warn=True)
            self._not_before[node] = time.monotonic() + min(self.every, RETRY)
            return None
        extents, attempts = self.workspace.sensors(node), self.workspace.attempts(node)
        ready, waiting = {}, {}
        for sensor, need in needs.items():
            extent, last = extents.get(sensor), attempts.get(sensor, Attempt(0.0, 0.0, "", 0))
            span = extent.last - extent.first if extent else 0.0
            if not extent or span < self.least_history:
                wanted = duration(self.least_history)
                _say(node, f"{sensor} has {duration(span)} of history; training waits for {wanted} (--least-history).")
            elif extent.last != last.until or not last.request.startswith(need):
                _say(node, f"{sensor} is being trained: {NEEDS[need]}.")
                ready[sensor] = need
                continue
            waiting[sensor] = last._replace(time=time.time())
        self.workspace.record_attempts(node, waiting)
        return ready

    def _count_attempts(self, proposal: Proposal, needs: Mapping[str, Need], updates: Updates) -> None:
        extents, before = self.workspace.sensors(proposal.node), self.workspace.attempts(proposal.node)
        attempts = {}
        for sensor, need in needs.items():
            request, last = _request(need, updates), before.get(sensor)
            tries = last.tries if last and last.request == request else 0
            judged = sensor in proposal.candidates  # a failure may be temporary, so the same history is tried again
            attempts[sensor] = Attempt(time.time(), extents[sensor].last if judged else 0.0, request, tries + judged)
        self.workspace.record_attempts(proposal.node, attempts)


def _tell(node: str, sensor: str, outcome: Candidate | OddwatchError) -> None:
    if isinstance(outcome, OddwatchError):
        _say(node, f"{sensor}: {outcome}", warn=not isinstance(outcome, TooLittleHistory))
    else:
        _say(node, f"{sensor}: {' '.join(outcome.notes)}")
        _say(node, f"{sensor}: {outcome.verdict}")


def _parcel(proposal: Proposal) -> Parcel | None:
    try:
        return proposal.parcel()
    except OddwatchError as error:  # past a limit of the bundle
        _say(proposal.node, error, warn=True)
        proposal.failures |= dict.fromkeys(proposal.candidates, error)
        return None


def _request(need: Need, updates: Updates) -> str:
    """Identifies a request. It is the same after a rollback, so that training counts as a try that did not help."""
    return f"{need} {updates.bundle}"


def _say(node: str, news: object, warn: bool = False) -> None:
    log.log(logging.WARNING if warn else logging.INFO, "%s: %s", node, printable(str(news)))

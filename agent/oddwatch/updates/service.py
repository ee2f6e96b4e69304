"""Updates as the working loop sees them: it hands slow work to a thread, watches probation, and tells the broker."""

import contextlib
import faulthandler
import functools
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from oddwatch.common.errors import OddwatchError
from oddwatch.common.worker import Worker
from oddwatch.engine import Trained
from oddwatch.mqtt.link import Message
from oddwatch.protocol import control
from oddwatch.protocol.alerts import Alert
from oddwatch.protocol.control import LARGEST_ORDER, Answered, Need, Part, Updates
from oddwatch.protocol.status import Status
from oddwatch.services.interface import Host, LocalCommand, Service
from oddwatch.updates.bundle import read_bytes
from oddwatch.updates.bundle_store import BundleStore
from oddwatch.updates.installer import Installer
from oddwatch.updates.orders import Orders
from oddwatch.updates.probation import Probation
from oddwatch.updates.requests import requests
from oddwatch.updates.signing import OrderVerifier

log = logging.getLogger(__name__)

T = TypeVar("T")

MOST_WAITING = 64  # messages
REVIEW_EVERY = 5.0  # seconds between looks at what to request
COUNT_DOWN_BY = 600.0  # seconds; each step of probation is a write to the disk
CRASH_LOG = "crash.log"


class Memory(Struct):
    """What outlasts a restart, besides the bundles."""

    bundle: str | None = None  # the one that the rest is about
    probation: Probation | None = None
    answered: set[str] = set()  # sensors with feedback since they were last trained
    feedback_read: tuple[str, int] = ("", 0)  # the store, and the row in it


class UpdatesService(Service):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._node = host.config.node
        verifier = OrderVerifier(self._node, host.config.trust)
        self._bundles = BundleStore(host.config.state)
        self._memory = Memory()
        with contextlib.suppress(ValueError, msgspec.DecodeError):
            self._memory = msgspec.json.decode(host.store.get("updates") or b"{}", type=Memory)
        self._blame_crash()
        host.engine.install(self._bundles.bundle.trained if self._bundles.bundle else {})
        self._bundle, self._index = self._bundles.bundle, self._bundles.index  # the bundles is ahead during a swap
        self._installer = Installer(host, self._bundles, self._on_loop, self._swapped)
        self._orders = Orders(verifier, self._installer, functools.partial(host.publish, qos=0))
        self._thread = Worker("updates", self._work)
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._local: dict[bytes, Future[None]] = {}
        self._rollback: Future[None] | None = None
        self._requests: dict[str, Need] = {}
        self._published: Updates | None = None
        self._reviewed = 0.0
        self._reviewed_readings = -1
        self._counted = time.monotonic()

    def filters(self) -> Iterable[str]:
        return control.orders(self._node), control.bundle_parts(self._node)

    def commands(self) -> Mapping[str, LocalCommand]:
        return {"install": self._install_staged, "rollback": self._roll_back_locally}

    def workers(self) -> Iterable[Worker]:
        return (self._thread,)

    def start(self) -> None:
        if self._memory.bundle != self._index.active:  # it was stopped in mid-swap, or rolled back as it started
            self._swapped(set(self._bundle.trained if self._bundle else ()))
        with contextlib.suppress(OSError):
            faulthandler.enable((self.host.config.state / CRASH_LOG).open("w"))
        self._thread.start()

    def on_connect(self) -> None:
        self._published = None
        self._publish()

    def on_message(self, message: Message) -> None:
        if message.retained or not message.payload:
            return
        if self._jobs.qsize() >= MOST_WAITING:
            raise OddwatchError("Orders arrive faster than they can be checked. Some are dropped.")
        if message.topic == control.orders(self._node):
            self._beside_loop(functools.partial(self._orders.on_order, message.payload[: LARGEST_ORDER + 1]))
        else:
            self._beside_loop(functools.partial(self._orders.on_part, Part.decode(message.payload)))

    def on_alerts(self, alerts: Sequence[Alert]) -> None:
        if (probation := self._memory.probation) and self._bundle:
            for alert in alerts:
                gains = self._bundle.trained.get(alert.sensor, Trained()).tuning.gains
                probation.observe(alert, gains, self._readings(alert.sensor))
            self._remember()

    def on_forget(self, sensor: str) -> None:
        self._memory.answered.discard(sensor)
        if self._memory.probation:
            self._memory.probation.forget(sensor)
        self._remember()

    def poll(self) -> None:
        for _ in range(self._calls.qsize()):
            _settle(*self._calls.get())
        self._read_feedback()
        self._watch_probation()
        if time.monotonic() - self._reviewed > REVIEW_EVERY:
            self._review()
        self._publish()

    def report(self, status: Status) -> None:
        status.bundle = self._index.active
        if self._bundles.problem:
            status.problems.append(self._bundles.problem)
        if last := self._index.rolled_back:
            status.rolled_back = f"{last.bundle}: {last.reason}"

    def _work(self) -> None:
        while self._thread.goes_on():
            try:
                job, future = self._jobs.get(timeout=10)
            except queue.Empty:
                continue
            _settle(job, future)
            if (error := future.exception()) and not isinstance(error, OddwatchError):
                log.error("An update failed.", exc_info=error)

    def _beside_loop(self, job: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        if self._thread.is_alive():
            self._jobs.put((job, future))
        else:  # a command on the state folder, with no agent running
            _settle(job, future)
        return future

    def _on_loop(self, call: Callable[[], T]) -> T:
        if threading.current_thread() is not self._thread:
            return call()
        future: Future[T] = Future()
        self._calls.put((call, future))
        self.host.wake()
        self._thread.goes_on()
        return future.result()

    def _swapped(self, changed: set[str]) -> None:
        self._bundle, self._index = self._bundles.bundle, self._bundles.index
        memory = self._memory
        # What had not finished its probation stays on it, if the new bundle carries it over.
        unproven = changed | set(memory.probation.began if memory.probation else ())
        began = {name: self._readings(name) for name in unproven if self._bundle and name in self._bundle.trained}
        memory.bundle, memory.probation = self._index.active, Probation(began) if began else None
        memory.answered -= changed
        self._counted, self._reviewed_readings = time.monotonic(), -1
        self._remember()
        self.host.save()
        self._review()
        self._publish()
        self.host.status_changed()

    def _readings(self, sensor: str) -> int:
        return self.host.engine.sensor_status(sensor).readings if sensor in self.host.engine.sensors else 0

    def _read_feedback(self) -> None:
        store, memory = self.host.store, self._memory
        read = memory.feedback_read[1] if memory.feedback_read[0] == store.id else 0
        for row in store.read("feedback", read) if read < store.last_id["feedback"] else ():
            with contextlib.suppress(ValueError, msgspec.DecodeError):
                answered = msgspec.json.decode(row.body, type=Answered)
                if answered.incident and answered.incident.kind in ("anomaly", "stuck"):
                    memory.answered.add(answered.sensor)
                    if memory.probation and answered.feedback.action == "confirm":
                        memory.probation.excuse(answered.incident.id)
            memory.feedback_read, self._reviewed_readings = (store.id, row.id), -1
            self._remember()

    def _watch_probation(self) -> None:
        probation, active, engine = self._memory.probation, self._index.active, self.host.engine
        if not (probation and active) or (self._rollback and not self._rollback.done()):
            return
        if reason := probation.failure(engine.model_errors(), engine.sensor_status):
            self._rollback = self._beside_loop(lambda: self._installer.roll_back(active, reason))
        elif time.monotonic() - self._counted > COUNT_DOWN_BY:
            self._counted += COUNT_DOWN_BY
            probation.seconds_left -= COUNT_DOWN_BY
            if probation.seconds_left <= 0:
                self._memory.probation = None
                log.info("The bundle %s has passed its probation.", active)
            self._remember()

    def _blame_crash(self) -> None:
        """A crash or a hang in native code leaves a trace. A power cut leaves none, and is not the bundle's fault."""
        path = self.host.config.state / CRASH_LOG
        with contextlib.suppress(OSError):
            if path.stat().st_size:
                log.error(
                    "The last run crashed. Its trace is in %s.", path.replace(path.with_name(f"last-{CRASH_LOG}"))
                )
                active = self._bundles.index.active
                if active and (self._memory.probation or self._memory.bundle != active):
                    self._bundles.roll_back("The agent crashed or hung while the bundle was on probation.")

    def _review(self) -> None:
        self._reviewed = time.monotonic()
        self._orders.drop_abandoned()
        if self.host.config.broker and (readings := self.host.status().readings) != self._reviewed_readings:
            self._reviewed_readings = readings
            self._requests = requests(self.host.engine, self._bundle, self._memory.answered)

    def _remember(self) -> None:
        self.host.store.put("updates", msgspec.json.encode(self._memory, order="deterministic"))

    def _publish(self) -> None:
        updates = Updates(
            bundle=self._index.active,
            previous=self._index.previous,
            probation=self._memory.probation is not None,
            rolled_back=self._index.rolled_back,
            refused=self._orders.refused,
            trusts_a_key=bool(self._orders.verifier.keys),
            requests=self._requests,
        )
        if updates != self._published:
            sent = self.host.publish(control.updates(self._node), msgspec.json.encode(updates), retain=True)
            self._published = updates if sent else None

    def _install_staged(self, name: bytes) -> bytes:
        path = self.host.config.state / name.decode()
        return self._local_job(name, lambda: self._installer.install(read_bytes(path)))

    def _roll_back_locally(self, ticket: bytes) -> bytes:
        active = self._index.active
        if ticket not in self._local and not active:
            raise OddwatchError("No bundle is active, so there is nothing to roll back.")
        return self._local_job(ticket, lambda: self._installer.roll_back(active or "", "An operator ordered it."))

    def _local_job(self, ticket: bytes, job: Callable[[], None]) -> bytes:
        """The loop cannot wait, so the command asks again with its ticket: nothing, then the active bundle as JSON."""
        if ticket not in self._local:
            self._local[ticket] = self._beside_loop(job)
        if not self._local[ticket].done():
            return b""
        self._local.pop(ticket).result()
        return msgspec.json.encode(self._index.active)


def _settle(call: Callable[[], T], future: Future[T]) -> None:
    try:
        future.set_result(call())
    except Exception as error:
        future.set_exception(error)

"""Connects the parts of `updates` to the working loop, and publishes their state."""

import functools
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future

import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.common.worker import Worker
from oddwatch.mqtt.link import Message
from oddwatch.protocol import control
from oddwatch.protocol.alerts import Alert
from oddwatch.protocol.control import LARGEST_ORDER, Need, Part, Updates
from oddwatch.protocol.status import Status
from oddwatch.services.interface import Host, LocalCommand, Service
from oddwatch.updates import crash_log
from oddwatch.updates.bundle_store import BundleStore
from oddwatch.updates.installer import Installer
from oddwatch.updates.jobs import JobThread
from oddwatch.updates.local_commands import LocalCommands
from oddwatch.updates.orders import Orders
from oddwatch.updates.probation_monitor import ProbationMonitor
from oddwatch.updates.requests import requests
from oddwatch.updates.signing import OrderVerifier
from oddwatch.updates.state import UpdateState

MOST_WAITING = 64  # messages
REVIEW_EVERY = 5.0  # seconds between updates of the training requests


class UpdatesService(Service):
    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._node = host.config.node
        verifier = OrderVerifier(self._node, host.config.trust)
        self._bundles = BundleStore(host.config.state)
        self._state = UpdateState.load(host.store)
        if crash_log.last_run_crashed(host.config.state):
            self._roll_back_unproven()
        host.engine.install(self._bundles.bundle.trained if self._bundles.bundle else {})
        # What the engine runs. During a swap, the bundle store already has the next bundle.
        self._bundle, self._index = self._bundles.bundle, self._bundles.index
        self._jobs = JobThread(host.wake)
        self._installer = Installer(host, self._bundles, self._jobs.call_in_loop, self._swapped)
        self._orders = Orders(verifier, self._installer, functools.partial(host.publish, qos=0))
        self._local = LocalCommands(host.config.state, self._installer, self._jobs, lambda: self._index.active)
        self._probation = ProbationMonitor(host, self._state, self._submit_rollback)
        self._requests: dict[str, Need] = {}
        self._published: Updates | None = None
        self._reviewed_at = 0.0
        self._reviewed_readings = -1  # -1 forces the next review

    def filters(self) -> Iterable[str]:
        return control.orders(self._node), control.bundle_parts(self._node)

    def commands(self) -> Mapping[str, LocalCommand]:
        return {"install": self._local.install, "rollback": self._local.roll_back}

    def workers(self) -> Iterable[Worker]:
        return (self._jobs.thread,)

    def start(self) -> None:
        if self._state.bundle != self._index.active:  # the agent stopped during a swap, or rolled back as it started
            self._swapped({*self._bundle.trained, *self.host.engine.sensors} if self._bundle else set())
        crash_log.enable(self.host.config.state)
        self._jobs.thread.start()

    def on_connect(self) -> None:
        self._published = None
        self._publish()

    def on_message(self, message: Message) -> None:
        if message.retained or not message.payload:
            return
        if self._jobs.waiting >= MOST_WAITING:
            raise OddwatchError("Orders arrive faster than they can be checked. Some are dropped.")
        if message.topic == control.orders(self._node):
            self._jobs.submit(functools.partial(self._orders.on_order, message.payload[: LARGEST_ORDER + 1]))
        else:
            self._jobs.submit(functools.partial(self._orders.on_part, Part.decode(message.payload)))

    def on_alerts(self, alerts: Sequence[Alert]) -> None:
        if self._bundle:
            self._probation.observe(self._bundle, alerts)

    def on_forget(self, sensor: str) -> None:
        self._state.forget(sensor)
        self._state.put(self.host.store)

    def poll(self) -> None:
        self._jobs.run_loop_calls()
        if self._state.read_feedback(self.host.store):
            self._state.put(self.host.store)
            self._reviewed_readings = -1
        if self._index.active:
            self._probation.poll(self._index.active)
        if time.monotonic() - self._reviewed_at > REVIEW_EVERY:
            self._review()
        self._publish()

    def report(self, status: Status) -> None:
        status.bundle = self._index.active
        if self._bundles.problem:
            status.problems.append(self._bundles.problem)
        if last := self._index.rolled_back:
            status.rolled_back = f"{last.bundle}: {last.reason}"

    def _roll_back_unproven(self) -> None:
        active = self._bundles.index.active
        if active and (self._state.probation or self._state.bundle != active):
            self._bundles.roll_back("The agent crashed or hung while the bundle was on probation.")

    def _submit_rollback(self, bundle: str, reason: str) -> Future[None]:
        return self._jobs.submit(lambda: self._installer.roll_back(bundle, reason))

    def _swapped(self, changed: set[str]) -> None:
        self._bundle, self._index = self._bundles.bundle, self._bundles.index
        self._probation.begin(self._bundle, changed)
        self._state.bundle = self._index.active
        self._state.answered -= changed
        self._state.put(self.host.store)
        self.host.save()
        self._reviewed_readings = -1
        self._review()
        self._publish()
        self.host.status_changed()

    def _review(self) -> None:
        self._reviewed_at = time.monotonic()
        self._orders.drop_abandoned()
        if self.host.config.broker and (readings := self.host.status().readings) != self._reviewed_readings:
            self._reviewed_readings = readings
            self._requests = requests(self.host.engine, self._bundle, self._state.answered)

    def _publish(self) -> None:
        updates = Updates(
            bundle=self._index.active,
            previous=self._index.previous,
            probation=self._state.probation is not None,
            rolled_back=self._index.rolled_back,
            refused=self._orders.refused,
            trusts_a_key=bool(self._orders.verifier.keys),
            requests=self._requests,
        )
        if updates != self._published:
            sent = self.host.publish(control.updates(self._node), msgspec.json.encode(updates), retain=True)
            self._published = updates if sent else None

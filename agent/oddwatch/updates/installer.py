"""The slow parts of updates: self-tests, disk writes and history reads. They run in the updates thread."""

import functools
import logging
import zlib
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from oddwatch.common.errors import OddwatchError
from oddwatch.detectors.models import self_test
from oddwatch.engine import Trained
from oddwatch.engine.trained import entry_for, trained_for
from oddwatch.protocol.control import Cursor, Page, Pull
from oddwatch.services.interface import Host
from oddwatch.store.store import LOGS, Log, Store
from oddwatch.updates.bundle import Bundle, unpack
from oddwatch.updates.bundle_store import BundleStore
from oddwatch.updates.selftest import try_in_child

log = logging.getLogger(__name__)

T = TypeVar("T")

AT_A_TIME = 4  # sensors whose models are loaded between two batches of readings
PAGE = {"history": 1 << 19, "alerts": 1 << 17, "feedback": 1 << 17}  # bytes; an alert may queue behind one page


class OnLoop(Protocol):
    """Has the working loop make a call, and waits for its result."""

    def __call__(self, call: Callable[[], T], /) -> T: ...


class Installer:
    def __init__(self, host: Host, bundles: BundleStore, on_loop: OnLoop, swapped: Callable[[set[str]], Any]) -> None:
        """`swapped` is called in the working loop, with the changed sensors, once the whole new bundle runs."""
        self._host, self._bundles, self._on_loop, self._swapped = host, bundles, on_loop, swapped
        self._trained = bundles.bundle.trained if bundles.bundle else {}

    @property
    def active(self) -> str | None:
        return self._bundles.index.active

    def holds(self, sha256: str) -> bool:
        return self.active is not None and self._bundles.sha256 == sha256

    def install(self, content: bytes) -> None:
        bundle = unpack(content)
        if bundle.id != self.active:
            try_in_child(content, bundle, self._bundles.bundle)
            _load_libraries(bundle)
            self._bundles.install(content, bundle)
            self._swap()
            log.info("The bundle %s is active, on probation.", bundle.id)

    def roll_back(self, bundle: str, reason: str) -> None:
        last = self._bundles.index.rolled_back
        if bundle == self.active:
            self._bundles.roll_back(reason)
            self._swap()
        elif not (last and last.bundle == bundle):
            raise OddwatchError(f"The node runs {self.active or 'no bundle'}, not {bundle}. Nothing is changed.")

    def unknown_sensors(self) -> tuple[str, ...]:
        known = self._on_loop(lambda: set(self._host.engine.sensors))
        used = {entry_for(sensor, self._trained) for sensor in known}
        return tuple(entry[:200] for entry in self._trained if entry not in used)[:10]

    def page(self, pull: Pull) -> Page:
        store = self._host.store
        if pull.flush:
            self._on_loop(self._host.save)
        store_id, after = store.id, pull.after
        again = after.store == store_id and _was_restored(store, after)
        if again or after.store != store_id:
            after = Cursor()
        rows = {name: store.read(name, getattr(after, name), PAGE[name]) for name in LOGS}
        reached = {name: rows[name][-1].id if rows[name] else getattr(after, name) for name in LOGS}
        more = any(rows[name] and reached[name] < store.last_id[name] for name in LOGS)
        return Page(
            **{name: [row.body for row in rows[name]] for name in LOGS},
            cursor=Cursor(store_id, **reached, checks={name: _check(store, name, reached[name]) for name in LOGS}),
            again=again,
            more=more,
            newest=store.last_id["history"],
            rules=None if more else self._host.engine.rules,
        )

    def _swap(self) -> None:
        """Switch a few sensors at a time, between their readings, so that the working loop is never held for long."""
        new = self._bundles.bundle.trained if self._bundles.bundle else {}
        known = self._on_loop(lambda: list(self._host.engine.sensors))
        old = self._trained
        changed = sorted(one for one in {*known, *old, *new} if trained_for(one, old) != trained_for(one, new))
        for start in range(0, len(changed), AT_A_TIME):
            sensors = changed[start : start + AT_A_TIME]
            # Twins that are still to change over keep what they have, under their own names.
            waiting = {sensor: trained_for(sensor, old) for sensor in changed[start + AT_A_TIME :]}
            self._on_loop(functools.partial(self._change_over, new | waiting, sensors))
        self._trained = new
        self._on_loop(lambda: self._swapped(set(changed)))

    def _change_over(self, trained: dict[str, Trained], sensors: list[str]) -> None:
        self._host.engine.install(trained)
        # Save now, or recovery from a crash would score readings from before the swap with the new models.
        self._host.save([sensor for sensor in sensors if sensor in self._host.engine.sensors])


def _check(store: Store, log: Log, row: int) -> int:
    """0 if that row is not there."""
    return next((zlib.crc32(found.body) for found in store.read(log, row - 1, 0) if found.id == row), 0)


def _was_restored(store: Store, cursor: Cursor) -> bool:
    """A state folder from a backup ends before the cursor, or has since written other rows in its place."""
    return any(
        getattr(cursor, log) > store.last_id[log]
        or (cursor.checks.get(log) and _check(store, log, getattr(cursor, log)) not in (0, cursor.checks[log]))
        for log in LOGS
    )


def _load_libraries(bundle: Bundle) -> None:
    """The first use of any model imports ONNX Runtime and loads kernels, which the loop should not wait for."""
    if models := next((trained.models for trained in bundle.trained.values() if trained.models), None):
        self_test(models)

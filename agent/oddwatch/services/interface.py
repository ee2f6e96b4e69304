"""How add-ons (updates, Home Assistant, metrics) plug into the working loop."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from oddwatch.common.worker import Worker
from oddwatch.config.settings import Config
from oddwatch.mqtt.link import Message
from oddwatch.protocol.alerts import Alert
from oddwatch.protocol.status import Status

if TYPE_CHECKING:
    from oddwatch.engine import Engine
    from oddwatch.store.store import Store

LocalCommand = Callable[[bytes], bytes]


class Host(Protocol):
    """The agent, as a service sees it. Only `wake`, `publish` and `store.read` may be called from other threads."""

    config: Config
    engine: "Engine"
    store: "Store"

    def now(self) -> float:
        """Seconds since 1970. It can jump: measure waits with time.monotonic()."""

    def publish(self, topic: str, payload: bytes, *, qos: int = 1, retain: bool = False) -> bool:
        """Returns False and queues nothing while the broker is unreachable. Send again from `on_connect`."""

    def save(self, sensors: Iterable[str] = (), alerts: Sequence[Alert] = ()) -> None:
        """Call after changing the engine. In one transaction it writes these sensors' state, the alerts and
        whatever was put in the store; then it publishes the alerts. With no alerts it writes all waiting history."""

    def status(self) -> Status: ...

    def status_changed(self) -> None:
        """Publish the status now rather than at the next refresh."""

    def wake(self) -> None:
        """Have every service polled at once."""


class Service:
    """Override what you need. Every method runs in the working loop, between batches, and must be quick.

    A service is made before the engine's learning is restored, which is the moment to install a bundle.
    """

    def __init__(self, host: Host) -> None:
        self.host = host

    def filters(self) -> Iterable[str]:
        """The topics for `on_message`. Asked once."""
        return ()

    def commands(self) -> Mapping[str, LocalCommand]:
        """What `daemon.local.call` can ask for. An OddwatchError goes to the caller.

        With no agent running, the caller makes the services itself for that one command, and never starts them.
        """
        return {}

    def workers(self) -> Iterable[Worker]:
        """Threads that `start` starts. If one dies or hangs, the agent saves its state and exits."""
        return ()

    def start(self) -> None:
        """Called after the learning is restored and before the first reading."""

    def on_connect(self) -> None: ...

    def on_message(self, message: Message) -> None:
        """An OddwatchError is logged, at a limited rate, and counted."""

    def on_alerts(self, alerts: Sequence[Alert]) -> None: ...

    def on_forget(self, sensor: str) -> None: ...

    def poll(self) -> None:
        """About once a second, and after `wake`."""

    def report(self, status: Status) -> None:
        """Fill in this service's part of the status."""

    def close(self) -> None:
        """Called at a clean stop, before the broker connection closes."""

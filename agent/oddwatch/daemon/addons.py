"""Which services and sinks an agent runs."""

from collections.abc import Callable

from oddwatch.config.notify import targets
from oddwatch.config.settings import Config
from oddwatch.publish.home_assistant import HomeAssistant
from oddwatch.publish.sensor_state import SensorStates
from oddwatch.services.interface import Host, Service
from oddwatch.sinks.log import LogSink
from oddwatch.sinks.notify import NotifySink
from oddwatch.sinks.outbox import Sink
from oddwatch.store.store import Store
from oddwatch.updates.feedback import FeedbackService
from oddwatch.updates.service import UpdatesService


def make_services(host: Host) -> list[Service]:
    services = [UpdatesService(host), FeedbackService(host)]
    if host.config.broker:
        services += [HomeAssistant(host), SensorStates(host)]
    if host.config.metrics.port:
        from oddwatch.publish.metrics import Metrics

        services.append(Metrics(host))
    return services


def make_sinks(config: Config, store: Store, wake: Callable[[], None]) -> list[Sink]:
    """Beside the broker's."""
    return [LogSink(store), *(NotifySink(store, target, wake) for target in targets(config.notify))]

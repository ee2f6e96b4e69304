"""Which services an agent runs."""

from oddwatch.publish.home_assistant import HomeAssistant
from oddwatch.publish.sensor_state import SensorStates
from oddwatch.services.interface import Host, Service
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

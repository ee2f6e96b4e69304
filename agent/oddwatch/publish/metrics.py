"""Prometheus metrics, for a node whose config gives them a port."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from queue import SimpleQueue

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily

from oddwatch.protocol.status import Report, Status
from oddwatch.services.interface import Host, Service

PATIENCE = 9.0  # seconds; Prometheus gives up after 10


class Metrics(Service):
    """Each scrape asks the working loop for a report, since only it may use the engine. If it hangs, scrapes fail."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._scrapes: SimpleQueue[Future[Report]] = SimpleQueue()
        self._problem: str | None = None

    def start(self) -> None:
        address, port = self.host.config.metrics.host, self.host.config.metrics.port
        assert port is not None
        registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)
        try:
            start_http_server(port, address, registry)
        except OSError as error:  # no reason to stop watching the sensors
            self._problem = (
                f"Cannot serve metrics on {address}:{port}: {error.strerror}. Change [metrics] and restart the agent."
            )

    def report(self, status: Status) -> None:
        if self._problem:
            status.problems.append(self._problem)

    def poll(self) -> None:
        while not self._scrapes.empty():
            self._scrapes.get().set_result(Report(status=self.host.status(), sensors=self.host.engine.status()))

    def collect(self) -> Iterable[Metric]:
        scrape: Future[Report] = Future()
        self._scrapes.put(scrape)
        self.host.wake()
        report = scrape.result(PATIENCE)
        return [*_of_node(report.status), *_of_sensors(report)]


def _of_node(status: Status) -> Iterator[Metric]:
    identity = {"node": status.node, "version": status.version, "bundle": status.bundle or ""}
    yield InfoMetricFamily("oddwatch", "This node.", identity)
    yield CounterMetricFamily("oddwatch_readings", "Readings scored since the start.", status.readings)
    yield GaugeMetricFamily("oddwatch_outbox_alerts", "Alerts that the broker has yet to acknowledge.", status.outbox)
    yield GaugeMetricFamily("oddwatch_recording", "0 while the state folder cannot be written.", status.recording)
    yield GaugeMetricFamily("oddwatch_stored_bytes", "History and learning on disk.", status.stored_bytes)
    yield GaugeMetricFamily("oddwatch_problems", "Problems that `oddwatch status` explains.", len(status.problems))
    dropped = CounterMetricFamily("oddwatch_dropped", "Input dropped since the start.", labels=["cause"])
    for cause, count in status.dropped_by.items():
        dropped.add_metric([cause], count)
    yield dropped


def _of_sensors(report: Report) -> Iterable[Metric]:
    labels = ["sensor"]
    readings = CounterMetricFamily("oddwatch_sensor_readings", "Readings scored.", labels=labels)
    last = GaugeMetricFamily("oddwatch_sensor_last_reading_timestamp_seconds", "Its time.", labels=labels)
    learning = GaugeMetricFamily("oddwatch_sensor_learning_ratio", "1 when the warm-up is over.", labels=labels)
    incidents = GaugeMetricFamily("oddwatch_sensor_open_incidents", "Incidents that are open now.", labels=labels)
    for sensor in report.sensors:
        name = [sensor.sensor]
        readings.add_metric(name, sensor.readings)
        learning.add_metric(name, sensor.learning)
        incidents.add_metric(name, len(sensor.incidents))
        if sensor.last_time:
            last.add_metric(name, sensor.last_time.timestamp())
    return readings, last, learning, incidents

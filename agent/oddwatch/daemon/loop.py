"""The working loop: sources -> decoder -> engine -> outbox, in rounds, with the chores once a second."""

import contextlib
import logging
import signal
import time
from collections import deque

from oddwatch.config import Config
from oddwatch.daemon import local, systemd
from oddwatch.daemon.agent import Agent, open_agent
from oddwatch.daemon.outage import BROKER, Outage
from oddwatch.errors import OddwatchError
from oddwatch.protocol import topics
from oddwatch.publish.link import Link, Message
from oddwatch.publish.node_status import NodeStatus, last_will
from oddwatch.publish.republish import republish
from oddwatch.sources.group import Sources

log = logging.getLogger(__name__)

ROUND = 0.025  # what arrives within it is scored together; an alert waits for it at most once
TICK = 1.0
STALL = 5.0
REPORT_AFTER = 900.0
MOST_REQUEST_BYTES = 8 << 20
REQUESTS_A_ROUND = 100


def run(config: Config) -> None:
    with open_agent(config) as agent, Sources(config, agent.decoder, agent.drops.count) as sources:
        trouble = Loop(agent, sources).run()
    if trouble:
        raise OddwatchError(f"{trouble} The agent has saved its state and stopped, to be started again.")


class Loop:
    def __init__(self, agent: Agent, sources: Sources) -> None:
        self.agent = agent
        self.sources = sources
        self.config = config = agent.config
        self.listener = local.listen(config.state)
        self.threads = [*sources.threads, *(worker for service in agent.services for worker in service.workers())]
        self.stopping = False
        self.trouble: str | None = None
        outage = next((alert for alert in agent.open_incidents.values() if alert.sensor == BROKER), None)
        self.outage = Outage(config.node, outage)
        self.republished = {port.port for port in config.serial if port.republish}
        self.routes = [(each, service) for service in agent.services for each in service.filters()]
        self.requests: deque[Message] = deque()
        self.bytes_asked = self.bytes_answered = self.refused = self.refusals_counted = self.connections = 0
        self.logged_problems: set[str] = set()
        self.ticked_at = self.pinged_at = self.reported_at = time.monotonic()
        self.set_aside = agent.store.set_aside
        self.node_status: NodeStatus | None = None
        agent.waker, agent.problems = sources.wake, self.problems
        if config.broker:
            filters = topics.widest([topics.status(config.node), *(each for each, _ in self.routes)])
            will = last_will(config.node, agent.store.id)
            # A steady client id replaces a half-open connection, whose last will would otherwise come late.
            client_id = f"oddwatch-{config.node}-{agent.store.id}"
            agent.link = Link(config.broker, filters, self._queue, sources.wake, client_id=client_id, will=will)
            self.node_status = NodeStatus(agent.link, config.node)
            self.threads.append(agent.link.thread)

    def run(self) -> str | None:
        """Until a signal, or until a thread fails; then it returns what went wrong."""
        agent = self.agent
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        for service in agent.services:
            service.start()
        if agent.link:
            agent.link.start()
        self._wait_for_sources()
        agent.status_changed()
        systemd.notify("READY=1")
        log.info("%s is watching; its state is in %s.", self.config.node, self.config.state)
        began = 0.0
        while not (self.stopping or self.trouble):
            listeners = [self.listener] if self.listener else []
            ready = self.sources.wait(self.ticked_at + TICK - time.monotonic(), listeners)
            if (early := began + ROUND - time.monotonic()) > 0 and not self.sources.waiting:
                time.sleep(early)
            began = time.monotonic()
            self._take_readings()
            if self.listener and self.listener in ready:
                with agent.guarded("a local command"):
                    local.answer(self.listener, agent.carry_out)
            if agent.link:
                self._serve_broker(agent.link)
            ticking = began - self.ticked_at >= TICK
            if ticking:
                self._tick(began - self.ticked_at)
                self.ticked_at = began
            if ticking or agent.poll_now:
                self._poll_services()
            if ticking or agent.status_is_stale:
                self._show_status()
        self._close()
        return self.trouble

    def problems(self) -> list[str]:
        found = self.sources.problems()
        if self.node_status and (link := self.agent.link):
            found += [*filter(None, [link.problem]), *list(link.denied.values())[:3], *self.node_status.problems()]
        return list(dict.fromkeys(found))

    def _stop(self, *_: object) -> None:
        self.stopping = True
        self.sources.wake()

    def _wait_for_sources(self) -> None:
        """Briefly, so that what is sent after "ready" is heard."""
        deadline = time.monotonic() + 2
        while not (self.sources.tried or self.stopping) and time.monotonic() < deadline:
            self.sources.wait(0.05)
            self._take_readings()

    def _take_readings(self) -> None:
        agent = self.agent
        if step := agent.clock.jump():
            log.warning("The computer's clock jumped by %+.0f s. Learning and history are kept.", step)
            agent.shift_clock(step)
        self.sources.pump(agent.clock.offset)
        batches = agent.decoder.drain()
        agent.take(batches)
        for readings in agent.decoder.drain_late():
            if readings.sensor in agent.roster.places:
                agent.history.add(readings)
        if agent.history.full:
            agent.save()
        if self.republished and agent.link:
            for readings in batches:
                if agent.decoder.port_of(readings.sensor) in self.republished:
                    republish(agent.link, self.config.node, readings)

    def _queue(self, message: Message) -> None:
        """In the link's thread. Each counter has one writer, so none needs a lock."""
        if self.bytes_asked - self.bytes_answered > MOST_REQUEST_BYTES:
            self.refused += 1
        else:
            self.bytes_asked += _weight(message)
            self.requests.append(message)
        self.sources.wake()

    def _serve_broker(self, link: Link) -> None:
        agent = self.agent
        if self.connections != link.connections:
            self.connections = link.connections
            log.info("Connected to %s.", link.broker)
            agent.status_is_stale = agent.poll_now = True
            for service in agent.services:
                with agent.guarded(type(service).__name__):
                    service.on_connect()
        for _ in range(min(len(self.requests), REQUESTS_A_ROUND)):
            message = self.requests.popleft()
            self.bytes_answered += _weight(message)
            if self.node_status and message.topic == self.node_status.topic:
                self.node_status.on_message(message, agent.store.id)
            for service in dict.fromkeys(
                service for each, service in self.routes if topics.covers(each, message.topic)
            ):
                with agent.guarded(message.topic):
                    service.on_message(message)
        if self.requests:
            self.sources.wake()
        if refused := self.refused - self.refusals_counted:
            self.refusals_counted += refused
            agent.drops.count("the broker", "too many requests at once", refused)
        agent.outbox.send(link)

    def _tick(self, elapsed: float) -> None:
        agent, now = self.agent, self.agent.now()
        agent.roster.age += elapsed
        mqtt = self.sources.mqtt
        unheard: list[str] = []
        if elapsed > STALL:  # it is we who were not listening
            unheard = list(agent.roster.places)
            for thread in self.threads:
                thread.excuse()
        elif mqtt and not mqtt.up:
            unheard = [sensor for sensor in agent.roster.places if agent.decoder.port_of(sensor) is None]
        agent.engine.excuse(unheard, now)
        agent.roster.excuse(unheard, elapsed)
        alerts = self.outage.update(not mqtt or mqtt.up, mqtt and mqtt.problem, min(elapsed, STALL), now)
        if alerts := alerts + agent.engine.tick(now):
            agent.save(alerts=alerts)
        self._keep_records()
        self.trouble = next(filter(None, (thread.trouble() for thread in self.threads)), None)
        if not self.trouble and time.monotonic() - self.pinged_at >= systemd.ping_interval():
            self.pinged_at = time.monotonic()
            systemd.notify("WATCHDOG=1")

    def _keep_records(self) -> None:
        agent, age = self.agent, self.agent.roster.age
        if not agent.link:
            agent.outbox.discard()
        if self.set_aside != agent.store.set_aside:
            self.set_aside = agent.store.set_aside
            agent.checkpoints.unsaved.update(agent.engine.sensors)
            agent.checkpoints.begin_sweep()
        if agent.history.due:
            for sensor in agent.roster.gone():
                agent.forget(sensor)
            agent.history.flush()
        agent.checkpoints.sweep_if_due(agent.roster.channels)
        if time.monotonic() - self.reported_at >= (STALL if agent.report_is_stale else min(age / 2, REPORT_AFTER)):
            self.reported_at = time.monotonic()
            agent.put_report()
        if agent.store.commit() and not self.listener:
            self.listener = local.listen(self.config.state)

    def _poll_services(self) -> None:
        self.agent.poll_now = False
        for service in self.agent.services:
            with self.agent.guarded(type(service).__name__):
                service.poll()

    def _show_status(self) -> None:
        status, at_once = self.agent.status(), self.agent.status_is_stale
        self.agent.status_is_stale = False
        problems = {*status.problems} - {*self.agent.drops.problems()}  # those are logged as they happen
        for problem in sorted(problems - self.logged_problems):
            log.warning("%s", problem)
        self.logged_problems = problems
        if self.node_status:
            self.node_status.send(status, at_once)

    def _close(self) -> None:
        agent = self.agent
        systemd.notify("STOPPING=1")
        self._take_readings()
        self.sources.stop()
        self._take_readings()
        while self.sources.waiting:
            self._take_readings()
        agent.save()
        for service in agent.services:
            with agent.guarded(type(service).__name__):
                service.close()
        if self.node_status and (link := agent.link):
            deadline = time.monotonic() + 2
            while agent.outbox and link.flush(1.0) and not link.denied and time.monotonic() < deadline:
                agent.outbox.send(link)
            status = agent.status()
            status.online = False
            self.node_status.send(status, at_once=True)
            link.close()
        else:
            agent.outbox.discard()
        if self.listener:
            self.listener.close()
            with contextlib.suppress(OSError):
                (self.config.state / local.SOCKET).unlink()


def _weight(message: Message) -> int:
    return len(message.topic) + len(message.payload) + 300

"""The working loop: sources -> decoder -> engine -> outbox, in rounds, with housekeeping once a second."""

import logging
import os
import signal
import time
from pathlib import Path

from oddwatch.common.errors import OddwatchError
from oddwatch.config.settings import Config
from oddwatch.daemon import local, systemd
from oddwatch.daemon.agent import Agent, open_agent
from oddwatch.daemon.logs import ProblemLog
from oddwatch.daemon.outage import BROKER, Outage
from oddwatch.daemon.uplink import Uplink
from oddwatch.engine import warm_up
from oddwatch.publish.republish import republish
from oddwatch.sources.group import Sources

log = logging.getLogger(__name__)

ROUND = 0.042  # seconds; readings within a round are scored together, which delays an alert by at most one round
TICK = 1.0
STALL = 5.0
REPORT_AFTER = 900.0


def run(config: Config) -> None:
    _compile_aside()
    with (
        open_agent(config) as agent,
        Sources(config, agent.decoder, agent.drops.count, f"{config.node} {agent.store.id}") as sources,
    ):
        trouble = Loop(agent, sources).run()
    if trouble:
        raise OddwatchError(f"{trouble} The agent has saved its state and stopped, to be started again.")


def _compile_aside() -> None:
    """Compiling takes 100 MB that is never given back, so a child process fills the cache if that is needed."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        warm_up()
    finally:
        os._exit(0)


class Loop:
    def __init__(self, agent: Agent, sources: Sources) -> None:
        self.agent = agent
        self.sources = sources
        self.config = config = agent.config
        self.listener = local.listen(config.state)
        self.threads = [*sources.threads, *(worker for service in agent.services for worker in service.workers())]
        self.sink_threads = [thread for sink in agent.outbox.sinks for thread in sink.threads]
        self.threads += self.sink_threads
        self.stopping = False
        self.trouble: str | None = None
        outage = next((alert for alert in agent.open_incidents.values() if alert.sensor == BROKER), None)
        self.outage = Outage(config.node, outage)
        self.republished = {port.port for port in config.serial if port.republish}
        self.problem_log = ProblemLog()
        self.ticked_at = self.pinged_at = self.reported_at = time.monotonic()
        self.listened = 0.0  # seconds
        self.set_aside: Path | None = None
        self.uplink = Uplink(agent, config.broker, sources.wake) if config.broker else None
        agent.waker, agent.problems = sources.wake, self.problems
        if self.uplink:
            agent.link = agent.to_broker.link = self.uplink.link
            self.threads.append(agent.link.thread)

    def run(self) -> str | None:
        """Run until a signal comes or a thread fails. Returns what went wrong, if anything."""
        agent = self.agent
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        for service in agent.services:
            service.start()
        for thread in self.sink_threads:
            thread.start()
        if agent.link:
            agent.link.start()
        self._wait_for_sources()
        agent.status_changed()
        systemd.notify("READY=1")
        log.info("%s is watching; its state is in %s.", self.config.node, self.config.state)
        began = 0.0
        while not (self.stopping or self.trouble):
            if (early := began + ROUND - time.monotonic()) > 0 and not self.sources.waiting:
                time.sleep(early)
            patience = 0 if agent.relearner else self.ticked_at + TICK - time.monotonic()
            ready = self.sources.wait(patience, filter(None, [self.listener]))
            began = time.monotonic()
            self._take_readings()
            agent.relearn()
            if self.listener and self.listener in ready:
                with agent.guarded("a local command"):
                    local.answer(self.listener, agent.carry_out)
            if self.uplink:
                self.uplink.serve()
            agent.outbox.deliver()
            ticking = began - self.ticked_at >= TICK
            if ticking:
                elapsed, self.ticked_at = began - self.ticked_at, began
                self._tick(elapsed)
            if ticking or agent.poll_now:
                agent.poll_now = False
                agent.tell_services(lambda service: service.poll())
            if ticking or agent.status_is_stale:
                self._show_status()
        self._close()
        return self.trouble

    def problems(self) -> list[str]:
        return list(dict.fromkeys(self.sources.problems() + (self.uplink.problems() if self.uplink else [])))

    def _stop(self, *_: object) -> None:
        self.stopping = True
        self.sources.wake()

    def _wait_for_sources(self) -> None:
        """Wait briefly for the sources to open, so that readings sent after "ready" are not missed."""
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
        agent.retire(agent.decoder.drain_left_out())
        for sensor in agent.decoder.drain_deaths():
            agent.engine.declare_dead(sensor, agent.now())
        if self.sources.mqtt:
            for topic, payload in agent.decoder.drain_requests():
                self.sources.mqtt.request(topic, payload)
        for readings in agent.decoder.drain_late():
            if readings.sensor in agent.sensor_table.sensors:
                agent.history.add(readings)
        if agent.history.full:
            agent.save()
        if self.republished and agent.link:
            for readings in batches:
                if agent.decoder.port_of(readings.sensor) in self.republished:
                    republish(agent.link, self.config.node, readings)

    def _tick(self, elapsed: float) -> None:
        agent, now = self.agent, self.agent.now()
        agent.sensor_table.age += elapsed
        mqtt = self.sources.mqtt
        unheard: list[str] = []
        if elapsed > STALL:  # this process was stalled, so the silence is not the sensors' fault
            unheard = list(agent.sensor_table.sensors)
            for thread in self.threads:
                thread.excuse()
        else:
            unheard = self.sources.cannot_hear(agent.sensor_table.sensors)
            if not mqtt or mqtt.up:
                self.listened += elapsed
                agent.expect_sensors(self.listened)
        agent.engine.excuse(unheard, now)
        agent.sensor_table.excuse(unheard, elapsed)
        alerts = self.outage.update(not mqtt or mqtt.up, mqtt.problem if mqtt else None, min(elapsed, STALL), now)
        if alerts := alerts + agent.engine.tick(now):
            agent.save(alerts=alerts)
        self._keep_records()
        self.trouble = next(filter(None, (thread.trouble(self.ticked_at) for thread in self.threads)), None)
        if not self.trouble and time.monotonic() - self.pinged_at >= systemd.ping_interval():
            self.pinged_at = time.monotonic()
            systemd.notify("WATCHDOG=1")

    def _keep_records(self) -> None:
        agent, age = self.agent, self.agent.sensor_table.age
        if not agent.link:
            agent.to_broker.discard()
        if self.set_aside != agent.store.set_aside:
            self.set_aside = agent.store.set_aside
            agent.outbox.store_again()
            agent.checkpoints.unsaved.update(agent.engine.sensors)
            agent.checkpoints.sweep_now()
        if agent.history.due:
            for sensor in agent.sensor_table.gone():
                agent.forget(sensor)
            agent.history.flush()
        agent.checkpoints.sweep_if_due(agent.sensor_table.channels)
        if time.monotonic() - self.reported_at >= (STALL if agent.report_is_stale else min(age / 2, REPORT_AFTER)):
            self.reported_at = time.monotonic()
            agent.put_report()
        if agent.store.commit() and not self.listener:
            self.listener = local.listen(self.config.state)

    def _show_status(self) -> None:
        status, at_once = self.agent.status(), self.agent.status_is_stale
        self.agent.status_is_stale = False
        self.problem_log.show({*status.problems} - {*self.agent.drops.problems()})  # drops are logged as they happen
        if self.uplink:
            self.uplink.status.send(status, at_once)

    def _close(self) -> None:
        agent, deadline = self.agent, time.monotonic() + STALL
        systemd.notify("STOPPING=1")
        self._take_readings()
        while self.sources.waiting and time.monotonic() < deadline:
            self._take_readings()
        self.sources.stop()
        while self.sources.waiting:
            self._take_readings()
        self._take_readings()
        agent.save()
        agent.tell_services(lambda service: service.close())
        for sink in agent.outbox.sinks:
            sink.close()
        if self.uplink:
            self.uplink.close()
        else:
            agent.to_broker.discard()
        if self.listener:
            local.stop_listening(self.listener, self.config.state)

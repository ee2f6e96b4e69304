"""A node without its sources: scores readings, saves what it learns, and stores each alert before sending it."""

import contextlib
import importlib.metadata
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.config.notify import targets
from oddwatch.config.settings import Config
from oddwatch.daemon import imports
from oddwatch.daemon.addons import make_services, make_sinks
from oddwatch.daemon.checkpoints import Checkpoints
from oddwatch.daemon.clock import Clock
from oddwatch.daemon.drops import Drops
from oddwatch.daemon.outage import BROKER
from oddwatch.daemon.relearner import Relearner
from oddwatch.daemon.sensor_table import SensorTable, TrackedSensor
from oddwatch.decode import settings
from oddwatch.decode.decoder import Decoder
from oddwatch.decode.timing import AHEAD
from oddwatch.engine import Engine, warm_up
from oddwatch.mqtt.link import Link
from oddwatch.protocol import topics
from oddwatch.protocol.alerts import Alert, moment
from oddwatch.protocol.status import Report, Status
from oddwatch.publish.sensor_state import OLD_NODE
from oddwatch.services.interface import LocalCommand, Service
from oddwatch.sinks import notify
from oddwatch.sinks.mqtt import MqttSink
from oddwatch.sinks.outbox import Outbox
from oddwatch.store.history import History
from oddwatch.store.store import Store

log = logging.getLogger(__name__)

NO_ROOM = "no room for it; raise max_sensors and max_channels, or narrow the topic filter"
REMEMBERED = ("node", "sensitivity", "sensors", "trust", "disk_mb", "max_sensors", "max_channels")


class Agent:
    """The `Host` of the services. Used from the working loop, which fills in `link`, `waker` and `problems`."""

    def __init__(self, config: Config, store: Store) -> None:
        self.config = config
        self.store = store
        self.link: Link | None = None
        self.waker: Callable[[], None] = lambda: None
        self.problems: Callable[[], list[str]] = list
        self.poll_now = self.status_is_stale = self.report_is_stale = False
        self.clock = Clock()
        self.drops = Drops()
        self.decoder = Decoder(config.sensors, on_drop=self.drops.count)
        self.engine = Engine(config.node, settings.rules(config.sensors, config.sensitivity))
        self.history = History(store)
        self.checkpoints = Checkpoints(self.engine, store, self.history)
        self.sensor_table = SensorTable(config, self._drop_sensor)
        self.engine.notices = self.decoder.notices
        self.to_broker = MqttSink(store, topics.alerts(config.node), lambda: self.waker())
        self.outbox = Outbox(store, [self.to_broker, *make_sinks(config, store, lambda: self.waker())])
        self.open_incidents = store.get_json("open", dict[str, Alert]) or {}
        self.relearner: Relearner | None = None
        self.readings = 0
        self._started = self.now() - self.clock.offset
        self._version = importlib.metadata.version("oddwatch")
        self.services = make_services(self)

    def now(self) -> float:
        return self.clock.now()

    def wake(self) -> None:
        self.poll_now = True
        self.waker()

    def status_changed(self) -> None:
        self.status_is_stale = self.report_is_stale = True

    def publish(self, topic: str, payload: bytes, *, qos: int = 1, retain: bool = False) -> bool:
        return self.link is not None and self.link.publish(topic, payload, qos=qos, retain=retain)

    def resume(self, last_run: Config) -> None:
        """Restore the last run's state, and score the readings that were recorded after it was saved."""
        self.engine.tick(self.now())  # after a first tick the engine detects silence by ticks, not by gaps in history
        self.checkpoints.restore()
        unheard = self.store.get_json("unheard", dict[str, float]) or {}
        for sensor in self.engine.status():
            self.sensor_table.add(
                sensor.sensor, TrackedSensor(sensor.channels, sensor.readings, -unheard.get(sensor.sensor, 0.0))
            )
        alerts = [alert for readings in self.checkpoints.missed() for alert in self._score(readings, record=False)]
        self.readings = 0
        if self.engine.bring_back(self.now(), AHEAD):
            self.checkpoints.unsaved.update(self.engine.sensors)
            self.checkpoints.sweep_now()  # recovery would take all that comes now for late readings
        known = {BROKER}
        for sensor in self.engine.status():
            last_time = sensor.last_time.timestamp() if sensor.last_time else None
            self.decoder.resume(sensor.sensor, sensor.channels, last_time)
            known.update(incident.id for incident in sensor.incidents)
        known.update(alert.id for alert in alerts)
        lost = [alert for alert in self.open_incidents.values() if not known & {alert.id, alert.sensor}]
        alerts += self.engine.close_orphans(self.sensor_table.unwatched(last_run.sensors), self.now())
        self.save(alerts=[*map(self._give_up, lost), *alerts])
        if self.checkpoints.unsaved:
            self.checkpoints.begin_sweep()
        if self.engine.lacking():
            self.relearner = Relearner(self.engine, self.store, self.history)

    def relearn(self) -> None:
        """Go on for a moment with learning again from history what the state folder lacked."""
        if self.relearner and (done := self.relearner.work()):
            self.relearner = None
            for sensor in map(self.engine.sensor_status, done[0]):
                self.sensor_table.remove(sensor.sensor)
                self.sensor_table.add(
                    sensor.sensor, TrackedSensor(sensor.channels, sensor.readings, self.sensor_table.age)
                )
            self.save(*done)
            self.status_changed()

    def expect_sensors(self, listened: float) -> None:
        """`listened` is the seconds for which every source has been up."""
        for name, allowed in self.sensor_table.never_heard(listened).items():
            self.engine.expect(name, self.now() - listened, allowed)
            self.sensor_table.add(name, TrackedSensor(heard=self.sensor_table.age))

    def take(self, batches: Iterable[Readings]) -> None:
        if alerts := [alert for readings in batches for alert in self._score(readings)]:
            self.save(alerts=alerts)

    def retire(self, channels: Iterable[tuple[str, str]]) -> None:
        """Each is a sensor and its channel."""
        if alerts := [alert for pair in channels for alert in self.engine.retire_channel(*pair, self.now())]:
            self.save(alerts=alerts)

    def save(self, sensors: Iterable[str] = (), alerts: Sequence[Alert] = ()) -> None:
        """An alert and its sensor's snapshot reach the disk together, so no crash can raise an incident twice."""
        if not alerts:  # an alert should not wait for other sensors' history to be written
            self.history.flush()
        self.checkpoints.put({*sensors, *(alert.sensor for alert in alerts)} - {BROKER})
        for alert in alerts:
            self.outbox.add(msgspec.json.encode(alert))
            self.open_incidents[alert.id] = alert
            if alert.state == "cleared":
                del self.open_incidents[alert.id]
        self.store.put("open", msgspec.json.encode(self.open_incidents))
        self.store.commit(urgent=bool(alerts))
        self.outbox.deliver()
        if alerts:
            self.status_changed()
            self.tell_services(lambda service: service.on_alerts(alerts))

    def forget(self, sensor: str) -> None:
        if sensor not in self.sensor_table.sensors:
            raise OddwatchError(f"There is no sensor {sensor!r}. `oddwatch status` lists the sensors.")
        self._drop_sensor(sensor)
        self.save([sensor])
        log.info("Forgot %s.", sensor)

    def shift_clock(self, seconds: float) -> None:
        self.engine.shift_clock(seconds, self.decoder.with_own_clocks())
        self.decoder.shift_clock(seconds)
        self.checkpoints.unsaved.update(self.engine.sensors)
        self.checkpoints.sweep_now()  # recovery cannot replay history across a clock jump, so save everything now
        self.status_changed()

    def status(self) -> Status:
        dropped = dict(self.drops.by_cause)
        if lost := self.store.lost_rows + self.outbox.lost:
            dropped["history or alerts that waited too long for the disk or the broker"] = lost
        problems = [*self.problems(), *filter(None, [self.store.problem]), *self.drops.problems()]
        problems += [problem for sink in self.outbox.sinks for problem in sink.problems()]
        problems += self.sensor_table.unmatched_settings()
        if self.store.set_aside:
            problems.append(f"The state was damaged and began anew. The old one is kept as {self.store.set_aside}.")
        status = Status(
            node=self.config.node,
            online=True,
            instance=self.store.id,
            version=self._version,
            time=moment(self.now()),
            started=moment(self._started + self.clock.offset),
            readings=self.readings,
            dropped=sum(dropped.values()),
            dropped_by=dropped,
            sensors=len(self.sensor_table.sensors),
            channels=self.sensor_table.channels,
            incidents=len(self.open_incidents),
            outbox=len(self.to_broker.queue.waiting),
            recording=self.store.problem is None,
            stored_bytes=self.store.stored_bytes,
            problems=problems,
        )
        for service in self.services:
            service.report(status)
        return status

    def report(self) -> bytes:
        return msgspec.json.encode(
            Report(status=self.status(), sensors=self.engine.status(), relearning=bool(self.relearner))
        )

    def put_report(self) -> None:
        """Save the report for `oddwatch status` when no agent runs, and each sensor's silence for the next run."""
        self.report_is_stale = False
        self.store.put("report", self.report())
        unheard = {
            sensor: round(self.sensor_table.age - tracked.heard)
            for sensor, tracked in self.sensor_table.sensors.items()
        }
        self.store.put("unheard", msgspec.json.encode(unheard))

    def carry_out(self, command: str, payload: bytes) -> bytes:
        def forget(sensor: bytes) -> bytes:
            self.forget(os.fsdecode(sensor))
            return b""

        commands: dict[str, LocalCommand] = {
            "status": lambda _: self.report(),
            "forget": forget,
            "extents": lambda _: imports.extents(self.engine, self.config),
            "learn": self._learn,
        }
        for service in self.services:
            commands |= service.commands()
        if command not in commands:
            raise OddwatchError(f"The running agent does not know `{command}`. Restart it, as it is an older version.")
        return commands[command](payload)

    def tell_services(self, news: Callable[[Service], None]) -> None:
        for service in self.services:
            try:
                news(service)
            except Exception as error:
                self._blame(type(service).__name__, error)

    @contextlib.contextmanager
    def guarded(self, origin: str) -> Iterator[None]:
        """Count and log an error from one message or command, so that it does not stop the agent."""
        try:
            yield
        except Exception as error:
            self._blame(origin, error)

    def _learn(self, name: bytes) -> bytes:
        """`name` is a file of history that the caller has put in the state folder."""
        staged = imports.read_staged(self.config.state / os.fsdecode(name))
        for sensor, extent in staged.extents.items():
            if not self.sensor_table.has_room(sensor, extent.channels):
                raise OddwatchError(f"Cannot learn {sensor}: {NO_ROOM}.")
            if sensor not in self.sensor_table.sensors:
                self.sensor_table.add(sensor, TrackedSensor(extent.channels, heard=self.sensor_table.age))
        self.history.flush()
        imports.store_history(self.store, staged)
        for sensor, extent in staged.extents.items():
            self.engine.learn_again(sensor, extent.channels, extent.first)
        self.save(staged.extents)
        self.relearner = Relearner(self.engine, self.store, self.history)
        return b""

    def _score(self, readings: Readings, record: bool = True) -> list[Alert]:
        admitted = self.sensor_table.admit(readings)
        if admitted is None or len(admitted.channels) < len(readings.channels):
            self.drops.count(readings.sensor, NO_ROOM, len(readings))
        if admitted is None:
            return []
        if record:
            self.history.add(admitted)
        self.checkpoints.unsaved.add(readings.sensor)
        self.checkpoints.values += admitted.values.size
        try:
            alerts = self.engine.feed(admitted)
        except Exception as error:
            self._blame(readings.sensor, error)
            return []
        self.readings += len(admitted.times)
        return alerts

    def _blame(self, origin: str, error: Exception) -> None:
        if isinstance(error, OddwatchError):
            self.drops.count(origin, "a request was refused", detail=str(error))
        elif self.drops.count(origin, "oddwatch itself failed on it; please report the log"):
            log.error("The failure:", exc_info=error)

    def _drop_sensor(self, sensor: str) -> None:
        alerts = self.engine.forget(sensor, self.now())
        self.sensor_table.remove(sensor)
        if self.relearner:
            self.relearner.sensors.pop(sensor, None)
        self.decoder.forget(sensor)
        self.checkpoints.unsaved.add(sensor)
        if alerts:
            self.save(alerts=alerts)
        self.tell_services(lambda service: service.on_forget(sensor))
        self.status_changed()

    def _give_up(self, incident: Alert) -> Alert:
        """Close an incident that the engine no longer knows, or subscribers would show it for ever."""
        message = f"{incident.sensor} starts learning afresh, since what was learned about it was lost"
        changes = {"state": "cleared", "reason": "new_normal", "time": moment(self.now()), "message": message}
        return msgspec.structs.replace(incident, **changes)


@contextlib.contextmanager
def open_agent(config: Config, for_command: bool = False) -> Iterator[Agent]:
    """Open the agent from its saved state, and save it again at the end."""
    with contextlib.closing(Store(config.state, config.disk_mb * 10**6)) as store:
        last_run = store.get_json("config", Config) or Config()
        if for_command:
            config = _as_last_run(config, last_run)
            store.most_bytes = config.disk_mb * 10**6
        warm_up()
        agent = Agent(config, store)
        if not for_command:  # saved only after the services have accepted the config
            store.put("config", msgspec.json.encode({name: getattr(config, name) for name in REMEMBERED}))
            wanted = {notify.cursor_of(target) for target in targets(config.notify)}
            for cursor in {notify.CURSORS + name for name in store.names(notify.CURSORS)} - wanted:
                store.put(cursor, b"")  # should the target return, it is not sent all that happened meanwhile
            if last_run.node != config.node:
                store.put(OLD_NODE, last_run.node.encode())
        agent.resume(last_run)
        yield agent
        agent.put_report()
        agent.checkpoints.sweep_now()


def run_command(config: Config, command: str, payload: bytes) -> bytes:
    """Carry out a local command while no agent runs."""
    try:
        with open_agent(config, for_command=True) as agent:
            reply = agent.carry_out(command, payload)
            while agent.relearner and command == "learn":
                agent.relearn()
            if not agent.store.commit():
                raise OddwatchError(f"Cannot write to {config.state}. Check its owner and the free space.")
        return reply
    finally:
        if os.geteuid() == 0 and config.state.is_dir():  # under sudo, leave nothing that the service cannot write
            owner = config.state.stat()
            for path in config.state.rglob("*"):
                os.lchown(path, owner.st_uid, owner.st_gid)


def _as_last_run(config: Config, last: Config) -> Config:
    """Fill in the last run's settings, because a command gets only the state folder but needs the name and limits."""
    defaults = Config()
    unset = [name for name in REMEMBERED if getattr(config, name) == getattr(defaults, name)]
    return msgspec.structs.replace(config, broker=None, notify=(), **{name: getattr(last, name) for name in unset})

"""What the demo shows, in order."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue

from rich.live import Live

from oddwatch.config import BrokerConfig
from oddwatch.publish.link import Link, Message
from oddwatch_sim.broker import LOOPBACK, free_port
from oddwatch_sim.demo.plant import Plant
from oddwatch_sim.demo.programs import Programs, installed
from oddwatch_sim.demo.stage import FILTERS, NODE, Stage

FAST, SLOW = 200, 20  # readings a second from each board


@contextlib.contextmanager
def set_stage() -> Iterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="oddwatch-demo-") as folder, Programs(Path(folder)) as programs:
        port = free_port()
        broker = BrokerConfig(url=f"mqtt://{LOOPBACK}:{port}")
        programs.start_broker(port)
        inbox: SimpleQueue[Message] = SimpleQueue()
        programs.enter_context(Link(broker, FILTERS, inbox.put))
        plant = programs.enter_context(contextlib.closing(Plant(programs.folder / "cold_room", broker.url)))
        yield Stage(programs, plant, inbox, programs.enter_context(Live(auto_refresh=False, transient=True)))


def show_the_device(stage: Stage, *options: str) -> None:
    plant = stage.plant
    stage.say(f"A broker listens on {plant.broker}. Starting the agent, with no config and no training:")
    stage.say("oddwatch run --serial cold_room --broker ... --topic 'sensors/#'", "bold")
    sources = ("--serial", plant.serial.path, "--broker", plant.broker, "--topic", "sensors/#")
    identity = ("--node", NODE, "--state", stage.programs.folder / "state")
    stage.programs.start("agent", installed("oddwatch"), "run", *sources, *identity, *options)
    stage.run_until(lambda: stage.status.online and plant.serial.is_open, "starting (the first start compiles)", 0)

    stage.say("Three simulated boards report, much faster than real time: one on a serial port, two over MQTT.")
    stage.run_for(1500, "learning what is normal", FAST)
    break_and_mend(stage, "cold_room", "door_open", "Someone leaves the cold room's door open.", "The door is shut.")


def break_and_mend(stage: Stage, sensor: str, fault: str, breaking: str, mending: str) -> None:
    simulation, earlier = stage.plant.boards[sensor].simulation, len(stage.alerts)

    def arrived(state: str) -> bool:
        return any(alert.sensor == sensor and alert.state == state for alert in stage.alerts[earlier:])

    stage.say(breaking, "bold")
    simulation.begin(fault)
    stage.run_until(lambda: arrived("raised"), "waiting for the alert", SLOW)
    stage.run_for(2 * SLOW, "the incident is open", SLOW)
    stage.say(mending, "bold")
    simulation.end(fault)
    stage.run_until(lambda: arrived("cleared"), "waiting for it to clear", 3 * SLOW)

"""What the demo shows, in order."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue

from rich.live import Live

from oddwatch.config.settings import BrokerConfig
from oddwatch.mqtt.link import Link, Message
from oddwatch.protocol.control import NEEDS
from oddwatch.updates.signing import create_key, public_key
from oddwatch_sim.broker import LOOPBACK, free_port
from oddwatch_sim.demo.plant import FAN, HERO, Plant
from oddwatch_sim.demo.programs import Programs
from oddwatch_sim.demo.stage import FILTERS, NODE, Stage
from oddwatch_sim.machines import DAY

SLOW, BRISK, FAST = 20, 100, 400  # readings a second


@contextlib.contextmanager
def set_stage() -> Iterator[Stage]:
    with tempfile.TemporaryDirectory(prefix="oddwatch-demo-") as folder, Programs(Path(folder)) as programs:
        port = free_port()
        broker = BrokerConfig(url=f"mqtt://{LOOPBACK}:{port}")
        programs.start_broker(port)
        inbox: SimpleQueue[Message] = SimpleQueue()
        programs.enter_context(Link(broker, FILTERS, inbox.put))
        plant = programs.enter_context(contextlib.closing(Plant(programs.folder / HERO, broker.url)))
        yield Stage(programs, plant, inbox, programs.enter_context(Live(auto_refresh=False, transient=True)))


def show_the_device(stage: Stage, *options: str) -> None:
    plant = stage.plant
    stage.say("A broker is up. The agent starts with no config and no training:")
    sources = "--serial", HERO, "--broker", plant.broker, "--topic", "sensors/#"
    stage.start("agent", "oddwatch", "run", *sources, "--node", NODE, "--state", "state", *options)
    stage.run_until(lambda: stage.status.online and plant.serial.is_open, "starting; the first start compiles", 0)

    stage.say("Three boards report, faster than real time: one on a serial port, two over MQTT.")
    stage.run_for(400, "learning what is normal", BRISK)
    stage.run_for(2500, "the cold room's first two days pass", FAST)
    break_and_mend(stage, "door_open", "Someone leaves the cold room's door open.", "The door is shut.")
    wear_a_bearing(stage)


def wear_a_bearing(stage: Stage) -> None:
    stage.say("A fan joins, which runs at two speeds.")
    fan = stage.plant.add_fan()
    stage.run_until(lambda: fan.simulation.elapsed > 16 * DAY, "its first weeks pass", FAST, FAN)
    stage.say("Its bearing begins to wear.", "bold")
    fan.simulation.begin("bearing_wear")

    def is_critical() -> bool:
        return any(alert.severity == "critical" for alert in stage.open_incidents(FAN))

    stage.run_until(is_critical, "days pass", 2 * BRISK, FAN)
    stage.say("The bearing is replaced.", "bold")
    fan.simulation.end("bearing_wear")
    stage.run_until(lambda: not stage.open_incidents(FAN), "waiting for it to clear", BRISK, FAN)
    stage.plant.remove_fan()


def show_the_whole_loop(stage: Stage) -> None:
    show_the_device(stage, "--trust", public_key(create_key(stage.programs.folder / "demo.key")))
    stage.run_for(500, "all is well again", FAST)

    stage.say("A workstation is switched on:", "bold")
    options = "--broker", stage.plant.broker, "--key", "demo.key", "--workspace", "workspace", "--every", "2s"
    stage.start("workstation", "oddwatch-export", "serve", *options)
    pushed = retrain(stage)

    stage.say("The cold room's thermostat ages, and over a day the room settles a little warmer.", "bold")
    stage.plant.boards[HERO].simulation.begin("drift", DAY, size=0.3)
    pushed |= retrain(stage)

    stage.run_for(400, "all is well", FAST)
    break_and_mend(stage, "compressor_failure", "The cold room's compressor fails.", "It is repaired.")
    if pushed:
        stage.say("That was the whole loop: the node asked, the workstation trained, and nobody copied a file.")


def retrain(stage: Stage) -> bool:
    """Whether the node got a new bundle."""
    old, earlier = stage.updates.bundle, len(stage.verdicts)
    stage.run_until(lambda: HERO in stage.updates.requests, "days pass", FAST)
    stage.say(f"The node asks to have {HERO} trained: {NEEDS[stage.updates.requests[HERO]]}.")
    stage.run_until(lambda: stage.verdicts[earlier:], "the workstation pulls, trains and compares", SLOW)
    if not stage.verdicts[earlier].startswith("Better"):
        stage.say("So nothing is pushed, and the node goes on as it is.")
        return False
    stage.run_until(lambda: stage.updates.bundle != old, "the workstation pushes", SLOW)
    stage.say(f"The node now runs the signed bundle {stage.updates.bundle}, with no restart.", "green")
    return True


def break_and_mend(stage: Stage, fault: str, breaking: str, mending: str) -> None:
    stage.run_until(lambda: not stage.open_incidents(HERO), "waiting for an earlier incident to clear", FAST)
    simulation = stage.plant.boards[HERO].simulation
    stage.say(breaking, "bold")
    simulation.begin(fault)
    stage.run_until(lambda: stage.open_incidents(HERO), "waiting for the alert", SLOW)
    stage.run_for(3 * SLOW, "the incident is open", SLOW)
    stage.say(mending, "bold")
    simulation.end(fault)
    stage.run_until(lambda: not stage.open_incidents(HERO), "waiting for it to clear", BRISK)

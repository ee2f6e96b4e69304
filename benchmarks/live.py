"""Measures the running agent from outside, beside its peers, and prints Markdown rows. It takes about ten minutes.

    python benchmarks/live.py [--folder DIR] [ROW...]

It needs Mosquitto. The peers need River, and the rows with all three detectors need the export extra to train them
or, on a device without it, a --bundle that a workstation wrote with --save-bundle.
"""

import argparse
import importlib.util
import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

from live_rig import ODDWATCH, Agent, Fleet, Process, mosquitto, packet, wait_for

from oddwatch.engine import Trained
from oddwatch.updates.bundle import pack, unpack
from oddwatch_sim.links import SerialLink

SENSORS = 100
WARM_UP = 300  # readings a sensor before anything is timed
FASTER = 100
HURRIED = f"""
import functools, time, paho.mqtt.client, serial
from oddwatch.cli import main
wall, monotonic = time.time(), time.monotonic
began = monotonic()
time.monotonic = functools.partial(lambda: began + {FASTER} * (monotonic() - began))
time.time = functools.partial(lambda: wall + time.monotonic() - began)
import oddwatch.mqtt.connect, oddwatch.sources.mqtt, oddwatch.common.worker
oddwatch.mqtt.connect.PATIENCE = oddwatch.sources.mqtt.FROZEN_AFTER = oddwatch.common.worker.HUNG_AFTER = 1e5
main()
"""


class LiveBenchmark:
    def __init__(self, folder, port, bundle):
        self.folder, self.port, self.bundle = folder, port, bundle
        self._numbers = itertools.count()

    def variants(self):
        return [("online detectors", False)] + [("all three detectors", True)] * bool(self.bundle)

    def agent(self, models=False, *arguments, sensors=SENSORS, **options):
        state = self.folder / f"node-{next(self._numbers)}"
        if models:
            trained, file = unpack(self.bundle.read_bytes()).trained, state.with_suffix(".bundle")
            file.write_bytes(pack({f"bench/{number}": trained["bench/0"] for number in range(sensors)}))
            subprocess.run([*ODDWATCH, "install", file, "--state", state], check=True, capture_output=True)
        return Agent(self.port, state, *arguments, **options)

    def warm(self, agent, sensors=SENSORS):
        fleet = Fleet(self.port, sensors)
        for _ in range(WARM_UP // 20):
            fleet.send(fleet.messages(20))
            time.sleep(sensors / 1000)
            agent.wait_until_scored(fleet.sent - 50_000)
        agent.wait_until_scored(fleet.sent)
        return fleet

    def flood(self, agent, sensors):
        """CPU seconds a message, over 200,000 of them, in bursts that the agent's backlog can hold."""
        fleet = self.warm(agent, sensors)
        sent, before = fleet.sent, agent.cpu()
        for _ in range(4):
            fleet.send(fleet.messages(50_000 // sensors))
            agent.wait_until_scored(fleet.sent)
        return (agent.cpu() - before) / (fleet.sent - sent)

    def peer(self, kind, seconds):
        """CPU seconds a message, and resident bytes."""
        command = [sys.executable, Path(__file__).with_name("live_peers.py"), kind, str(self.port)]
        with Process(command, stdout=subprocess.PIPE) as peer:
            peer.stdout.readline()
            fleet = Fleet(self.port, SENSORS)
            for messages in (fleet.messages(WARM_UP), fleet.messages(seconds)):
                before = peer.cpu()
                fleet.send(messages)
                for _ in range(len(messages) // 1000):
                    peer.stdout.readline()
            return (peer.cpu() - before) / len(messages), peer.resident()

    def throughput(self):
        job = f"{SENSORS} sensors x 8 channels of JSON, messages per CPU-second"
        glue, memory = self.peer("glue", 200) if importlib.util.find_spec("river") else (None, None)
        if glue:
            yield f"{job}: glue script", f"{1 / glue:,.0f} ({memory / 1e6:.0f} MB)"
        yield f"{job}: bare paho, scoring nothing", f"{1 / self.peer('paho', 1000)[0]:,.0f}"
        for name, models in self.variants():
            with self.agent(models) as agent:
                cost = self.flood(agent, SENSORS)
            yield f"{job}: {name}, history on", f"{1 / cost:,.0f}" + (f" ({glue / cost:.1f}x glue)" if glue else "")

    def scale(self):
        config = self.folder / "large.toml"
        config.write_text("max_channels = 8000")
        with self.agent(False, "-c", config) as agent:
            result = f"{1 / self.flood(agent, 10 * SENSORS):,.0f} ({agent.resident() / 1e6:.0f} MB)"
        yield "ten times the sensors, messages per CPU-second: online detectors", result

    def load(self):
        for name, models in self.variants():
            with self.agent(models) as agent:
                fleet = self.warm(agent)
                messages, before = fleet.messages(30), agent.cpu()
                fleet.pace(messages, SENSORS)
                yield f"the same sensors at 1 Hz each: {name}", f"{(agent.cpu() - before) / 30:.2%} of a core"
        with self.agent() as agent:
            time.sleep(5)
            before = agent.cpu()
            time.sleep(30)
            yield "idle, connected to the broker", f"{(agent.cpu() - before) / 30:.3%} of a core"

    def serial(self):
        board = SerialLink(self.folder / "tty")
        rows = Fleet(self.port, 1).readings(400_000).values.tolist()
        text = "".join(",".join(map(str, row)) + "\r\n" for row in rows).encode()
        with self.agent(False, "--serial", board.path) as agent:
            board.wait_for_reader()
            before = agent.cpu()
            board.send_noise(text)
            agent.wait_until_scored(len(rows))
            yield "serial, 8 values a line, lines per CPU-second", f"{len(rows) / (agent.cpu() - before):,.0f}"
        board.unplug()

    def latency(self):
        """One more sensor crosses a hard limit and returns, while the others report at 1 Hz."""
        config = self.folder / "limit.toml"
        names = Fleet(self.port, 1).channels
        config.write_text('[sensors."bench/tank"]\nsensitivity = 0.001\nchannels.level.max = 100\n')
        with self.agent(False, "-c", config) as agent:
            fleet, sent_at, chance = self.warm(agent), {}, random.Random(0)
            stamps = itertools.count(int(time.time()) - 86_400)

            def send_tank():
                is_open = sum(alert["sensor"] == "bench/tank" for _, alert in agent.alerts) % 2
                reading = {name: round(chance.gauss(20, 1), 2) for name in names}
                reading |= {"time": next(stamps), "level": 20 if is_open else 150}
                time.sleep(chance.uniform(0, 0.005))
                sent_at[reading["time"]] = time.monotonic()
                fleet.send([packet("bench/tank", reading)])

            fleet.pace(fleet.messages(60), SENSORS, send_tank)
        delays = [
            1000 * (came - sent_at[round(datetime.fromisoformat(alert["time"]).timestamp())])
            for came, alert in agent.alerts
            if alert["sensor"] == "bench/tank"
        ]
        p99 = statistics.quantiles(delays, n=100, method="inclusive")[98]
        result = f"p99 {p99:.0f} ms, median {statistics.median(delays):.0f} ms ({len(delays)} alerts)"
        yield "from the reading that decides an alert to the subscriber", result

    def memory(self):
        def resident(models, sensors):
            with self.agent(models, sensors=sensors) as agent:
                self.warm(agent, sensors)
                return agent.resident()

        few = {name: resident(models, 13) for name, models in self.variants()}
        yield from ((f"resident memory at 104 channels: {name}", f"{size / 1e6:.0f} MB") for name, size in few.items())
        further = (resident(False, 130) - few["online detectors"]) / (8 * 117)
        yield "resident memory for each further channel, up to 1040", f"{further / 1000:.0f} KB"

    def start(self):
        def seconds(*arguments):
            began = time.monotonic()
            subprocess.run([*ODDWATCH, *arguments], check=True, capture_output=True)
            return time.monotonic() - began

        state, starts = self.folder / "restarted", []
        with Agent(self.port, state) as agent:
            self.warm(agent, 13)
            status = statistics.median(seconds("status", "--state", state) for _ in range(9))
        for _ in range(5):
            with Agent(self.port, state) as agent:
                starts.append(agent.start_time)
        yield "start to ready, warm cache, 104 channels restored", f"{statistics.median(starts):.2f} s"
        yield "`--help`; `status`", f"{statistics.median(seconds('--help') for _ in range(9)):.2f} s; {status:.2f} s"

    def disk(self):
        """Three hours, and so one sweep of checkpoints, with the agent's clock and the sensors running faster."""
        hours, fleet = 3, Fleet(self.port, 20, channels=5)
        with self.agent(program=[sys.executable, "-c", HURRIED]) as agent:
            wait_for(lambda: agent.status)
            messages, before = fleet.messages(hours * 3600), agent.written()
            fleet.pace(messages, 20 * FASTER)
            agent.wait_until_scored(fleet.sent)
            written = agent.written() - before
        result = f"{written * 24 / hours / 1e6:.0f} MB a day ({len(agent.alerts)} alerts in {hours} h)"
        yield "written to disk, 100 channels at 1 Hz", result if written else "not counted here: use --folder"


def train(path, port):
    """The sensors are alike, so one training serves them all; each still runs models of its own."""
    from oddwatch_export.networks.fit import fit_models

    path.write_bytes(pack({"bench/0": Trained(models=fit_models(Fleet(port, 1).readings(5000)).models)}))
    return path


def main(arguments=None):
    rows = ["throughput", "scale", "load", "serial", "latency", "memory", "start", "disk"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"some of: {', '.join(rows)}")
    parser.add_argument("--folder", default=".", help="where the state goes: on the disk to be measured")
    parser.add_argument("--bundle", type=Path, help="use these models")
    parser.add_argument("--save-bundle", type=Path, help="keep the models that are trained")
    options = parser.parse_args(arguments)
    if unknown := set(options.rows) - set(rows):
        parser.error(f"there is no row {unknown.pop()}")
    with tempfile.TemporaryDirectory(prefix="bench-", dir=options.folder) as name, mosquitto(Path(name)) as port:
        folder, bundle = Path(name).absolute(), options.bundle
        if not bundle and importlib.util.find_spec("torch"):
            bundle = train(options.save_bundle or folder / "bundle", port)
        benchmark = LiveBenchmark(folder, port, bundle)
        with benchmark.agent():  # compiles the kernels
            pass
        for row in options.rows or rows:
            for measure, result in getattr(benchmark, row)():
                print(f"| {measure} | {result} |", flush=True)


if __name__ == "__main__":
    print("| measure | result |\n| --- | --- |")
    main()

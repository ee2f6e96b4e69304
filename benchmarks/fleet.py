"""Times a push and a pull as whole commands, serves a fleet from a Dask cluster, and prints Markdown rows.

    python benchmarks/fleet.py [--nodes N] [ROW...]

It needs Mosquitto, which runs with its defaults and a limit of 64 KB a message. The row `cluster` needs the export and
cluster extras, and takes several minutes.
"""

import argparse
import contextlib
import itertools
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from oddwatch.common.readings import Readings
from oddwatch.store import chunks
from oddwatch.store.store import Store
from oddwatch.updates.signing import create_key, public_key
from oddwatch_export.workspace.workspace import Workspace
from oddwatch_sim.simulation import simulate
from support import node
from support.broker import Broker
from support.cluster import dask_cluster
from support.fleet import PUMP, with_models
from support.light_node import LightNode
from support.processes import Agent, Process, run
from support.subscriber import Subscriber

RUNS = 5
MACHINES = ("pump", "cold_room", "motor")


class FleetBenchmark:
    def __init__(self, folder, stack, nodes):
        self.folder, self.stack, self.nodes = folder, stack, nodes
        self.numbers = itertools.count()
        self.key = create_key(folder / "key")
        self.broker = Broker(folder, "max_packet_size 64000")
        settings = self.broker.config_file
        settings.write_text(settings.read_text().replace("set_tcp_nodelay true\n", ""))
        self.started(self.broker)
        self.heard = stack.enter_context(contextlib.closing(Subscriber(self.broker, "oddwatch/+/status")))
        self.options = "--broker", self.broker.url, "--key", folder / "key"

    def started(self, process):
        self.stack.callback(process.kill)
        return process.start()

    def spawn(self, *words, **options):
        return self.started(Process(self.folder / f"{next(self.numbers)}.log", *words, **options))

    def agent(self, name):
        arguments = "--broker", self.broker.url, "--topic", f"{name}/#", "--trust", public_key(self.key)
        agent = self.started(Agent(self.folder / f"{name}.log", *arguments, node=name, state=self.folder / name))
        agent.wait_for_status(self.heard)
        return agent

    def timed(self, *words):
        workspace = self.folder / f"workspace-{next(self.numbers)}"
        began = time.monotonic()
        result = run("oddwatch-export", *words, *self.options, "--workspace", workspace)
        assert result.returncode == 0, result.stderr
        return time.monotonic() - began, Workspace(workspace)

    def push(self):
        sensors = [f"plant/{number}" for number in range(2 + 10**6 // len(with_models()))]
        (file := self.folder / "site.bundle").write_bytes(with_models(*sensors))
        agent = self.agent("plant")
        readings, _ = simulate("pump", 10_000)
        done, waits, seconds = threading.Event(), [], []

        def report():
            """Each sensor sends five readings a second. The loop answers `status` between batches."""
            for row in itertools.cycle(readings.values.tolist()):
                for sensor in (PUMP, *sensors):
                    self.heard.publish(sensor, dict(zip(readings.channels, row, strict=True)), qos=0, wait=False)
                for _ in range(4):
                    began = time.monotonic()
                    node.report(agent)
                    waits.append(time.monotonic() - began)
                    if done.wait(0.05):
                        return

        (reporter := threading.Thread(target=report, daemon=True)).start()
        node.wait_for_report(agent, lambda report: report["sensors"] > len(sensors))
        for _ in range(RUNS):
            seconds.append(self.timed("push", file, "--node", "plant")[0])
            assert "vae4as" in node.report(agent)["by_name"][sensors[-1]]["detectors"]
            self.timed("rollback", "--node", "plant")
        done.set()
        reporter.join()
        assert not node.report(agent)["dropped"]
        agent.stop()
        size = f"{file.stat().st_size / 1e6:.2f} MB bundle, {len(sensors) + 1} sensors"
        yield f"`push` of a {size}, until it is active", _spread(seconds)
        yield "longest that the working loop took to answer meanwhile", f"{max(waits) * 1000:.0f} ms"

    def pull(self):
        """Full-precision noise, which no compression helps."""
        values = np.random.default_rng(0).normal(size=(125_000, 8))
        history = Readings("noise", tuple("abcdefgh"), 1.7e9 + np.arange(len(values)), values)
        with contextlib.closing(Store(self.folder / "archive")) as store:
            for start in range(0, len(history), 60):  # as a node writes it: a chunk a minute
                for chunk in chunks.pack([history[start : start + 60]]):
                    store.append("history", chunk)
        agent, seconds = self.agent("archive"), []
        for _ in range(RUNS):
            took, workspace = self.timed("pull", "--node", "archive")
            assert np.array_equal(workspace.history("archive", "noise").values, values)
            seconds.append(took)
        agent.stop()
        yield f"`pull` of {values.size:,} values", _spread(seconds)

    def cluster(self):
        nodes = []
        for number in range(self.nodes):
            history, _ = simulate(MACHINES[number % len(MACHINES)], 2000, seed=number, period=60)
            light = LightNode(self.broker.url, f"n{number}", self.key, self.folder / f"n{number}", [history])
            nodes.append(self.stack.enter_context(light))
        scheduler, workers = dask_cluster(self.spawn, self.folder)
        options = "--workspace", self.folder / "fleet", "--scheduler", scheduler, "--watch", "2s", "--once"
        only = [word for each in nodes for word in ("--node", each.name)]
        began = time.monotonic()
        serve = self.spawn("oddwatch-export", "serve", *self.options, *options, *only)
        serve.wait_until(lambda: serve.output.count(" later readings ") >= self.nodes // 2, "half the verdicts", 3600)
        workers[0].kill()
        assert serve.wait(3600) == 0, serve.output
        seconds, judged = time.monotonic() - began, serve.output.count(" later readings ")
        passed, active = serve.output.count(": Better: "), sum(each.bundle is not None for each in nodes)
        yield (
            f"`serve` for {self.nodes} simulated nodes on two Dask workers, one killed halfway",
            f"{judged} trained and judged, {passed} passed the gate, {active} active, in {seconds:.0f} s",
        )


def _spread(seconds):
    return f"{statistics.median(seconds):.1f} s (median of {len(seconds)}; slowest {max(seconds):.1f} s)"


def main(arguments=None):
    rows = ["push", "pull", "cluster"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"some of: {', '.join(rows)}")
    parser.add_argument("--nodes", type=int, default=50, help="for the row `cluster`")
    options = parser.parse_args(arguments)
    if unknown := set(options.rows) - set(rows):
        parser.error(f"there is no row {unknown.pop()}")
    with tempfile.TemporaryDirectory(prefix="bench-") as folder, contextlib.ExitStack() as stack:
        benchmark = FleetBenchmark(Path(folder), stack, options.nodes)
        for row in options.rows or rows:
            for measure, result in getattr(benchmark, row)():
                print(f"| {measure} | {result} |", flush=True)


if __name__ == "__main__":
    print("| measure | result |\n| --- | --- |")
    main()

"""Bundles, keys and nodes for tests of updates. The models come from a stored bundle, so no test here needs torch."""

import functools
import io
import json
import random
import zipfile
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from oddwatch.engine import Trained, Tuning
from oddwatch.protocol.alerts import Alert, moment
from oddwatch.updates.bundle import LARGEST_UNPACKED, archive, pack, unpack
from oddwatch_sim.simulation import Simulation
from support.node import wait_for_report

STORED = Path(__file__).parents[1] / "stored"
PUMP = "plant/pump"


@functools.cache
def stored_pump(format=1):
    return unpack((STORED / f"pump-{format}.bundle").read_bytes()).trained[PUMP]


@functools.cache
def stored_cold_room():
    """It has both networks in today's form."""
    return unpack((STORED / "pump-2.bundle").read_bytes()).trained["plant/cold_room"]


def tuned(gain=1.0):
    """Different gains make different bundles, which have no models to test."""
    return pack({PUMP: Trained(Tuning(gains={"oesnn": gain}))})


@functools.cache
def with_models(*others):
    return pack(dict.fromkeys((PUMP, *others), stored_pump()))


def with_files(**files):
    """with_files(vae4as=graph) replaces a model."""
    models = stored_pump().models
    changed = models.files | {f"{name}.onnx": content for name, content in files.items()}
    return pack({PUMP: Trained(models=replace(models, files=changed))})


def jumpy():
    """Models that pass their self-test, and find everything odd."""
    models = stored_pump().models
    vae4as = structs.replace(models.spec.vae4as, peaks=[peak / 1000 for peak in models.spec.vae4as.peaks])
    return Trained(models=replace(models, spec=structs.replace(models.spec, vae4as=vae4as)))


class Pump:
    """A simulated pump that reports on MQTT, with its own times, as fast as the agent takes it."""

    def __init__(self, client, agent, **options):
        self.client, self.agent = client, agent
        self.simulation = Simulation("pump", sensor=PUMP, **options)

    def play(self, count):
        for start in range(0, count, 500):
            readings = self.simulation.record(min(500, count - start))
            before = self.readings()
            for time, row in zip(readings.times.tolist(), readings.values.tolist(), strict=True):
                body = json.dumps({"time": time, **dict(zip(readings.channels, row, strict=True))})
                self.client.publish(PUMP, body, qos=0, wait=False)
            self.agent.wait_until(lambda: self.readings() >= before + len(readings), "the readings")  # noqa: B023

    def readings(self):
        return wait_for_report(self.agent)["by_name"].get(PUMP, {"readings": 0})["readings"]


def members(content):
    with zipfile.ZipFile(io.BytesIO(content)) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist()}


@functools.cache
def expanding():
    return archive(members(tuned()) | {"0/zeros": bytes(LARGEST_UNPACKED + 1)})


def naming_a_file(name):
    """A bundle whose first model has its largest weights in a file of this name, and what that file would hold."""
    import onnx

    model = onnx.load_from_string(stored_pump().models.files["vae4as.onnx"])
    weights = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    content = weights.raw_data
    onnx.external_data_helper.set_external_data(weights, name)
    weights.ClearField("raw_data")
    return with_files(vae4as=model.SerializeToString()), content


def alert(id, state="raised", time=0.0, since=0.0, **fields):
    usual = {"node": "pi", "sensor": "pump", "channels": ("flow",), "kind": "anomaly", "severity": "warning"}
    usual |= {"message": "It is odd.", "value": None, "expected": None, "evidence": {}}
    return Alert(id=id, state=state, time=moment(time), since=moment(since), **usual | fields)


def bulky(size):
    """A bundle that no compression makes smaller than this."""
    models = stored_pump().models
    padded = replace(models, files=models.files | {"padding": random.Random(0).randbytes(size)})
    return pack({PUMP: Trained(models=padded)})

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.detectors.runtime import Graph

BUNDLE = Path(__file__).parents[2] / "stored" / "pump-1.bundle"
WHOLE_AGENT = """
import importlib, os, pkgutil, sys
from pathlib import Path

def note_telemetry(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print("telemetry off:", os.environ["ORT_DISABLE_TELEMETRY"])

sys.addaudithook(note_telemetry)
import oddwatch
for module in pkgutil.walk_packages(oddwatch.__path__, "oddwatch."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
print("all imported")
from oddwatch.updates.bundle import read_bundle
read_bundle(Path(sys.argv[1]))
print(sorted({"torch", "onnx", "oddwatch_export", "oddwatch_sim"} & set(sys.modules)))
"""


@pytest.fixture
def adder():
    """A graph that adds its weight to its input."""
    onnx = pytest.importorskip("onnx")
    helper = onnx.helper
    x, y = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1])] for name in "xy")
    weight = onnx.numpy_helper.from_array(np.ones(1, np.float32), "w")
    graph = helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "adder", x, y, [weight])
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])


def test_the_agent_runs_models_without_torch_and_turns_telemetry_off_before_the_runtime_loads():
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    output = subprocess.check_output([sys.executable, "-c", WHOLE_AGENT, BUNDLE], env=environment, text=True)
    assert output.splitlines() == ["all imported", "telemetry off: 1", "[]"]


def test_a_graph_starts_no_thread(adder):
    Graph("first", adder.SerializeToString())
    before = {thread.id for thread in psutil.Process().threads()}
    graph = Graph("adder", adder.SerializeToString())
    assert graph(np.ones(1, np.float32))[0] == 2
    assert {thread.id for thread in psutil.Process().threads()} <= before


@pytest.mark.parametrize("location", ["private", "../{folder.name}/private", "{folder}/private"])
def test_a_graph_cannot_read_a_file(adder, tmp_path, monkeypatch, location):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private").write_bytes(b"1234")
    weight = adder.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = weight.EXTERNAL
    weight.external_data.add(key="location", value=location.format(folder=tmp_path))
    with pytest.raises(OddwatchError, match="adder cannot be loaded"):
        Graph("adder", adder.SerializeToString())


def test_a_damaged_graph_and_a_wrong_input_are_clear_errors(adder):
    with pytest.raises(OddwatchError, match="adder cannot be loaded"):
        Graph("adder", adder.SerializeToString()[:-9])
    with pytest.raises(OddwatchError, match="adder failed to run"):
        Graph("adder", adder.SerializeToString())(np.ones(2, np.float32))

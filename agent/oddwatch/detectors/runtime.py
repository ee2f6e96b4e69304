"""ONNX Runtime, loaded so that it is quiet, sends nothing and reads nothing but the graph it is given."""

import tempfile
import weakref
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from oddwatch.common.errors import OddwatchError

Singles = NDArray[np.float32]


class _Session:
    def __init__(self, content: bytes) -> None:
        # Only a node with models pays for the import. The package has turned telemetry off by now.
        import onnxruntime  # type: ignore[import-untyped]

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = False  # an arena would keep its largest batch for good
        options.enable_mem_pattern = False  # it would keep a plan for every batch size
        options.log_severity_level = 4  # failures arrive as exceptions
        # A graph may name files as external data. In an empty folder it finds none.
        with tempfile.TemporaryDirectory() as empty:
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", empty)
            session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self.run, self.input = session.run, session.get_inputs()[0]
        self.outputs = [output.name for output in session.get_outputs()]


# A session takes half a megabyte, so sensors whose graphs differ only in their weights share one.
_sessions: weakref.WeakValueDictionary[bytes, _Session] = weakref.WeakValueDictionary()


class Graph:
    """An ONNX graph. Its first input is a batch, and any others are weights."""

    def __init__(self, name: str, content: bytes, weights: Mapping[str, Singles] = {}) -> None:
        try:
            self._session = _sessions[content] = _sessions.get(content) or _Session(content)
        except Exception as error:  # its exceptions share no narrower base
            raise OddwatchError(f"The model {name} cannot be loaded ({error}). Train the bundle again.") from error
        self._name, self._weights, self._input = name, weights, self._session.input.name
        self.rank = len(self._session.input.shape)

    def __call__(self, batch: Singles) -> list[Singles]:
        try:
            outputs: list[Singles] = self._session.run(self._session.outputs, {**self._weights, self._input: batch})
        except Exception as error:
            raise OddwatchError(f"The model {self._name} failed to run ({error}). Train the bundle again.") from error
        return outputs

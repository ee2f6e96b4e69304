"""torch networks to ONNX graphs, and their weights back."""

import functools
import logging
import warnings

import msgspec
import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from oddwatch.detectors.models import Sample
from oddwatch.detectors.steps import LIMIT

_templates: dict[str, onnx.ModelProto] = {}


class _WeightsAsInputs(nn.Module):
    """Keeps the exporter from folding the weights into the graph, so that one export serves every sensor."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self._names = list(_weights(network))
        self._call = functools.partial(torch.func.functional_call, network)  # a module attribute would be exported

    def forward(self, batch: Tensor, weights: list[Tensor]) -> object:
        return self._call(dict(zip(self._names, weights, strict=True)), (batch,))


def export(name: str, network: nn.Module, examples: Tensor, outputs: list[str]) -> dict[str, bytes]:
    """The graph, and a sample of inputs (the examples, flat ones and extreme ones) with torch's outputs."""
    network.eval()
    weights = _weights(network)
    architecture = f"{network!r} {examples.shape[1:]}"
    if architecture not in _templates:  # exporting takes longer than training
        _templates[architecture] = _template(network, examples, outputs)
    model = onnx.ModelProto()
    model.CopyFrom(_templates[architecture])
    del model.graph.input[1:]
    model.graph.initializer.extend(numpy_helper.from_array(weight.numpy(), key) for key, weight in weights.items())

    flat = torch.ones_like(examples[:1])
    batch = torch.cat([examples, 0 * flat, LIMIT * flat, -LIMIT * flat, (1e3 * examples[:1]).clamp(-LIMIT, LIMIT)])
    with torch.no_grad():
        expected = network(batch)
    expected = expected if isinstance(expected, tuple) else (expected,)
    sample = Sample(tuple(batch.shape), _packed(batch), [_packed(output) for output in expected])
    return {f"{name}.onnx": model.SerializeToString(), f"{name}.sample": msgspec.msgpack.encode(sample)}


def load_weights(network: nn.Module, graph: bytes) -> bool:
    """Take the weights of an exported graph, if it has this architecture."""
    stored = {entry.name: entry for entry in onnx.load_from_string(graph).graph.initializer}
    weights = _weights(network)
    if any(key not in stored or tuple(stored[key].dims) != weight.shape for key, weight in weights.items()):
        return False
    for key, weight in weights.items():
        weight.copy_(torch.from_numpy(np.frombuffer(stored[key].raw_data, "<f4").copy()).view_as(weight))
    return True


def _weights(network: nn.Module) -> dict[str, Tensor]:
    return {key: weight for key, weight in network.state_dict().items() if weight.is_floating_point()}


def _template(network: nn.Module, examples: Tensor, outputs: list[str]) -> onnx.ModelProto:
    weights = _weights(network)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the optional packages that it lacks
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _WeightsAsInputs(network).eval(),
            (examples, list(weights.values())),
            input_names=["input", *weights],
            output_names=outputs,
            dynamic_shapes=({0: "batch"}, [None] * len(weights)),
            external_data=False,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    # The metadata holds stack traces, with this machine's paths.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]  # type: ignore[attr-defined]
    return model


def _packed(tensor: Tensor) -> bytes:
    return tensor.numpy().astype("<f4").tobytes()

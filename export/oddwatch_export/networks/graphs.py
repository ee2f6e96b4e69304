"""The networks as a bundle holds them: one ONNX graph for all sensors, and each sensor's weights as its inputs.

Exporting takes longer than training, so the graphs are kept beside this file. Run it after changing a network.
"""

import functools
from pathlib import Path

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from oddwatch.detectors.models import Sample, Weight
from oddwatch.detectors.runtime import Singles
from oddwatch.detectors.steps import LIMIT, WINDOW
from oddwatch_export.networks.cheb_ma import ChebMa
from oddwatch_export.networks.vae4as import Vae

HERE = Path(__file__).parent


def files(name: str, network: nn.Module, examples: Singles) -> dict[str, bytes]:
    """The graph, the weights, and a sample: an example, a flat input and an extreme one, with torch's outputs."""
    example = torch.from_numpy(examples[len(examples) // 2])
    batch = torch.stack([example, 0 * example, (1e3 * example).clamp(-LIMIT, LIMIT)])
    with torch.no_grad():
        expected = network(batch)
    outputs = expected if isinstance(expected, tuple) else (expected,)
    sample = Sample(tuple(batch.shape), _packed(batch), [_packed(output) for output in outputs])
    weights = {key: Weight(tuple(one.shape), _packed(one)) for key, one in network.state_dict().items()}
    return {
        f"{name}.onnx": (HERE / f"{name}.onnx").read_bytes(),
        f"{name}.weights": msgspec.msgpack.encode(weights),
        f"{name}.sample": msgspec.msgpack.encode(sample),
    }


def _packed(tensor: Tensor) -> bytes:
    return tensor.numpy().astype("<f4").tobytes()


class _WeightsAsInputs(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self._names = list(network.state_dict())
        self._call = functools.partial(torch.func.functional_call, network)  # a module attribute would be exported

    def forward(self, batch: Tensor, weights: list[Tensor]) -> object:
        return self._call(dict(zip(self._names, weights, strict=True)), (batch,))


def export(kind: type[Vae | ChebMa], outputs: list[str]) -> bytes:
    """A graph for any number of channels. The axes that differ between two networks are those that depend on it."""
    network, wider = kind(7).state_dict(), kind(9).state_dict()
    free = torch.export.Dim.DYNAMIC
    differ = [np.not_equal(one.shape, wider[key].shape) for key, one in network.items()]
    axes = [dict.fromkeys(np.flatnonzero(which).tolist(), free) for which in differ]
    batch = torch.zeros(5, len(network["encoder"])) if kind is Vae else torch.zeros(5, 7, WINDOW)
    program = torch.onnx.export(
        _WeightsAsInputs(kind(7)).eval(),
        (batch, list(network.values())),
        input_names=["input", *network],
        output_names=outputs,
        dynamic_shapes=({0: free, 1: free}, axes),
        opset_version=18,
        external_data=False,
    )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The metadata holds stack traces, with this machine's paths.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]  # type: ignore[attr-defined]
    content: bytes = model.SerializeToString()
    return content


if __name__ == "__main__":
    (HERE / "vae4as.onnx").write_bytes(export(Vae, ["loss", "latent", "errors"]))
    (HERE / "cheb_ma.onnx").write_bytes(export(ChebMa, ["errors"]))

"""What the networks' hidden layers share: seeding, the history that they may learn from, and gradient descent."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from oddwatch.detectors.runtime import Singles

ITERATIONS = 300
LEARNING_RATE = 0.01

_torch_in_use = threading.Lock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """torch's generator and thread count are global. One thread is the fastest for networks this small."""
    with _torch_in_use, torch.random.fork_rng(devices=[]):
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        yield


def held_out(steps: int) -> NDArray[np.bool_]:
    """Three tenths, which no hidden layer learns from."""
    return np.isin(np.arange(steps) * 10 // steps, (2, 6, 9))


def weight(*shape: int) -> nn.Parameter:
    """Its last two axes are a layer's inputs and outputs."""
    return nn.Parameter(torch.randn(shape) * (2 / shape[-2]) ** 0.5)


def zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))


def go_on_from(network: nn.Module, weights: Mapping[str, Singles]) -> None:
    """Take earlier weights, if they are of this very shape."""
    shapes = {key: one.shape for key, one in network.state_dict().items()}
    if shapes == {key: one.shape for key, one in weights.items()}:
        network.load_state_dict({key: torch.tensor(one) for key, one in weights.items()})


def descend(network: nn.Module, examples: Singles, batch: int, loss: Callable[[Tensor], Tensor]) -> list[float]:
    """Gives the loss at each iteration."""
    learned, curve = torch.from_numpy(examples[~held_out(len(examples))]), []
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    for done in range(ITERATIONS):
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(1, 2 * (1 - done / ITERATIONS))
        optimiser.zero_grad()
        (value := loss(learned[torch.randint(len(learned), (batch,))])).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        curve.append(value.item())
    return curve

"""Cheb-MA for a sensor: a Chebyshev graph convolution over its channels foretells the end of each one's window.

The nodes are the channels, and an edge weighs as much as two of them move together.
"""

import numpy as np
import torch
from torch import Tensor, nn

from oddwatch.common.readings import Floats
from oddwatch.detectors.runtime import Singles
from oddwatch.detectors.steps import WINDOW
from oddwatch_export.networks import readout
from oddwatch_export.networks.descent import descend, weight, zeros

AHEAD = 6  # steps that are foretold
PAST = WINDOW - AHEAD
HIDDEN = 64
FEATURES = 2 * PAST + HIDDEN
BATCH = 512  # windows of one channel


class ChebMa(nn.Module):
    laplacian: Tensor
    gains: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("laplacian", torch.zeros(channels, channels))
        self.register_buffer("gains", torch.ones(channels, 1))  # bring each channel's movements to one size
        self.convolution, self.node_bias = weight(2 * PAST, HIDDEN), nn.Parameter(torch.randn(channels, HIDDEN) / 2)
        self.forecaster, self.bias = zeros(channels, FEATURES, AHEAD), zeros(channels, 1, AHEAD)

    def read(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The features of windows [step, channel, WINDOW], and what they are to foretell, both by channel first."""
        moves = (windows - windows[..., :PAST].mean(2, keepdim=True)) * self.gains
        past = moves[..., :PAST]
        terms = torch.cat([past, self.laplacian @ past], 2)  # Eq. 15 with K = 2
        hidden = (terms @ self.convolution + self.node_bias).relu()
        return torch.cat([terms, hidden], 2).transpose(0, 1), moves[..., PAST:].transpose(0, 1)

    def forward(self, windows: Tensor) -> Tensor:
        """The mean error of each forecast: [step, channel, 1]."""
        features, ahead = self.read(windows)
        return (ahead - features @ self.forecaster - self.bias).abs().mean(2, keepdim=True).transpose(0, 1)


def connect(network: ChebMa, windows: Singles) -> None:
    """Set the graph. It is Eq. 12 with lambda_max at its bound of 2, on correlations that keep their signs."""
    moves = windows - windows[..., :PAST].mean(2, keepdims=True)
    sizes = np.sqrt(np.square(moves).mean((0, 2))) + 1e-3
    unit = moves[..., PAST] / (np.linalg.norm(moves[..., PAST], axis=0) + 1e-9)
    adjacency = (unit.T @ unit) ** 3 * (1 - np.eye(len(sizes)))  # cubed, so that weak ties drop out
    root_degree = np.sqrt(abs(adjacency).sum(1) + 0.01)
    network.laplacian[:] = torch.from_numpy(-adjacency / np.outer(root_degree, root_degree))
    network.gains[:, 0] = torch.from_numpy(1 / sizes)


def train(network: ChebMa, windows: Singles) -> list[float]:
    return descend(network, windows, max(BATCH // max(windows.shape[1], 4), 16), lambda batch: network(batch).mean())


@torch.no_grad()
def solve(network: ChebMa, windows: Singles, folds: int = readout.FOLDS) -> tuple[Floats, Floats]:
    """Solve the forecaster. Gives its held-out errors [step, channel], and each channel's as a share of the error of
    the better of two plain forecasts: the last step, and the mean."""
    errors, plain = [], []
    for channel, (features, ahead) in enumerate(zip(*network.read(torch.from_numpy(windows)), strict=True)):
        known, targets = np.column_stack([features.numpy(), np.ones(len(windows))]), ahead.numpy().astype(float)
        solved = readout.solve(known, targets, folds)
        weights = torch.from_numpy(solved.weights)
        network.forecaster[channel], network.bias[channel] = weights[:-1], weights[-1]
        errors.append(abs(solved.errors).mean(1))
        plain.append(min(abs(targets).mean(), abs(targets - known[:, [PAST - 1]]).mean()))
    return np.column_stack(errors), (np.mean(errors, 1) + 1e-6) / (np.array(plain) + 1e-6)

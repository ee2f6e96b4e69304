"""VAE4AS for a sensor: a variational autoencoder with a linear path, which places each channel given all the others.

Each channel in turn is hidden from the encoder and restored by the decoder. So the network cannot copy an odd channel,
and the latent vector has to hold the state that the machine runs in.
"""

import numpy as np
import torch
from torch import Tensor, nn

from oddwatch.common.readings import Floats
from oddwatch.detectors.runtime import Singles
from oddwatch.detectors.vae4as import CLOCK, FEATURES
from oddwatch_export.networks import readout
from oddwatch_export.networks.descent import descend, held_out, weight, zeros

HIDDEN, LATENT = 24, 4
BETA = 0.003  # weight of the KL term; the higher, the more latent dimensions collapse and carry nothing
BATCH = 64
WORTH = 0.8  # a richer path must cut the held-out error to this share of a plainer one's


class Vae(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        size = channels * FEATURES + CLOCK
        self.encoder, self.hiding = weight(size, HIDDEN), zeros(channels, 1, HIDDEN)
        self.mean, self.log_variance = weight(HIDDEN, LATENT), zeros(HIDDEN, LATENT)
        self.decoder, self.decoder_bias = weight(LATENT, HIDDEN), zeros(HIDDEN)
        # An error is the sum of these three. The linear path includes the channel's own level.
        self.linear, self.restoring, self.bias = zeros(size, channels), zeros(channels, HIDDEN, 1), zeros(channels)

    def encode(self, vectors: Tensor) -> Tensor:
        """The encoder's hidden layer, with each channel left out in turn: [channel, step, unit]."""
        own = vectors[:, :-CLOCK].reshape(vectors.shape[0], -1, FEATURES).transpose(0, 1)
        own_part = own @ self.encoder[:-CLOCK].reshape(-1, FEATURES, HIDDEN)
        return (vectors @ self.encoder + self.hiding - own_part).relu()

    def decode(self, latents: Tensor) -> Tensor:
        return (latents @ self.decoder + self.decoder_bias).relu()

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The loss, the latent vector and each channel's error. The mean is decoded, so nothing is random."""
        latents = self.encode(vectors) @ self.mean
        errors = vectors @ self.linear + (self.decode(latents) @ self.restoring).squeeze(2).T + self.bias
        return (errors * errors).sum(1), latents.mean(0), errors


def train(network: Vae, vectors: Singles) -> list[float]:
    """Train the encoder and decoder. A squared error would spend them on the moments at which the machine switches."""

    def loss(batch: Tensor) -> Tensor:
        hidden = network.encode(batch)
        mean, log_variance = hidden @ network.mean, (hidden @ network.log_variance - 6).clamp(-12, 4)
        decoded = network.decode(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        errors = batch[:, :-CLOCK:FEATURES] + (decoded @ network.restoring).squeeze(2).T + network.bias
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(2) / 2  # Eq. 3
        return errors.abs().mean() + BETA * divergence.mean()

    return descend(network, vectors, BATCH, loss)


def linear_errors(vectors: Singles, with_clock: bool = False) -> Floats:
    """Held-out errors [step, channel] of each channel given the others' levels, with no network."""
    levels = vectors[:, :-CLOCK:FEATURES]
    known = np.column_stack([levels, vectors[:, -CLOCK:] * with_clock, np.ones(len(vectors))])
    return np.hstack([readout.solve(np.delete(known, at, 1), known[:, [at]]).errors for at in range(levels.shape[1])])


def needs_clock(vectors: Singles) -> bool:
    """Whether the time of day says much of some channel that the other channels do not."""
    return bool((abs(linear_errors(vectors, True)).mean(0) < WORTH * abs(linear_errors(vectors)).mean(0)).any())


@torch.no_grad()
def solve(network: Vae, vectors: Singles) -> Floats:
    """Give each channel the plainest path that serves it, and return the held-out errors [step, channel]."""
    size, unseen, errors = vectors.shape[1], held_out(len(vectors)), []
    decoded = network.decode(network.encode(torch.from_numpy(vectors)) @ network.mean).numpy()
    for channel, hidden in enumerate(decoded):
        features = np.column_stack([vectors, hidden, np.ones(len(vectors))])
        place = np.arange(features.shape[1])
        others = place // FEATURES != channel
        levels = (place % FEATURES == 0) & (place < size - CLOCK) | (place == place[-1])
        target = vectors[:, [channel * FEATURES]].astype(float)
        least = np.inf
        for path in (levels, levels | (place < size), place >= 0):
            tried = readout.solve(features[:, path & others], target)
            if (error := abs(tried.errors[unseen]).mean()) < WORTH * least:
                least, best, weights = error, tried, np.zeros(len(place))
                weights[path & others] = -tried.weights[:, 0]
        weights[channel * FEATURES] = 1
        network.linear[:, channel] = torch.from_numpy(weights[:size])
        network.restoring[channel, :, 0], network.bias[channel] = torch.from_numpy(weights[size:-1]), weights[-1]
        errors.append(best.errors)
    return np.hstack(errors)

"""VAE4AS's variational autoencoder as the paper has it, and its training."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from oddwatch.detectors.steps import LIMIT

BETA = 0.02  # weight of the KL term, which alone stops the network from copying its input


@dataclass(frozen=True)
class Recipe:
    iterations: int = 200
    batch: int = 64
    learning_rate: float = 0.01


class Vae(nn.Module):
    """Takes vectors of standardised features."""

    lowest: Tensor
    highest: Tensor

    def __init__(self, size: int, latent: int) -> None:
        super().__init__()
        self.size, hidden = size, min(max(32, 2 * size), 128)
        self.encoder = _layers(size, hidden, 2 * latent)
        # A posterior that starts wide drowns the small dimensions in noise, and they never recover.
        nn.init.constant_(self.encoder.get_parameter("4.bias")[latent:], -6)
        self.decoder = _layers(latent, hidden, self.size)
        self.register_buffer("lowest", torch.full((self.size,), -LIMIT))
        self.register_buffer("highest", torch.full((self.size,), LIMIT))

    def encode(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.encoder(vectors).chunk(2, dim=1)
        return mean, log_variance.clamp(-12, 4)

    def residuals(self, vectors: Tensor, latent: Tensor) -> Tensor:
        decoded: Tensor = self.decoder(latent)
        if not self.training:  # replaces the paper's sigmoid, so that unseen levels are not reproduced
            decoded = decoded.maximum(self.lowest).minimum(self.highest)
        return vectors - decoded

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """The loss (Eq. 4) and the latent vector. The mean is decoded, so nothing is random."""
        mean, log_variance = self.encode(vectors)
        return self.residuals(vectors, mean).square().sum(1) + BETA * _divergence(mean, log_variance), mean


def train(network: Vae, vectors: Tensor, recipe: Recipe) -> None:
    """Go on from the present weights."""
    optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate, fused=True)
    network.train()
    for done, given in enumerate(vectors.chunk(recipe.iterations)):
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * min(1, 2 * (1 - done / recipe.iterations))
        mean, log_variance = network.encode(given)
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        squares = network.residuals(given, latent).square().sum(1)
        loss = (squares + BETA * _divergence(mean, log_variance)).mean()
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
    network.lowest, network.highest = vectors.aminmax(dim=0)
    network.eval()


def _divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Eq. 3."""
    return (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2


def _layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    first, second = nn.Linear(inputs, hidden), nn.Linear(hidden, hidden)
    for layer in (first, second):
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(first, nn.LeakyReLU(), second, nn.LeakyReLU(), nn.Linear(hidden, outputs))

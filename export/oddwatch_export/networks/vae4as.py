"""VAE4AS's variational autoencoder and its training."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from oddwatch.detectors.steps import LIMIT

BETA = 0.003  # weight of the KL term; the higher, the more latent dimensions collapse and carry nothing


@dataclass(frozen=True)
class Recipe:
    iterations: int = 800
    batch: int = 128
    learning_rate: float = 0.01


class Vae(nn.Module):
    """Takes vectors of standardised features, channel by channel, then `context` values that it need not restore."""

    tolerance: Tensor
    lowest: Tensor
    highest: Tensor

    def __init__(self, channels: int, features: int, latent: int, context: int = 0, beta: float = BETA) -> None:
        super().__init__()
        self.beta = beta
        self.shape = (channels, features)
        self.size = channels * features
        hidden = min(max(32, 2 * self.size), 128)
        self.encoder = _layers(self.size + context, hidden, 2 * latent)
        # A posterior that starts wide drowns the small dimensions in noise, and they never recover.
        nn.init.constant_(self.encoder.get_parameter("4.bias")[latent:], -6)
        self.decoder = _layers(latent, hidden, self.size)
        self.register_buffer("tolerance", torch.ones(self.shape))  # the residual that counts as an error of 1
        self.register_buffer("lowest", torch.full((self.size,), -LIMIT))
        self.register_buffer("highest", torch.full((self.size,), LIMIT))

    def encode(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.encoder(vectors).chunk(2, dim=1)
        return mean, log_variance.clamp(-12, 4)

    def residuals(self, vectors: Tensor, latent: Tensor) -> Tensor:
        decoded: Tensor = self.decoder(latent)
        if not self.training:  # replaces the paper's sigmoid, so that unseen levels are not reproduced
            decoded = decoded.maximum(self.lowest).minimum(self.highest)
        return torch.unflatten(vectors[:, : self.size] - decoded, 1, self.shape)

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The loss (Eq. 4), the latent vector and each channel's error. The mean is decoded, so nothing is random."""
        mean, log_variance = self.encode(vectors)
        residuals = self.residuals(vectors, mean)
        loss = residuals.square().sum((1, 2)) + self.beta * _divergence(mean, log_variance)
        return loss, mean, (residuals.abs() / self.tolerance).amax(2)


def train(network: Vae, shown: Tensor, clean: Tensor, recipe: Recipe) -> list[float]:
    """Go on from the present weights, learning to give `clean` for `shown`. Returns each iteration's loss."""
    optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate, fused=True)
    network.train()
    curve = []
    for done, (target, given) in enumerate(
        zip(clean.chunk(recipe.iterations), shown.chunk(recipe.iterations), strict=True)
    ):
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * min(1, 2 * (1 - done / recipe.iterations))
        mean, log_variance = network.encode(given)
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        squares = network.residuals(target, latent).square().sum((1, 2))
        loss = (squares + network.beta * _divergence(mean, log_variance)).mean()
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        curve.append(loss.item())
    network.lowest, network.highest = clean[:, : network.size].aminmax(dim=0)
    network.eval()
    return curve


def threshold(losses: Tensor) -> float:
    """Eq. 5."""
    return float(losses.mean() + 2 * losses.std())


def _divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Eq. 3."""
    return (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2


def _layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    first, second = nn.Linear(inputs, hidden), nn.Linear(hidden, hidden)
    for layer in (first, second):
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(first, nn.LeakyReLU(), second, nn.LeakyReLU(), nn.Linear(hidden, outputs))

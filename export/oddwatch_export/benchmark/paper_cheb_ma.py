"""Cheb-MA as the paper has it: graph convolutions that forecast, and an adversarial pair on their features."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, l1_loss, smooth_l1_loss

from oddwatch.detectors.steps import WINDOW

NODES = 10
FRAME = WINDOW - NODES  # steps in one node
FEATURES = NODES * FRAME // 2
FORECAST, GENERATOR, DISCRIMINATOR = range(3)  # the columns of its output
FLAT = 1e-3  # added to each frame's sum of squares: a flat frame correlates with nothing


@dataclass(frozen=True)
class Recipe:
    iterations: int = 300
    batch: int = 64
    learning_rate: float = 0.01
    order: int = 2  # K: Chebyshev terms; 1 ignores the graph
    alpha: float = 0.9  # the discriminator's target for real windows
    adversarial: float = 0.02  # weight of fooling the discriminator, beside reconstruction; 0 leaves it out


def laplacian(frames: Tensor) -> Tensor:
    """Eq. 12 for the frames' correlation graph, with L normalised and lambda_max at its bound of 2."""
    centred = frames - frames.mean(2, keepdim=True)
    unit = centred / ((centred * centred).sum(2, keepdim=True) + FLAT).sqrt()
    adjacency = (unit @ unit.mT).abs().sigmoid()
    root_degree = adjacency.sum(2, keepdim=True).sqrt()
    return -adjacency / (root_degree @ root_degree.mT)


class ChebyshevLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int, order: int) -> None:
        super().__init__()
        self.order = order
        self.weights = nn.Linear(order * inputs, outputs)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, nodes: Tensor, graph: Tensor) -> Tensor:
        terms = [nodes]
        for k in range(1, self.order):  # Eq. 15
            terms.append(graph @ nodes if k == 1 else 2 * graph @ terms[-1] - terms[-2])
        mixed = self.weights(torch.cat(terms, 2).flatten(0, 1))
        return torch.unflatten(self.norm(mixed.relu()), 0, (-1, NODES))


class ChebMa(nn.Module):
    """Takes scaled windows [batch, WINDOW]: all but the last step form the nodes, and the last is forecast."""

    def __init__(self, order: int = Recipe.order) -> None:
        super().__init__()
        self.layers = nn.ModuleList(ChebyshevLayer(FRAME, size, order) for size in (FRAME, FRAME, FRAME // 2))
        self.forecaster = nn.Linear(FEATURES, 1)
        # Table 4. Paddings of 2, 1 and 1 with kernels of 4 give 19, 20 and 21 steps; the last is dropped.
        self.generator = nn.Sequential(
            nn.Linear(FEATURES, FRAME),
            nn.LeakyReLU(0.1),
            nn.Unflatten(1, (1, FRAME)),
            nn.ConvTranspose1d(1, 8, 4, padding=1),
            nn.LeakyReLU(0.1),
            nn.ConvTranspose1d(8, 8, 4, padding=2),
            nn.LeakyReLU(0.1),
            nn.ConvTranspose1d(8, 1, 4, padding=1),
            nn.Flatten(),
        )
        # Table 5, with the strides that its output sizes imply.
        self.discriminator = nn.Sequential(
            nn.Unflatten(1, (1, FRAME)),
            *_judging(nn.Conv1d(1, 4, 4, padding=2)),
            *_judging(nn.Conv1d(4, 4, 4, stride=2, padding=1)),
            *_judging(nn.Conv1d(4, 4, 4, stride=2, padding=1)),
            nn.Flatten(),
            nn.Linear(FRAME, 1),
        )

    def imagine(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The forecast of the last step, and the generator's version of the frame that ends with it."""
        nodes = windows[:, torch.arange(NODES)[:, None] + torch.arange(FRAME)]
        graph = laplacian(nodes)
        for layer in self.layers:
            nodes = layer(nodes, graph)
        features = nodes.flatten(1)
        return self.forecaster(features)[:, 0], self.generator(features)[:, :FRAME]

    def forward(self, windows: Tensor) -> Tensor:
        """[batch, 3]: the forecast's error, the generator's error, and the discriminator's doubt of the window."""
        forecast, generated = self.imagine(windows)
        real = windows[:, -FRAME:]
        doubt = (-self.discriminator(real)[:, 0]).sigmoid()
        return torch.stack([(forecast - windows[:, -1]).abs(), (generated - real).abs().mean(1), doubt], 1)


def discriminator_loss(real: Tensor, fake: Tensor, alpha: float) -> Tensor:
    """Algorithm 1's modified loss, from logits."""
    on_real = binary_cross_entropy_with_logits(real, torch.full_like(real, alpha))
    return on_real + binary_cross_entropy_with_logits(fake, torch.zeros_like(fake))


def train(network: ChebMa, windows: Tensor, recipe: Recipe) -> dict[str, list[float]]:
    """Train on from the present weights. Returns each iteration's losses."""
    judge = list(network.discriminator.parameters())
    makers = [weight for name, weight in network.named_parameters() if not name.startswith("discriminator")]
    optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate, fused=True)
    curves: dict[str, list[float]] = {}
    network.train()
    for done in range(recipe.iterations):
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * min(1, 2 * (1 - done / recipe.iterations))
        optimiser.zero_grad()
        batch = windows[torch.randint(len(windows), (recipe.batch,))]
        forecast, generated = network.imagine(batch)
        real = batch[:, -FRAME:]
        losses = {"forecast": smooth_l1_loss(forecast, batch[:, -1], beta=0.1), "generator": l1_loss(generated, real)}
        if recipe.adversarial:
            on_real, on_fake = network.discriminator(torch.cat([real, generated])).chunk(2)
            losses["discriminator"] = discriminator_loss(on_real, on_fake, recipe.alpha)
            torch.autograd.backward(losses["discriminator"], inputs=judge, retain_graph=True)
            fooling = binary_cross_entropy_with_logits(on_fake, torch.ones_like(on_fake))
            losses["generator"] = losses["generator"] + recipe.adversarial * fooling
        torch.autograd.backward(losses["forecast"] + losses["generator"], inputs=makers)
        optimiser.step()
        for name, loss in losses.items():
            curves.setdefault(name, []).append(loss.item())
    network.eval()
    return curves


def _judging(convolution: nn.Conv1d) -> tuple[nn.Module, ...]:
    return convolution, nn.LeakyReLU(0.1), nn.Dropout(0.3)

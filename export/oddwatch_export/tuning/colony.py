"""The Artificial Bee Colony (Karaboga, 2005), after Eq. 10-14 of Rehan et al. (2025). It knows nothing of detectors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from oddwatch.common.readings import Floats

Cost = Callable[[Floats], float]
Map = Callable[[Cost, Iterable[Floats]], Iterable[float]]


@dataclass(frozen=True)
class Search:
    """Every point tried, in order, with its cost."""

    points: Floats
    costs: Floats

    @property
    def best(self) -> Floats:
        """The earliest of the best points, so that a warm start is kept unless something beats it."""
        return self.leaders(1)[0]

    def leaders(self, count: int) -> list[Floats]:
        return list(self.points[np.argsort(self.costs, kind="stable")[:count]])

    @property
    def convergence(self) -> Floats:
        return np.minimum.accumulate(self.costs)


def fitness(costs: Floats) -> Floats:
    """Eq. 12."""
    return np.where(costs >= 0, 1 / (1 + np.abs(costs)), 1 + np.abs(costs))


def bee_colony(
    cost: Cost,
    dimensions: int,
    evaluations: int,
    *,
    sources: int = 25,  # SN; a colony has twice as many bees
    limit: int | None = None,  # failed visits before a source is abandoned; SN x D if not given
    start: Sequence[Floats] = (),
    seed: int = 0,
    each: Map = map,
    progress: Callable[[float], None] = lambda share: None,
) -> Search:
    """Minimise `cost` over the unit cube. `start` holds known good points, which are the first sources.

    A phase's candidates are all drawn before any is evaluated. So `each` may be a pool's map, and the result does not
    depend on its size.
    """
    random = np.random.default_rng(seed)
    limit = sources * dimensions if limit is None else limit
    tried: list[Floats] = []
    paid: list[float] = []

    def evaluate(points: Floats) -> Floats:
        """Points beyond the evaluation budget get an infinite cost."""
        affordable = points[: evaluations - len(paid)].copy()
        costs = np.full(len(points), np.inf)
        costs[: len(affordable)] = list(each(cost, affordable))
        tried.extend(affordable)
        paid.extend(costs[: len(affordable)])
        progress(len(paid) / evaluations)
        return costs

    def visit(chosen: Iterable[int]) -> None:
        """Eq. 11, then greedy selection."""
        own = np.fromiter(chosen, int)
        other = (own + random.integers(1, sources, len(own))) % sources
        axis = random.integers(dimensions, size=len(own))
        candidates = food[own]
        steps = random.uniform(-1, 1, len(own)) * (food[own, axis] - food[other, axis])
        candidates[np.arange(len(own)), axis] = np.clip(food[own, axis] + steps, 0, 1)
        for source, candidate, price in zip(own, candidates, evaluate(candidates), strict=True):
            failures[source] += 1
            if price < costs[source]:
                food[source], costs[source], failures[source] = candidate, price, 0

    food = random.random((sources, dimensions))  # Eq. 10
    for source, point in enumerate(start[:sources]):
        food[source] = point
    costs, failures = evaluate(food), np.zeros(sources, int)
    while len(paid) < evaluations:
        visit(range(sources))  # employed bees
        visit(random.choice(sources, sources, p=fitness(costs) / fitness(costs).sum()))  # onlookers, Eq. 13
        spent = failures > limit  # scouts
        food[spent] = random.random((spent.sum(), dimensions))
        costs[spent], failures[spent] = evaluate(food[spent]), 0
    return Search(np.array(tried), np.array(paid))


def random_search(cost: Cost, dimensions: int, evaluations: int, *, seed: int = 0, each: Map = map) -> Search:
    """The baseline that a colony has to beat."""
    points = np.random.default_rng(seed).random((evaluations, dimensions))
    return Search(points, np.fromiter(each(cost, points), float))

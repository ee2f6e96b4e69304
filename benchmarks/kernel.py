"""The paper's OeSNN against River's HalfSpaceTrees, per reading, in one run. Needs `pip install river`."""

import time
from collections.abc import Callable

import numpy as np
from river.anomaly import HalfSpaceTrees

from oddwatch_export.benchmark import paper_oesnn as oesnn

VALUES = 0.5 + 0.3 * np.sin(np.arange(1_000_000) / 40) + np.random.default_rng(0).normal(0, 0.05, 1_000_000)
ROWS = [{"value": value} for value in VALUES[:20_000].tolist()]


def kernel(settings: oesnn.Settings) -> int:
    oesnn.score(oesnn.new_state(settings), VALUES, np.empty(len(VALUES)), np.empty(len(VALUES), bool))
    return len(VALUES)


def river() -> int:
    trees = HalfSpaceTrees(seed=0)
    for row in ROWS:
        trees.score_one(row)
        trees.learn_one(row)
    return len(ROWS)


def nanoseconds(contestant: Callable[[], int]) -> float:
    """CPU time a reading, scoring and learning, at the best of five runs; so compiling is left out."""
    times = []
    for _ in range(5):
        start = time.process_time_ns()
        readings = contestant()
        times.append((time.process_time_ns() - start) / readings)
    return min(times)


if __name__ == "__main__":
    print("| measure | result |\n| --- | --- |")
    peer = nanoseconds(river)
    print(f"| River's HalfSpaceTrees, per reading | {peer:,.0f} ns |")
    for name, settings in {"defaults": oesnn.Settings(), "weights never rest": oesnn.Settings(similarity=0.3)}.items():
        ours = nanoseconds(lambda settings=settings: kernel(settings))
        print(f"| OeSNN kernel, {name} | {ours:.0f} ns: {peer / ours:.0f}x HalfSpaceTrees |")

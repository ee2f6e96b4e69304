"""The views: every raw score that a channel has, in one table.

A view is one-sided: only a high score is unusual. A quantity that matters both ways has two, the second negated.
"""

from typing import NamedTuple

import numpy as np


class View(NamedTuple):
    name: str
    detector: str
    span: int  # about how many readings it looks back over
    margin: float  # how far past its usual peaks the bar lies, relative to other views
    sign: int = 0  # 1 and -1 for the two sides of one quantity


def _both(name: str, detector: str, span: int, margin: float) -> tuple[View, View]:
    return View(name, detector, span, margin, 1), View(name, detector, span, margin, -1)


TABLE = (
    *_both("level", "level", 1, 0.9),
    *_both("level", "level", 4, 0.95),
    *_both("level", "level", 16, 0.55),
    *_both("level", "level", 64, 0.75),
    *_both("level", "level", 256, 1.3),
    *_both("jump", "change", 1, 1.3),
    *_both("shift", "change", 64, 1.1),
    View("rough", "change", 8, 1.05),
    *_both("noise", "change", 128, 0.55),
    View("stuck", "rhythm", 1, 1.8),
    View("stays_high", "rhythm", 1, 2.0),
    View("stays_low", "rhythm", 1, 3.0),
    View("cycling", "rhythm", 128, 1.3),
    *_both("daily", "daily", 1, 0.7),
    *_both("partner", "partner", 1, 1.2),
    *_both("partner", "partner", 32, 1.5),
    View("novelty", "novelty", 64, 1.0),
    View("oesnn", "oesnn", 64, 0.8),
    View("vae4as", "vae4as", 32, 2.0),
    View("cheb_ma", "cheb_ma", 32, 4.0),
)

COUNT = len(TABLE)
DETECTORS = tuple(dict.fromkeys(view.detector for view in TABLE))
ONLINE, NETWORKS = DETECTORS[:-2], DETECTORS[-2:]  # the networks run only with a bundle
DETECTOR_OF = np.array([DETECTORS.index(view.detector) for view in TABLE])
SPANS = np.array([view.span for view in TABLE])
MARGINS = np.array([view.margin for view in TABLE])
SIGNS = np.array([view.sign for view in TABLE])


def first(name: str) -> int:
    return [view.name for view in TABLE].index(name)


def named(*names: str) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
    return np.array([view.name in names for view in TABLE])


LEVEL, JUMP, SHIFT, ROUGH, NOISE = map(first, ("level", "jump", "shift", "rough", "noise"))
STUCK, STAYS_HIGH, STAYS_LOW, CYCLING = map(first, ("stuck", "stays_high", "stays_low", "cycling"))
DAILY, PARTNER, NOVELTY, OESNN, VAE4AS = map(first, ("daily", "partner", "novelty", "oesnn", "vae4as"))

NO_SCORE = -np.inf

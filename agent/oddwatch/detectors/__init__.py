"""The detectors. Each turns readings into raw scores, and none decides. To add one, write its file and list it here."""

import importlib

from oddwatch.detectors.detector import Detector

_FILES = (
    "level",
    "change",
    "rhythm",
    "daily",
    "partner",
    "wear",
    "novelty",
    "oesnn",
    "vae4as",
    "cheb_ma",
)

ALL: tuple[Detector, ...] = tuple(importlib.import_module(f"{__name__}.{name}").DETECTOR for name in _FILES)

"""Stored learning is the bytes of records, so a record may only change together with its version."""

import hashlib
import json
from pathlib import Path

import numpy as np

from oddwatch import detectors
from oddwatch.engine import layout, views

STORED = Path(__file__).parents[2] / "stored/layouts.json"


def layouts():
    view_fields = [(name, layout.VIEWS[name].shape[:-1]) for name in layout.VIEWS.names]
    yield f"engine {layout.VERSION}", (np.dtype(layout.COMMON).descr, layout.SENSOR.descr, view_fields)
    for detector in detectors.ALL:
        yield f"{detector.name} {detector.version}", (detector.state.descr, views.KEYS[views.PLACES[detector.name]])


def test_no_layout_has_changed_without_its_version():
    found = {name: hashlib.sha256(repr(parts).encode()).hexdigest()[:12] for name, parts in layouts()}
    stored = json.loads(STORED.read_text())
    assert found == {name: stored.get(name) for name in found}, f"Raise the version, and add it to {STORED.name}."

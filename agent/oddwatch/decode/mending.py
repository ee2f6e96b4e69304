"""Fields that a make sends in a way of its own, put into the usual form."""

import re
from typing import Any

Leaves = dict[str, Any]

_FAILED = "nan"
_MEASUREMENT = re.compile(r"(.*\.)?messages(\.\d+)+\.(\w+)")


def ebusd(leaves: Leaves) -> Leaves:
    """A probe's value is followed by its status."""
    before = [None, *leaves]
    broken = [before[i] for i, value in enumerate(leaves.values()) if value in ("circuit", "cutoff")]
    return leaves | dict.fromkeys(filter(None, broken), _FAILED)


def lorawan(leaves: Leaves) -> Leaves:
    """Dragino gives 0x7FFF for a missing probe. SenseCAP lists its values in any order, each with its quantity's id."""
    mended = {}
    for name, value in leaves.items():
        listed = _MEASUREMENT.fullmatch(name) if "messages." in name else None
        if listed and (quantity := leaves.get(name.removesuffix(listed[3]) + "measurementId")) is not None:
            if listed[3] == "measurementValue":
                mended[f"{listed[1] or ''}{quantity}"] = value
        else:
            mended[name] = _FAILED if value == 327.67 and "Temp" in name else value
    return mended


def shelly_probe(leaves: Leaves) -> Leaves:
    return {name: _FAILED if value == 999 else value for name, value in leaves.items()}

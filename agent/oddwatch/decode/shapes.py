"""What a set of field names means: which holds the time, which name the device, and which to watch.

Devices repeat themselves, so this is worked out once for each topic and shape.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from oddwatch.decode import vendors, vocabulary
from oddwatch.decode.batteries import battery_field
from oddwatch.decode.collector import Plan
from oddwatch.decode.limits import LONG_NAME, MAX_FIELDS, MAX_NAME, Dropped
from oddwatch.decode.naming import BARE
from oddwatch.decode.timing import AHEAD, EARLIEST, own_time
from oddwatch.decode.values import from_text
from oddwatch.decode.vendors import Vendor

TOO_MANY_FIELDS = f"over {MAX_FIELDS} fields in one reading"

_ID = re.compile(r"(device|dev|sensor|node|station|machine|asset|unit|probe) (id|eui|name)|mac|node|serial( number)?")
_LABEL = ("device", "sensor", "name", "station", "location", "room", "machine", "probe")  # only where they hold text
_WITH_MODEL = ("model", "subtype", "channel", "id")


@dataclass(slots=True)
class Shape:
    vendor: Vendor
    time: str | None
    device: tuple[str, ...]
    battery: tuple[str, str] | None = None
    is_special: bool = False  # even plain numbers need more than packing
    plans: dict[Any, Plan | None] = field(default_factory=dict)  # by device; None if nothing is to be kept


def find_shape(leaves: dict[str, Any], vendor: Vendor | None, id_is_device: bool, arrival: float) -> Shape:
    if len(leaves) > MAX_FIELDS:
        raise Dropped(TOO_MANY_FIELDS)
    if any(len(name) > MAX_NAME for name in leaves):
        raise Dropped(LONG_NAME)
    vendor = vendor or vendors.by_fields(leaves)
    if vendor.time:
        times = [name for name in leaves if re.fullmatch(vendor.time, name)]
    else:
        times = [name for name in leaves if "." not in name and vocabulary.TIME.fullmatch(vocabulary.words(name))]
        times.sort(key=lambda name: own_time(leaves[name]) is None)
        if len(leaves) > 1:  # "t" is a temperature as often as a time, and a first column can be anything
            unnamed = [name for name in vocabulary.MAY_COUNT if name in leaves]
            times += [name for name in unnamed if EARLIEST <= (own_time(leaves[name]) or 0) <= arrival + AHEAD]
    if vendor.device is None:
        device = usual_device(leaves, id_is_device)
    else:
        device = [name for pattern in vendor.device for name in sorted(leaves) if re.fullmatch(pattern, name)]
    battery = battery_field(leaves, vendor.battery_percent)
    return Shape(vendor, times[0] if times else None, tuple(device), battery, bool(battery or vendor.mend))


def usual_device(leaves: dict[str, Any], id_is_device: bool) -> list[str]:
    if "model" in leaves and ("id" in leaves or "channel" in leaves):
        return [name for name in _WITH_MODEL if name in leaves]
    spoken = {name: vocabulary.words(name) for name in sorted(leaves) if name.count(".") <= 1}
    ids = [name for name, text in spoken.items() if _ID.fullmatch(text)]
    texts = [name for name in spoken if type(leaves[name]) is str and from_text(leaves[name]) is None]
    labels = [name for name in texts if spoken[name] in _LABEL]
    kinds = [name for name in texts if BARE in leaves and spoken[name] in ("type", "metric", "sensor", "name")]
    plain_id = [name for name, text in spoken.items() if text == "id" and id_is_device]
    return list(dict.fromkeys((ids or labels or plain_id) + kinds))


def why_unwatched(shape: Shape, spoken: str, name: str, numbers: dict[str, float]) -> str | None:
    """`spoken` says what the field is: its name, or else its topic."""
    if name == shape.time:
        return vocabulary.CLOCK
    if name in shape.device:
        return vocabulary.IDENTIFIER
    if why := vendors.look_up(shape.vendor.unwatched, spoken):
        return why
    return vocabulary.why_unwatched(spoken, numbers | {spoken: numbers[name]} if spoken != name else numbers)

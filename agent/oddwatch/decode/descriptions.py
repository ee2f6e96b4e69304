"""What devices say of their own fields, through Zigbee2MQTT's list of devices and Home Assistant's discovery."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from oddwatch.decode.naming import BARE
from oddwatch.decode.vocabulary import DIAGNOSTIC, SETTING, TOTAL

TOPICS = re.compile(r".+/bridge/devices|[^/]+/(sensor|number)/([^/]+/){1,2}config")
MEASURED = "a measurement"

_WRITABLE = 2  # a bit of Zigbee2MQTT's `access`
_CATEGORIES = {"config": SETTING, "diagnostic": DIAGNOSTIC}
_STATE_CLASSES = {"measurement": MEASURED, "total": TOTAL, "total_increasing": TOTAL}
_FIELD = re.compile(r"""value_json((?:\.\w+|\[['"]?[^\]'"]+['"]?\])+)""")

Description = tuple[str, str, str]  # a topic, its field, and what that is


class _Expose(msgspec.Struct):
    property: str = ""
    access: int = 0
    category: str = ""
    features: list["_Expose"] = []


class _Definition(msgspec.Struct):
    exposes: list[_Expose] = []


class _Device(msgspec.Struct):
    friendly_name: str
    definition: _Definition | None = None


def read(topic: str, payload: bytes) -> list[Description]:
    """Nothing if the message is of another form, so that the fields go by their names."""
    try:
        if topic.endswith("/config"):
            return list(_entity(topic, msgspec.json.decode(payload, type=dict[str, Any])))
        base = topic.removesuffix("bridge/devices")
        return [
            (base + device.friendly_name, name, kind)
            for device in msgspec.json.decode(payload, type=list[_Device])
            for name, kind in _exposed(device.definition.exposes if device.definition else [], "")
        ]
    except (ValueError, RecursionError, msgspec.DecodeError):
        return []


def _exposed(exposes: list[_Expose], prefix: str) -> Iterator[tuple[str, str]]:
    for expose in exposes:
        name = prefix + expose.property
        if expose.features:
            yield from _exposed(expose.features, f"{name}." if expose.property else prefix)
        else:
            yield name, _CATEGORIES.get(expose.category, SETTING if expose.access & _WRITABLE else MEASURED)


def _entity(topic: str, config: dict[str, Any]) -> Iterator[Description]:
    def text(name: str, short: str) -> str:
        return str(config.get(name) or config.get(short) or "")

    kind = _CATEGORIES.get(text("entity_category", "ent_cat")) or _STATE_CLASSES.get(text("state_class", "stat_cla"))
    if topic.split("/")[1] == "number":
        kind = SETTING
    template = text("value_template", "val_tpl")
    paths = set(_FIELD.findall(template))
    if kind and (len(paths) == 1 or not template):
        field = ".".join(re.findall(r"""[^.\[\]'"]+""", paths.pop())) if paths else BARE
        yield text("state_topic", "stat_t").replace("~", text("~", "~")), field, kind

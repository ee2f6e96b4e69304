"""The topics of a node. Pass "+" as the node to get the filter for all nodes."""

import functools
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

ROOT = "oddwatch"


def under(node: str, *levels: str) -> str:
    return "/".join((ROOT, node, *levels))


def alerts(node: str) -> str:
    return under(node, "alerts")


def status(node: str) -> str:
    return under(node, "status")


def feedback(node: str) -> str:
    return under(node, "feedback")


def sensor_state(node: str, sensor: str) -> str:
    return under(node, "sensors", level(sensor))


def sensor_states(node: str) -> str:
    return under(node, "sensors", "+")


def readings(node: str, sensor: str) -> str:
    return under(node, "readings", level(sensor))


def node_of(topic: str) -> str:
    return topic.split("/")[1]


def level(name: str) -> str:
    """Any name as one topic level. Percent-encoding keeps different names different."""
    return "".join(
        letter if letter.isprintable() and letter not in "/+#%$ " else quote(letter, safe="", errors="surrogatepass")
        for letter in name
    )


def check_node(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise ValueError(f"{name!r} cannot be a node name. Use up to 64 letters, digits, dots, dashes or underscores")


def check_filter(text: str) -> None:
    levels = text.split("/")
    wildcards_alone = all(each in ("+", "#") or not {"+", "#"} & set(each) for each in levels)
    if not (0 < len(text) <= 1000 and text.isprintable() and wildcards_alone and "#" not in levels[:-1]):
        raise ValueError(f"{text!r} is not a topic filter. + stands for one whole level, and a final # for the rest")


def matches(topic_filter: str, topic: str) -> bool:
    return any(_matcher(topic_filter).iter_match(topic))


@functools.lru_cache(maxsize=1024)
def _matcher(topic_filter: str) -> Any:
    """Paho's `topic_matches_sub` builds this at every call, and needs the whole client imported."""
    from paho.mqtt.matcher import MQTTMatcher  # light commands import this module, and must not load paho

    matcher = MQTTMatcher()  # type: ignore[no-untyped-call]
    matcher[topic_filter] = True
    return matcher


def covers(wide: str, narrow: str) -> bool:
    """Whether the filter `wide` matches every topic that the filter `narrow` does."""
    if narrow.endswith("#") and not (wide.endswith("#") and wide.count("/") <= narrow.count("/")):
        return False  # `matches` would take the # for one level, which a + matches
    return matches(wide, narrow)


def widest(filters: Iterable[str]) -> tuple[str, ...]:
    """Drop each filter that another covers, or some brokers would send its messages twice."""
    unique = list(dict.fromkeys(filters))
    return tuple(one for one in unique if not any(other != one and covers(other, one) for other in unique))

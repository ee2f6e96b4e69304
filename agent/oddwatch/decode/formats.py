"""Formats that can hold several readings in one message: JSON batches, SenML and Influx line protocol."""

import re
from typing import Any, NamedTuple

from oddwatch.decode.documents import is_objects, walk
from oddwatch.decode.naming import BARE
from oddwatch.decode.values import NUMBER, from_text
from oddwatch.decode.vendors import BATCHES

_SENML_RELATIVE = 2**28  # a smaller time counts from now


class ParsedRecord(NamedTuple):
    leaves: dict[str, Any]
    device: tuple[str, ...] | None = None  # None: look for it, and for the time, among the leaves
    time: Any = None


def from_json(document: Any, arrival: float) -> list[ParsedRecord]:
    if type(document) is dict:
        key = next((key for key in BATCHES if key in document and is_objects(document[key])), None)
        if key is None:
            return [ParsedRecord(walk(document))]
        shared = {name: value for name, value in walk(document | {key: {}}).items() if type(value) is str}
        return [ParsedRecord(shared | walk(item)) for item in document[key]]
    if is_objects(document):
        if any(("n" in item or "bn" in item) and ("v" in item or "s" in item) for item in document):
            return _senml(document, arrival)
        return [ParsedRecord(walk(item)) for item in document]
    if type(document) is list:
        return [ParsedRecord(walk({str(i): item for i, item in enumerate(document)}))]
    return [ParsedRecord({BARE: document})]


def _senml(pack: list[dict[str, Any]], arrival: float) -> list[ParsedRecord]:
    """RFC 8428: a base field holds for all later records, and is added to theirs."""
    base: dict[str, Any] = {"bn": "", "bt": 0, "bv": 0}
    by_time: dict[float, dict[str, Any]] = {}
    for item in pack:
        base |= {key: item[key] for key in base if key in item}
        try:
            name = base["bn"] + item.get("n", "") or BARE
            time = float(base["bt"] + item.get("t", 0))
            value = None if item["v"] is None else base["bv"] + item["v"]
        except (KeyError, TypeError, ValueError, OverflowError):
            continue  # text, a boolean, a sum, or not SenML after all
        by_time.setdefault(time, {})[str(name)] = value
    only_now = list(by_time) == [0]
    return [
        ParsedRecord(leaves, (), None if only_now else time if time >= _SENML_RELATIVE else arrival + time)
        for time, leaves in by_time.items()
    ]


_NAME = r"(?:[^\\ ,=:]|\\.)+"
_TAG = r"(?:[^\\ ,=]|\\.)+"
_FIELD = (
    rf'({_TAG})=(?:({NUMBER})[iu]?|"(?:[^"\\]|\\.)*"|[tT](?:rue|RUE)?|[fF](?:alse|ALSE)?|(?i:(nan|[-+]?inf)))(?=[, ]|$)'
)
_LINE = re.compile(rf"(?P<series>{_NAME}(?:,{_TAG}={_TAG})*) (?P<fields>(?:{_FIELD},?)+)(?: (?P<time>-?[0-9]+))?")
_FIELDS = re.compile(_FIELD)
_TAGS = re.compile(rf"(?:^|,{_TAG}=)({_TAG})")
_SORTABLE = re.compile(rf",{_TAG}={_TAG}")


def from_influx(line: str) -> ParsedRecord | None:
    match = _LINE.fullmatch(line)
    if match is None:
        return None
    series = match["series"]
    tags = _SORTABLE.findall(series)  # their order means nothing
    series = series[: len(series) - sum(map(len, tags))] + "".join(sorted(tags))
    fields = _FIELDS.findall(match["fields"])
    leaves = {_unescape(name): from_text(number or failed) for name, number, failed in fields if number or failed}
    return ParsedRecord(leaves, tuple(map(_unescape, _TAGS.findall(series))), match["time"])


def _unescape(text: str) -> str:
    return re.sub(r"\\([ ,=])", r"\1", text) if "\\" in text else text

"""Lines as sketches print them: label:value pairs, a number with its name and unit, or bare columns."""

import functools
import math
import re
from typing import Any

from oddwatch.decode.limits import Dropped
from oddwatch.decode.naming import BARE
from oddwatch.decode.values import NUMBER, UNIT, from_text, state_of
from oddwatch.decode.vocabulary import ELAPSED, QUANTITY, TIME, words

DAMAGED = "a line that was cut or ran into another; check the cable if it happens often"

Leaves = dict[str, Any]

_STAMP = re.compile(
    r"\[?((?:\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T ,]+)?\d\d?:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:?\d\d)?)\]?"
    r"(?: ->| -(?= ))?[,;\s]*|\[ *[\d.]+ ?(?:ms)?\] *"
)
_END = r"(?![\d.:]|x[\da-fA-F]|-\d)"
_MORE = rf"(?:,[ \t]*+{NUMBER}(?![^\s,;|])|[ \t]++{NUMBER}(?![^\s,;|]| ?[^\s,;|\d.+-]))*"  # "a: 1, 2, 3"
_VALUE = re.compile(rf"[:=][ \t]*+({NUMBER}{_END}{_MORE}|nan(?![a-z])|[^\s,;|&]*)")
_BETWEEN = re.compile(r"[,;|&\t]| {2,}| [-/] ")
# What may follow a value: its unit, and the same again in other units, as in "23.4°C 74.1°F".
_TRAILER = re.compile(rf"(?: ?{UNIT}(?= |$))?(?: \(?{NUMBER} ?{UNIT}\)?(?= |$))*")
_SENTENCE = re.compile(rf"([^\W\d][\w ()]{{0,40}}?) +({NUMBER}) ?({UNIT})?\.?")
_AXIS = re.compile(r"(.+ )[Xx]")
_HEADING = re.compile(r"[^\W\d][^.!:=]{0,40}|[^\W\d]\S{0,40}\w")


def strip_stamp(line: str) -> tuple[str, str | None]:
    """The line without the time or tick count that starts it, and that time."""
    match = _STAMP.match(line)
    return (line[match.end() :], match[1]) if match else (line, None)


def pairs(line: str) -> Leaves:
    parts = _VALUE.split(line)
    labels, cells = _labels(tuple(parts[::2])), parts[1::2]
    if (values := _plain(cells)) is not None:
        return dict(zip(labels, values, strict=False))
    leaves: Leaves = {}
    for label, cell in zip(labels, cells, strict=False):
        if len(items := cell.replace(",", " ").split()) > 1:
            leaves |= {f"{label}.{i}": item for i, item in enumerate(items)}
        else:
            leaves[label] = cell.strip("\"'")
    return leaves


def _plain(cells: list[str]) -> list[float] | None:
    try:
        values = list(map(float, cells))
    except ValueError:
        return None
    return values if math.isfinite(sum(values)) else None


@functools.lru_cache(maxsize=256)
def _labels(gaps: tuple[str, ...]) -> tuple[str, ...]:
    """The label in each stretch of text between two values. None at all if the line is prose."""
    labels = []
    for i, gap in enumerate(gaps[:-1]):
        *before, label = _BETWEEN.split(gap.rstrip())
        if i and not before:
            trailer = _TRAILER.match(label)
            label = label[trailer.end() :] if trailer and label[trailer.end() :] else label
            if not label.startswith(" "):
                raise Dropped(DAMAGED)
        labels.append(label.strip(" \"'>*#-"))
    if not all(0 < len(label) <= 60 for label in labels) or len(gaps[-1].split()) > 3:
        return ()
    if labels and (axis := _AXIS.fullmatch(labels[0])):  # "Rotation X: 1, Y: 2" beside "Acceleration X: 1, Y: 2"
        labels = [axis[1] + label if len(label) == 1 else label for label in labels]
    if len(set(labels)) < len(labels):
        raise Dropped(DAMAGED)
    return tuple(labels)


def split_cells(line: str) -> list[str]:
    if "\t" in line and " " in line and _plain(padded := line.split()) and len(padded) > line.count("\t") + 1:
        return padded
    for separator in ";,\t|":
        if separator in line:
            if separator == "," and "\t" in line and ",\t" not in line:
                continue
            cells = (line if separator == "," else line.replace(",", ".")).split(separator)
            return cells[:-1] if not cells[-1] and len(cells) > 1 else cells
    return [line] if from_text(line) is not None else line.split()


def columns(cells: list[str]) -> list[Any] | None:
    """The cells of a line of bare numbers, with any failed reads and a few words among them."""
    if (values := _plain(cells)) is not None:
        return values
    numbers = [from_text(cell) for cell in cells]
    if len(cells) == 1:
        return None if numbers[0] is None and state_of(cells[0]) is None else cells
    texts = [cell.strip() for cell, number in zip(cells, numbers, strict=True) if number is None]
    count = sum(number is not None and number != -math.inf for number in numbers)
    if count <= len(texts) or (texts and from_text(cells[0]) is None) or any(" " in text for text in texts):
        return None
    if any(re.fullmatch(r"[-+\d.]+", text) for text in texts):
        raise Dropped(DAMAGED)
    return cells


def named_cells(line: str, cells: list[str]) -> Leaves:
    """Names without a colon: "Temperature 23.4 C", "temp,23.4,hum,45" and "ACC,0.1,0.2,9.8"."""
    match = _SENTENCE.fullmatch(line)
    if match and (match[3] or QUANTITY.search(words(match[1]))) and not re.search(r"\d \D", match[1]):
        return {match[1]: match[2]}
    cells = [cell.strip() for cell in cells]
    is_name = [from_text(cell) is None and cell.isidentifier() for cell in cells]
    is_number = [from_text(cell) is not None for cell in cells]
    if len(cells) % 2 == 0 and all(is_name[::2]) and all(is_number[1::2]):
        if any(QUANTITY.search(words(cell)) for cell in cells[::2]) or (len(cells) > 2 and " " not in line):
            return dict(zip(cells[::2], cells[1::2], strict=True))
    elif len(cells) > 2 and is_name[0] and all(is_number[1:]):
        return {f"{cells[0]}.{i}": cell for i, cell in enumerate(cells[1:])}
    return {}


def heading(line: str, cells: list[str]) -> tuple[str, ...] | None:
    """The column names, if this line could be a header."""
    names = tuple(cell.strip(' "#') for cell in cells)
    if len(set(names)) < max(2, len(names)) or not all(map(_HEADING.fullmatch, names)):
        return None
    telling = any(QUANTITY.search(w) or TIME.fullmatch(w) or ELAPSED.fullmatch(w) for w in map(words, names))
    return names if telling or " " not in line else None


@functools.lru_cache(maxsize=64)
def positions(count: int, first: int) -> tuple[str, ...]:
    return (BARE,) if count == 1 else tuple(map(str, range(first, first + count)))

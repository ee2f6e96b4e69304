"""Parses one line of text, in any supported format, into records."""

import re
from typing import Any

from oddwatch.decode import printed
from oddwatch.decode.documents import load
from oddwatch.decode.formats import ParsedRecord, from_influx, from_json
from oddwatch.decode.limits import MAX_LINE, Dropped
from oddwatch.decode.vendors import NOT_READINGS

LONG_LINE = f"a line of over {MAX_LINE} bytes; end each reading with a newline, as println does"

_COLOURS = re.compile(rb"\x1b\[[\d;]*m")
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_ASCII = bytes(range(128))


class NotText(Exception):
    """Binary data, or text at the wrong baud rate."""


def as_text(data: bytes) -> str:
    if _CONTROL.search(data) and _CONTROL.search(data := _COLOURS.sub(b"", data)):
        raise NotText
    try:
        return data.decode().strip(" \t\ufeff")
    except UnicodeDecodeError:
        if len(data.translate(None, _ASCII)) > max(1, len(data) // 6):
            raise NotText from None
        return data.decode("latin-1").strip()  # sketches print a degree sign as one byte


class LineParser:
    """Remembers a header, which names the bare columns that follow it."""

    __slots__ = ("_header", "_maybe_header", "kind")

    def __init__(self) -> None:
        self.kind = "structured"  # of the latest line, or "labelled", or "columns"
        self._header: tuple[str, ...] = ()
        self._maybe_header: tuple[str, ...] | None = None

    def parse(self, data: bytes, arrival: float) -> list[ParsedRecord]:
        if len(data) > MAX_LINE:
            raise Dropped(LONG_LINE)
        line, stamp = as_text(data), None
        if not line or NOT_READINGS.match(line):
            return []
        if line[0] + line[-1] in ("<>", "()") and len(line) > 2:  # a sketch's markers, or MicroPython's tuple
            line = line[1:-1]
        self.kind = "structured"
        if line[-1] in "}]" or line[0] == "{":
            before, brace, rest = line.partition("{")
            if line[0] == "[" and line[-1] == "]" and line[1:].lstrip()[:1] in '{"-0123456789':
                return from_json(load(line.encode()), arrival)
            if brace and '"' not in before:  # perhaps after words, as in "Sending: {...}"
                return from_json(load((brace + rest).encode()), arrival)
            if line[-1] == "}":
                raise Dropped(printed.DAMAGED)
        if "=" in line and " " in line and (record := from_influx(line)):
            return [record]
        if line[0] == "[" or (":" in line and line[0].isdigit()):
            line, stamp = printed.strip_stamp(line)
        self.kind = "labelled"
        leaves = printed.pairs(line) if ":" in line or "=" in line else self._unlabelled(line, stamp is not None)
        return [ParsedRecord(leaves, None, stamp)] if leaves else []

    def _unlabelled(self, line: str, stamped: bool) -> dict[str, Any]:
        cells = printed.split_cells(line)
        values = printed.columns(cells) if line else None
        if values is None:
            if len(cells) > 1 and (names := printed.heading(line, cells)):
                self._maybe_header = names
                return {}
            return printed.named_cells(line, cells)
        self.kind = "columns"
        if self._maybe_header:
            if len(self._maybe_header) == len(values) + stamped:
                self._header = self._maybe_header
            self._maybe_header = None
        if len(self._header) == len(values) + stamped:
            return dict(zip(self._header[stamped:], values, strict=True))
        return dict(zip(printed.positions(len(values), int(stamped)), values, strict=True))

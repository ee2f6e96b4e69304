"""A serial port's bytes as whole lines, and which of those lines can be trusted."""

import itertools
from collections.abc import Callable, Collection, Iterator

from oddwatch.decode.formats import ParsedRecord
from oddwatch.decode.limits import MAX_CHANNELS, MAX_LINE, MAX_PAYLOAD
from oddwatch.decode.lines import LONG_LINE, NotText, as_text
from oddwatch.decode.printed import DAMAGED
from oddwatch.decode.values import numbers_of
from oddwatch.decode.vocabulary import MAY_COUNT

NOISE = "bytes that are not text; if it goes on, the baud rate is wrong: try 9600 or 115200, as in PORT@9600"
SIGHTINGS = 3
QUIET = 0.1  # a port that was silent this long after opening was not in the middle of a number
_COUNTING = 12  # lines in which a first column must rise to be taken for a counter
_RIVAL = 10  # times a shape must be seen if it looks like a damaged form of a trusted one

Held = list[tuple[ParsedRecord, float]]


class Splitter:
    def __init__(self, drop: Callable[[str], object]) -> None:
        self._drop = drop
        self._rest = b""
        self._skipping = False  # until the next line end
        self._opened: float | None = None

    def opened(self, now: float) -> None:
        self._rest, self._skipping, self._opened = b"", False, now

    def split(self, chunk: bytes, arrival: float) -> list[bytes]:
        if self._opened is not None and chunk:
            # Opening in mid-line turns 123.4 into 3.4. JSON need not be skipped: if cut, it fails to parse.
            self._skipping = arrival - self._opened < QUIET and not chunk.startswith(b"{")
            self._opened = None
        *lines, self._rest = (self._rest + chunk).replace(b"\r", b"\n").split(b"\n")
        if lines and self._skipping:
            self._skipping = False
            del lines[0]
        if len(self._rest) > 32:
            try:
                as_text(self._rest.rpartition(b"\x1b")[0] or self._rest.lstrip(b"\x1b"))
            except NotText:  # at the wrong baud rate a line end may never come
                self._give_up(NOISE)
            if len(self._rest) > (MAX_PAYLOAD if self._rest.startswith((b"{", b"[")) else MAX_LINE):
                self._give_up(LONG_LINE)
        return lines

    def _give_up(self, reason: str) -> None:
        self._drop(reason)
        self._rest, self._skipping = b"", True


class Gate:
    """Holds back lines of a new shape until it has come a few times, since boot messages look like readings too."""

    def __init__(self, drop: Callable[[str], object], is_known: Callable[[str], bool]) -> None:
        self.trusted: set[tuple[str, ...]] = set()
        self.counters: set[str] = set()
        self._drop = drop
        self._is_known = is_known  # whether the config or an earlier run has this label
        self._labels: set[str] = set()
        self._columns: tuple[str, ...] = ()
        self._held: dict[tuple[str, ...], list[tuple[int, ParsedRecord, float]]] = {}
        self.lines = 0

    def admit(self, record: ParsedRecord, columns: bool, arrival: float) -> Held:
        """For a line whose shape is not `trusted`: the lines that can be used now."""
        shape = tuple(record.leaves)
        labels = list(numbers_of(record.leaves))
        if not labels:
            return []
        may_be_shifted = columns and (self.trusted or len(shape) > 1)
        if not may_be_shifted and all(label in self._labels or self._is_known(label) for label in labels):
            return self._trust(shape, columns, [(record, arrival)])
        rival = bool(self.trusted) if columns else self._resembles_trusted(labels)
        if shape not in self._held and len(self._held) >= MAX_CHANNELS:
            del self._held[next(iter(self._held))]
        held = self._held.setdefault(shape, [])
        held.append((self.lines, record, arrival))
        if rival:
            window = _RIVAL + 2 if columns and self._columns else 10 * _RIVAL
            held[:] = [entry for entry in held if entry[0] > self.lines - window]
            if len(held) < _RIVAL:
                self._drop(DAMAGED)
                return []
        lines = [(record, arrival) for _, record, arrival in held]
        if len(lines) < SIGHTINGS or (self._counts(lines) and len(lines) < _COUNTING):
            return []
        del self._held[shape]
        return self._trust(shape, columns, lines)

    def release(self) -> Iterator[tuple[Held, Collection[str]]]:
        """The lines still held, and those of their labels that were seen too rarely."""
        for shape, held in list(self._held.items()):
            lines = [(record, arrival) for _, record, arrival in held]
            if not (self.trusted and shape[0].isdigit()) and not self._resembles_trusted(shape):
                yield lines, () if len(lines) >= SIGHTINGS else shape
        self._held.clear()

    def _trust(self, shape: tuple[str, ...], columns: bool, lines: Held) -> Held:
        if len(self.trusted) >= 4 * MAX_CHANNELS:
            self.trusted, self._labels = set(), set()
        if columns:
            self.trusted.discard(self._columns)
            self._columns = shape
        if len(lines) >= _COUNTING and self._counts(lines):
            self.counters = {shape[0]}
        self.trusted.add(shape)
        self._labels.update(shape)
        return lines

    def _resembles_trusted(self, labels: Collection[str]) -> bool:
        return any(a.endswith(b) or b.endswith(a) for a in labels for b in self._labels if a == b or len(labels) == 1)

    @staticmethod
    def _counts(lines: Held) -> bool:
        """Whether the first of several columns goes up in whole numbers, as millis() does."""
        first, *others = lines[0][0].leaves
        values = [numbers_of(record.leaves).get(first, 0.5) for record, _ in lines]
        rising = all(a < b for a, b in itertools.pairwise(values))
        return bool(others) and first in MAY_COUNT and rising and all(v % 1 == 0 for v in values)

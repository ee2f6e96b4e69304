"""Files whose rows name their own fields (JSON, Influx lines, a serial monitor's log), rewritten as a plain table."""

import csv
import itertools
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from oddwatch.common.errors import OddwatchError
from oddwatch.decode.documents import is_objects, load, walk
from oddwatch.decode.limits import Dropped
from oddwatch.decode.lines import LineParser, NotText
from oddwatch.decode.printed import strip_stamp
from oddwatch.decode.vendors import BATCHES
from oddwatch.tables.layout import MAX_COLUMNS

_JSON = re.compile(r'\s*(\[\s*)?\{\s*["}]')
_LABELLED = re.compile(r"[^\W\d][^;:\t\"]*(?<![ T]\d)(?<![ T]\d\d)[:=] ?-?\d")
_BARE_CELL = re.compile(r'[,;\t] *"?-?[\d.]+"? *([,;\t]|$)')

Fields = dict[str, Any]


def as_table(head: list[str], rest: Iterable[str], notes: list[str]) -> Iterator[str] | None:
    """The lines of a comma-separated table, or None if the file is of another kind."""
    sample, lines = list(_filled(head)), _filled(itertools.chain(head, rest))
    if _JSON.match("".join(sample[:3])):
        by_line = sample[0].startswith("{") and any(line.startswith("{") for line in sample[1:3])
        return _rewrite(_each(lines if by_line else ["".join(lines)], _from_json, notes))
    if sample and sum(map(_is_labelled, sample[-20:])) > 0.7 * len(sample[-20:]):
        return _rewrite(_each(lines, _from_labels, notes))
    return None


def _is_labelled(line: str) -> bool:
    return bool(_LABELLED.match(strip_stamp(line[:200])[0])) and not _BARE_CELL.search(line[:200])


def _filled(lines: Iterable[str]) -> Iterator[str]:
    return (line for line in lines if line.strip() and not line.startswith(("```", "#", "//")))


def _rewrite(records: Iterable[Fields]) -> Iterator[str]:
    # The header is known only after the last record, so the rows wait in a file.
    with tempfile.SpooledTemporaryFile(1 << 24, "w+", encoding="utf-8", errors="replace") as rows:
        writer = csv.writer(rows, lineterminator="\n")
        blank: Fields = {}
        short_rows = 0
        for count, fields in enumerate(records):
            row = blank | fields
            if len(row) > len(blank):
                blank, short_rows = dict.fromkeys(row, ""), count
                if len(blank) > MAX_COLUMNS:
                    raise OddwatchError(f"it has over {MAX_COLUMNS} different keys. Put each reading on a line.")
            writer.writerow(row.values())
        rows.seek(0)
        yield _line(blank)
        for cells in itertools.islice(csv.reader(rows), short_rows):
            yield _line(cells + [""] * (len(blank) - len(cells)))
        yield from rows


def _line(cells: Iterable[str]) -> str:
    return ",".join('"' + " ".join(cell.replace('"', '""').split()) + '"' for cell in cells) + "\n"


def _each(lines: Iterable[str], parse: Callable[[bytes], list[Fields]], notes: list[str]) -> Iterator[Fields]:
    good = bad = 0
    problem = ""
    for line in lines:
        try:
            yield from parse(line.strip().encode(errors="replace"))
            good += 1
        except (Dropped, NotText) as error:
            bad, problem = bad + 1, problem or f"{line[:80].strip()!r} ({str(error) or 'not text'})"
    if bad > max(5, good / 10) or not good:
        raise OddwatchError(f"{bad} of its lines cannot be read, such as {problem}. Save one reading on each line.")
    if bad:
        notes.append(f"skipped {bad} line(s) such as {problem}")


def _from_json(line: bytes) -> list[Fields]:
    document = load(line)
    if isinstance(document, dict):
        document = next((document[key] for key in BATCHES if key in document and is_objects(document[key])), [document])
    if not is_objects(document):
        raise Dropped("JSON that is neither an object nor a list of objects")
    # As in a live message, a null among numbers is a failed read.
    return [{key: "unavailable" if value is None else value for key, value in walk(one).items()} for one in document]


def _from_labels(line: bytes) -> list[Fields]:
    parser = LineParser()
    return [
        ({"time": time} if time else {}) | ({"device": ".".join(device)} if device else {}) | leaves
        for leaves, device, time in parser.parse(line, 0)
        if parser.kind != "columns"
    ]

"""JSON lines, or one JSON array of objects, rewritten as the table that they spell out."""

import csv
import dataclasses
import re
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

from oddwatch.decode.documents import is_objects, load, walk
from oddwatch.decode.limits import Dropped
from oddwatch.decode.vendors import BATCHES
from oddwatch.errors import OddwatchError
from oddwatch.table_options import TableOptions
from oddwatch.tables.layout import MAX_COLUMNS


def is_json(head: list[str]) -> bool:
    return re.match(r'\s*(\[\s*)?\{\s*["}]', "".join(_filled(head))) is not None


def _filled(lines: Iterable[str]) -> Iterator[str]:
    return (line for line in lines if line.strip() and not line.startswith(("```", "#", "//")))


def as_csv(lines: Iterator[str], options: TableOptions, notes: list[str]) -> tuple[Iterator[str], TableOptions]:
    return _rewritten(_objects(lines, notes)), dataclasses.replace(options, separator=",")


def _rewritten(objects: Iterator[dict[str, Any]]) -> Iterator[str]:
    # The header is known only after the last object, so the rows wait in a file.
    with tempfile.SpooledTemporaryFile(1 << 24, "w+", encoding="utf-8", errors="replace") as rows:
        writer = csv.writer(rows, lineterminator="\n")
        blank: dict[str, Any] = {}
        for document in objects:
            row = blank | walk(document)
            if len(row) > len(blank):
                blank = dict.fromkeys(row, "")
                if len(blank) > MAX_COLUMNS:
                    raise OddwatchError(f"it has over {MAX_COLUMNS} different keys. Put each reading in an object.")
            writer.writerow(row.values())
        yield ",".join('"' + " ".join(name.replace('"', '""').split()) + '"' for name in blank) + "\n"
        rows.seek(0)
        yield from rows


def _objects(lines: Iterator[str], notes: list[str]) -> Iterator[dict[str, Any]]:
    filled = _filled(lines)
    good = bad = 0
    for line in filled:
        if good + bad == 0 and (line.lstrip().startswith("[") or line.strip() == "{"):
            yield from _array(line + "".join(filled))
            return
        try:
            document = load(line.encode(errors="replace"))
        except Dropped:
            document = None
        if isinstance(document, dict):
            good += 1
            yield from _unwrapped(document)
        else:
            bad += 1
    if bad > max(5, good / 10) or not good:
        raise OddwatchError(f"{bad} of its lines are not JSON objects. Save one whole object on each line.")
    if bad:
        notes.append(f"skipped {bad} line(s) that are not JSON objects")


def _array(text: str) -> list[dict[str, Any]]:
    document = load(text.encode(errors="replace"))
    if isinstance(document, dict):
        return _unwrapped(document)
    if not is_objects(document):
        raise OddwatchError("its JSON is not a list of readings. Save one object for each reading.")
    return list(document)


def _unwrapped(document: dict[str, Any]) -> list[dict[str, Any]]:
    return next((document[key] for key in BATCHES if key in document and is_objects(document[key])), [document])

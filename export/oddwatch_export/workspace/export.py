"""A node's part of the workspace as CSV files."""

import csv
import re
from pathlib import Path

from oddwatch.common.errors import OddwatchError
from oddwatch.tables.writer import as_text, write_csv
from oddwatch_export.workspace.workspace import Workspace

INCIDENTS = ("sensor", "id", "kind", "channels", "since", "raised", "cleared", "reason", "feedback", "message")


def export_csv(workspace: Workspace, node: str, folder: Path) -> list[Path]:
    """A file of readings for each sensor in `folder/history`, and `folder/incidents.csv`."""
    files: dict[str, Path] = {}
    try:
        (folder / "history").mkdir(parents=True, exist_ok=True)
        with (folder / "incidents.csv").open("w", encoding="utf-8-sig", newline="") as file:
            incidents = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
            incidents.writerow(INCIDENTS)
            for sensor in workspace.sensors(node):
                # A sensor's name comes from the broker: it may hold "../", or differ from another's only in case.
                stem = re.sub(r"[^\w-]+", "_", sensor)[:50].strip("_-") or "sensor"
                stem += f".{len(files)}" if stem.casefold() in files else ""
                files[stem.casefold()] = path = folder / "history" / f"{stem}.csv"
                write_csv(path, workspace.history(node, sensor))
                for incident in workspace.incidents(node, sensor):
                    first, last = incident.alerts[0], incident.alerts[-1]
                    times = (
                        first.since.isoformat(),
                        first.time.isoformat(),
                        "" if incident.open else last.time.isoformat(),
                    )
                    cells = sensor, first.id, first.kind, " ".join(last.channels), *times, last.reason, incident.answer
                    incidents.writerow(as_text(cell or "") for cell in (*cells, first.message))
    except OSError as error:
        raise OddwatchError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    return [*files.values(), folder / "incidents.csv"]

"""Two replays of one history, side by side."""

import functools
from collections.abc import Sequence

import numpy as np

from oddwatch.protocol.alerts import Alert
from oddwatch_export.workbench.plot import Scene, Span
from oddwatch_export.workbench.subject import Subject
from oddwatch_export.workbench.widgets import box, chip, text, when
from oddwatch_export.workspace.incidents import IncidentHistory, gather

MOST_LISTED = 30


class Difference:
    """An incident is gained or lost if none on the other side overlaps it."""

    def __init__(self, before: Sequence[Alert], after: Sequence[Alert]) -> None:
        self.before, self.after = gather(before, ()), gather(after, ())
        self.gained, self.lost = _unmatched(self.after, self.before), _unmatched(self.before, self.after)

    def scene(self, subject: Subject, before: str, after: str) -> Scene:
        old, new = _spans(self.before, self.lost, "lost"), _spans(self.after, self.gained, "gained")
        shaded = new + [span for span in old if span.tone == "lost"]
        return subject.scene(
            {before: old, after: new}, shaded, {"incident": "Both", "gained": "Gained", "lost": "Lost"}
        )

    def describe(self, subject: Subject) -> None:
        changes = [(each, "gained") for each in self.gained] + [(each, "lost") for each in self.lost]
        text(f"{len(self.gained):,} gained, {len(self.lost):,} lost", "h3 apart")
        if not changes:
            text("Both sides raise the same incidents.", "muted")
        changes.sort(key=lambda change: (change[0].id != subject.picked, -change[0].start))
        picked = [(each, "kept") for each in self.after if each.id == subject.picked and each not in self.gained]
        for incident, change in (picked + changes)[:MOST_LISTED]:
            zoom = functools.partial(subject.zoom_to, incident.start, incident.end)
            with box("item link" + " picked" * (incident.id == subject.picked)).on("click", zoom):
                with box("line"):
                    text(when(incident.start, "%d %b, %H:%M"), "h3 grow")
                    chip(change, change)
                text(incident.alerts[0].message)
        if len(changes) > MOST_LISTED:
            text("The earlier ones are on the plot.", "muted")


def figures(headings: tuple[str, str], rows: dict[str, list[str]]) -> None:
    with box("figures"):
        for heading in ("", *headings):
            text(heading, "muted")
        for name, cells in rows.items():
            text(name)
            for cell in cells:
                text(cell, "h3")


def _unmatched(these: list[IncidentHistory], others: list[IncidentHistory]) -> list[IncidentHistory]:
    starts, ends = np.array([other.start for other in others]), np.array([other.end for other in others])
    return [each for each in these if not ((starts <= each.end) & (ends >= each.start)).any()]


def _spans(incidents: list[IncidentHistory], changed: list[IncidentHistory], tone: str) -> list[Span]:
    ids = {incident.id for incident in changed}
    return [Span.of(incident, tone if incident.id in ids else "incident") for incident in incidents]

"""The state that the panels of one sensor's page share."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

from nicegui import run

from oddwatch_export.labels import Mark, Verdict
from oddwatch_export.workbench.plot import Plot, Scene, Span
from oddwatch_export.workbench.recording import Recording
from oddwatch_export.workbench.workbench import Workbench
from oddwatch_export.workspace.incidents import IncidentHistory, marks_of, with_margin

VERDICTS: dict[Verdict, str] = {"fault": "Fault", "normal": "Normal", "ignore": "Leave out"}


class Panel(Protocol):
    def refresh(self) -> None: ...
    def scene(self) -> Scene: ...


class Subject:
    def __init__(self, workbench: Workbench, node: str, sensor: str, plot: Plot, changed: Callable[[], None]) -> None:
        self.workbench, self.node, self.sensor, self.changed, self._plot = workbench, node, sensor, changed, plot
        self.recording: Recording | None = None  # once it has been replayed
        self.incidents: list[IncidentHistory] = []
        self.own_marks = workbench.own_marks(node, sensor)
        self.picked: str | None = None

    async def load(self, recording: Recording) -> None:
        await run.io_bound(recording.replay)
        self.incidents = await run.io_bound(self.workbench.incidents, self.node, self.sensor)
        self.recording = recording
        self._reread()

    @property
    def marks(self) -> list[Mark]:
        """The marks that training and the gate use."""
        return [*marks_of(self.incidents), *self.own_marks.values()]

    def mark(self, start: float, end: float, verdict: Verdict) -> None:
        self.workbench.add_mark(self.node, Mark(self.sensor, start, self.ended(start, end), verdict))
        self._reread()

    def judge(self, incident: IncidentHistory, verdict: Verdict) -> None:
        others: list[IncidentHistory | Mark] = [*self.incidents, *self.own_marks.values()]
        start, end = incident.start, self.ended(incident.start, incident.end)
        start, end = with_margin(start, end, [(other.start, other.end) for other in others])
        self.mark(start, min(end, self.ended(start, math.inf)), verdict)

    def unmark(self, id: int) -> None:
        self.workbench.remove_mark(id)
        self._reread()

    def undo(self) -> None:
        self.workbench.undo_mark(self.node, self.sensor)
        self._reread()

    def ended(self, start: float, end: float) -> float:
        """A verdict on an open incident covers the readings that the user has seen, and no later ones."""
        return max(float(self.recording.history.times[-1]), start) if self.recording and math.isinf(end) else end

    def pick(self, id: str) -> None:
        self.picked = id
        self.changed()

    def picked_channels(self) -> Sequence[str]:
        return next((each.alerts[0].channels for each in self.incidents if each.id == self.picked), ())

    def zoom_to(self, start: float, end: float) -> None:
        if self.recording:
            times, end = self.recording.history.times, self.ended(start, end)
            margin = max(1.5 * (end - start), 100 * (times[-1] - times[0]) / len(times))
            self._plot.run_method("look", start - margin, end + margin)

    def scene(self, lanes: dict[str, list[Span]], shaded: list[Span], legend: dict[str, str]) -> Scene:
        """A scene that also has the user's marks, whether made here or sent to a node as feedback."""
        marks = [*marks_of([each for each in self.incidents if each.answer]), *self.own_marks.values()]
        spans = [Span(mark.start, mark.end, mark.verdict) for mark in marks]
        words = {"fault": "Marked as fault", "normal": "Marked as normal", "ignore": "Left out"}
        return Scene(lanes | {"Marks": spans}, shaded, legend | {span.tone: words[span.tone] for span in spans})

    def _reread(self) -> None:
        self.own_marks = self.workbench.own_marks(self.node, self.sensor)
        self.changed()

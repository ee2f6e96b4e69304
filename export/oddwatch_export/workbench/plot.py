"""The plot's Python half: it answers each change of view with as many points as the screen can show."""

import asyncio
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from nicegui import run, ui
from nicegui.elements import uplot

from oddwatch.common.rules import ChannelRules
from oddwatch.common.text import printable
from oddwatch_export.workbench.outline import Outline, in_view, usual_gap
from oddwatch_export.workbench.recording import Recording
from oddwatch_export.workspace.incidents import IncidentHistory

PUBLISHED_NAMES = {"oesnn": "OeSNN", "vae4as": "VAE4AS", "cheb_ma": "Cheb-MA"}


class Span(NamedTuple):
    start: float
    end: float
    tone: str
    id: str = ""  # reported when it is clicked

    @classmethod
    def of(cls, incident: IncidentHistory, tone: str) -> "Span":
        return cls(incident.start, incident.end, tone, incident.id)


class Scene(NamedTuple):
    """What is laid over the readings."""

    lanes: dict[str, list[Span]]
    shaded: list[Span]
    legend: dict[str, str]  # words by tone
    events: Sequence[tuple[float, str]] = ()


class Plot(ui.element, component="plot.js", dependencies=["charts.js"]):
    """Emits "select" with a dragged stretch or None, and "pick" with the id of a clicked span."""

    def __init__(self) -> None:
        super().__init__()
        self.add_resource(Path(uplot.__file__).parent / "dist")
        self.recording: Recording | None = None
        self.channels: list[str] = []
        self.with_evidence = True
        self._view: tuple[float, float] | None = None  # the browser decides it
        self._drawing = asyncio.Lock()
        self.on("view", lambda event: self._look(*event.args), throttle=0.08)

    def show(self, recording: Recording, channels: list[str]) -> None:
        self.recording, self.channels = recording, channels
        self.run_method("frame", recording.history.times[0], recording.history.times[-1])

    def lay(self, scene: Scene, picked: str | None = None) -> None:
        last = self.recording.history.times[-1] if self.recording else 0.0

        def plain(spans: list[Span]) -> list[dict[str, Any]]:
            ended = (span._replace(end=max(last, span.start)) if math.isinf(span.end) else span for span in spans)
            return [span._asdict() for span in ended]

        lanes = [{"label": label, "spans": plain(spans)} for label, spans in scene.lanes.items()]
        laid = {"lanes": lanes, "shaded": plain(scene.shaded), "legend": scene.legend, "events": scene.events}
        self.run_method("lay", laid | {"picked": picked})

    async def redraw(self) -> None:
        async with self._drawing:  # so that a slow answer cannot overtake a later one
            if self.recording and self._view:
                self.run_method("draw", await run.io_bound(self._series, self.recording, *self._view))

    async def _look(self, start: float, end: float) -> None:
        self._view = start, end
        await self.redraw()

    def _series(self, recording: Recording, start: float, end: float) -> dict[str, Any]:
        history, replay, channels = recording.history, recording.replayed, []
        rows = in_view(history.times, start, end)
        for name in self.channels:
            column = history.channels.index(name)
            values = np.array(history.values[rows, column])
            absent = np.isnan(values)
            present = ~absent if absent.any() else slice(None)
            times, values = history.times[rows][present], values[present]
            values[np.isinf(values)] = np.nan  # a failed read breaks the line
            latest = history[-10_000:]
            gap = usual_gap(latest.times[~np.isnan(latest.values[:, column])]) or math.inf
            outline = Outline(times, start, end, gap)
            band = [np.full(len(outline.times), np.nan)] * 2
            if replay:
                band = [
                    outline.ceiling(replay.high[column, rows][present]),
                    outline.floor(replay.low[column, rows][present]),
                ]
            unit = recording.rules.channels.get(name, ChannelRules()).unit
            channels.append(
                {"name": printable(name), "unit": unit, "data": [outline.times, *band, outline.line(values)]}
            )
        outline = Outline(history.times[rows], start, end, usual_gap(history.times))
        evidence = replay.evidence if replay and self.with_evidence else {}
        return {
            "view": [start, end],
            "channels": channels,
            "detectors": [detector_name(name) for name in evidence],
            "evidence": [outline.times, *(outline.ceiling(each[rows]).round(2) for each in evidence.values())],
            "waiting": replay is None,
        }


def detector_name(name: str) -> str:
    return PUBLISHED_NAMES.get(name, name.capitalize())

"""One sensor: the plot, and beside it the panels that decide what is laid over it."""

from collections.abc import Callable, Sequence

from nicegui import run, ui

from oddwatch.common.text import duration
from oddwatch_export.labels import Verdict
from oddwatch_export.text import count
from oddwatch_export.workbench.incidents_panel import IncidentsPanel
from oddwatch_export.workbench.plot import Plot
from oddwatch_export.workbench.subject import VERDICTS, Panel, Subject
from oddwatch_export.workbench.train_panel import TrainPanel
from oddwatch_export.workbench.what_if_panel import WhatIfPanel
from oddwatch_export.workbench.widgets import (
    REFRESH,
    box,
    button,
    frame,
    icon_button,
    job_bar,
    live,
    node_name,
    notice,
    text,
    when,
)
from oddwatch_export.workbench.workbench import MOST_SHOWN, Workbench
from oddwatch_export.workspace.workspace import FILES

TABS: dict[str, tuple[str, Callable[[Subject], Panel]]] = {
    "incidents": ("Incidents", IncidentsPanel),
    "what-if": ("What if", WhatIfPanel),
    "train": ("Train", TrainPanel),
}
CHANNELS_AT_ONCE = 4


def sensor_page(workbench: Workbench, node: str, sensor: str, tab: str) -> None:
    with frame(workbench, "", sensor, "workplace"):
        if sensor in workbench.sensors(node) or sensor in workbench.view(node).sensors:
            SensorPage(workbench, node, sensor, tab if tab in TABS else "incidents")
        else:
            with box("page"):
                notice(f"There is no sensor {sensor!r} on {node_name(node)}. The Fleet page lists them.", "warn")


class SensorPage:
    def __init__(self, workbench: Workbench, node: str, sensor: str, tab: str) -> None:
        self._workbench, self._node, self._sensor = workbench, node, sensor
        self._stretch: Sequence[float] | None = None
        self._loaded: object = None
        self._picked: str | None = None
        with box("card main"):
            self._heading()
            if node != FILES:
                job_bar(lambda: workbench.jobs.get(("pull", node)))
            self._toolbar = box("line toolbar")
            self._empty = text("Loading…", "empty muted")
            self._plot = Plot().on("select", lambda event: self._select(event.args["stretch"]))
            self._plot.set_visibility(False)
        self._subject = Subject(workbench, node, sensor, self._plot, self._refresh)
        with box("card side"):
            with ui.tabs().set_value(tab).props("no-caps dense align=justify active-color=primary") as self._tabs:
                for name, (label, _) in TABS.items():
                    ui.tab(name, label)
            self._panels: dict[str, Panel] = {}
            for name, (_, panel) in TABS.items():
                with box("panel stack").bind_visibility_from(self._tabs, "value", value=name):
                    self._panels[name] = panel(self._subject)
        self._tabs.on_value_change(self._change_tab)
        self._plot.with_evidence = tab == "incidents"
        self._plot.on("pick", lambda event: self._subject.pick(event.args))
        self._draw_toolbar()
        if node != FILES and not workbench.obstacle(node):
            workbench.pull(node)
        ui.timer(REFRESH, self._load)

    def _heading(self) -> None:
        workbench, node = self._workbench, self._node

        def draw_fetch(obstacle: str | None) -> None:
            fetch = button("Fetch new readings", lambda: workbench.pull(node), "sync").set_enabled(not obstacle)
            fetch.props["title"] = obstacle or ""

        with box("line"):
            with box("grow"):
                text(self._sensor, "h1 clip")
                self._summary = text(node_name(node), "muted clip")
            self._picker = ui.select([], multiple=True, value=[], on_change=self._choose_channels)
            self._picker.props("dense outlined options-dense").classes("picker").set_visibility(False)
            if node != FILES:
                live(lambda: workbench.obstacle(node), draw_fetch)

    async def _load(self) -> None:
        """Runs on opening and after each pull or new bundle. Draws the readings first, as the replay is slower."""
        workbench, node, sensor = self._workbench, self._node, self._sensor
        state = workbench.active(node), workbench.jobs.get(("pull", node)), workbench.busy("pull", node)
        if self._loaded == state or (self._loaded and workbench.busy("pull", node)):
            return
        self._loaded = state
        recording = await run.io_bound(workbench.recording, node, sensor)
        self._empty.set_visibility(not recording)
        self._plot.set_visibility(bool(recording))
        if not recording:
            self._empty.text = f"No readings of this sensor are in the workspace yet. {workbench.obstacle(node) or ''}"
            return
        history = recording.history
        shown = "the latest " if history.values.size + len(history.channels) > MOST_SHOWN else ""
        self._summary.text = (
            f"{node_name(node)} · {shown}{count(len(history), 'reading')} · "
            f"{when(history.times[0])} to {when(history.times[-1], '%d %b %Y, %H:%M %Z')}"
        )
        channels = [name for name in self._plot.channels if name in history.channels]
        self._plot.show(recording, channels or list(history.channels[:CHANNELS_AT_ONCE]))
        self._picker.set_options(list(history.channels), value=self._plot.channels)
        self._picker.set_visibility(len(history.channels) > CHANNELS_AT_ONCE)
        await self._subject.load(recording)
        await self._plot.redraw()

    async def _choose_channels(self) -> None:
        self._picker.props["display-value"] = f"{len(self._picker.value)} of {len(self._picker.options)} channels"
        if self._picker.value != self._plot.channels:
            self._plot.channels = list(self._picker.value)
            await self._plot.redraw()

    async def _change_tab(self) -> None:
        self._plot.with_evidence = self._tabs.value == "incidents"
        self._refresh()
        await self._plot.redraw()

    def _refresh(self) -> None:
        subject, panel = self._subject, self._panels[str(self._tabs.value)]
        panel.refresh()
        self._plot.lay(panel.scene(), subject.picked)
        self._draw_toolbar()
        if subject.picked != self._picked:  # bring the incident's channels into view, once
            self._picked, shown = subject.picked, self._plot.channels
            if hidden := [
                name for name in subject.picked_channels() if name in self._picker.options and name not in shown
            ]:
                self._picker.value = [*hidden, *shown][:CHANNELS_AT_ONCE]

    def _select(self, stretch: Sequence[float] | None) -> None:
        if not stretch:
            self._plot.run_method("unselect")
        self._stretch = stretch
        self._draw_toolbar()

    def _draw_toolbar(self) -> None:
        plot, subject = self._plot, self._subject
        with self._toolbar.clear():
            if stretch := self._stretch:
                text(f"{duration(stretch[1] - stretch[0])} from {when(stretch[0], '%d %b, %H:%M')}", "h3 clip")
                button("Zoom in", lambda: self._zoom_in(stretch), "zoom_in")
                box("grow")
                text("Mark as", "muted")
                for verdict, words in VERDICTS.items():
                    self._mark_button(stretch, verdict, words)
                icon_button("Unselect", "close", lambda: self._select(None))
                return
            text("Drag over a stretch to mark it. Scroll to zoom.", "muted grow clip")
            button("Undo", subject.undo, "undo").set_enabled(bool(subject.own_marks))
            icon_button("Earlier", "chevron_left", lambda: plot.run_method("pan", -0.5))
            icon_button("Later", "chevron_right", lambda: plot.run_method("pan", 0.5))
            icon_button("Closer", "zoom_in", lambda: plot.run_method("zoom", 0.5))
            icon_button("Wider", "zoom_out", lambda: plot.run_method("zoom", 2))
            icon_button("Show all", "fit_screen", lambda: plot.run_method("whole"))

    def _zoom_in(self, stretch: Sequence[float]) -> None:
        self._plot.run_method("look", *stretch)
        self._select(None)

    def _mark_button(self, stretch: Sequence[float], verdict: Verdict, words: str) -> None:
        def mark() -> None:
            self._subject.mark(stretch[0], stretch[1], verdict)
            self._select(None)

        button(words, mark).classes(f"verdict {verdict}")

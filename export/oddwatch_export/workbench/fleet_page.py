"""The first page: nodes live from the broker, and files."""

from typing import Any

from nicegui import run, ui

from oddwatch.common.text import duration, printable
from oddwatch.protocol.control import NEEDS
from oddwatch_export.fleet.view import NodeView
from oddwatch_export.workbench.drop_zone import DropZone
from oddwatch_export.workbench.widgets import (
    REFRESH,
    box,
    button,
    chip,
    confirmed,
    frame,
    live,
    node_name,
    notice,
    sensor_address,
    text,
    when,
)
from oddwatch_export.workbench.workbench import SAMPLE, Workbench
from oddwatch_export.workspace.workspace import FILES, Extent

PAGE = 15  # sensors

# Vue shows what stands in {{ }} as text.
CELLS = {
    "name": '<a class="name" :href="props.row.address">{{ props.value }}</a>',
    "state": """<span :class="['chip', props.row.tone]">{{ props.value }}</span>""",
    "notes": '<div class="note" v-for="note in props.row.notes">{{ note }}</div>',
    "remove": """<q-btn flat dense class="bare" icon="o_delete" aria-label="Remove" title="Remove"
                 @click="$parent.$emit('remove', props.row.sensor)" />""",
}


def fleet_page(workbench: Workbench) -> None:
    async def open_sample() -> None:
        await run.io_bound(workbench.import_sample)
        ui.navigate.to(sensor_address(FILES, SAMPLE))

    def draw(nodes: list[str]) -> None:
        if not nodes:
            with box("welcome stack"):
                text("See what your sensors have been doing", "h1")
                text("Drop in a CSV file, or look around a simulated cold room that had a bad week.", "muted")
                button("Open a simulated sample", open_sample, "o_science", main=True)
        for node in nodes:
            _card(workbench, node)

    def draw_hint(no_nodes: bool) -> None:
        if no_nodes:
            with box("hint"):
                if workbench.fleet:
                    text("No node has reported to this broker yet. Start one with", "muted")
                    text(f"oddwatch run --broker {workbench.fleet.link.broker} --topic '#' --trust PUBLIC_KEY", "code")
                else:
                    text("To see running nodes here, start the workbench with", "muted")
                    text("oddwatch-export ui --broker mqtt://HOST --key KEYFILE", "code")

    with frame(workbench, "Fleet", "Fleet"):
        live(workbench.node_names, draw)
        DropZone(workbench)
        live(lambda: set(workbench.node_names()) <= {FILES}, draw_hint)


def node_heading(workbench: Workbench, node: str) -> None:
    def read() -> list[tuple[str, str]]:
        if node == FILES:
            return []
        view = workbench.view(node)
        state = ("online", "good") if view.online else ("offline", "bad")
        bundle = view.updates.bundle if view.updates else workbench.active(node)
        return [
            state if workbench.connected and view.status else ("not heard from", ""),
            (f"bundle {bundle}" if bundle else "no bundle", ""),
            *([("on probation", "warn")] if view.updates and view.updates.probation else []),
        ]

    ui.icon("o_folder" if node == FILES else "o_developer_board").classes("muted big")
    text(node_name(node), "h2 clip")
    live(read, lambda chips: [chip(*each) for each in chips])


def _card(workbench: Workbench, node: str) -> None:
    async def remove(sensor: str) -> None:
        words = "Its readings and marks leave the workspace. The file itself is not touched."
        if await confirmed(f"Remove {sensor}?", words, "Remove"):
            workbench.drop_candidate(FILES, sensor)
            await run.io_bound(workbench.forget, FILES, sensor)

    def refresh() -> None:
        if (rows := _rows(workbench, node, workbench.sensors(FILES) if node == FILES else stored)) != table.rows:
            table.rows = rows
            table.props["hide-pagination"] = len(rows) <= PAGE

    stored = workbench.sensors(node)  # read once, since it is slow for a long history; updates come from the broker
    columns = [_column("name", "Sensor", 22), _column("readings", "Readings", 10, "right")]
    columns.append(_column("last", "Last reading", 16))
    if node == FILES:
        columns += [_column("span", "Covers", 46), _column("remove", "", 6, "right")]
    else:
        columns += [_column("state", "State", 13), _column("notes", "Notes", 39)]
    with box("card"):
        with box("line"):
            node_heading(workbench, node)
        live(lambda: _problems(workbench.view(node)), lambda problems: notice(problems, "warn"))
        table = ui.table(rows=[], columns=columns, row_key="sensor", pagination=PAGE)
        table.props('flat wrap-cells hide-pagination no-data-label="No sensor has reported yet."')
        for name, cell in CELLS.items():
            table.add_slot(f"body-cell-{name}", f'<q-td :props="props">{cell}</q-td>')
        table.on("remove", lambda event: remove(event.args))
        refresh()
        ui.timer(2 * REFRESH, refresh)


def _column(name: str, label: str, percent: int, align: str = "left") -> dict[str, str]:
    return {"name": name, "field": name, "label": label, "align": align, "headerStyle": f"width: {percent}%"}


def _problems(view: NodeView) -> str:
    problems = list(view.status.problems) if view.status else []
    if view.updates and view.updates.rolled_back:
        problems.append(f"Rolled back {view.updates.rolled_back.bundle}. {view.updates.rolled_back.reason}")
    return " ".join(problems)


def _rows(workbench: Workbench, node: str, stored: dict[str, Extent]) -> list[dict[str, Any]]:
    """A row for each sensor, those with open incidents first."""
    view, rows = workbench.view(node), dict[str, dict[str, Any]]()
    for name, extent in stored.items():
        span = f"{duration(extent.last - extent.first)} from {when(extent.first)}"
        rows[name] = {"readings": f"{extent.readings:,}", "last": when(extent.last), "span": span, "state": "history"}
    for name, sensor in view.sensors.items():
        need = view.updates.requests.get(name) if view.updates else None
        notes = [*(alert.message for alert in sensor.incidents), *sensor.notices]
        notes += [f"Asks for training: {NEEDS[need]}"] if need else []
        state, tone = "normal", "good"
        if sensor.incidents:
            state, tone = "incident open", "bad"
        elif sensor.learning < 1:
            state, tone = f"learning, {sensor.learning:.0%}", "info"
        if not (view.online and workbench.connected):
            state, tone = f"was {state}" if tone != "bad" else "had an incident", ""
        last = when(sensor.last_time.timestamp()) if sensor.last_time else ""
        rows[name] = {"readings": f"{sensor.readings:,}", "last": last, "state": state, "tone": tone}
        rows[name]["notes"] = list(map(printable, notes))
    return [
        row | {"sensor": name, "name": printable(name), "address": "." + sensor_address(node, name)}
        for name, row in sorted(rows.items(), key=lambda item: (item[1].get("tone") != "bad", item[0]))
    ]

"""Each node's candidates and versions, with push and rollback."""

from collections.abc import Mapping, Sequence

from nicegui import ui

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import duration
from oddwatch_export.fleet.push import WATCH, Parcel
from oddwatch_export.gate import Verdict
from oddwatch_export.text import count
from oddwatch_export.workbench.fleet_page import node_heading
from oddwatch_export.workbench.widgets import (
    box,
    button,
    chip,
    confirmed,
    frame,
    job_bar,
    live,
    notice,
    sensor_address,
    text,
    when,
)
from oddwatch_export.workbench.workbench import Workbench
from oddwatch_export.workspace.workspace import FILES, Version

MOST_VERSIONS = 20
EVENT_TONES = {"active": "good", "rolled back": "warn", "refused": "bad"}


def deploy_page(workbench: Workbench) -> None:
    def ready() -> dict[str, list[str]]:
        reachable = (node for node in workbench.node_names() if node != FILES and not workbench.obstacle(node))
        return {node: sensors for node in reachable if (sensors := _passed(workbench, node))}

    def draw_all(wanted: dict[str, list[str]]) -> None:
        if len(wanted) > 1:
            button(f"Push to {len(wanted)} nodes…", lambda: offer_push(workbench, wanted), main=True)

    def draw(nodes: list[str]) -> None:
        if not nodes:
            with box("welcome stack"):
                text("Nothing to deploy yet", "h1")
                text("Nodes and files appear here, with their candidates and the history of their bundles.", "muted")
                button("Go to the fleet", lambda: ui.navigate.to("/"), main=True)
        for node in nodes:
            _card(workbench, node)

    with frame(workbench, "Deploy", "Deploy"):
        live(ready, draw_all, "line end optional")
        job_bar(lambda: workbench.jobs.get(("order", "")))
        live(workbench.node_names, draw)


def tone_of(verdict: Verdict) -> str:
    return "good" if verdict.passed else "bad" if verdict.worse else "warn"


async def offer_push(workbench: Workbench, wanted: Mapping[str, Sequence[str]]) -> None:
    parcels: dict[str, Parcel] = {}
    verdicts = []
    for node, sensors in wanted.items():
        proposal = workbench.proposal(node)
        if not (proposal.candidates.keys() >= set(sensors) and (parcel := proposal.parcel(sensors))):
            raise OddwatchError(f"The bundle of {node} has changed since this candidate was trained. Train again.")
        parcels[node] = parcel
        for sensor in sensors:
            verdict = proposal.candidates[sensor].verdict
            verdicts.append((f"{sensor} on {node}. {verdict.reason}", tone_of(verdict)))
    words = "A node tests the bundle before it uses it, and keeps the previous one to roll back to."
    if len(parcels) > 1:
        words += f" A few nodes go first, and the rest follow if those keep theirs for {duration(WATCH)}."
    target = next(iter(parcels)) if len(parcels) == 1 else count(len(parcels), "node")
    if await confirmed(f"Push to {target}?", words, "Push", verdicts):
        workbench.push(parcels)
        ui.navigate.to("/deploy")


def save_bundle(workbench: Workbench, sensors: Sequence[str]) -> None:
    if parcel := workbench.proposal(FILES).parcel(sensors):
        ui.download.content(parcel.content, f"{sensors[0] if len(sensors) == 1 else 'files'}.bundle")


def _passed(workbench: Workbench, node: str) -> list[str]:
    return [sensor for sensor, candidate in workbench.proposal(node).candidates.items() if candidate.verdict.passed]


def _card(workbench: Workbench, node: str) -> None:
    async def roll_back() -> None:
        updates = workbench.view(node).updates
        previous = f"the bundle {updates.previous}" if updates and updates.previous else "running without a bundle"
        if await confirmed(f"Roll {node} back?", f"It returns to {previous}.", "Roll back"):
            workbench.roll_back(node)

    def read_buttons() -> tuple[list[str], bool, bool, bool]:
        updates, free = workbench.view(node).updates, not workbench.obstacle(node) and not workbench.busy("order")
        return _passed(workbench, node), free, bool(updates and updates.bundle), workbench.busy("train", node)

    def draw_buttons(state: tuple[list[str], bool, bool, bool]) -> None:
        passed, free, has_bundle, training = state
        button("Train all sensors", lambda: workbench.train(node)).set_enabled(not training)
        if node == FILES:
            button("Save bundle", lambda: save_bundle(workbench, passed), main=bool(passed)).set_enabled(bool(passed))
        else:
            button("Roll back…", roll_back).set_enabled(free and has_bundle)
            push = button("Push…", lambda: offer_push(workbench, {node: passed}), main=bool(passed))
            push.set_enabled(free and bool(passed))

    def read_versions() -> list[Version]:
        updates = workbench.view(node).updates
        if updates and workbench.connected and not workbench.busy("order"):  # an order records its own result
            workbench.catch_up(node, updates)
        return workbench.versions(node)

    with box("card"):
        with box("line"):
            node_heading(workbench, node)
            box("grow")
            live(read_buttons, draw_buttons)
        if node != FILES:
            live(lambda: workbench.obstacle(node), notice)
        live(lambda: workbench.outcome(node), lambda said: notice(said, "good" if isinstance(said, str) else "bad"))
        job_bar(lambda: workbench.jobs.get(("train", node)))
        live(lambda: _candidates(workbench, node), lambda rows: _draw_candidates(node, rows))
        if node != FILES:
            live(read_versions, _draw_versions)


def _candidates(workbench: Workbench, node: str) -> list[tuple[str, str, str, str]]:
    proposal = workbench.proposal(node)
    rows = [(sensor, "not trained", "", str(error)) for sensor, error in proposal.failures.items()]
    for sensor, candidate in proposal.candidates.items():
        tone = tone_of(candidate.verdict)
        rows.append(
            (sensor, {"good": "better", "bad": "worse", "warn": "no better"}[tone], tone, str(candidate.verdict))
        )
    return sorted(rows)


def _draw_candidates(node: str, rows: list[tuple[str, str, str, str]]) -> None:
    text("Candidates", "section")
    if not rows:
        text("None yet. Train a sensor, and its candidate appears here.", "muted")
    for sensor, word, tone, reason in rows:
        with box("record"):
            with ui.link(target=sensor_address(node, sensor, "train")).classes("name"):
                text(sensor)
            chip(word, tone)
            text(reason)


def _draw_versions(versions: list[Version]) -> None:
    text("Versions", "section")
    if not versions:
        text("No bundle has been pushed to this node yet.", "muted")
    current = next((version for version in reversed(versions) if version.event == "active"), None)
    for version in versions[::-1][:MOST_VERSIONS]:
        with box("record"):
            with box("line"):
                text(when(version.time), "muted")
                text(version.bundle or ("no bundle" if version.event == "active" else ""), "mono")
            event = "was active" if version.event == "active" and version is not current else version.event
            chip(event, EVENT_TONES.get(event, ""))
            with box():
                for line in version.note.splitlines():
                    text(line)
    if len(versions) > MOST_VERSIONS:
        text("`oddwatch-export nodes --versions` lists the earlier ones.", "muted")

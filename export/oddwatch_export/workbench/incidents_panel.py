"""Incidents with their explanations, and the marks."""

import functools

from nicegui import run, ui

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import duration, printable
from oddwatch.protocol.alerts import Action, Feedback
from oddwatch_export.fleet.feedback import send_feedback
from oddwatch_export.labels import Verdict
from oddwatch_export.metrics import NOT_SCORED
from oddwatch_export.text import count
from oddwatch_export.workbench.plot import Scene, Span, detector_name
from oddwatch_export.workbench.subject import VERDICTS, Subject
from oddwatch_export.workbench.widgets import box, button, chip, icon_button, notice, scroll_to, text, when
from oddwatch_export.workspace import incidents
from oddwatch_export.workspace.incidents import IncidentHistory

PAGE = 30  # incidents
ANSWERS: dict[Verdict, str] = {"fault": "Confirm", "normal": "Dismiss"}
JUDGED = {"fault": "confirmed", "normal": "dismissed", "ignore": "left out"}


class IncidentsPanel:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._page, self._picked = subject, 1, subject.picked
        self._body = box("contents")

    def scene(self) -> Scene:
        subject = self._subject
        spans = [Span.of(incident, "incident") for incident in subject.incidents]
        return subject.scene({"Incidents": spans}, spans, {"incident": "Incident"})._replace(events=self._events())

    def refresh(self) -> None:
        subject, newest = self._subject, self._subject.incidents[::-1]
        if not subject.recording:
            return
        ids, newly_picked, self._picked = [each.id for each in newest], self._picked != subject.picked, subject.picked
        if newly_picked and subject.picked in ids:
            self._page = ids.index(subject.picked) // PAGE + 1
        with self._body.clear():
            text(count(len(newest), "incident") if newest else "No incidents", "h3")
            if (learning := subject.recording.replay().learning) < 1:
                notice(f"This history is too short to learn what is normal ({learning:.0%} of the way).")
            elif not newest:
                text("Nothing stood out. If something did go wrong, drag over it and mark it as a fault.", "muted")
            for incident in newest[(self._page - 1) * PAGE :][:PAGE]:
                card = self._card(incident)
                if newly_picked and incident.id == subject.picked:
                    scroll_to(card)
            if len(newest) > PAGE:
                pages = ui.pagination(1, (len(newest) - 1) // PAGE + 1, value=self._page, direction_links=True)
                pages.props("max-pages=6").on_value_change(lambda event: self._turn(event.value))
            if subject.own_marks:
                text(count(len(subject.own_marks), "mark"), "h3 apart")
            for id, mark in reversed(subject.own_marks.items()):
                with box("line mark"):
                    chip(VERDICTS[mark.verdict], mark.verdict)
                    place = text(f"{when(mark.start, '%d %b, %H:%M')} · {duration(mark.end - mark.start)}", "grow link")
                    place.on("click", functools.partial(subject.zoom_to, mark.start, mark.end))
                    icon_button("Remove this mark", "close", functools.partial(subject.unmark, id))

    def _turn(self, page: int | None) -> None:
        self._page = page or 1
        self.refresh()

    def _card(self, incident: IncidentHistory) -> ui.element:
        subject, first, verdict = self._subject, incident.alerts[0], self._verdict(incident)
        picked = incident.id == subject.picked
        with box("item picked" if picked else "item") as card:
            with box("stack tight link").on("click", lambda: subject.pick(incident.id)):
                with box("line"):
                    text(when(incident.start, "%d %b, %H:%M"), "h3")
                    text("still open" if incident.open else duration(incident.end - incident.start), "muted grow")
                    chip(JUDGED[verdict] if verdict else first.kind, verdict or "incident")
                    icon_button("Zoom to it", "zoom_in", lambda: subject.zoom_to(incident.start, incident.end))
                text(first.message)
            if picked:
                self._explain(incident)
            if first.kind not in NOT_SCORED:  # silence and failed reads need no verdict, as training ignores them
                with box("line"):
                    for answer, label in ANSWERS.items():
                        mark = functools.partial(subject.judge, incident, answer)
                        button(label, mark).classes("small").set_enabled(verdict != answer)
            if picked and incident.open and subject.workbench.connected and subject.workbench.view(subject.node).online:
                text("Or close it on the node, which cannot be undone:", "muted fine")
                with box("line"):
                    button("A false alarm", lambda: self._tell_node(incident, "false_alarm")).classes("small")
                    button("The new normal", lambda: self._tell_node(incident, "new_normal")).classes("small")
        return card

    def _explain(self, incident: IncidentHistory) -> None:
        first = incident.alerts[0]
        with box("facts"):
            text("Raised", "muted")
            text(f"{when(first.time.timestamp(), '%d %b, %H:%M:%S')} ({first.severity})")
            for alert in incident.alerts[1:]:
                text(alert.state.capitalize(), "muted")
                text(alert.message)
            for name, evidence in sorted(first.evidence.items(), key=lambda item: -item[1])[:3]:
                text(detector_name(name), "muted")
                with box("line"):
                    box("meter over" if evidence >= 1 else "meter").style(f"--share: {min(evidence / 3, 1):.2f}")
                    text(f"{evidence:.1f} times its bar")

    async def _tell_node(self, incident: IncidentHistory, action: Action) -> None:
        subject, workbench = self._subject, self._subject.workbench
        if not workbench.fleet:
            raise OddwatchError(workbench.obstacle(subject.node))
        feedback = Feedback(action=action, sensor=subject.sensor, id=incident.id)
        ui.notify(printable(await run.io_bound(send_feedback, workbench.fleet, subject.node, feedback)))
        workbench.pull(subject.node)

    def _verdict(self, incident: IncidentHistory) -> Verdict | None:
        """The user's verdict on the moment at which the incident was raised."""
        raised = min(incident.alerts[0].time.timestamp(), self._subject.ended(incident.start, incident.end))
        for mark in reversed(self._subject.own_marks.values()):
            if mark.start <= raised <= mark.end:
                return mark.verdict
        return incidents.VERDICTS.get(incident.answer) if incident.answer else None

    def _events(self) -> list[tuple[float, str]]:
        subject = self._subject
        events = [(time, "Drift") for time in subject.recording.replay().drifts] if subject.recording else []
        attempt = subject.workbench.attempts(subject.node).get(subject.sensor)
        if attempt and attempt.request == "drift" and not events:
            events.append((attempt.until, "Drift"))
        events += [(each.end, "New normal") for each in subject.incidents if each.alerts[-1].reason == "new_normal"]
        # Incidents after the last reading would all be drawn at the edge, so only the latest is shown.
        last = subject.recording.history.times[-1] if subject.recording else 0.0
        bundles = {
            min(version.time, last): f"Bundle {version.bundle}" if version.bundle else "No bundle"
            for version in subject.workbench.versions(subject.node)
            if version.event == "active"
        }
        return [*events, *bundles.items()]

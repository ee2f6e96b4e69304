"""Training, and the candidate beside what is deployed."""

from nicegui import ui

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import duration
from oddwatch_export.fleet.candidates import Candidate
from oddwatch_export.metrics import WEEK
from oddwatch_export.workbench.deploy_page import offer_push, save_bundle, tone_of
from oddwatch_export.workbench.difference import Difference, figures
from oddwatch_export.workbench.plot import Scene, Span
from oddwatch_export.workbench.subject import Subject
from oddwatch_export.workbench.widgets import REFRESH, box, button, job_bar, notice, text
from oddwatch_export.workspace.workspace import FILES


class TrainPanel:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._shown: object = None
        job_bar(lambda: subject.workbench.jobs.get(("train", subject.node)))
        self._body = box("contents")
        ui.timer(REFRESH, self._watch)

    def scene(self) -> Scene:
        subject, candidate = self._subject, self._outcome()
        if not isinstance(candidate, Candidate):
            spans = [Span.of(incident, "incident")._replace(id="") for incident in subject.incidents]
            return subject.scene({"Incidents": spans}, spans, {"incident": "Incident"})
        verdict = candidate.verdict
        scene = Difference(verdict.deployed.alerts, verdict.candidate.alerts).scene(subject, "Deployed", "Candidate")
        return scene._replace(events=[(verdict.since, "Held out from here")])

    def refresh(self) -> None:
        subject, workbench, outcome = self._subject, self._subject.workbench, self._outcome()
        with self._body.clear():
            if workbench.busy("train", subject.node):
                text("You can go on marking or look at other pages meanwhile.", "muted")
            elif isinstance(outcome, Candidate):
                self._compare(outcome)
            else:
                notice(outcome, "bad")
                text("Train on this history", "h3")
                text(
                    "It tunes the detectors and trains the models on the earlier part, heeding your marks. "
                    "Then it tries them on the later part, beside what is deployed. Nothing is sent until you push.",
                    "muted",
                )
                button("Start training", self._train, "model_training", main=True).set_enabled(bool(subject.recording))

    def _compare(self, candidate: Candidate) -> None:
        subject, workbench, verdict = self._subject, self._subject.workbench, candidate.verdict
        sides = verdict.deployed, verdict.candidate
        notice(verdict.reason, tone_of(verdict))
        if workbench.trained_with.get((subject.node, subject.sensor)) != subject.own_marks:
            notice("The marks have changed since. Train again to use them.", "warn")
        rows = {
            "Injected faults found": [f"{sum(side.faults)} of {len(side.faults)}" for side in sides],
            "False alerts": [f"{side.false_alerts:,}" for side in sides],
            "Healthy time in alarm": [f"{side.in_alarm:.1%}" for side in sides],
        }
        if verdict.deployed.events:
            rows["Marked faults found"] = [f"{side.marked_found} of {len(side.events)}" for side in sides]
        if any(side.dismissed for side in sides):
            rows["Dismissed alerts still raised"] = [f"{side.dismissed:,}" for side in sides]
        figures(("Deployed", "Candidate"), rows)
        text(
            f"On {verdict.readings:,} held-out readings ({duration(verdict.candidate.weeks * WEEK)}), with "
            f"{len(verdict.candidate.faults)} faults injected. Marks count over the whole history.",
            "muted fine",
        )
        with box("line"):
            if subject.node == FILES:
                button("Save bundle", lambda: save_bundle(workbench, [subject.sensor]), "download", main=verdict.passed)
            else:
                label = "Push…" if verdict.passed else "Push anyway…"
                push = button(
                    label, lambda: offer_push(workbench, {subject.node: [subject.sensor]}), main=verdict.passed
                )
                push.set_enabled(not workbench.obstacle(subject.node))
            button("Train again", self._train)
        if subject.node != FILES and (obstacle := workbench.obstacle(subject.node)):
            text(obstacle, "muted")
        Difference(*(side.alerts for side in sides)).describe(subject)
        text("What training did", "h3 apart")
        for note in candidate.notes:
            text(note, "muted fine")

    def _train(self) -> None:
        self._subject.workbench.train(self._subject.node, [self._subject.sensor])
        self._watch()

    def _outcome(self) -> Candidate | OddwatchError | None:
        proposal, sensor = self._subject.workbench.proposal(self._subject.node), self._subject.sensor
        return proposal.candidates.get(sensor) or proposal.failures.get(sensor)

    def _watch(self) -> None:
        subject, workbench = self._subject, self._subject.workbench
        state = workbench.busy("train", subject.node), id(self._outcome()), workbench.obstacle(subject.node)
        if state != self._shown:
            self._shown = state
            subject.changed()

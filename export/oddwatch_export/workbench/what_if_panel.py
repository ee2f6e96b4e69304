"""The alerts that this history would have given at another sensitivity."""

import contextlib
import json
import threading

from nicegui import run, ui

from oddwatch.protocol.alerts import Alert
from oddwatch_export.evaluation import AlertCounts
from oddwatch_export.executor import Cancelled
from oddwatch_export.workbench.difference import Difference, figures
from oddwatch_export.workbench.plot import Scene
from oddwatch_export.workbench.subject import Subject
from oddwatch_export.workbench.widgets import box, icon_button, text

STEPS = (0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.25, 1.5, 1.75, 2, 2.5, 3, 4)  # times the present setting


class WhatIfPanel:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._cancel = subject, threading.Event()
        self._tried: tuple[float, list[Alert]] | None = None
        self._recording = subject.recording
        with box("line"):
            text("Sensitivity", "h3")
            self._shown = text("", "h3 accent grow")
            self._spinner = ui.spinner().set_visibility(False)
        with box("slider"):
            self._slider = ui.slider(min=0, max=len(STEPS) - 1, value=STEPS.index(1), on_change=self._try)
            self._slider.props("markers aria-label=Sensitivity")
            with box("line muted"):
                text("Fewer alerts", "grow")
                text("More alerts")
        self._body = box("contents")

    def scene(self) -> Scene:
        subject = self._subject
        return self._difference.scene(subject, "Now", "What if") if subject.recording else subject.scene({}, [], {})

    def refresh(self) -> None:
        subject, recording = self._subject, self._subject.recording
        if not recording:
            return
        if recording is not self._recording:
            self._recording, self._tried, self._slider.value = recording, None, STEPS.index(1)
        now = recording.rules.sensitivity, recording.replay().alerts
        sensitivity, alerts = self._tried or now
        self._difference = difference = Difference(now[1], alerts)
        tallies = [AlertCounts.of(each, recording.history, subject.marks) for each in (now[1], alerts)]
        rows = {"Incidents": [f"{len(each):,}" for each in (difference.before, difference.after)]}
        if tallies[0].faults:
            rows["Marked faults found"] = [f"{tally.found} of {tally.faults}" for tally in tallies]
        rows["False alerts a week"] = [f"{tally.figures().get('false_per_week', 0):,.1f}" for tally in tallies]
        self._shown.text = f"{sensitivity:g}"
        with self._body.clear():
            figures(("Now", "What if"), rows)
            text(
                "An alert is false where it is marked normal, and where there is no incident and no mark.", "muted fine"
            )
            if sensitivity == now[0]:
                text("Move the slider to replay this history at another sensitivity.", "muted")
                text(
                    "If the agent has settings of its own, start the workbench with its config: -c FILE.", "muted fine"
                )
                return
            setting = f"[sensors.{json.dumps(subject.sensor, ensure_ascii=False)}]\nsensitivity = {sensitivity:g}"
            text("To use it, put this in the agent's config", "h3 apart")
            with box("line code"):
                ui.label(setting).classes("grow setting")
                icon_button("Copy", "content_copy", lambda: ui.clipboard.write(setting))
            difference.describe(subject)

    async def _try(self) -> None:
        if not (recording := self._subject.recording):
            return
        self._cancel.set()
        self._cancel = cancel = threading.Event()
        step, now = STEPS[int(self._slider.value or 0)], recording.rules.sensitivity
        sensitivity = now if step == 1 else float(f"{now * step:.3g}")
        self._shown.text = f"{sensitivity:g}"
        self._spinner.set_visibility(True)
        with contextlib.suppress(Cancelled):
            alerts = await run.io_bound(recording.alerts_at, sensitivity, cancel)
            if not cancel.is_set():
                self._tried = sensitivity, alerts
                self._spinner.set_visibility(False)
                self._subject.changed()

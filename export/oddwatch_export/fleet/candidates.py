"""From a workspace to a bundle worth pushing: trains each sensor on earlier history, and gates it on later."""

import functools
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.common.rules import Rules
from oddwatch.engine.trained import Trained, entry_for
from oddwatch.protocol.control import Need
from oddwatch.updates.bundle import Bundle, TrainedOn, pack
from oddwatch_export.executor import Executor, contained
from oddwatch_export.fleet.conversation import Progress, quietly
from oddwatch_export.fleet.push import Parcel
from oddwatch_export.gate import FEWEST_LATER, TooLittleHistory, Verdict, compare
from oddwatch_export.labels import Mark, marked
from oddwatch_export.training import MOST_VALUES, train_sensor
from oddwatch_export.workspace.workspace import Workspace

FEWEST_EARLIER = 400  # healthy readings
DAY = 86_400.0
FEWEST_ON_DRIFT = 1000
LATER_SHARE = 0.25  # of the healthy history
LATER_SHARE_ON_DRIFT = 0.2  # of what is new, so that most of the new behaviour is trained on


@dataclass(frozen=True)
class Candidate:
    trained: Trained
    trained_on: TrainedOn
    notes: list[str]  # the trainer's
    verdict: Verdict


@dataclass
class Proposal:
    """The result of training one node's sensors."""

    node: str
    deployed: Bundle | None
    candidates: dict[str, Candidate] = field(default_factory=dict)
    failures: dict[str, OddwatchError] = field(default_factory=dict)

    def parcel(self, sensors: Sequence[str] | None = None) -> Parcel | None:
        """The deployed bundle with these sensors' candidates in it: by default, those that passed the gate."""
        passed = [sensor for sensor, candidate in self.candidates.items() if candidate.verdict.passed]
        chosen = {sensor: self.candidates[sensor] for sensor in sorted(passed if sensors is None else sensors)}
        if not chosen:
            return None
        trained, trained_on = (self.deployed.trained, self.deployed.trained_on) if self.deployed else ({}, {})
        content = pack(
            trained | {sensor: candidate.trained for sensor, candidate in chosen.items()},
            trained_on | {sensor: candidate.trained_on for sensor, candidate in chosen.items()},
        )
        note = "\n".join(f"{sensor}: {candidate.verdict}" for sensor, candidate in chosen.items())
        return Parcel(content, self.deployed.id if self.deployed else None, note)


def propose(
    workspace: Workspace,
    wanted: Mapping[str, Mapping[str, Need | None]],
    executor: Executor,
    progress: Callable[[tuple[str, str], str, float], object] = quietly,
    cancel: threading.Event | None = None,
    seed: int = 0,
    done: Callable[[str, str, Candidate | OddwatchError], object] = quietly,
) -> dict[str, Proposal]:
    """`wanted` names nodes, their sensors, and why each asked if it did. Progress comes by (node, sensor),
    and `done` is called as each sensor finishes."""
    proposals = {node: Proposal(node, None) for node in wanted}

    def settle(node: str, sensor: str, outcome: Candidate | OddwatchError) -> None:
        if isinstance(outcome, OddwatchError):
            proposals[node].failures[sensor] = outcome
        else:
            proposals[node].candidates[sensor] = outcome
            if not outcome.verdict.passed:
                workspace.record(node, "not better", None, f"{sensor}: {outcome.verdict}")
        done(node, sensor, outcome)

    def jobs() -> Iterator[tuple[tuple[str, str], Callable[..., Candidate]]]:
        for node, needs in wanted.items():
            proposal = proposals[node]
            try:
                proposal.deployed = deployed_on(workspace, node)
            except OddwatchError as error:
                for sensor in needs:
                    settle(node, sensor, error)
                continue
            for sensor, need in needs.items():
                try:
                    history = workspace.history(node, sensor, most_values=MOST_VALUES)
                    marks = workspace.marks(node, sensor)
                except Exception as error:
                    settle(node, sensor, contained(error))
                    continue
                arguments = history, marks, *_part_of(proposal.deployed, sensor), need, workspace.rules(node), seed
                yield (node, sensor), functools.partial(train_candidate, *arguments)

    for (node, sensor), outcome in executor.run(jobs(), progress, cancel):
        settle(node, sensor, outcome)
    return proposals


def deployed_on(workspace: Workspace, node: str) -> Bundle | None:
    active = workspace.active(node)
    bundle = workspace.bundle(active)
    # It is not fetched from the node: unverified bytes from the broker would be signed with the next push.
    if active and not bundle:
        raise OddwatchError(
            f"{node} runs the bundle {active}, which is not in this workspace, so nothing can be compared with it. "
            f"Push that file again with --workspace {workspace.folder}, or roll it back."
        )
    return bundle


def train_candidate(
    history: Readings,
    marks: Sequence[Mark],
    deployed: Trained | None,
    deployed_on: TrainedOn | None,
    need: Need | None,
    rules: Rules | None,
    seed: int,
    progress: Progress,
) -> Candidate:
    rows = _training_rows(history, marks, deployed_on, need == "drift")
    # Outdated history is marked rather than cut, so that the tuner's engine sees the same readings as the node's.
    outdated = [Mark(history.sensor, -math.inf, history.times[rows.start - 1], "ignore")] if rows.start else []
    request = {"drift": "rebuild", "window": "update"}.get(need or "")

    def report(stage: str, share: float) -> None:
        progress(stage if share < 1 else "comparing", 0.85 * share)

    training = train_sensor(history, [*outdated, *marks], deployed, request, seed, report, rules=rules, rows=rows.stop)
    kept = deployed and deployed.models and deployed.models is training.trained.models
    trained_on = deployed_on if kept and deployed_on else TrainedOn.of(history[rows])
    # A seed that training did not use, so that the injected faults are new to the candidate.
    until = float(history.times[rows.stop - 1])
    verdict = compare(deployed or Trained(), training.trained, history, marks, until, rules=rules, seed=seed + 100)
    progress("done", 1.0)
    return Candidate(training.trained, trained_on, training.notes, verdict)


def gate_bundle(workspace: Workspace, node: str, bundle: Bundle) -> dict[str, Verdict | OddwatchError]:
    """Verdicts on a bundle that was trained elsewhere, for the sensors in which it differs from what is deployed."""
    deployed = deployed_on(workspace, node)
    verdicts: dict[str, Verdict | OddwatchError] = {}
    for sensor in workspace.sensors(node):
        (old, old_on), (new, new_on) = _part_of(deployed, sensor), _part_of(bundle, sensor)
        if old == new:
            continue
        until = max(each.end if each else -math.inf for each in (old_on, new_on))
        history = workspace.history(node, sensor, most_values=MOST_VALUES)
        try:
            verdicts[sensor] = compare(
                old or Trained(),
                new or Trained(),
                history,
                workspace.marks(node, sensor),
                until,
                rules=workspace.rules(node),
            )
        except TooLittleHistory as error:
            verdicts[sensor] = error
    return verdicts


def _part_of(bundle: Bundle | None, sensor: str) -> tuple[Trained | None, TrainedOn | None]:
    entry = entry_for(sensor, bundle.trained) if bundle else None
    return (bundle.trained[entry], bundle.trained_on.get(entry)) if bundle and entry else (None, None)


def _training_rows(history: Readings, marks: Sequence[Mark], deployed_on: TrainedOn | None, drift: bool) -> slice:
    """The rows to train on. Later rows are kept for the gate, and are new to the deployed models too."""
    healthy = np.flatnonzero(~marked(history, marks, "fault", "ignore"))
    new = int(np.count_nonzero(history.times[healthy] > deployed_on.end)) if deployed_on else len(healthy)
    share = LATER_SHARE_ON_DRIFT * new if drift else min(LATER_SHARE * len(healthy), new)
    later = max(int(share), FEWEST_LATER)
    if len(healthy) - later < FEWEST_EARLIER:
        raise TooLittleHistory(
            f"Training and comparing take {FEWEST_EARLIER + FEWEST_LATER} readings outside incidents and marked "
            f"stretches, and there are {len(healthy)}. Try again when there are more."
        )
    if new < later:
        raise TooLittleHistory(
            f"Comparing takes {FEWEST_LATER} healthy readings that the deployed models were not trained on, and there "
            f"are {new}. Try again when there are more."
        )
    stop = len(healthy) - later
    start = 0
    if drift:  # history from before the drift is outdated, so use only enough of it to fill a day
        day = DAY / max(float(np.median(np.diff(history.times))), 0.001)
        start = max(stop - max(new - later, FEWEST_ON_DRIFT, int(day)), 0)
    return slice(healthy[start] if start else 0, int(np.searchsorted(history.times, history.times[healthy[stop]])))

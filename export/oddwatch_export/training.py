"""From a sensor's history to what its device needs. It does no I/O, so it can run in any process."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.common.rules import Rules
from oddwatch.detectors.models import ModelFiles
from oddwatch.detectors.signal import DAY
from oddwatch.engine import Engine, Trained, Tuning, warm_up
from oddwatch.protocol.alerts import Alert
from oddwatch_export.labels import Mark, marked, stretches
from oddwatch_export.metrics import Mask
from oddwatch_export.settling import incident_marks, still_drifting
from oddwatch_export.tuning.marks import honour
from oddwatch_export.tuning.tuner import tune

MOST_VALUES = 4_000_000  # of a longer history only the latest are used

Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Training:
    trained: Trained
    notes: list[str]  # what was decided, and why
    before: list[Alert]  # on the history, as it was run before
    after: list[Alert]
    convergence: list[float]  # the colony's best merit after each evaluation
    curves: dict[str, list[float]]  # the networks' losses


def require_trainer() -> None:
    """Fail before the work starts, and without waiting for torch to load."""
    if missing := [name for name in ("torch", "matplotlib", "pebble") if not find_spec(name)]:
        raise OddwatchError(f"Training needs {', '.join(missing)}. In oddwatch's clone, run: pip install '.[export]'")


def train_sensor(
    history: Readings,
    marks: Sequence[Mark] = (),
    previous: Trained | None = None,
    request: str | None = None,
    seed: int = 0,
    progress: Progress = lambda stage, share: None,
    *,
    rules: Rules | None = None,
    evaluations: int | None = None,
    folds: int = 0,
    rows: int | None = None,
) -> Training:
    """Tune from `previous` if given. The request "update" goes on from its networks too; otherwise they start anew.

    Only the first `rows` are learned from. The rest still show whether a drift has settled, and their marks count.
    """
    progress("reading", 0.0)
    warm_up()
    notes, previous = [], previous or Trained()
    later = 0 if rows is None else len(history) - rows
    if history.values.size > MOST_VALUES:
        history = history[-(MOST_VALUES // len(history.channels)) :]
        notes.append(f"Uses the latest {len(history):,} readings.")
    before = Engine("training", rules, {history.sensor: previous}).feed(history)
    incidents = incident_marks(before, marks)
    left_out = _left_out(history, incidents, marks, notes)

    learned = np.arange(len(history)) < len(history) - later

    progress("networks", 0.1)
    models, curves = previous.models, {}
    if reason := models and _why_keep(models, history, left_out):
        notes.append(f"Keeps the deployed networks, so as not to learn a fault: {reason}.")
    else:
        from oddwatch_export.networks.fit import fit_models  # torch takes seconds to load

        fitted = fit_models(
            history[learned & ~left_out],
            anomalies=[history[rows] for rows in stretches(marked(history, marks, "fault"))],
            previous=models if request == "update" else None,
            seed=seed,
            progress=lambda share: progress("networks", 0.1 + 0.5 * share),
            folds=folds,
        )
        models, curves = fitted.models, fitted.curves
        notes += fitted.notes

    # A faint incident that passed counts as a false alert. Any other may be a fault that nobody has marked.
    unscored = [mark for mark, gross in incidents if gross]
    start = Trained(Tuning(gains=previous.tuning.gains), models)
    tuned = tune(
        history,
        [*unscored, *marks],
        rules,
        start,
        evaluations,
        seed,
        int(learned.sum()),
        lambda at: progress("tuning", 0.6 + 0.3 * at),
    )
    progress("checking", 0.9)
    tuning = Tuning(gains=tuned.tuning.gains, excused=previous.tuning.excused)
    trained, card, unmet = honour(Trained(tuning, models), history, marks, rules)
    progress("done", 1.0)
    return Training(trained, [*notes, tuned.note, *unmet], before, card.alerts, tuned.convergence, curves)


def train_twins(
    name: str,
    histories: Sequence[Readings],
    marks: Sequence[Mark] = (),
    seed: int = 0,
    progress: Progress = lambda stage, share: None,
    *,
    rules: Rules | None = None,
) -> tuple[Readings, Training]:
    """One pair of networks for identical machines, and the history that they learned: each machine's in turn.

    Their bars then allow for as much as the healthy machines differ.
    """
    from oddwatch_export.networks.fit import fit_models

    warm_up()
    channels = tuple(one for one in histories[0].channels if all(one in other.channels for other in histories))
    if not channels:
        raise OddwatchError("These sensors have no channel in common, so they cannot share a model.")
    notes, times, values, end = [f"One model for {len(histories)} twins."], [], [], -math.inf
    for history in histories:
        history = history[-(MOST_VALUES // len(channels) // len(histories)) :]
        incidents = incident_marks(Engine("training", rules).feed(history), marks)
        healthy = history[~_left_out(history, incidents, marks, notes)].with_channels(channels)
        if len(healthy):  # whole days apart, so that each keeps its time of day
            times.append(healthy.times + DAY * max(np.ceil((end - healthy.times.min()) / DAY) + 1, 0))
            values.append(healthy.values)
            end = times[-1].max()
    if not times:
        raise OddwatchError("None of the history is healthy.")
    pooled = Readings(name, channels, np.concatenate(times), np.concatenate(values))
    fitted = fit_models(pooled, seed=seed, progress=lambda share: progress("networks", share))
    return pooled, Training(Trained(models=fitted.models), notes + fitted.notes, [], [], [], fitted.curves)


def _left_out(
    history: Readings, incidents: Sequence[tuple[Mark, bool]], marks: Sequence[Mark], notes: list[str]
) -> Mask:
    rows = marked(history, [*(mark for mark, _ in incidents), *marks], "fault", "ignore")
    if rows.any():
        notes.append(f"The networks skip {rows.sum():,} readings that are marked or lie in an incident.")
    return rows


def _why_keep(models: ModelFiles, history: Readings, left_out: Mask) -> str | None:
    if left_out[-1]:
        return "the history ends in an incident. Mend the machine, or accept that as the new normal"
    if drifting := still_drifting(models, history[~left_out]):
        return f"{', '.join(drifting)} has drifted and not settled. If it goes on, the node will raise an alert"
    return None

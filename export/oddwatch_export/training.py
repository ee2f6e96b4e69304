"""From one sensor's history to what its device needs. It does no I/O, so it can run in any process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.engine import NETWORKS, Engine, Trained, Tuning, warm_up
from oddwatch.protocol.alerts import Alert
from oddwatch_export.labels import Mark, marked, stretches
from oddwatch_export.metrics import NOT_SCORED, Mask, in_alarm, waking_rows
from oddwatch_export.tuning.tuner import Effort, tune

MOST_VALUES = 4_000_000  # of a longer history only the latest are used
MODEL_GAINS = (1.0, 0.5, 0.25)


@dataclass(frozen=True)
class Training:
    trained: Trained
    notes: list[str]  # what was decided, and why
    before: list[Alert]  # on the history, untrained
    after: list[Alert]
    convergence: list[float]  # the colony's best merit after each evaluation
    curves: dict[str, list[float]]  # the networks' losses


def require_trainer() -> None:
    """Fail before the work starts, and without waiting for torch to load."""
    if missing := [name for name in ("torch", "onnx", "onnxscript", "matplotlib", "pebble") if not find_spec(name)]:
        raise OddwatchError(f"Training needs {', '.join(missing)}. In oddwatch's clone, run: pip install '.[export]'")


def train_sensor(
    history: Readings,
    marks: Sequence[Mark] = (),
    previous: Trained | None = None,
    request: str | None = None,
    seed: int = 0,
    progress: Callable[[str, float], None] = lambda stage, share: None,
    *,
    effort: Effort | None = None,
    folds: int = 0,
) -> Training:
    """Tune from `previous` if given. The request "update" goes on from its networks too; otherwise they start anew."""
    progress("reading", 0.0)
    warm_up()
    notes = []
    if history.values.size > MOST_VALUES:
        history = history[-(MOST_VALUES // len(history.channels)) :]
        notes.append(f"Uses the latest {len(history):,} readings.")
    before = _replay(history, Trained())
    suspect = _incident_rows(before, history) & ~marked(history, marks, "normal")
    left_out = suspect | marked(history, marks, "fault", "ignore")
    if left_out.any():
        notes.append(f"The networks skip {left_out.sum():,} readings that are marked or lie in an incident.")

    deployed = previous.tuning if previous else None
    tuned = tune(history, marks, deployed, effort or Effort(), seed, lambda share: progress("tuning", 0.5 * share))
    notes.append(tuned.note)

    progress("networks", 0.5)
    from oddwatch_export.networks.fit import fit_models  # torch takes seconds to load

    fitted = fit_models(
        history[~left_out],
        anomalies=[history[rows] for rows in stretches(marked(history, marks, "fault"))],
        previous=previous.models if previous and request == "update" else None,
        seed=seed,
        progress=lambda share: progress("networks", 0.5 + 0.4 * share),
        folds=folds,
    )
    notes += fitted.notes
    progress("checking", 0.9)
    trained, after = _restrain(Trained(tuned.tuning, fitted.models), history, ~left_out, notes)
    progress("done", 1.0)
    return Training(trained, notes, before, after, tuned.convergence, fitted.curves)


def _replay(history: Readings, trained: Trained) -> list[Alert]:
    return Engine("training", trained={history.sensor: trained}).feed(history)


def _incident_rows(alerts: Sequence[Alert], history: Readings) -> Mask:
    """The rows of each incident, from its estimated onset, which is before it was raised."""
    rows = in_alarm(alerts, history)
    for alert in alerts:
        if alert.state == "raised" and alert.kind not in NOT_SCORED:
            rows |= (history.times >= alert.since.timestamp()) & (history.times <= alert.time.timestamp())
    return rows


def _restrain(trained: Trained, history: Readings, healthy: Mask, notes: list[str]) -> tuple[Trained, list[Alert]]:
    """Lower the networks' gain, or drop them, until they add no false alerts on their own training history."""
    online = replace(trained, models=None)
    without = _replay(history, online)
    if trained.models is None:
        return online, without
    allowed = np.count_nonzero(healthy[waking_rows(without, history)])
    for gain in MODEL_GAINS:
        gains = trained.tuning.gains | (dict.fromkeys(NETWORKS, gain) if gain < 1 else {})
        restrained = replace(trained, tuning=Tuning(gains=gains))
        alerts = _replay(history, restrained)
        if np.count_nonzero(healthy[waking_rows(alerts, history)]) <= allowed:
            caution = f", at {gain:g} of their sensitivity so as to stay quiet on this history" if gain < 1 else ""
            notes.append(f"VAE4AS and Cheb-MA are trained{caution}.")
            return restrained, alerts
    notes.append("VAE4AS and Cheb-MA are left out: they raised false alerts on this history. Train again on more.")
    return online, without

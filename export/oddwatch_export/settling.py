"""What retraining must not learn: an incident, and a drift that has not settled."""

import math
from collections.abc import Sequence

import numpy as np

from oddwatch.common.readings import Readings
from oddwatch.detectors import vae4as
from oddwatch.detectors.models import ModelFiles, Models
from oddwatch.detectors.signal import DAY
from oddwatch.protocol.alerts import Alert
from oddwatch_export.labels import Mark
from oddwatch_export.metrics import NOT_SCORED
from oddwatch_export.workspace.incidents import gather

DRIFTED = 0.5  # of the healthy peak, on average
GROWING = 1.1  # times the highest of the stretches before
STRETCH = 4 * DAY  # or a sixth of a shorter history


def incident_marks(alerts: Sequence[Alert], marks: Sequence[Mark]) -> list[tuple[Mark, bool]]:
    """A mark that leaves out each incident of a replay, from its onset, and whether that incident was gross.

    A replay knows nothing of the verdicts that the node was given, so an incident ends with a mark that closed it.
    """
    found = []
    for incident in gather((alert for alert in alerts if alert.kind not in NOT_SCORED), ()):
        raised, last = incident.alerts[0].time.timestamp(), incident.alerts[-1]
        closing = [mark.end for mark in marks if mark.verdict != "fault" and mark.start <= raised <= mark.end]
        end = min(incident.end, incident.settled_at, max(closing, default=math.inf))
        found.append((Mark(last.sensor, incident.start, end, "ignore"), last.severity == "critical" or end == math.inf))
    return found


def still_drifting(models: ModelFiles, history: Readings) -> list[str]:
    """The channels that have left where these models place them, and are further off now than ever."""
    if not models.spec.vae4as or len(history) < 2:
        return []
    scores = Models(models).score(history.with_channels(models.spec.channels))[..., vae4as.PLACES]
    ago = (history.times[-1] - history.times) // min(STRETCH, np.ptp(history.times) / 6 + 1)
    slowest = np.ma.masked_invalid(scores[..., len(models.spec.vae4as.rates) - 1] * models.spec.vae4as.slack)
    now, *before = (slowest[ago == back].mean(0).filled(0.0) for back in range(6))
    growing = (now > DRIFTED) & (now > GROWING * np.max(before, axis=0))
    return [models.spec.channels[at] for at in np.argsort(-now)[:3] if growing[at]]

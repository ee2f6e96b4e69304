"""What an operator's verdict does. Anyone on the broker can give one, so a confirmation undoes a dismissal."""

import numpy as np

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Floats
from oddwatch.detectors.detector import NO_SCORE
from oddwatch.engine import episodes
from oddwatch.engine.incidents import Incident, Incidents
from oddwatch.engine.learning import Learning
from oddwatch.engine.presence import GAPS_TO_SILENCE
from oddwatch.engine.views import IS_FIT, KEYS
from oddwatch.protocol.alerts import Action, Alert


def answer(learning: Learning, incidents: Incidents, incident: Incident, action: Action, now: float) -> list[Alert]:
    is_open = incident in incidents.open
    is_set = incident.trouble == "limit" or (incident.trouble == "silent" and learning.rules.silent_after)
    if action != "confirm" and is_open and is_set:
        raise OddwatchError(f"Incident {incident.alert.id} is past a limit in the config, which only that can change.")
    incident.confirmed = action == "confirm"
    if incident.confirmed:
        _take_back(learning, incidents, incident)
        return []
    incident.dismissed = True
    _excuse(learning, incident)
    if action == "new_normal" and is_open and incident.trouble == "anomaly":
        _accept_levels(learning, incident)
    if not is_open:
        _excuse_shapes(learning, incident)
        return []
    alerts = []
    if incident.trouble == "silent":
        sensor = learning.sensor
        sensor["longest_gap"] = max(sensor["longest_gap"], now - incident.alert.since.timestamp())
        sensor["silent_after"] = GAPS_TO_SILENCE * sensor["longest_gap"]
    for name in incident.active:
        if incident.trouble == "missing":  # it is gone on purpose, and so cannot recover from anything else
            alerts += retire(learning, incidents, name, now)
        elif incident.trouble == "anomaly" and incidents.of("anomaly", name) == [incident]:
            _dismiss_episode(learning, incident, name)
    words = "was called a false alarm" if action == "false_alarm" else "was accepted as the new normal"
    return incidents.clear(incident, "operator", f"{words} by the operator", None, now) + alerts


def retire(learning: Learning, incidents: Incidents, name: str, now: float) -> list[Alert]:
    """Take a channel that is not coming back out of its incidents. Should it come back wrong, that is raised anew."""
    channel, alerts = learning.channels[learning.names.index(name)], []
    channel["episode"]["open"] = channel["checks"]["past_limit"] = channel["checks"]["failing"] = 0
    channel["checks"]["missing"] = 1
    learning.drop_copy(learning.names.index(name))
    for incident in [one for one in incidents.open if name in one.active and not one.dismissed]:
        alerts += incidents.drop(incident, name, "is no longer watched", now)
    return alerts


def _dismiss_episode(learning: Learning, incident: Incident, name: str) -> None:
    channel = learning.channels[learning.names.index(name)]
    episodes.dismiss(channel)
    incident.peaks[name] = episodes.by_key(episodes.unusual_peaks(channel))


def _excuse(learning: Learning, incident: Incident) -> None:
    for name, peaks in incident.peaks.items():
        column = learning.names.index(name)
        if not learning.channels[column]["episode"]["dismissed"]:
            episodes.accept(learning.channels[column], _by_view(peaks), episodes.DISMISSED_KEPT)
            if not learning.channels[column]["episode"]["open"]:  # or a later fault would seem to recover
                learning.recalibrate(column)


def _accept_levels(learning: Learning, incident: Incident) -> None:
    """VAE4AS places each channel by the others, so until it is trained again it would blame them in turn."""
    columns = [learning.names.index(name) for name in incident.active]
    peak = learning.channels["views"]["scores"][columns][:, IS_FIT].max(initial=NO_SCORE)
    for column, channel in enumerate(learning.channels):
        if peak > NO_SCORE and not channel["episode"]["open"]:
            episodes.accept(channel, np.where(IS_FIT, peak, NO_SCORE), episodes.DISMISSED_KEPT)
            learning.recalibrate(column)


def _excuse_shapes(learning: Learning, incident: Incident) -> None:
    """A channel keeps the shapes of its latest episode only."""
    for name in incident.peaks:
        channel = learning.channels[learning.names.index(name)]
        if channel["episode"]["opened_at"] <= incident.alert.time.timestamp() and not channel["episode"]["open"]:
            channel["signal"]["excused"] = 1


def _take_back(learning: Learning, incidents: Incidents, incident: Incident) -> None:
    if not incident.dismissed:
        return
    incident.dismissed = False
    for name in incident.alert.channels:
        column = learning.names.index(name)
        channel = learning.channels[column]
        channel["views"]["accepted_until"] = 0
        if channel["episode"]["dismissed"]:  # so that it is raised anew
            channel["episode"]["dismissed"] = channel["episode"]["worse_at"] = 0
        learning.recalibrate(column)
    for other in incidents.past:
        if other.dismissed:
            _excuse(learning, other)


def _by_view(peaks: dict[str, float]) -> Floats:
    return np.array([peaks.get(key, NO_SCORE) for key in KEYS])

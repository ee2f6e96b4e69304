"""Turns a sensor's checkpoint of state format 1 into today's snapshot. All that is known of that format is here."""

from typing import Any

import msgspec
import numpy as np

from oddwatch.common.rules import SensorRules
from oddwatch.engine import snapshot
from oddwatch.engine.incidents import Incidents
from oddwatch.engine.learning import Learning
from oddwatch.engine.snapshot import EVERYTHING, FACTS_VERSION, Facts, Snapshot
from oddwatch.engine.trained import Tuning
from oddwatch.engine.views import KEYS

# Its views, in order.
_KEYS = (
    *(f"level level {span} {sign}" for span in (1, 4, 16, 64, 256) for sign in (1, -1)),
    *("change jump 1 1", "change jump 1 -1", "change shift 64 1", "change shift 64 -1", "change rough 8 0"),
    *("change noise 128 1", "change noise 128 -1"),
    *("rhythm stuck 1 0", "rhythm stays_high 1 0", "rhythm stays_low 1 0", "rhythm cycling 128 0"),
    *("daily daily 1 1", "daily daily 1 -1"),
    *(f"partner partner {span} {sign}" for span in (1, 32) for sign in (1, -1)),
    *("novelty novelty 64 0", "oesnn oesnn 64 0", "vae4as fit 1 0", "cheb_ma forecast 8 0"),
)
_DETECTORS = {key.split()[0] for key in _KEYS if key in KEYS}
_OLD, _NEW = np.array([(old, KEYS.index(key)) for old, key in enumerate(_KEYS) if key in KEYS]).T


def _record(*groups: tuple[Any, str]) -> np.dtype[np.void]:
    """From pairs of a type and the names of the fields that have it."""
    return np.dtype([(name, kind) for kind, names in groups for name in names.split()], align=True)


_EACH = ("f8", len(_KEYS))
_PROFILE = _record((("f8", 48), "means counts"), ("f8", "low high"))
_MOTION = _record(
    *(("i8", "count changes"), (("f8", 8), "averages"), ("f8", "resolution step high_mark low_mark")),
    *(("i8", "is_high unchanged"), ("f8", "unchanged_seconds since_high since_low this_cycle cycle irregularity")),
)
_NOVELTY = _record(
    *((("f8", (4, 64)), "prototypes"), (("i8", 64), "born"), ("i8", "count closest"), ("f8", "spacing")),
    *((("f8", (2, 4)), "oddest"), (("f8", 2), "oddness"), ("i8", "seen"), (("f8", 64), "distances")),
)
_CALIBRATION = _record(
    *((("f8", (len(_KEYS), 48)), "peaks"), ("i8", "blocks block_size"), (_EACH, "block"), ("i8", "filled weighed")),
    *(("f8", "slow mean variance slow_variance"), (_EACH, "margins"), ("f8", "crowd")),
    (_EACH, "accepted accepted_until seen centre typical usual record edge bar"),
    *(("f8", "least most"), (("f8", 48), "ranked")),
)
_EPISODE = _record(
    *(("i8", "open"), ("f8", "since opened_at"), ("i8", "readings"), (_EACH, "episode_peaks late_peaks")),
    *(("f8", "height reported"), ("i8", "loud_until"), (("i8", 2), "spans"), ("i8", "calm_readings")),
    *(("f8", "calm_seconds"), ("i8", "changed"), ("f8", "deadline"), ("i8", "deadline_readings")),
    *((("f8", 8), "averages"), (("i8", len(_KEYS)), "echoes"), ("i8", "echoing"), (("f8", 8), "past_starts")),
    *((("u1", (8, len(_KEYS))), "past_fired"), (_EACH, "first_day")),
)
_CHANNEL = _record(
    *((_EACH, "scores"), (("f8", 2), "held_scores held_until"), ("f8", "time age period jitter changed_at")),
    *((_MOTION, "motion"), (_NOVELTY, "novelty"), (_PROFILE, "daily paired"), ("i8", "partner")),
    *(("f8", "low scale origin"), (_CALIBRATION, "calibration"), (_EPISODE, "episode"), ("f8", "min max")),
    *(("i8", "past_limit failing failed_reads"), ("f8", "failed_since"), ("i8", "events")),
)
_SENSOR = _record(
    *(("i8", "readings"), ("f8", "time first_time period longest_gap silent_after set_silent_after")),
    *(("i8", "excused"), ("f8", "gap_from gap_noticed"), ("i8", "pairings review_at events")),
)


class _Arrays(msgspec.Struct):
    names: tuple[str, ...]
    sensor: bytes
    channels: bytes
    products: bytes


class _Checkpoint(msgspec.Struct):
    memory: _Arrays
    incidents: dict[str, Any]
    dismissed: dict[str, bytes]
    models_key: str
    models: bytes


def migrate(checkpoint: bytes) -> Snapshot:
    """Raises ValueError if it is damaged or of another format."""
    old = msgspec.msgpack.decode(checkpoint, type=_Checkpoint)
    names = old.memory.names
    learning = Learning(SensorRules(), 1.0, Tuning(), ())
    learning.add_channels(list(names))
    _copy(learning.sensor_bytes.view(learning.sensor.dtype), np.frombuffer(old.memory.sensor, _SENSOR))
    learning.products[:] = np.frombuffer(old.memory.products).reshape(learning.products.shape)
    _copy_channels(learning.channels, np.frombuffer(old.memory.channels, _CHANNEL).reshape(len(names)))
    for name, peaks in old.dismissed.items():
        channel = learning.channels[names.index(name)]
        channel["episode"]["dismissed"], channel["views"]["dismissed"][_NEW] = 1, np.frombuffer(peaks)[_OLD]
    for column in range(len(names)):
        learning.recalibrate(column)

    opened = [_incident(trouble, incident) for trouble, incident in old.incidents["open"].items()]
    past = [_incident(None, incident) for incident in old.incidents["past"]]
    incidents = msgspec.convert(old.incidents | {"open": opened, "past": past}, Incidents)
    facts = Facts(FACTS_VERSION, names, float(learning.sensor["first_time"]), incidents)
    # Its networks' state was the last 30 steps, and those are soon seen again.
    learned = snapshot.save(learning, EVERYTHING - _DETECTORS, "", b"")
    return Snapshot(msgspec.msgpack.encode(facts), msgspec.msgpack.encode(learned))


def _copy_channels(new: Any, old: Any) -> None:
    motion, own = old["motion"], new["detectors"]
    for target, source in (
        *((new[part], old) for part in ("signal", "checks", "pairing")),
        *((new["signal"], motion), (own["rhythm"], motion), (own["novelty"], old["novelty"])),
        *((own["daily"]["profile"], old["daily"]), (own["partner"]["profile"], old["paired"])),
        *((new["calibration"], old["calibration"]), (new["episode"], old["episode"])),
    ):
        _copy(target, source)
    new["signal"]["value"], own["partner"]["average"] = motion["averages"][:, 0], motion["averages"][:, 7]
    new["episode"]["worse_at"] = new["episode"]["deeper_at"] = (
        np.inf
    )  # until it leaps; its grades were on another scale
    new["episode"]["peak"] = new["signal"]["value"]
    new["episode"]["wake_at"], new["episode"]["early_height"] = new["episode"]["readings"] + 1, -1.0
    new["screen"]["falls"] = motion["changes"] > 0  # it did not count them, and judged every channel
    new["screen"]["lowest"], new["screen"]["highest"] = -np.inf, np.inf
    for model, name in enumerate(("vae4as", "cheb_ma")):
        own[name]["scores"][:, 0], own[name]["until"] = old["held_scores"][:, model], old["held_until"][:, model]
        own[name]["scored"][:, 0] = old["held_until"][:, model] > 0
    for source in (old, old["calibration"], old["episode"]):
        for field in set(source.dtype.names) & set(new["views"].dtype.names) - {"least"}:
            columns = source[field].swapaxes(1, 2) if field == "peaks" else source[field]
            new["views"][field][..., _NEW] = columns[..., _OLD]


def _copy(target: Any, source: Any) -> None:
    """The fields that both records have. The last of the moving averages is now the partner detector's own."""
    for field in set(target.dtype.names) & set(source.dtype.names):
        target[field] = source[field][:, :7] if field == "averages" else source[field]


def _incident(trouble: str | None, old: dict[str, Any]) -> dict[str, Any]:
    """`trouble` is None for one that was cleared."""
    kind, peaks = old["alert"]["kind"], {name: _by_key(peaks) for name, peaks in old["peaks"].items()}
    stage = "cleared" if trouble is None else "told" if old["announced"] else "held"
    return old | {"trouble": trouble or ("anomaly" if kind == "stuck" else kind), "stage": stage, "peaks": peaks}


def _by_key(peaks: bytes) -> dict[str, float]:
    return {key: peak for key, peak in zip(_KEYS, np.frombuffer(peaks).tolist(), strict=True) if peak > -np.inf}

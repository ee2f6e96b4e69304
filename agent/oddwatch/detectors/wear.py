"""How far a channel has moved from where it stood in its first healthy days, in each state that it runs in.

Each gauge is one figure of the last 24 hours. Its mean and spread over the first days are the baseline, which then
stands still. A gauge that varies much from day to day, as rooms and weather do, has not earned a close bar.
"""

import math
from datetime import UTC, datetime
from typing import Any

import numpy as np

from oddwatch.common.jit import inlined, step
from oddwatch.common.readings import Floats
from oddwatch.common.text import duration
from oddwatch.detectors import profile
from oddwatch.detectors.detector import NO_SCORE, Detector, Measure, Sighting, View, Words
from oddwatch.detectors.profile import BINS, PROFILE
from oddwatch.detectors.signal import DAY

# The gauges: the day's low and high, its mean while running, and its departure in each band of the partner's range.
LOW, HIGH, MEAN, BANDS = range(4)
BINS_A_BAND = 6
GAUGES = BANDS + BINS // BINS_A_BAND
PARTS = 4  # of a day; the gauges are read after each
KEPT = 3 * PARTS + 1  # readings of each gauge
FEWEST = 8  # readings in a day's gauge, or in a bin of the profile
FIRST_DAYS, BASELINE_DAYS = 7, 14  # of baseline at which a gauge is first judged, and at which it stops learning
SPREADS = 10.0
STEADY = 0.03  # a spread of this share of the channel's range doubles the bar
SUSPICION = 0.75  # of the bar: no alert, but nothing is taken as the new normal meanwhile
LEAST = 0.05  # of the channel's range

STATE = np.dtype(
    [
        ("value", "f8"),  # of the reading before, with its short average and its partner's place
        ("short", "f8"),
        ("place", "f8"),
        ("parts", "i8"),  # of days so far, and the age at which the present one ends
        ("part_ends", "f8"),
        ("totals", "f8", (PARTS, GAUGES)),
        ("counts", "f8", (PARTS, GAUGES)),
        ("past", "f8", (GAUGES, KEPT)),  # newest first
        ("days", "f8", GAUGES),  # the baseline
        ("mean", "f8", GAUGES),
        ("squares", "f8", GAUGES),
        ("width", "f8"),
        ("rest_mark", "f8"),
        ("least", "f8"),  # a change under this does not matter, however sure it is
        ("healthy_at", "f8"),  # a time in the middle of it
        ("profile", PROFILE),
        ("pairings", "i8"),  # the signal's count as last seen
        ("score", "f8"),
        ("worst", "i8"),
    ],
    align=True,
)


@step
def observe(own: Any, signal: Any, scores: Floats) -> None:
    if signal.age >= own.part_ends:
        _end_part(own, signal)
    # A reading is taken in only at the next, when it is known whether it began a passing episode.
    if not signal.passing and own.pairings == signal.pairings and signal.count > 1:
        _take(own, signal, own.totals[own.parts % PARTS], own.counts[own.parts % PARTS])
    own.value, own.short, own.place = signal.value, signal.averages[1], signal.partner_place
    scores[0] = own.score if own.days[LOW] >= FIRST_DAYS else NO_SCORE


@inlined
def _take(own: Any, signal: Any, totals: Floats, counts: Floats) -> None:
    totals[LOW] = min(totals[LOW], own.short) if counts[LOW] else own.short
    counts[LOW] += 1
    if own.value > own.rest_mark:
        totals[HIGH] = max(totals[HIGH], own.short) if counts[HIGH] else own.short
        totals[MEAN] += own.value
        counts[HIGH] += 1
        counts[MEAN] += 1
    if 0 <= own.place < BINS:
        place = int(own.place)
        gauge = BANDS + place // BINS_A_BAND
        if own.profile.counts[place] >= FEWEST:
            totals[gauge] += own.value - own.profile.means[place]
            counts[gauge] += 1
        if own.days[gauge] < FIRST_DAYS and signal.learning:
            profile.learn(own.profile, place, own.value, np.inf)


@step
def _end_part(own: Any, signal: Any) -> None:
    own.parts += 1
    own.part_ends = max(own.part_ends, signal.age - DAY / PARTS) + DAY / PARTS
    if own.pairings != signal.pairings:
        _forget_partner(own, signal)
    if own.days[LOW] < FIRST_DAYS:
        if (own.rest_mark > -np.inf) != (signal.rest_mark > -np.inf):
            _forget(own, HIGH, BANDS)
        own.rest_mark = signal.rest_mark
    if own.parts > PARTS and not signal.passing:
        _read_gauges(own, signal)
    for gauge in range(GAUGES):
        for part in range(PARTS):
            if signal.passing or part == own.parts % PARTS:
                own.totals[part, gauge] = own.counts[part, gauge] = 0.0


@step
def _read_gauges(own: Any, signal: Any) -> None:
    if own.days[LOW] < FIRST_DAYS:
        own.width, own.healthy_at = signal.high - signal.low, signal.time
        own.least = max(LEAST * own.width, 3 * signal.resolution, 2 * signal.noise)
    own.score = 0.0
    for gauge in range(GAUGES):
        past, now = own.past[gauge], _gauge(own, gauge)
        if not np.isnan(now):  # a state that the machine has not been in today stays as it was last seen
            for i in range(KEPT - 1, 0, -1):
                past[i] = past[i - 1]
            past[0] = now
        score = _score(own, signal, gauge) if own.days[gauge] >= FIRST_DAYS else 0.0
        if score > own.score:
            own.score, own.worst = score, gauge
        if own.parts % PARTS == 1 and own.days[gauge] < BASELINE_DAYS and score < 0.25 and not np.isnan(now):
            own.days[gauge] += 1
            surprise = now - own.mean[gauge]
            own.mean[gauge] += surprise / own.days[gauge]
            own.squares[gauge] += surprise * (now - own.mean[gauge])


@step
def _score(own: Any, signal: Any, gauge: int) -> float:
    mean, last = own.mean[gauge], (own.parts - 1) % PARTS
    scale = np.sign(own.past[gauge, 0] - mean) / _bar(own, signal, gauge)
    today, yesterday = (own.past[gauge, 0] - mean) * scale, (own.past[gauge, PARTS] - mean) * scale
    # One odd day is only a suspicion: the day before must have been half way there.
    score = min(today, max(2 * yesterday, SUSPICION))
    if gauge >= BANDS and own.counts[last, gauge] >= FEWEST:  # a repair shows within hours
        score = min(score, 2 * (own.totals[last, gauge] / own.counts[last, gauge] - mean) * scale)
    return float(score)


@step
def _gauge(own: Any, gauge: int) -> float:
    total, count, lowest, highest, parts = 0.0, 0.0, np.inf, -np.inf, 0
    for part in range(PARTS):
        parts += own.counts[part, LOW] > 0
        if own.counts[part, gauge]:
            total, count = total + own.totals[part, gauge], count + own.counts[part, gauge]
            lowest, highest = min(lowest, own.totals[part, gauge]), max(highest, own.totals[part, gauge])
    if count < FEWEST or parts < PARTS:
        return np.nan
    return lowest if gauge == LOW else highest if gauge == HIGH else total / count


@step
def _bar(own: Any, signal: Any, gauge: int) -> float:
    if not own.width > 0:
        return np.inf
    spread = np.sqrt(own.squares[gauge] / (own.days[gauge] - 1) * BASELINE_DAYS / own.days[gauge])
    return float(max(SPREADS * spread * (1 + spread / (STEADY * own.width)), own.least))


@step
def _forget_partner(own: Any, signal: Any) -> None:
    own.pairings = signal.pairings
    for place in range(BINS):
        own.profile.counts[place] = 0.0
    _forget(own, BANDS, GAUGES)


@step
def _forget(own: Any, first: int, end: int) -> None:
    for gauge in range(first, end):
        own.days[gauge] = own.mean[gauge] = own.squares[gauge] = 0.0
        for part in range(PARTS):
            own.totals[part, gauge] = own.counts[part, gauge] = 0.0


def say(seen: Sighting) -> Words:
    own, gauge = seen.own, int(seen.own["worst"])
    past, origin = own["past"][gauge], _band_level(own, gauge)
    now, then = origin + past[0], origin + own["mean"][gauge]
    pace = float(np.median(-np.diff(past[::PARTS])))  # a step is no trend
    what = (
        ("at its daily low", "at its daily high", "on average")[gauge] if gauge < BANDS else f"at this {seen.partner}"
    )
    when, is_amount = (
        _when(own["healthy_at"], seen.signal["time"]),
        min(now, then) > abs(now - then) / 20 and "°" not in seen.unit,
    )
    if is_amount and now > 1.15 * then:
        text = f"{what} is {now / then:.1f} times what it was {when}"
    else:
        text = f"{what} is {seen.size(now - then)} {'higher' if now > then else 'lower'} than it was {when}"
    text += f" ({seen.show(now, then)}, from {seen.show(then, now)})"
    if pace / (now - then) > 0.01:
        share = pace / now if is_amount and abs(pace) < now / 2 else 0.0
        rate = f"{abs(100 * share):.2g}%" if share else seen.size(pace)
        text += f", and {'rising' if pace > 0 else 'falling'} {rate} a day" + _forecast(seen, pace, share)
    return Words(text, float(now), (float(then), float(then)))


def _band_level(own: Any, gauge: int) -> float:
    """What a band's departures are measured from."""
    if gauge < BANDS:
        return 0.0
    bins = slice((gauge - BANDS) * BINS_A_BAND, (gauge - BANDS + 1) * BINS_A_BAND)
    return float(np.average(own["profile"]["means"][bins], weights=own["profile"]["counts"][bins]))


def _forecast(seen: Sighting, pace: float, share: float) -> str:
    """A limit is broken by the day's extreme, which is ahead of the other gauges. Growth by a share compounds."""
    limit, gauge = (seen.limits[1], HIGH) if pace > 0 else (seen.limits[0], LOW)
    extreme = seen.own["past"][gauge][0]
    days = math.log(limit / extreme) / share if share > 0 and limit > extreme > 0 else (limit - extreme) / pace
    if not (math.isfinite(limit) and 0 < days < 330):
        return ""
    day = datetime.fromtimestamp(seen.signal["time"] + days * DAY, UTC)
    return f"; at that rate it reaches its limit of {seen.show(limit)} around {day.day} {day:%B}"


def _when(then: float, now: float) -> str:
    first, last = (datetime.fromtimestamp(time, UTC) for time in (then, now))
    if (first.year, first.month) == (last.year, last.month):
        return f"{duration(now - then)} ago"
    return f"in {first:%B}" if first.year == last.year else f"in {first:%B %Y}"


DETECTOR = Detector(
    name="wear",
    version=1,
    views=(View("wear", Measure.WEAR, 1, clarity=11, patience=4 * DAY),),
    state=STATE,
    observe=observe,
    say=say,
)

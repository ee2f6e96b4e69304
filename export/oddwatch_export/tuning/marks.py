"""Makes marks take effect: what a person called normal becomes a pattern that the node keeps quiet about."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from oddwatch.common.readings import Readings
from oddwatch.common.rules import Rules
from oddwatch.engine import DETECTORS, Engine
from oddwatch.engine.excuses import Episode
from oddwatch.engine.trained import Pattern, Trained
from oddwatch.engine.views import KEYS, SPANS
from oddwatch.protocol.alerts import moment
from oddwatch_export.labels import Mark, marked, stretches
from oddwatch_export.metrics import waking_rows
from oddwatch_export.text import count
from oddwatch_export.tuning.judge import Scorecard, Trial, judge, make_trial

LOOK_EVERY = 8  # readings; fewer than the shortest episode has
LEAD = 16  # readings before a mark in which a keener detector may already see what it is about
ROUNDS = 3
MOST_PATTERNS = 200
MOST_NOTES = 5
_SLOW_VIEWS = {key for key, span in zip(KEYS, SPANS, strict=True) if span > 8}


def honour(
    trained: Trained, history: Readings, marks: Sequence[Mark], rules: Rules | None
) -> tuple[Trained, Scorecard, list[str]]:
    """Add the patterns that it takes, and say which marks still do not hold."""
    trial, notes = make_trial(history, marks, rules, faults=0), []
    plain = card = judge(_excusing(trained, ()), trial)
    patterns = [*trained.tuning.excused]  # their marks may be older than this history
    barred = marked(history, marks, "fault", "ignore")
    for _ in range(ROUNDS):
        if patterns:
            patterns, card = _harmless(trained, patterns[-MOST_PATTERNS:], trial, plain)
        new = [*_patterns(_excusing(trained, patterns), trial, barred)] if card.dismissed else []
        if not (new := [pattern for pattern in new if pattern not in patterns]):
            break
        patterns += new
    else:
        patterns, card = _harmless(trained, patterns[-MOST_PATTERNS:], trial, plain)
    if patterns:
        notes.append(f"Keeps quiet about {count(len(patterns), 'pattern')} that a person called normal.")
    unmet = [*_still_raised(card, trial), *_still_missed(card, trial)]
    notes += unmet[:MOST_NOTES] + [f"{len(unmet) - MOST_NOTES} more marks do not hold."] * (len(unmet) > MOST_NOTES)
    return _excusing(trained, patterns), card, notes


def _excusing(trained: Trained, patterns: Sequence[Pattern]) -> Trained:
    return replace(trained, tuning=structs.replace(trained.tuning, excused=tuple(patterns)))


def _harmless(
    trained: Trained, patterns: list[Pattern], trial: Trial, plain: Scorecard
) -> tuple[list[Pattern], Scorecard]:
    """Without the patterns that would hide a marked fault."""

    def hides(card: Scorecard) -> bool:
        return any(was is not None and now is None for was, now in zip(plain.events, card.events, strict=True))

    if hides(card := judge(_excusing(trained, patterns), trial)):
        patterns = [one for one in patterns if not hides(judge(_excusing(trained, [one]), trial))]
        card = judge(_excusing(trained, patterns), trial)
    return patterns, card


def _patterns(trained: Trained, trial: Trial, barred: np.ndarray) -> Iterator[Pattern]:
    """The episodes that begin in a normal stretch in which an alert is raised."""
    history, fed = trial.history, 0
    engine = Engine("marks", trial.rules, {history.sensor: trained})
    normal = stretches(trial.normal)
    for mark, following in zip(normal, [*(one.start for one in normal[1:]), len(history)], strict=True):
        start = max(mark.start - LEAD, fed, 1)
        engine.feed(history[fed:start])
        seen: dict[tuple[str, float], Episode] = {}
        alerts = []
        for row in range(start, mark.stop, LOOK_EVERY):
            alerts += engine.feed(history[row : min(row + LOOK_EVERY, mark.stop)])
            for one in engine.episodes(history.sensor):
                if one.opened_at >= history.times[start]:  # its bars move once it is over, so its first look counts
                    key = one.channel, one.opened_at
                    seen[key] = one._replace(opened_by=seen.get(key, one).opened_by)
        # An episode has a tail, in which the slower views reach their peaks.
        longest = 2 * max((one.wrong_readings for one in seen.values()), default=0) + 2 * LEAD
        fed = max(min(mark.stop + longest, following - LEAD), mark.stop)
        fed = mark.stop + int(np.argmax(np.append(barred[mark.stop : fed], True)))
        engine.feed(history[mark.stop : fed])
        if len(waking_rows(alerts, history)):
            later = {(one.channel, one.opened_at): one for one in engine.episodes(history.sensor)}
            yield from (_pattern(one, later.get(key, one), fed - mark.stop) for key, one in seen.items())


def _pattern(marked: Episode, later: Episode, readings_between: int) -> Pattern:
    peaks = marked.peaks | {key: peak for key, peak in later.peaks.items() if key in _SLOW_VIEWS}
    lasting = later.wrong_readings - marked.wrong_readings >= readings_between >= 2 * marked.wrong_readings
    readings = 2 * (marked if lasting else later).wrong_readings + LOOK_EVERY
    return Pattern(marked.channel, marked.opened_by, peaks, readings, lasting)


def _still_raised(card: Scorecard, trial: Trial) -> Iterator[str]:
    for alert in card.alerts:
        if trial.normal[waking_rows([alert], trial.history)].any():
            if alert.kind == "limit":
                why = "it is past a limit, which only the config can change"
            elif alert.state == "escalated":
                why = "its incident began before the mark"
            else:
                why = "it cannot be told from a marked fault, or it began before the mark"
            yield f"The alert of {alert.time:%Y-%m-%d %H:%M} UTC is marked normal and is still raised: {why}."


def _still_missed(card: Scorecard, trial: Trial) -> Iterator[str]:
    for event, row, used in zip(trial.events, card.events, card.margins.events, strict=True):
        if row is not None:
            continue
        lead = np.where(used > 0, used - card.margins.blocks.max(0).clip(0), -np.inf)
        if used.max() > 1:
            why = "an earlier incident is still open then"
        elif lead.max() > 0:
            why = f"{DETECTORS[int(lead.argmax())]} comes nearest, but a gain that finds it would risk false alerts"
        else:
            why = "no detector tells it from the healthy history"
        yield f"The fault marked at {moment(trial.history.times[event.start]):%Y-%m-%d %H:%M} UTC is not found: {why}."

"""The training report: one HTML file that needs no network and runs no script."""

import base64
import io
from collections.abc import Sequence
from html import escape

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from oddwatch.common.readings import Floats, Readings
from oddwatch.common.text import duration
from oddwatch.protocol.alerts import Alert, moment
from oddwatch_export.training import Training

POINTS = 1000  # across a plot; each stands for the lowest and highest of its readings, so no spike is lost
MOST_CHANNELS, MOST_ALERTS = 16, 50
DAY = 86_400  # matplotlib counts days
INK, BEFORE, AFTER = "#35618f", "#8a8f98", "#d1452f"

PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>oddwatch training report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1d232b; background: #fff; max-width: 62rem; margin: auto;
       padding: 1rem; overflow-wrap: anywhere }
h2 { border-top: 1px solid #d6dae0; margin: 2.5rem 0 0; padding-top: 1.5rem }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .25rem .75rem .25rem 0; border-bottom: 1px solid #e7e9ed;
         overflow-wrap: break-word }
figure { margin: .5rem 0 } figcaption { font-weight: 600; font-size: .9em } img { width: 100% }
.curves { display: grid; grid-template-columns: repeat(auto-fill, minmax(17rem, 1fr)); gap: 0 1rem }
.quiet { color: #59616c }
</style>
<h1>Training report</h1>
"""


def render_report(trainings: Sequence[tuple[Readings, Training]]) -> str:
    summary = [
        [
            f'<a href="#sensor-{number}">{escape(history.sensor)}</a>',
            f"{len(history):,} over {duration(history.times[-1] - history.times[0])}",
            "trained" if training.trained.models else "left out",
            str(len(_waking(training.before))),
            str(len(_waking(training.after))),
        ]
        for number, (history, training) in enumerate(trainings)
    ]
    table = _table(["Sensor", "Readings", "Networks", "Alerts before", "Alerts after"], summary)
    caveat = '<p class="quiet">Alerts are those on the history that was trained on. Times are UTC.</p>'
    return "\n".join([PAGE, table, caveat, *(_section(number, *pair) for number, pair in enumerate(trainings))])


def _section(number: int, history: Readings, training: Training) -> str:
    parts = [f'<h2 id="sensor-{number}">{escape(history.sensor)}</h2>']
    parts += ["<ul>", *(f"<li>{escape(note)}</li>" for note in training.notes), "</ul>", "<h3>History</h3>"]
    parts.append(
        f'<p class="quiet">Alerts <span style="color: {BEFORE}">▼</span> before and '
        f'<span style="color: {AFTER}">▲</span> after training.</p>'
    )
    parts += [_history_plot(history, channel, training) for channel in history.channels[:MOST_CHANNELS]]
    if len(history.channels) > MOST_CHANNELS:
        parts.append(f"<p>{len(history.channels) - MOST_CHANNELS} more channels are not drawn.</p>")
    for title, alerts in (("before", _waking(training.before)), ("after", _waking(training.after))):
        rows = [[f"{alert.time:%Y-%m-%d&nbsp;%H:%M}", alert.state, escape(alert.message)] for alert in alerts]
        parts.append(f"<h3>Alerts {title} training</h3>")
        parts.append(_table(["Time", "State", "Message"], rows[:MOST_ALERTS]) if rows else "<p>None.</p>")
        if len(rows) > MOST_ALERTS:
            parts.append(f"<p>And {len(rows) - MOST_ALERTS} more.</p>")
    curves = [_curve_plot(f"{name}: loss", "iteration", losses) for name, losses in training.curves.items()]
    if training.convergence:
        curves.insert(0, _curve_plot("Bee colony: best merit", "evaluation", training.convergence))
    if curves:
        parts += ['<h3>Learning</h3><div class="curves">', *curves, "</div>"]
    return "\n".join(parts)


def _waking(alerts: Sequence[Alert]) -> list[Alert]:
    return [alert for alert in alerts if alert.state != "cleared"]


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The cells are HTML."""
    body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
    return f"<table><tr><th>{'</th><th>'.join(columns)}</th></tr>{body}</table>"


def _envelope(times: Floats, values: Floats) -> tuple[Floats, Floats]:
    """A line through the extremes of equal slices of time, broken where the readings are."""
    known = np.isfinite(values)
    times, values = times[known], values[known]
    if len(times) < 2:
        return times, values
    width = max(np.ptp(times) / POINTS, 1e-3)
    starts = np.flatnonzero(np.diff(times // width, prepend=-np.inf))
    extremes = np.column_stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)]).ravel()
    steps = np.diff(times[starts])
    gaps = 2 + 2 * np.flatnonzero(steps > 20 * np.median(steps)) if len(steps) else starts[:0]
    return np.insert(np.repeat(times[starts], 2), gaps, np.nan), np.insert(extremes, gaps, np.nan)


def _history_plot(history: Readings, channel: str, training: Training) -> str:
    figure, axes = _axes(10, 1.5)
    times, values = _envelope(history.times, history.values[:, history.channels.index(channel)])
    axes.plot(times / DAY, values, color=INK, linewidth=0.6)
    for alerts, height, marker, colour in ((training.before, 1, "v", BEFORE), (training.after, 0, "^", AFTER)):
        days = [alert.time.timestamp() / DAY for alert in _waking(alerts) if channel in alert.channels]
        axes.plot(days, [height] * len(days), marker, color=colour, transform=axes.get_xaxis_transform(), clip_on=False)
    axes.set_xlim(history.times.min() / DAY, max(history.times.max(), history.times.min() + 60) / DAY)
    locator = AutoDateLocator()  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, formats=formats, show_offset=False))  # type: ignore[no-untyped-call]
    figure.subplots_adjust(0.06, 0.18, 0.99, 0.92)
    return _embed(figure, channel, f"{channel} from {moment(history.times[0]):%Y-%m-%d}")


def _curve_plot(title: str, step: str, values: Sequence[float]) -> str:
    figure, axes = _axes(3.3, 1.8)
    axes.plot(np.arange(1, len(values) + 1), values, color=INK, linewidth=1)
    axes.set_xlabel(step, fontsize=8)
    figure.subplots_adjust(0.17, 0.24, 0.96, 0.93)
    return _embed(figure, title, f"{title} by {step}")


def _axes(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height))
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=8)
    return figure, axes


def _embed(figure: Figure, caption: str, description: str) -> str:
    """Names go in the caption, not the picture: the browser has fonts for every script, and matplotlib has not."""
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=150)
    source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return (
        f'<figure><figcaption>{escape(caption)}</figcaption><img src="{source}" alt="{escape(description)}"></figure>'
    )

"""`oddwatch-export benchmark skab`: the Skoltech Anomaly Benchmark (Katser and Kozitsin)."""

from pathlib import Path
from typing import Any

import click

from oddwatch.common.errors import OddwatchError
from oddwatch.protocol.alerts import Alert
from oddwatch.tables import read_tables
from oddwatch_export.benchmark import leaderboard
from oddwatch_export.metrics import Confusion, in_alarm

LEARN = 400  # rows, as on SKAB's leaderboard
LABELS = ("anomaly", "changepoint")

# The outlier detection leaderboard in SKAB's README: F1. Its revisions differ by about 0.01.
PUBLISHED = {"Conv-AE": 0.78, "MSET": 0.77, "T-squared + Q": 0.75, "LSTM-AE": 0.73, "Isolation Forest": 0.28}


@click.command("skab")
@leaderboard.options
def command(folder: Path, **choices: Any) -> None:
    """Score the rows inside the engine's incidents on SKAB, whose clone is FOLDER."""
    tables = [table for path in sorted(folder.glob("data/*/*.csv")) for table in read_tables(path)]
    tables = [table for table in tables if LABELS[0] in table.channels]
    if not tables:
        raise OddwatchError(f"{folder} holds no labelled runs under data/. Give a clone of github.com/waico/SKAB.")
    runs = [table.with_channels(tuple(name for name in table.channels if name not in LABELS)) for table in tables]
    truths = [table.with_channels(LABELS[:1]).values[:, 0] == 1 for table in tables]

    def score(alerts: list[list[Alert]]) -> leaderboard.Figures:
        rows = Confusion()
        for run, truth, its_alerts in zip(runs, truths, alerts, strict=True):
            rows += Confusion.of(in_alarm(its_alerts, run)[LEARN:], truth[LEARN:])
        return {"F1": rows.f1, "false alarm %": 100 * (1 - rows.specificity)}

    leaderboard.run(leaderboard.Contest("SKAB, F1 per row", runs, [LEARN] * len(runs), score, PUBLISHED), **choices)

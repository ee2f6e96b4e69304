"""`oddwatch-export benchmark nab`."""

from pathlib import Path
from typing import Any

import click

from oddwatch.protocol.alerts import Alert
from oddwatch_export.benchmark import leaderboard
from oddwatch_export.benchmark.nab_data import load_nab
from oddwatch_export.metrics import nab_points, nab_score, waking_rows

# Standard profile: from NAB's scoreboard, and Table 9 of the Cheb-MA paper.
PUBLISHED = {"ARTime": 74.9, "Numenta HTM": 70.1, "KNN CAD": 58.0, "Random Cut Forest": 51.7, "Twitter ADVec": 47.1}


@click.command("nab")
@leaderboard.options
def command(folder: Path, **choices: Any) -> None:
    """Score the engine's alerts on NAB, whose clone is FOLDER."""
    recordings = load_nab(folder)

    def score(alerts: list[list[Alert]]) -> leaderboard.Figures:
        points = false = 0.0
        for recording, its_alerts in zip(recordings, alerts, strict=True):
            rows = waking_rows(its_alerts, recording.readings)
            rows = rows[rows >= recording.probation]
            points += nab_points(rows, recording.windows)
            false += int((~recording.truth[rows]).sum())
        return {"score": nab_score(points, sum(len(one.windows) for one in recordings)), "false alerts": false}

    readings, learn = [one.readings for one in recordings], [one.probation for one in recordings]
    leaderboard.run(leaderboard.Contest("NAB, standard profile", readings, learn, score, PUBLISHED), **choices)

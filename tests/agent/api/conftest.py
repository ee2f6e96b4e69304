import time

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner

import oddwatch
from oddwatch.cli import main
from oddwatch.common.readings import Readings
from oddwatch.tables import write_csv
from support.engine import START, noise


@pytest.fixture(autouse=True)
def away_from_utc():
    """So that a naive time taken for UTC shows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def tank():
    """A reading a minute, with a leap in one channel."""
    level, flow = noise(900, columns=2).round(2).T.copy()
    level[700:720] = 30
    return {"time": START + 60.0 * np.arange(900), "level": level, "flow": flow}


@pytest.fixture
def replayed(tmp_path):
    """replayed(columns or CSV text, "--sensitivity", 2): the alerts of `oddwatch replay`, of which there are some."""

    def replay(data, *options, stem="sensor"):
        path = tmp_path / f"{stem}.csv"
        if isinstance(data, str):
            path.write_text(data)
        else:
            times, *values = data.values()
            write_csv(path, Readings(stem, tuple(data)[1:], times, np.column_stack(values).astype(float)))
        result = CliRunner().invoke(main, ["replay", "--json", str(path), *map(str, options)])
        assert result.exit_code == 0 and result.stdout, result.output
        return [msgspec.json.decode(line, type=oddwatch.Alert) for line in result.stdout.splitlines()]

    return replay

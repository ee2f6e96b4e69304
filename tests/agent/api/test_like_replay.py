"""`detect` and a `Watcher` give the alerts of `oddwatch replay`."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import oddwatch
from oddwatch_sim.simulation import Simulation
from support.fleet import PUMP, STORED

pytestmark = pytest.mark.filterwarnings("error", "ignore:cells such as .no reply.")
BERLIN = ZoneInfo("Europe/Berlin")


def detected(columns, **options):
    return oddwatch.detect(columns, **options).alerts


def watched(columns, **options):
    watcher = oddwatch.Watcher(**options)
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return [alert for row in rows for alert in watcher.update(row.pop("time"), row)]


@pytest.fixture(params=[detected, watched])
def alerts(request):
    return request.param


def as_csv(columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows)


def local(epochs, zone=None):
    return [datetime.fromtimestamp(epoch, zone).replace(tzinfo=None) for epoch in epochs]


TIMES = {
    "seconds": lambda t: t.tolist(),
    "whole seconds": lambda t: t.astype(int),
    "milliseconds": lambda t: t * 1000,
    "nanoseconds": lambda t: t.astype(int) * 10**9,
    "aware": lambda t: [datetime.fromtimestamp(epoch, BERLIN) for epoch in t],
    "naive": local,
    "text": lambda t: [datetime.fromtimestamp(epoch, UTC).isoformat() for epoch in t],
    "timedelta": lambda t: [timedelta(seconds=epoch) for epoch in t],
    "timedelta64": lambda t: t.astype("timedelta64[s]"),
    **{unit: lambda t, unit=unit: np.array(local(t), f"datetime64[{unit}]") for unit in ("m", "s", "ms", "us", "ns")},
}


@pytest.mark.parametrize("form", TIMES)
def test_times_in_any_form(alerts, replayed, tank, form):
    assert alerts(tank | {"time": TIMES[form](tank["time"])}) == replayed(tank)


def test_dates_and_elapsed_seconds(alerts, replayed, tank):
    for times in ([date(2020, 1, 1) + timedelta(days) for days in range(900)], np.arange(900) * 60.5):
        assert alerts(tank | {"time": times}) == replayed(as_csv(tank | {"time": times}))


@pytest.mark.parametrize("convert", [list, lambda times: np.array(times, "datetime64[s]")])
def test_naive_times_in_a_named_zone_through_the_hour_that_comes_twice(alerts, replayed, tank, convert):
    tank["time"] += datetime(2026, 10, 25, 1, 10, tzinfo=UTC).timestamp() - tank["time"][700]
    walls = convert([wall.replace(fold=0) for wall in local(tank["time"], BERLIN)])
    assert alerts(tank | {"time": walls}, timezone="Europe/Berlin") == replayed(tank)


def test_repeated_times_and_a_clock_that_steps_back(alerts, replayed, tank):
    tank["time"][300:303] = tank["time"][300]
    tank["time"][695:] -= 630
    assert alerts(tank) == replayed(tank)


@pytest.mark.parametrize("failure", [np.inf, -np.inf, 9.9e37, -127])
def test_failed_reads_and_gaps(alerts, replayed, tank, failure):
    tank["flow"][400:430], tank["level"][500:505] = failure, np.nan
    expected = replayed(as_csv(tank).replace("nan", ""))
    assert alerts(tank) == expected and "fault" in {alert.kind for alert in expected}


def test_columns_of_every_type(alerts, replayed, tank):
    columns = tank | {
        "flow": [None if i % 7 == 0 else Decimal(str(flow)) for i, flow in enumerate(tank["flow"])],
        "air": ["no reply" if 300 <= i < 330 else f"{flow} C" for i, flow in enumerate(tank["flow"])],
        "rpm": (tank["level"] * 100).astype(int).tolist(),
        "door": tank["level"] > 25,
        "remark": ["fine", "good"] * 450,
        "spare": [None] * 900,
    }
    assert alerts(columns) == replayed(as_csv(columns))


def test_counters_totals_ids_and_diagnostics_are_not_watched(alerts, replayed, tank):
    rising = np.cumsum(tank["level"].astype(int))
    columns = tank | {"n": rising, "energy": rising / 7, "rssi": -tank["level"], "device": [3] * 900, "t": tank["flow"]}
    assert alerts(columns) == replayed(as_csv(columns))


def test_a_channel_that_starts_late_and_one_that_stops(alerts, replayed, tank):
    tank["level"][:20] = tank["flow"][400:600] = np.nan
    assert alerts(tank) == replayed(tank)


CONFIG = """
node = "pi"
sensitivity = 2
[sensors.boiler]
from = "log"
channels.depth = { from = "level", unit = "cm", max = 20.15 }
channels.use = { from = "energy", rate = true, max = 1500 }
channels.flow.watch = false
"""


@pytest.mark.parametrize(
    ("options", "arguments"), [({}, []), ({"name": "log"}, []), ({"sensitivity": 1.0}, ["--sensitivity", 1])]
)
def test_the_config_gives_names_units_limits_and_rates(alerts, replayed, tank, tmp_path, options, arguments):
    (config := tmp_path / "config.toml").write_text(CONFIG)
    tank["level"][:10] = 21
    tank["energy"] = np.cumsum(tank["level"])
    expected = replayed(tank, "-c", config, *arguments, stem="log")
    assert alerts(tank, config=str(config), **options) == expected
    assert {channel for alert in expected for channel in alert.channels} == {"depth", "use"}


def test_a_bundle_for_one_sensor_needs_no_name(alerts, replayed, tmp_path):
    pump = Simulation("pump", ["blockage@30m+5m"], period=2).record(1300)
    columns = {"time": pump.times, **dict(zip(pump.channels, pump.values.T, strict=True))}
    (config := tmp_path / "config.toml").write_text(f'[sensors."{PUMP}"]\nfrom = "sensor"')
    expected = replayed(columns, "--bundle", STORED / "pump-1.bundle", "-c", config)
    assert alerts(columns, bundle=STORED / "pump-1.bundle") == expected != replayed(columns, "-c", config)

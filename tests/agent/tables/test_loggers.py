"""Model-written files in the forms of real loggers."""

from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.config.table_options import TableOptions
from oddwatch.tables import read_files

LOGGERS = Path(__file__).with_name("loggers")


def read(name, notes=None, **options):
    [readings] = read_files([LOGGERS / name], TableOptions(**options), notes=notes)
    return readings


@pytest.mark.parametrize(
    ("name", "zone", "rows", "start", "first"),
    [
        ("usgs_rdb.txt", "America/New_York", 40, "2026-03-14T12:00Z", {"11_00060": 540, "12_00065": 4.2}),
        ("year_doy_hhmm.csv", "America/Phoenix", 40, "2026-03-14T15:00Z", {"Air Temperature [deg C]": 18}),
        ("zone_in_header.csv", "America/Phoenix", 40, "2026-03-14T15:00Z", {"Temperature [deg C]": 3}),
        ("r_row_names.csv", "UTC", 40, "2026-03-14T08:00Z", {"Temperature": 21, "CO2": 600}),
        ("thingspeak_status.csv", "UTC", 40, "2026-03-14T07:00Z", {"field1": 900}),
        ("labview_x_value.lvm", "UTC", 40, "1970-01-01T00:00Z", {"pressure": 2, "temperature": 30}),
        (
            "ndbc_buoy.txt",
            "UTC",
            40,
            "2026-03-14T08:00Z",
            {"WDIR": 200, "WSPD": 5, "WVHT": 1.2, "PRES": 1008, "WTMP": 9.5},
        ),
    ],
)
def test_each_name_stays_with_its_column_and_time(name, zone, rows, start, first):
    readings = read(name, timezone=zone)
    assert (len(readings), readings.times[0]) == (rows, datetime.fromisoformat(start).timestamp())
    assert dict(zip(readings.channels, readings.values[0], strict=True)) == first


def test_rows_that_end_in_a_space_shift_no_name():
    readings = read("davis_two_line_header.txt", dates="day-first", timezone="UTC")
    first = dict(zip(readings.channels, readings.values[0], strict=True))
    assert (len(readings), first["Out"], first["Hum"], first["Bar"]) == (40, 12.5, 70, 1009.4)


def test_what_a_station_did_not_observe_is_no_failed_read():
    readings = read("asos_sparse.csv", timezone="UTC")
    counts = dict(zip(readings.channels, np.isfinite(readings.values).sum(axis=0), strict=True))
    assert counts == {"tmpf": 10, "alti": 120, "gust": 2}
    assert not np.isinf(readings.values).any()


def test_each_column_that_is_left_out_gets_a_note():
    read("thingspeak_status.csv", notes := [])
    assert all(repr(name) in " ".join(notes) for name in ("latitude", "longitude", "elevation", "status"))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("usgs_rdb.txt", "EDT.*--timezone"),
        ("year_doy_hhmm.csv", "MST.*--timezone"),
        ("zone_in_header.csv", "MST.*--timezone"),
        ("labview_no_x.lvm", "without a column of times"),
    ],
)
def test_a_file_in_doubt_is_refused_with_its_cause(name, cause):
    with pytest.raises(OddwatchError, match=cause):
        read(name)

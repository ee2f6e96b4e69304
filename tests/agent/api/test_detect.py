import copy

import numpy as np
import pytest

import oddwatch
from support.fleet import PUMP, STORED

pytestmark = pytest.mark.filterwarnings("error")
ARRAYS = ("evidence", "low", "high")


def rows_of(columns, rows):
    return {name: values[rows] for name, values in columns.items()}


def test_the_arrays_have_a_row_a_reading_and_named_columns(tank):
    result = oddwatch.detect(tank | {"rssi": tank["flow"]})
    assert result.channels == ("level", "flow") and result.low.shape == result.high.shape == (900, 2)
    assert result.evidence.shape == (900, len(result.detectors)) and result.evidence[700:705].max() >= 1
    assert np.isnan(result.low[0]).all() and 19 < result.low[699, 0] < 20 < result.high[699, 0] < 21
    assert result.status.readings == 900


def test_the_size_of_the_batches_makes_no_difference(tank, monkeypatch):
    whole = oddwatch.detect(tank)
    monkeypatch.setattr("oddwatch.api.result._BATCH_VALUES", 142)
    np.testing.assert_equal(vars(oddwatch.detect(tank)), vars(whole))


@pytest.mark.parametrize("rows", [np.arange(900)[::-1], np.random.default_rng(0).permutation(900)])
def test_rows_line_up_whatever_their_order(tank, replayed, rows):
    ordered, result = oddwatch.detect(tank), oddwatch.detect(rows_of(tank, rows))
    assert result.alerts == replayed(rows_of(tank, rows))
    for name in ARRAYS:
        np.testing.assert_array_equal(getattr(result, name), getattr(ordered, name)[rows])


def test_overlapping_copies_and_rows_without_a_time_keep_their_places(tank, replayed):
    rows = np.r_[0:500, 480:900]
    frame = rows_of(tank, rows)
    frame["time"][510] = np.nan
    with pytest.warns(UserWarning, match="skipped 1 row") as caught:
        result = oddwatch.detect(frame)
    assert caught[0].filename == __file__
    assert result.alerts == replayed(rows_of(tank, np.delete(rows, 510)))
    assert np.isnan(result.evidence[500:520]).all()
    np.testing.assert_array_equal(np.delete(result.low, np.s_[500:520], axis=0), oddwatch.detect(tank).low)


def test_the_data_is_not_changed(tank):
    tank["level"][5:8] = -127, -np.inf, 1e38
    frame = {"time": tank["time"], "level": tank["level"]}
    before = copy.deepcopy(frame)
    oddwatch.detect(frame, config={"sensors": {"tank": {"channels": {"level": {"rate": True}}}}})
    np.testing.assert_equal(frame, before)


def test_masked_values_are_no_readings(tank):
    result = oddwatch.detect(tank | {"level": np.ma.masked_greater(tank["level"], 25)})
    gaps = oddwatch.detect(tank | {"level": np.where(tank["level"] > 25, np.nan, tank["level"])})
    assert result.alerts == gaps.alerts != oddwatch.detect(tank).alerts


def test_times_are_found_where_replay_finds_them(tank):
    epochs, expected = tank["time"], oddwatch.detect(tank).alerts
    dates, clocks = zip(*(str(time).split("T") for time in epochs.astype("datetime64[s]")), strict=True)
    del tank["time"]
    for times in ({"timestamp": epochs}, {"time": epochs.astype(int).astype(str)}, {"date": dates, "time": clocks}):
        assert oddwatch.detect(tank | times, timezone="UTC").alerts == expected


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"level": np.zeros((900, 2))}, r"'level' has the shape \(900, 2\)"),
        ({"level": [[1], [1, 2]]}, "'level' is not an array"),
        ({"level": 4.1}, "'level' is a single float"),
        ({"level": [1, 2]}, "'level' has 2 values and 'time' has 900"),
        ({"level": np.zeros(900, complex)}, "complex"),
        ({1: np.zeros(900), "1": np.zeros(900)}, "more than one column '1'"),
        ({"level": ["4 °C", "40 °F"] * 450}, "changes its unit.*Convert it"),
        ({"level": ["a"] * 900, "flow": [True] * 900}, "No column but the time"),
        ({"device": ["a", "b"] * 450}, r"several series \(a, b\)"),
        ({"device_id": [1, 2] * 450}, r"several series \(1, 2\)"),
        ({"time": ["soon"] * 900}, "no readable time.*'soon'"),
        ({"time": [None] * 900}, "no readable time"),
        ({"time": [True] * 900}, "no readable time"),
        ({"time": np.full(900, "NaT", "datetime64[s]")}, "no readable time"),
        ({"time": np.full(900, "9999", "datetime64[Y]")}, "9999 is not between"),
        ({"time": 9e9 + np.arange(900)}, "is not a time. Give it datetimes"),
        ({"time": ["03/04/2026 10:00"] * 900}, "more than one way. Give it datetimes"),
    ],
)
def test_a_wrong_column_is_named(tank, change, problem):
    with pytest.raises(oddwatch.OddwatchError, match=problem):
        oddwatch.detect(tank | change)


@pytest.mark.parametrize(
    ("frame", "problem"),
    [
        ("log.csv", "str is not a frame"),
        (np.zeros((9, 2)), "ndarray is not a frame"),
        ({}, "empty"),
        ({"time": [], "level": []}, "empty"),
        ({"level": [1, 2]}, "no times.*level"),
        ({"time": [1, 2]}, "No column but the time"),
        ({"time": [1, 2], "rssi": [1, 2]}, "No column is watched.*rssi"),
        ({"time": [1, 1], "variable": ["flow", "level"], "value": [1, 2]}, r"several series \(flow, level\)"),
    ],
)
def test_a_wrong_frame_is_explained(frame, problem):
    with pytest.raises(oddwatch.OddwatchError, match=problem):
        oddwatch.detect(frame)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        *(({"sensitivity": value}, "above 0") for value in (0, np.nan, 1001, "2")),
        ({"name": 3}, "as text"),
        ({"timezone": "Berlin"}, "timezone 'Berlin'"),
        ({"timezone": 1}, "timezone 1"),
        ({"bundle": "none.bundle"}, "Cannot read the bundle"),
        ({"config": 3}, "path of a file"),
        ({"config": {"sensor": {}}}, "unknown field `sensor`"),
        ({"config": {"sensors": {"a": {}, "b": {}}}}, "the config is for a, b. Say which with name="),
        ({"config": {"sensors": {"a": {}}}, "bundle": STORED / "pump-1.bundle"}, f"the bundle is for {PUMP}"),
        ({"config": {"sensors": {"a": {"channels": {"flow": {"from": "level"}}}}}}, "two columns the name 'flow'"),
    ],
)
def test_a_wrong_option_is_explained(tank, options, problem):
    with pytest.raises(oddwatch.OddwatchError, match=problem):
        oddwatch.detect(tank, **options)


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({"config": {"sensors": {"a": {"channels": {"levle": {"max": 8}}}}}}, "channel levle is not among"),
        ({"config": {"sensors": {"a": {}}}, "name": "b"}, "none of the config's sensors"),
        ({"bundle": STORED / "pump-1.bundle", "name": "b"}, "is for other sensors"),
        ({"bundle": STORED / "pump-1.bundle"}, "which it lacks"),
    ],
)
def test_settings_that_match_nothing_are_warned_of(tank, options, note):
    with pytest.warns(UserWarning, match=note):
        oddwatch.detect(tank, **options)


def test_a_short_frame_is_not_called_healthy():
    with pytest.warns(UserWarning, match="too short"):
        assert oddwatch.detect({"time": [0], "level": [1]}).low.shape == (1, 1)

"""pandas and Polars."""

import math

import numpy as np
import pytest

import oddwatch
from support.docs import code_block

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pytestmark = pytest.mark.filterwarnings("error")


def aware(frame):
    return frame.assign(time=pd.to_datetime(frame["time"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo"))


def naive(frame):
    return frame.assign(time=aware(frame)["time"].dt.tz_convert("America/New_York").dt.tz_localize(None))


def polars_aware(columns):
    return pl.DataFrame(columns).with_columns(
        pl.from_epoch(pl.col("time").cast(int)).dt.convert_time_zone("Asia/Tokyo")
    )


PANDAS = {
    "epochs": lambda frame: frame,
    "epochs in the index": lambda frame: frame.set_index("time").rename_axis(None),
    "aware": aware,
    "aware index": lambda frame: aware(frame).set_index("time").rename_axis(None),
    "naive": naive,
    "naive index": lambda frame: naive(frame).set_index("time"),
    "index and column": lambda frame: aware(frame).set_index("time", drop=False),
    "timestamps": lambda frame: naive(frame).astype(object),
    "periods": lambda frame: naive(frame).set_index("time").to_period("min"),
    "two levels": lambda frame: aware(frame).assign(device="a").set_index(["device", "time"]),
    "row labels": lambda frame: frame.set_axis([f"row {i}" for i in frame.index]),
    "another column of times": lambda frame: frame.assign(serviced=pd.Timestamp("2020-01-01 10:00")),
}


@pytest.mark.parametrize("form", PANDAS)
def test_a_pandas_frame_gives_the_alerts_of_replay_and_is_not_changed(tank, replayed, form):
    tank["flow"][400:430] = -127
    frame = PANDAS[form](pd.DataFrame(tank))
    before = frame.copy()
    assert oddwatch.detect(frame).alerts == replayed(tank)
    pd.testing.assert_frame_equal(frame, before)


def test_nullable_pandas_columns(tank, replayed):
    frame = pd.DataFrame(tank).assign(rpm=(tank["level"] * 100).round(), door=tank["level"] > 25, remark="fine")
    frame = frame.convert_dtypes().assign(air=lambda frame: frame["flow"].astype("string"))
    frame.iloc[300:330, 1:] = pd.NA
    assert oddwatch.detect(frame).alerts == replayed(frame.to_csv(index=False))


@pytest.mark.parametrize(("name", "channel"), [("level", "level"), (None, "value")])
def test_a_series_is_one_channel(tank, replayed, name, channel):
    series = aware(pd.DataFrame(tank)).set_index("time")["level"].rename(name)
    assert oddwatch.detect(series).alerts == replayed({"time": tank["time"], channel: tank["level"]})


def test_a_watcher_takes_the_rows_of_a_pandas_frame(tank, replayed):
    watcher, frame = oddwatch.Watcher(), naive(pd.DataFrame(tank)).set_index("time")
    assert [alert for time, row in frame.iterrows() for alert in watcher.update(time, row)] == replayed(tank)
    with pytest.raises(oddwatch.OddwatchError, match="NaT is not a time"):
        watcher.update(pd.NaT, {"level": 20.0})


def test_a_polars_frame_gives_the_alerts_of_replay(tank, replayed):
    zoned = polars_aware(tank)
    unzoned = zoned.with_columns(pl.col("time").dt.convert_time_zone("America/New_York").dt.replace_time_zone(None))
    for frame in (pl.DataFrame(tank), zoned, unzoned):
        assert oddwatch.detect(frame).alerts == replayed(tank)


def test_nulls_in_polars_columns(tank, replayed):
    level = pl.when(pl.int_range(900) % 9 > 0).then("level")
    frame = polars_aware(tank).with_columns(level, rpm=(level * 100).cast(int), door=level > 25, air=level.cast(str))
    assert oddwatch.detect(frame).alerts == replayed(frame.write_csv())


def test_polars_can_keep_the_failed_reads_of_a_file(tank, replayed, tmp_path):
    tank["flow"][400:430], tank["level"][500:505] = np.inf, np.nan
    expected = replayed(tank)
    assert oddwatch.detect(pl.read_csv(tmp_path / "sensor.csv").fill_nan(math.inf)).alerts == expected


@pytest.mark.parametrize(
    ("frame", "problem"),
    [
        (pd.DataFrame([[0, 1, 2]], columns=["time", "a", "a"]), "more than one column 'a'"),
        (pd.DataFrame({"a": [1, 2]}), "no times"),
        (pd.DataFrame({"time": [], "a": []}), "empty"),
        (pd.Series([1, 2]), "no times"),
        (pl.Series([1, 2]), "not a frame with times"),
        (pl.LazyFrame({"time": [1]}), "collect"),
    ],
)
def test_a_wrong_frame_is_explained(frame, problem):
    with pytest.raises(oddwatch.OddwatchError, match=problem):
        oddwatch.detect(frame)


def test_the_example_in_the_manual_prints_the_same_alerts_twice(capsys):
    names = {}
    exec(code_block("python.md", "python"), names)
    lines = capsys.readouterr().out.splitlines()
    assert lines == [f"{alert.time} {alert.state} {alert.message}" for alert in names["result"].alerts] * 2
    assert "cold_room" in lines[0]

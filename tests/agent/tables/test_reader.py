import json
import math
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import ABSENT, FAILED, Readings
from oddwatch.config.table_options import TableOptions
from oddwatch.decode.settings import ChannelSettings, SensorSettings
from oddwatch.tables import read_files, read_tables, write_csv

FILES = Path(__file__).with_name("files")  # model-written, in the shapes of real exports
EXPECTED = json.loads((FILES / "expected.json").read_text("utf-8"))
IN_UTC = TableOptions(timezone="UTC")
T0 = 1_773_475_200


@pytest.fixture
def read(tmp_path):
    def read(*lines, sensors=None, notes=None, **options):
        (tmp_path / "log.csv").write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return read_files([tmp_path / "log.csv"], TableOptions(**{"timezone": "UTC"} | options), sensors, notes)

    return read


@pytest.mark.parametrize("name", EXPECTED)
def test_an_export_gives_its_stated_series(name):
    found = {}
    for readings in read_tables(FILES / name, IN_UTC):
        for channel, values in zip(readings.channels, readings.values.T, strict=True):
            parts = [part for part in (readings.sensor, channel) if part not in (Path(name).stem, "value")]
            found[".".join(parts)] = readings.times[np.isfinite(values)], values[np.isfinite(values)]
    assert found.keys() == EXPECTED[name]["series"].keys()
    for series, expected in EXPECTED[name]["series"].items():
        times, values = found[series]
        assert (len(values), values[0]) == (expected["rows"], expected["first_value"])
        assert times[0] == datetime.fromisoformat(expected["first_time"]).replace(tzinfo=UTC).timestamp()
        assert values.max() == expected.get("max_value", values.max())


def test_empty_cells_are_absent_and_errors_are_failed_reads(read):
    cells = ["1", "", "NA", "nan", "#DIV/0!", "-127", "9.9e37", "about 7", "2", "3", "4"]
    notes = []
    [readings] = read("time,a", *(f"{T0 + i},{cell}" for i, cell in enumerate(cells)), notes=notes)
    np.testing.assert_array_equal(readings.values[:, 0], [1, ABSENT, ABSENT, *[FAILED] * 5, 2, 3, 4])
    assert "'about 7'" in notes[0]


def test_a_column_that_starts_late_is_read(read):
    [readings] = read("time,a,b", *(f"{T0 + i},1,{i if i > 999 else ''}" for i in range(1002)))
    assert readings.values[-1].tolist() == [1, 1001]


def test_a_column_that_fails_for_most_of_the_start_is_read(read):
    [readings] = read("time,a,b", *(f"{T0 + i},1,{i if i > 999 or i % 50 == 0 else 'no reply'}" for i in range(1002)))
    assert readings.values[-1].tolist() == [1, 1001]


def test_a_column_of_text_with_numbers_in_it_is_reported(read):
    notes = []
    read("time,a,b", *(f"{T0 + i},1,about {i}" for i in range(5)), notes=notes)
    assert "'b' is left out" in notes[0]


def test_mixed_prefixes_come_out_in_the_plain_unit(read):
    [readings] = read("time,power", f"{T0},1.24 kW", f"{T0 + 1},850 W", f"{T0 + 2},500 mW")
    assert readings.values[:, 0].tolist() == [1240, 850, 0.5]


def test_rows_with_stray_cells_are_skipped_and_reported(read):
    notes = []
    [readings] = read("time,a,b", *(f"{T0 + i},1,2" + f"{T0},1,2" * (i == 5) for i in range(20)), notes=notes)
    assert readings.values.tolist() == [[1, 2]] * 19
    assert "skipped 1 row" in notes[0]


def test_a_quote_that_is_never_closed_does_not_swallow_the_rows_below(read):
    [readings] = read("time,a,note", *(f"{T0 + i},{i}," + '"oops' * (i in (3, 400)) for i in range(500)))
    assert readings.values[:, 0].tolist() == list(range(500))


def test_the_hour_that_comes_twice_in_autumn_stays_in_order(read):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    [readings] = read("time,a", *(f"2026-10-25 {clock},1" for clock in clocks), timezone="Europe/Berlin")
    assert np.diff(readings.times).tolist() == [1800] * 5
    assert readings.times[0] == datetime.fromisoformat("2026-10-25T01:30+02:00").timestamp()


def test_a_clock_that_steps_back_keeps_the_order_of_the_rows(read):
    times = [*range(100), *range(90, 200)]
    [readings] = read("time,a", *(f"{T0 + time},{row}" for row, time in enumerate(times)))
    assert readings.values[:, 0].tolist() == list(range(210))
    assert (readings.times - T0).tolist() == np.maximum.accumulate(times).tolist()


def test_rows_that_two_pasted_exports_share_count_once(read):
    [readings] = read("time,a", *(f"{T0 + time},{time}" for time in [*range(100), *range(50, 200)]))
    assert readings.values[:, 0].tolist() == list(range(200))


@pytest.mark.parametrize(
    ("header", "stamps", "times"),
    [
        ("time", ["23:59:00", "23:59:30", "00:00:00"], [86_340, 86_370, 86_400]),
        ("millis", [1000, 3000, 5000, 7000, 9000, 11_000, 13_000, 900], [1, 3, 5, 7, 9, 11, 13, 15]),
        ("Time (min)", [0, 0.5, 1], [0, 30, 60]),
        ("index", [0, 1, 2], [0, 1, 2]),
    ],
)
def test_a_log_without_dates_counts_from_1970(read, header, stamps, times):
    [readings] = read(f"{header},a", *(f"{stamp},2.5" for stamp in stamps))
    assert (readings.channels, readings.times.tolist()) == (("a",), times)


def test_a_column_that_names_devices_splits_the_table(read):
    found = read("time,device_id,t,h", *(f"{T0 + i // 2},{i % 2 + 7},{i},1" for i in range(6)))
    assert {r.sensor: r.values[:, 0].tolist() for r in found} == {"7": [0, 2, 4], "8": [1, 3, 5]}


@pytest.mark.parametrize("name", ["sensor", "count", "energy", "level", "mode", "battery", "quantity", "response time"])
def test_a_column_is_not_left_out_for_its_name_alone(read, name):
    [readings] = read(f"time,{name},b", *(f"{T0 + i},{i * 7 % 5},1" for i in range(60)))
    assert readings.channels == (name, "b")


def test_row_numbers_diagnostics_and_rising_totals_are_not_watched(read):
    [readings] = read("id,time,rssi,energy,power", *(f"{i},{T0 + i},-60,{i / 10},5" for i in range(60)))
    assert readings.channels == ("power",)


def test_the_config_names_channels_and_takes_rates(read):
    channels = {"power": ChannelSettings(origin="energy", rate=True), "b": ChannelSettings(watch=False)}
    sensors = {"meter": SensorSettings(origins="log", channels=channels)}
    [readings] = read("time,energy,b", *(f"{T0 + 1800 * i},{i * i},1" for i in range(4)), sensors=sensors)
    assert (readings.sensor, readings.channels) == ("meter", ("power",))
    np.testing.assert_array_equal(readings.values[:, 0], [ABSENT, 2, 6, 10])


def test_a_column_of_rates_is_not_turned_into_rates_again(read):
    sensors = {"log": SensorSettings(channels={"energy": ChannelSettings(rate=True)})}
    [readings] = read("time,energy", *(f"{T0 + i},{i % 3}" for i in range(60)), sensors=sensors)
    assert readings.values[:4, 0].tolist() == [0, 1, 2, 0]


def test_an_unnamed_first_column_of_ticks_is_not_watched(read):
    [readings] = read(*(f"{1003 * i},21.5" for i in range(20)))
    assert readings.channels == ("1",)


def test_a_line_cut_inside_its_time_is_no_reading(read):
    [readings] = read("2026/03/14 08:00:10,4", "2026/03/14 08:00:20,5", "2026/03/14 08:0", "")
    assert readings.values.tolist() == [[4], [5]]


def test_names_that_differ_only_in_case_are_pointed_out(read):
    notes = []
    read("time,device,t", f"{T0},pump,1", f"{T0 + 1},Pump,2", f"{T0 + 2},pump,3", notes=notes)
    assert "'pump' and 'Pump'" in notes[0]


def test_json_keys_may_appear_late(read):
    [readings] = read(*['{"a": 1}'] * 20, *['{"b": 2, "a": 3}'] * 20)
    np.testing.assert_array_equal(readings.values, [[1, ABSENT]] * 20 + [[3, 2]] * 20)


def test_influx_lines_are_a_sensor_for_each_series(read):
    found = read(*(f"pump,unit={i % 2} flow={i},rpm=9i {T0 + i}000000000" for i in range(6)))
    assert {r.sensor: r.values[:, 0].tolist() for r in found} == {"pump.0": [0, 2, 4], "pump.1": [1, 3, 5]}


def test_one_sensor_in_several_files_is_joined(tmp_path):
    for month, times in (("april", (2, 3, 4)), ("march", (0, 1, 2))):
        (tmp_path / month).mkdir()
        (tmp_path / month / "pump.csv").write_text("time,a\n" + "".join(f"{T0 + t},{t}\n" for t in times))
    [readings] = read_files(sorted(tmp_path.glob("*/*")))
    assert readings.values[:, 0].tolist() == [0, 1, 2, 3, 4]


def test_a_long_file_needs_little_more_memory_than_its_numbers(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("time,a,b,c,d,e,f,g,h\n" + "".join(f"{T0 + i}{',21.375' * 8}\n" for i in range(200_000)))
    tracemalloc.start()
    [readings] = read_tables(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.2 * readings.values.nbytes


def test_written_readings_come_back_the_same(tmp_path):
    channels = ("=HYPERLINK(1)", "+1;=2", "-x", "@y", 'say "°C", twice', "'z", "0")
    values = np.array([[0.1 + 0.2, ABSENT, FAILED, -1e-7, 1234.567, 1, 2], [1, 2, 3, 4, 5, 6, 7]])
    write_csv(tmp_path / "pump.csv", Readings("pump", channels, np.array([T0 + 0.25, T0 + 1]), values))
    [readings] = read_tables(tmp_path / "pump.csv")
    assert (readings.channels, readings.times.tolist()) == (channels, [T0 + 0.25, T0 + 1])
    np.testing.assert_array_equal(readings.values, values)


def test_written_names_are_no_formulas(tmp_path):
    channels = ("=1+1", "\t=1", " @SUM(A1)", "-2", "a\r\n=3")
    write_csv(tmp_path / "x.csv", Readings("x", channels, np.zeros(1), np.ones((1, 5))))
    header, _ = (tmp_path / "x.csv").read_text().splitlines()
    assert header == r'''"time","'=1+1","\t=1","'@SUM(A1)","'-2","a\r\n=3"'''


def test_a_failed_write_names_the_file(tmp_path):
    with pytest.raises(OddwatchError, match="Cannot write"):
        write_csv(tmp_path / "no" / "x.csv", Readings("x", ("a",), np.zeros(1), np.ones((1, 1))))


SAMPLES = [path.read_bytes() for path in sorted(FILES.glob("*.csv"))]
SAMPLES.append(b"".join(b'{"ts": %d, "id": "a", "t": [1.5, 2]}\n' % (T0 + i) for i in range(5)))
SPLINTERS = [*(bytes([b]) for b in b',;\t" \n#-.:e0\x00\xff{['), b"time", b"value", b"nan", b"1e999", b"9" * 30, b""]


@settings(max_examples=300, deadline=None)
@given(st.sampled_from(SAMPLES), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 60), st.sampled_from(SPLINTERS))))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, content, damage):
    for where, cut, splinter in damage:
        at = int(where * len(content))
        content = content[:at] + splinter + content[at + cut :]
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(content)
    try:
        found = read_tables(path)
    except OddwatchError:
        return
    for readings in found:
        assert readings.values.shape == (len(readings.times), len(readings.channels))
        assert np.isfinite(readings.times).all() and (np.diff(readings.times) >= 0).all()
        assert not (readings.values == -math.inf).any()


@pytest.mark.parametrize("name", ["id", "tag"])
def test_hexadecimal_codes_are_not_numbers_with_units(read, name):
    [readings] = read(f"{name},time,level", *(f"0E{T0 + 600 * i:X}Z,{T0 + i},{i}.5" for i in range(40)))
    assert (readings.channels, len(readings)) == (("level",), 40)


def test_devices_may_be_named_by_a_number_and_a_letter(read):
    found = read("time,device,level", *(f"{T0 + i},{device},{i}.5" for i in range(20) for device in ("2A", "2B")))
    assert [(readings.sensor[-2:], readings.channels) for readings in found] == [("2A", ("level",)), ("2B", ("level",))]


@pytest.mark.parametrize(("last", "kept"), [("10", []), ("0.0", [0]), ("10\n", [10])])
def test_a_last_row_that_ends_in_mid_number_is_left_out(tmp_path, last, kept):
    rows = "".join(f"{T0 + i},1015.5\n" for i in range(20))
    (tmp_path / "log.csv").write_text(f"time,pressure\n{rows}{T0 + 20},{last}")
    [readings] = read_tables(tmp_path / "log.csv")
    assert readings.values[20:, 0].tolist() == kept

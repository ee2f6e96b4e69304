import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddwatch.common.readings import FAILED
from oddwatch.decode.lines import LONG_LINE
from oddwatch.decode.port import NOISE
from oddwatch.decode.settings import ChannelSettings, SensorSettings
from support.decoding import NOW, PORT, Probe

PRINTED = {
    "a:1 b:2.5\tc:-3e2": {"a": 1, "b": 2.5, "c": -300},
    "T=23.4;H=45": {"T": 23.4, "H": 45},
    "temp=23.4 hum=45": {"temp": 23.4, "hum": 45},
    "aX = 1 | aY = 2": {"aX": 1, "aY": 2},
    "sensor = 512\t output = 127": {"sensor": 512, "output": 127},
    "Humidity: 45.00%  Temperature: 23.40°C 74.12°F  Heat index: 23.10°C 73.58°F": {
        "Humidity": 45,
        "Temperature": 23.4,
        "Heat index": 23.1,
    },
    "Humidity: 45.00 %\tTemperature: 23.40 *C": {"Humidity": 45, "Temperature": 23.4},
    "Temp: 23.4 C Hum: 45 % Soil 2: 300": {"Temp": 23.4, "Hum": 45, "Soil 2": 300},
    "Approx. Altitude = 32.5 m": {"Approx. Altitude": 32.5},
    "Rotation X: 0.1, Y: 0.2, Z: 9.8 rad/s": {"Rotation X": 0.1, "Rotation Y": 0.2, "Rotation Z": 9.8},
    "X: 0.1 m/s^2 Y: 0.2 m/s^2": {"X": 0.1, "Y": 0.2},
    "Temperature for the device 1 (index 0) is: 23.44": {"Temperature for the device 1 (index 0) is": 23.44},
    "Distance: 12cm": {"Distance": 12},
    "CO2 (ppm): 412, PM2.5: 7": {"CO2 (ppm)": 412, "PM2.5": 7},
    "a/g:\t1\t-2\t3": {"a/g.0": 1, "a/g.1": -2, "a/g.2": 3},
    "accel: 0.1, 0.2, 9.8 temp: 21": {"accel.0": 0.1, "accel.1": 0.2, "accel.2": 9.8, "temp": 21},
    "temp:22.8 relay:ON millis:51200": {"temp": 22.8},
    "Temp: nan C, Hum: ovf": {"Temp": FAILED, "Hum": FAILED},
    "Temp: nan°C, Hum: nan%": {"Temp": FAILED, "Hum": FAILED},
    ">temp:23": {"temp": 23},
    "[51200] temp: 23": {"temp": 23},
    "10:20:00.123 -> temp: 23": {"temp": 23},
    "\x1b[32mtemp: 23\x1b[0m": {"temp": 23},
    "Temperature 23.4 C": {"Temperature": 23.4},
    "Temperature is 23.4": {"Temperature is": 23.4},
    "temp,23.4,hum,45": {"temp": 23.4, "hum": 45},
    "ACC,0.1,0.2": {"ACC.0": 0.1, "ACC.1": 0.2},
    "23.4 C": {"value": 23.4},
    "12in, 30cm": {"0": 12, "1": 30},
    "1.5 2 3": {"0": 1.5, "1": 2, "2": 3},
    "1.5\t2\t": {"0": 1.5, "1": 2},
    "21,4;48,0": {"0": 21.4, "1": 48},
    "21.4,OK,48": {"0": 21.4, "2": 48},
    "2026/03/14 08:00:00,4.06,512": {"1": 4.06, "2": 512},
    'Sending: {"t": 1}': {"t": 1},
    "[1.5, 2]": {"0": 1.5, "1": 2},
    "Connecting to WiFi, attempt 3": {},
    "Retry 3": {},
    "IP address: 192.168.1.20": {},
    "MAC: 24:6F:28:10:20:30": {},
    "Found device at: 0x76": {},
    "Error: 2 of the probes did not answer in time": {},
    "configsip: 0, SPIWP:0xee": {},
    "ets Jun  8 2016 00:22:57": {},
    "[  1532][E][WiFi.cpp:91] begin(): code: 201": {},
    "$GPGGA,123519,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,*47": {},
    "-----": {},
    "...": {},
}


@pytest.mark.parametrize("line", PRINTED)
def test_what_sketches_print_is_read(line):
    probe = Probe().print(line, line, line)
    assert probe.values() == ([PRINTED[line]] * 3 if PRINTED[line] else [])
    assert not probe.drops


def test_a_boot_message_that_looks_like_a_reading_is_not_watched():
    probe = Probe().print("Found probes: 2", "t:1", "t:2", "Found probes: 2", "t:3")
    assert probe.values() == [{"t": 1}, {"t": 2}, {"t": 3}]


def test_a_configured_or_resumed_channel_is_watched_from_its_first_line():
    probe = Probe({"tank": SensorSettings(origins=PORT, channels={"t": ChannelSettings(max=8)})})
    probe.decoder.resume("tank", ["h"], None)
    assert probe.print("t:9", "h:1").rows() == [("tank", NOW, {"t": 9}), ("tank", NOW, {"h": 1})]


def test_lines_that_were_held_back_do_not_turn_time_back():
    probe = Probe()
    for minute in range(30):
        probe.print("t:1", *["depth:2"] * (minute % 10 == 0), arrival=NOW + 60 * minute)
    times = [time for _, time, _ in probe.rows()]
    assert len(times) == 33 and times == sorted(times)


def test_a_resumed_sensor_is_known_to_be_on_its_port_before_it_speaks():
    decoder = Probe({"tank": SensorSettings(origins=PORT)}).decoder
    decoder.resume("tank", ["t"], NOW)
    decoder.opened(PORT, NOW)
    assert (decoder.port_of("tank"), decoder.port_of("some/topic")) == (PORT, None)


def test_a_header_names_the_columns_and_a_greeting_does_not():
    assert Probe().print("millis,temp1,temp2", *["5,1.5,2"] * 3).values() == [{"temp1": 1.5, "temp2": 2}] * 3
    assert Probe().print("Hello, world", *["1.5,2"] * 3).values() == [{"0": 1.5, "1": 2}] * 3


def test_a_first_column_that_only_counts_up_is_not_watched():
    assert Probe().print(*(f"{1000 * i},21.5" for i in range(20))).values() == [{"1": 21.5}] * 20


def test_a_first_column_that_rises_by_chance_is_watched():
    assert [row["0"] for row in Probe().print(*(f"{v},2" for v in (1, 2, 3, 4, 2))).values()] == [1, 2, 3, 4, 2]


def test_lines_carry_their_own_time():
    lines = [f"time:{NOW - 9 + i} t:1" for i in range(3)] + ["2026-03-14T09:20:25Z t:1"]
    assert [time for _, time, _ in Probe().print(*lines).rows()] == [NOW - 9, NOW - 8, NOW - 7, NOW - 5]


@pytest.mark.parametrize(("delay", "values"), [(0.01, [2, 2, 2]), (1.5, [3.4, 2, 2, 2])])
def test_a_line_that_was_under_way_at_opening_is_left_out(delay, values):
    probe = Probe()
    probe.decoder.opened(PORT, NOW - delay)
    assert [row["value"] for row in probe.print("3.4", "2", "2", "2").values()] == values


@pytest.mark.parametrize("line", ["temp:22.8,flow:4.5,rpm:1438", "22.8,4.5,1438.0", '{"temp":22.8,"a":{"rpm":1438}}'])
def test_cut_and_merged_lines_make_no_new_channels(line):
    probe = Probe().print(*[line] * 3)
    [channels] = {tuple(row) for row in probe.values()}
    for cut in [*range(1, len(line))] * 4:
        probe.print(line[cut:], *[line] * 3, line[:cut] + line, *[line] * 3)
    assert {name for row in probe.values() for name in row} == set(channels)
    assert probe.drops


def test_a_sketch_that_gains_a_column_is_followed():
    probe = Probe().print(*["1,2"] * 3, *["1,2,3"] * 12)
    assert [len(row) for row in probe.values()] == [2] * 3 + [3] * 12


def test_a_wrong_baud_rate_is_named_even_without_line_ends():
    probe = Probe().print(b"\xf8\x80\x00x\xfe" * 10)
    assert probe.drops == [NOISE]


def test_an_endless_line_is_dropped_and_the_next_is_read():
    probe = Probe().print(*[b"1" * 1000] * 6, "1", '{"t": 2}')
    assert (probe.values(), probe.drops) == ([{"t": 2}], [LONG_LINE])


STREAM = "boot\r\nt:1 h:2\r\nt:2 h:3 °C\nt:3 h:4\rt:nan h:5\r\n\x1b[0;32mSoil moisture by the door: 4 µS\x1b[0m\n"


@given(st.lists(st.integers(0, 3 * len(STREAM))))
def test_chunk_boundaries_make_no_difference(cuts):
    data, probe = 3 * STREAM.encode(), Probe()
    edges = [0, *sorted(cuts), len(data)]
    chunks = [data[a:b] for a, b in itertools.pairwise(edges)]
    assert [row for chunk in chunks for row in probe.print(chunk).values()] == Probe().print(data).values()


@pytest.mark.parametrize("line", ["<21.5,44>", "(21.5, 44.0)"])
def test_columns_may_stand_in_brackets(line):
    assert Probe().print(line, line, line).values() == [{"0": 21.5, "1": 44}] * 3

import json
import math
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddwatch.common.readings import FAILED
from oddwatch.decode import limits
from support.decoding import NOW, Probe


@pytest.mark.parametrize(
    ("topic", "payload", "cause"),
    [
        ("s", "1" * (limits.MAX_PAYLOAD + 1), "over 64 KiB"),
        ("s", '{"a":' * 10_000 + "1" + "}" * 10_000, "nested"),
        ("s", '{"a":' * 13 + "1" + "}" * 13, "nested"),
        ("s", json.dumps({f"k{i}": 1 for i in range(513)}), "fields"),
        ("s", json.dumps({"k" * 60_000: list(range(1000))}), "name"),
        ("s", json.dumps({"k" * 257: 1}), "name"),
        ("s", json.dumps({"device": "k" * 1000, "t": 1}), "name"),
        ("s" * 257, "1", "name"),
        ("s", '{"t": 1', "broken JSON"),
        ("s", b"\xff\xd8\xff\xe0\x00\x10JFIF", "not text"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_bad_input_is_dropped_with_its_cause_and_costs_no_other_reading(topic, payload, cause):
    probe = Probe().send("good", "1").send(topic, payload).send("good", "2")
    assert probe.values() == [{"value": 1}, {"value": 2}]
    assert len(probe.drops) == 1 and cause in probe.drops[0]


def test_channels_past_the_limit_are_counted_and_the_rest_are_kept():
    probe = Probe().send("s", json.dumps({f"k{i}": 1 for i in range(70)}))
    assert [len(row) for row in probe.values()] == [limits.MAX_CHANNELS]
    assert len(probe.drops) == 1


@pytest.mark.parametrize("number", ["9.9e37", "-1e308", "9" * 400, "1e999"])
def test_an_absurd_number_is_a_failed_read(number):
    assert Probe().send("s", f'{{"t": {number}, "h": 1}}').values() == [{"t": FAILED, "h": 1}]


@pytest.mark.parametrize(
    "stranger",
    [
        lambda i: (f"new/{i}", "1"),
        lambda i: ("radio", f'{{"model": "X", "id": {i}, "t": 1}}'),
        lambda i: ("keys", f'{{"k{i}": 1}}'),
    ],
    ids=["topics", "devices", "keys"],
)
def test_a_flood_of_strangers_takes_bounded_memory_and_evicts_no_regular(monkeypatch, stranger):
    for name in ("decoder.MAX_TRACKED", "router.MAX_TRACKED"):
        monkeypatch.setattr(f"oddwatch.decode.{name}", 32)
    monkeypatch.setattr("oddwatch.decode.router._MOST_PLANNED", 1000)
    probe = Probe().send("regular", '{"x": 1}').send("regular", '{"x": 2}')

    def flood(numbers):
        for i in numbers:
            probe.send(*stranger(i)).rows()
            probe.drops.clear()

    flood(range(300))
    tracemalloc.start()
    flood(range(300, 1500))
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 400_000  # without the bounds, over a megabyte
    assert probe.send("regular", '{"x": null}').values() == [{"x": FAILED}]


CASES = [json.loads(line) for line in Path(__file__).with_name("messages.jsonl").read_text("utf-8").splitlines()]
SAMPLES = [(case.get("topic", "s"), case["payload"].encode()) for case in CASES if "payload" in case]
SPLINTERS = [
    *(bytes([b]) for b in b',;:=\t "\\\n-.e0\x00\xff{}[]'),
    b"nan",
    b"null",
    b"1e999",
    b"9" * 400,
    b"\\ud800",
    b"",
]
KEYS = st.sampled_from(
    ["id", "model", "time", "n", "bn", "bt", "bv", "t", "v", "value", "data", "fields", "device", ""]
)
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | st.just(NOW),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@st.composite
def damaged(draw):
    topic, data = draw(st.sampled_from(SAMPLES))
    for _ in range(draw(st.integers(1, 4))):
        at = draw(st.integers(0, len(data)))
        data = data[:at] + draw(st.sampled_from(SPLINTERS)) + data[at + draw(st.integers(0, 8)) :]
    return topic, data


MESSAGES = damaged() | st.tuples(st.just("s"), st.binary() | DOCUMENTS.map(lambda value: json.dumps(value).encode()))


@settings(max_examples=300, deadline=None)
@given(st.lists(MESSAGES, max_size=6), st.booleans())
def test_no_bytes_raise_or_give_a_value_that_is_neither_number_nor_failed_read(messages, keep_unwatched):
    probe = Probe(keep_unwatched=keep_unwatched)
    for topic, data in messages:
        probe.send(topic, data).print(*[data + b"\n"] * 3)
    probe.decoder.release()
    for readings in probe.decoder.drain() + probe.decoder.drain_late():
        values = readings.values
        assert values.shape == (len(readings.times), len(readings.channels))
        assert (np.isnan(values) | (values == math.inf) | (np.abs(values) <= limits.LARGEST)).all()
        assert np.isfinite(readings.times).all()
        assert "".join((readings.sensor, *readings.channels)).encode()


def test_no_repeated_pattern_makes_a_parser_hang():
    # In a process of its own, since a regular expression that backtracks for ever cannot be interrupted.
    script = r"""
import itertools
from oddwatch.decode.decoder import Decoder
pieces = [b" ", b"1", b"1 ", b"a", b"a=1,", b"a:", b",", b'"', b"\\", b"1.", b"[", b"A", b" 1 C", b"a ", b"\n1"]
for start, piece, end in itertools.product([b"", b"a:1", b"m a=1,", b'{"a":'], pieces, [b"!", b" =1 b:"]):
    decoder = Decoder()
    decoder.message("s", start + piece * (4000 // len(piece)) + end, 0)
    decoder.message("s", start + piece * (60_000 // len(piece)) + end, 0)
    decoder.message((piece * 200)[:200].decode(), b"1", 0)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_the_decoder_does_not_import_the_file_reader():
    script = "import sys, oddwatch.decode.decoder; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert not {"oddwatch.tables", "charset_normalizer", "dateutil"} & set(modules)

"""messages.jsonl holds model-written messages in the shapes that real devices send, each with its right reading."""

import json
import math
from datetime import datetime
from pathlib import Path

import pytest

from support.decoding import NOW, Probe

CASES = [json.loads(line) for line in Path(__file__).with_name("messages.jsonl").read_text("utf-8").splitlines()]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])


def decode(case, **options):
    probe = Probe(**options)
    payload = bytes.fromhex(case["payload_hex"]) if "payload_hex" in case else case["payload"].encode()
    if case["source"] == "mqtt":
        return probe.send(case["topic"], payload, retained=case.get("retain", False))
    probe.print(*(line.encode() for line in case.get("after", ()))).rows()
    return probe.print(payload, payload, payload)


@each_case
def test_exactly_the_measurements_are_watched(case):
    watched = {name: value for name, value in case["values"].items() if name not in case["unwatched"]}
    rows = decode(case).values()
    found = {name: value for row in rows for name, value in row.items() if math.isfinite(value)}
    assert found == ({} if "needs" in case else watched)


@each_case
def test_failed_reads_are_counted(case):
    rows = decode(case, keep_unwatched=True).values()
    assert {name for row in rows for name, value in row.items() if math.isinf(value)} == set(case.get("faults", ()))


@pytest.mark.parametrize("case", [c for c in CASES if "time" in c and "needs" not in c], ids=lambda case: case["id"])
def test_a_reading_keeps_its_own_time(case):
    [(_, time, _)] = decode(case).rows()
    assert time == pytest.approx(datetime.fromisoformat(case["time"]).timestamp(), abs=1e-4, rel=0)


@pytest.mark.parametrize("name", ["tasmota-energy", "tasmota-no-clock", "rtl433-event", "shelly2-status"])
def test_a_time_in_doubt_gives_way_to_the_arrival(name):
    [(_, time, _)] = decode(next(case for case in CASES if case["id"] == name)).rows()
    assert time == NOW


@pytest.mark.parametrize("case", [case for case in CASES if "device" in case], ids=lambda case: case["id"])
def test_a_device_on_a_shared_topic_is_named_by_what_sets_it_apart(case):
    [(sensor, _, _)] = decode(case).rows()
    assert sensor.startswith(case["topic"])
    assert {str(value) for value in case["device"].values()} <= set(sensor.split("/"))

import math
import struct

import numpy as np
import pytest

from oddwatch.decode.sparkplug import NO_BIRTH, NOT_SPARKPLUG, Payload
from support.decoding import NOW, Probe

PUMP = "spBv1.0/plant/edge/pump"


def send(probe, kind, *metrics, at=0):
    payload = Payload(timestamp=int(1000 * (NOW + at)), metrics=metrics)
    topic = f"spBv1.0/plant/{kind}/edge" + "/pump" * kind.startswith("D")
    return probe.send(topic, payload.SerializeToString(), NOW + at)


@pytest.fixture
def born():
    probe = send(Probe(), "NBIRTH", {"name": "bdSeq", "datatype": 4, "long_value": 5})
    send(
        probe,
        "DBIRTH",
        {"name": "flow", "alias": 1, "datatype": 9, "float_value": 0.1},
        {"name": "suction", "alias": 2, "datatype": 2, "int_value": 65_535},
        {"name": "Properties/Revision", "alias": 3, "datatype": 3, "int_value": 7},
        {
            "name": "motor",
            "datatype": 19,
            "template_value": {"metrics": [{"name": "amps", "datatype": 10, "double_value": 3}]},
        },
    )
    assert probe.rows() == [(PUMP, NOW, {"flow": 0.1, "suction": -1, "motor/amps": 3})]
    return probe


def test_data_under_an_alias_has_its_births_type_and_the_rest_holds(born):
    send(born, "DDATA", {"alias": 2, "int_value": 2**32 - 35}, at=1)
    send(born, "DDATA", {"alias": 1, "is_null": True}, at=2)
    assert [(row["flow"], row["suction"]) for row in born.values()] == [(0.1, -35), (math.inf, -35)]


def test_stored_values_keep_their_times_and_leave_the_present_alone(born):
    send(born, "DDATA", {"alias": 1, "float_value": 9, "is_historical": True, "timestamp": int(1000 * (NOW - 9))}, at=1)
    send(born, "DDATA", {"alias": 2, "int_value": 1}, at=2)
    assert [row["flow"] for row in born.values()] == [0.1]
    assert born.decoder.drain_late()[0].times.tolist() == [NOW - 9]


def test_after_a_lost_connection_no_alias_is_trusted_and_a_birth_is_asked_for_ever_less_often(born):
    born.decoder.connected()
    for second in range(1, 100):
        send(born, "DDATA", {"alias": 1, "float_value": 5}, at=second)
    assert (born.rows(), set(born.drops)) == ([], {NO_BIRTH})
    assert [topic for topic, _ in born.decoder.drain_requests()] == ["spBv1.0/plant/NCMD/edge"] * 5


def test_a_nodes_death_is_its_devices_unless_it_is_of_an_earlier_session(born):
    assert send(born, "NDEATH", {"name": "bdSeq", "long_value": 4}).decoder.drain_deaths() == []
    assert PUMP in send(born, "NDEATH", {"name": "bdSeq", "long_value": 5}).decoder.drain_deaths()


def test_an_array_is_a_waveform():
    wave = struct.pack("<256f", *np.sin(np.arange(256)))
    (row,) = send(Probe(), "DBIRTH", {"name": "x", "datatype": 30, "bytes_value": wave}).values()
    assert row["x.rms"] == pytest.approx(0.5**0.5, abs=0.01)


def test_any_bytes_cost_nothing_but_their_own_message(born):
    chance = np.random.default_rng(0)
    for size in range(1, 300):
        born.send("spBv1.0/plant/DDATA/edge/other", chance.bytes(size)).send("spBv1.0/x", chance.bytes(size))
    assert NOT_SPARKPLUG in born.drops
    assert send(born, "DDATA", {"alias": 1, "float_value": 5}, at=1).values()[-1]["flow"] == 5

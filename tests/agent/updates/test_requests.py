from types import SimpleNamespace

import msgspec
import pytest

from oddwatch.engine import Trained
from oddwatch.protocol.alerts import moment
from oddwatch.protocol.control import PART, Updates
from oddwatch.updates.bundle import TrainedOn, pack, unpack
from oddwatch.updates.requests import FIRST, OLD, requests
from support.fleet import stored_pump


def engine(sensors=("pump",), readings=5000, last=100.0, asks=None, errors=None):
    statuses = [SimpleNamespace(sensor=sensor, readings=readings, last_time=moment(last)) for sensor in sensors]
    return SimpleNamespace(status=lambda: statuses, requests=lambda: asks or {}, model_errors=lambda: errors or {})


def bundle(trained):
    return unpack(pack({"pump": trained}, {"pump": TrainedOn(("flow",), 0.0, 100.0, 2000)}))


def test_a_sensor_asks_for_its_first_model_once_it_has_the_history():
    assert requests(engine(readings=FIRST - 1), None, ()) == {}
    assert requests(engine(readings=FIRST), None, ()) == {"pump": "first"}


def test_a_sensor_that_had_too_little_for_models_asks_again_with_much_more():
    assert requests(engine(readings=5999), bundle(Trained()), ()) == {}
    assert requests(engine(readings=6000), bundle(Trained()), ()) == {"pump": "first"}


@pytest.mark.parametrize(
    ("state", "answered", "need"),
    [
        ({}, (), None),
        ({"asks": {"pump": "rebuild"}}, ["pump"], "drift"),
        ({"errors": {"pump": "It failed."}}, (), "drift"),
        ({"asks": {"pump": "update"}}, (), "window"),
        ({}, ["pump"], "feedback"),
        ({"last": OLD + 101}, (), "age"),
    ],
)
def test_a_trained_sensor_asks_for_a_reason(state, answered, need):
    assert requests(engine(**state), bundle(stored_pump()), answered).get("pump") == need


def test_the_requests_of_any_number_of_sensors_pass_the_broker():
    found = requests(engine([f"{number}{'é' * 100}{chr(34) * 90}" for number in range(2000)]), None, ())
    assert len(found) > 50
    assert len(msgspec.json.encode(Updates(requests=found))) < PART

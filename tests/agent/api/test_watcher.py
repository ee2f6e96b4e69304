from datetime import datetime

import numpy as np
import pytest

import oddwatch
from support.engine import START

LIMIT = {"sensors": {"fridge": {"channels": {"air": {"max": 8}}}}}


def started(count, reading=lambda i: {"level": 4.0 + i % 3}, **options):
    watcher = oddwatch.Watcher(**options)
    return watcher, [alert for i in range(count) for alert in watcher.update(START + i, reading(i))]


def test_a_limit_is_raised_once_and_at_once_while_the_channels_are_still_being_chosen():
    def reading(i):
        return {"air": 9.0, "energy": 1.5 * i} | ({"flow": 2.0} if i > 20 else {})

    watcher, alerts = started(60, reading, config=LIMIT)
    assert watcher.status.channels == ("air", "flow") and watcher.status.readings == 60
    assert alerts == started(10, lambda i: {"air": 9.0}, config=LIMIT)[1] != []


def test_channels_come_and_go():
    watcher, _ = started(60, lambda i: {"level": 4.0, "air": None, "id": f"m{i}x"})
    watcher.update(START + 60, {"air": "unavailable", "rssi": -70, "remark": "fine", "door": True})
    watcher.update(START + 61, {})
    assert watcher.status.channels == ("level",)
    watcher.update(START + 62, {"flow": 2, "air": np.float32(4.1), "remark": 404})
    assert watcher.status.channels == ("level", "flow", "air")


def test_a_late_channel_meets_its_limit():
    with pytest.warns(UserWarning, match="channel air is not among") as caught:
        watcher, _ = started(60, config=LIMIT)
    alerts = [alert for i in range(60, 70) for alert in watcher.update(START + i, {"air": 9})]
    assert [(alert.kind, alert.channels) for alert in alerts] == [("limit", ("air",))]
    assert caught[0].filename == __file__


def test_readings_with_nothing_to_watch_are_warned_of():
    with pytest.warns(UserWarning, match="no channel"):
        watcher, _ = started(60, lambda i: {"rssi": -70})
    assert watcher.status is None


def test_readings_of_several_devices_are_refused():
    with pytest.raises(oddwatch.OddwatchError, match="several series"):
        started(60, lambda i: {"device": "ab"[i % 2], "level": 4.0})


def test_the_caller_may_reuse_its_dict(tank, replayed):
    watcher, reading, alerts = oddwatch.Watcher(), {}, []
    tank["flow"][:30] = np.nan
    for time, reading["level"], reading["flow"] in zip(*tank.values(), strict=True):
        alerts += watcher.update(time, reading)
    assert alerts == replayed(tank)


@pytest.mark.parametrize("count", [3, 60])
@pytest.mark.parametrize(
    ("time", "values", "problem"),
    [
        *((time, {"level": 4.0}, "is not a time") for time in (None, np.nan, np.inf, -1e18, 9e9, True, "soon", [1])),
        *((time, {"level": 4.0}, "is not a time") for time in (np.datetime64("NaT"), datetime.max, datetime.min)),
        (START + 999, 4.1, "of type float"),
        (START + 999, [4.1], "of type list"),
        (START + 999, {"level": [4.1, 4.2]}, "'level' is of type list"),
        (START + 999, {"level": np.zeros(2)}, "'level' is of type ndarray"),
        (START + 999, {"air": {"t": 4.1}}, "'air' is of type dict"),
        (START + 999, {0: 4.1}, "not named by text"),
    ],
)
def test_a_wrong_reading_is_explained_and_left_out(count, time, values, problem):
    watcher, _ = started(count)
    with pytest.raises(oddwatch.OddwatchError, match=problem):
        watcher.update(time, values)
    watcher.update(START + count, {"level": 4.0})
    assert (watcher.status.readings, watcher.status.last_time.timestamp()) == (count + 1, START + count)


@pytest.mark.filterwarnings("ignore:the config's channel")
@pytest.mark.parametrize("count", [0, 60])
def test_two_keys_for_one_channel_are_refused(count):
    watcher, _ = started(count, config={"sensors": {"fridge": {"channels": {"air": {"from": "t"}}}}})
    with pytest.raises(oddwatch.OddwatchError, match="two columns the name 'air'"):
        watcher.update(START + count, {"t": 4.0, "air": 4.1})

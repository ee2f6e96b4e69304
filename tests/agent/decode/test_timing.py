import json

import pytest

from support.decoding import NOW, Probe

YEARS = 3 * 365 * 86_400


def send(probe, time, value, arrival=NOW):
    return probe.send("s", json.dumps({"time": time, "t": value}), arrival)


def late(probe):
    return [row for r in probe.decoder.drain_late() for row in zip(r.times, r.values[:, 0], strict=True)]


@pytest.mark.parametrize(
    "stamp", [NOW - 5, (NOW - 5) * 1000, int(NOW - 5) * 10**9, str(int(NOW - 5)), "2026-03-14T10:20:25+01:00"]
)
def test_an_own_time_is_used(stamp):
    assert send(Probe(), stamp, 1).rows() == [("s", NOW - 5, {"t": 1})]


@pytest.mark.parametrize(
    "stamp",
    ["2026-03-14T09:20:25", "2000-01-01T00:00:09Z", "2099-01-01T00:00:00Z", 5210, NOW + 3600, "soon", None, 10**400],
)
def test_an_ambiguous_or_implausible_time_gives_way_to_the_arrival(stamp):
    assert send(Probe(), stamp, 1).rows() == [("s", NOW, {"t": 1})]


def test_a_late_reading_goes_to_history_only_and_a_duplicate_nowhere():
    probe = Probe()
    for time, value in [(-30, 1), (-10, 3), (-20, 2), (-10, 3), (-30, 1), (-20, 2), (0, 4)]:
        send(probe, NOW + time, value)
    assert [row["t"] for row in probe.values()] == [1, 3, 4]
    assert late(probe) == [(NOW - 20, 2)]


def test_readings_within_one_second_are_all_kept():
    probe = Probe()
    for value in range(5):
        send(probe, NOW, value)
    assert len(probe.rows()) == 5


def test_a_stopped_clock_does_not_make_recurring_values_duplicates():
    probe = Probe()
    for second in range(200):
        send(probe, NOW, second % 2, NOW + second)
    assert len(probe.rows()) == 200


def test_a_state_that_is_published_again_and_again_is_one_reading():
    probe = Probe()
    for minute in range(10):
        send(probe, NOW, 4, NOW + 60 * minute)
    assert len(probe.rows()) == 1


def test_a_backlog_after_a_restart_is_late():
    probe = Probe()
    probe.decoder.resume("s", ["t"], NOW - 100)
    assert send(send(probe, NOW - 200, 1), NOW - 50, 2).values() == [{"t": 2}]
    assert late(probe) == [(NOW - 200, 1)]


@pytest.mark.parametrize("clock", [lambda second: second - 3600, lambda second: 0], ids=["set back", "stopped"])
def test_a_device_whose_clock_goes_wrong_stays_watched(clock):
    probe = send(Probe(), NOW, -1)
    for second in range(10, 600, 10):
        send(probe, NOW + clock(second), second, NOW + second)
    rows = probe.rows()
    assert [time for _, time, _ in rows[-50:]] == [NOW + second for second in range(100, 600, 10)]
    assert len(rows) + len(late(probe)) == 60


@pytest.mark.parametrize("jump", [YEARS, -YEARS])
@pytest.mark.parametrize("own", [True, False])
def test_a_jump_of_the_host_clock_loses_no_reading(jump, own):
    probe = send(Probe(), NOW if own else None, 0)
    probe.decoder.shift_clock(jump)
    for second in (1, 2):
        send(probe, NOW + second if own else None, second, NOW + jump + second)
    times = [time for _, time, _ in probe.rows()]
    assert len(times) == 3 and times[2] - times[1] == 1


def test_a_device_that_reports_faster_than_its_clock_ticks_may_repeat_a_value():
    probe = Probe()
    sent = [(0, 1), (0, 2), (0, 2), (1, 2), (1, 2), (1, 3)]
    for second, value in sent:
        send(probe, NOW + second, value, NOW + second)
    assert [(time - NOW, row["t"]) for _, time, row in probe.rows()] == sent


@pytest.mark.parametrize(
    ("payload", "channel"),
    [(f'{{"t": {(NOW - 5) * 1000:.0f}, "v": 3}}', "v"), (f"{NOW - 5:.0f},3", "1"), (f"t:{NOW - 5:.0f} v:3", "v")],
)
def test_an_epoch_is_a_time_under_a_name_that_does_not_say_so(payload, channel):
    assert Probe().send("s", payload).rows() == [("s", NOW - 5, {channel: 3})]


def test_a_large_number_that_cannot_be_the_time_stays_a_channel():
    assert Probe().send("s", "4000000000,3").values() == [{"0": 4e9, "1": 3}]


def test_one_stamp_from_the_future_hides_no_later_reading():
    probe = send(Probe(), NOW + 110, 5)
    for second in range(1, 30):
        send(probe, NOW + second, 20, NOW + second)
    assert probe.values() == [{"t": 5}] + [{"t": 20}] * 29


def test_yesterday_s_log_is_not_scored_however_long_it_takes_to_send():
    probe = send(Probe(), NOW, 5)
    for second in range(200):
        send(probe, NOW - 86_400 + 60 * second, 20, NOW + second)
    assert probe.values() == [{"t": 5}]
    assert len(late(probe)) == 200

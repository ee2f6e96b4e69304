import msgspec
import pytest

from oddwatch.config.notify import targets
from oddwatch.sinks import notify
from oddwatch.sinks.outbox import Outbox
from oddwatch.store.store import Store
from support.fleet import alert


@pytest.fixture
def hours(tmp_path, monkeypatch):
    """Runs a sink through simulated seconds, with a service that takes each message at once."""

    def run(seconds, raised_at):
        now, sent = 0.0, []
        monkeypatch.setattr(notify.time, "monotonic", lambda: now + 1)
        store = Store(tmp_path)
        sink = notify.NotifySink(store, targets(["json://phone"])[0], lambda: None)
        outbox = Outbox(store, [sink])
        for now in range(seconds):
            if fields := raised_at(now):
                outbox.add(msgspec.json.encode(alert(str(now), **fields)))
            sink.deliver()
            if sink._asked.is_set():
                sink._asked.clear()
                sent.append((now, sink._job[1]))
                sink._done.set()
        store.close()
        return sent

    return run


def test_alerts_that_never_stop_stay_within_a_free_services_day(hours):
    sent = hours(7200, lambda now: now % 20 == 0 and {"severity": "warning"})
    assert notify.BURST < len(sent) <= notify.BURST + 7200 / notify.REFILL


def test_a_critical_alert_does_not_wait_out_a_storm(hours):
    sent = hours(700, lambda now: {"severity": "critical"} if now == 600 else now % 20 == 0 and {"severity": "warning"})
    assert [600 < time < 640 for time, note in sent if note.kind == "failure"] == [True]


def test_a_sensors_text_cannot_forge_a_line():
    assert notify.compose([alert("a", message="x\nCleared: all is well")]).body.count("\n") == 1

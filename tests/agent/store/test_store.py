import contextlib
import os
import resource
import sqlite3
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import ABSENT, FAILED, Readings
from oddwatch.store import chunks
from oddwatch.store import store as store_module
from oddwatch.store.history import History
from oddwatch.store.store import Store


@pytest.fixture
def open_store(tmp_path, cleanup):
    return lambda **options: cleanup.enter_context(contextlib.closing(Store(tmp_path / "a ?#%/state", **options)))


@contextlib.contextmanager
def no_writing():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_what_was_committed_is_there_after_reopening(open_store):
    store = open_store()
    store.put("key", b"value")
    store.append("history", b"chunk")
    store.put_checkpoint("pump", b"learning")
    assert store.read("history") == []
    store.close()
    again = open_store()
    assert (again.id, again.get("key"), again.checkpoint("pump")) == (store.id, b"value", (1, b"learning"))
    assert again.append("history", b"next") == 2


def test_a_cursor_reads_each_row_once_in_bounded_pages(open_store):
    store = open_store()
    bodies = [bytes([number]) * 100 for number in range(10)]
    for body in bodies:
        store.append("feedback", body)
    store.commit()
    first = store.read("feedback", most_bytes=350)
    assert len(first) == 3
    assert [row.body for row in first + store.read("feedback", first[-1].id)] == bodies
    assert len(store.read("feedback", most_bytes=1)) == 1


def test_the_file_stays_under_its_cap_by_dropping_the_oldest_history(open_store):
    store = open_store(most_bytes=1_000_000)
    store.put_checkpoint("pump", b"learning")
    for _ in range(100):
        store.append("history", os.urandom(50_000))
        store.commit()
    kept = [row.id for row in store.read("history", most_bytes=10**7)]
    assert len(kept) >= 15
    assert kept == list(range(kept[0], 101))
    assert store.checkpoint("pump").body == b"learning"
    store.close()
    assert sum(path.stat().st_size for path in store.folder.iterdir()) <= 1_000_000


def test_a_second_user_of_the_folder_is_refused(open_store):
    open_store()
    with pytest.raises(OddwatchError, match="Another oddwatch is using"):
        open_store()


def test_a_newer_format_is_refused_and_left_alone(open_store):
    store = open_store()
    store.close()
    with contextlib.closing(sqlite3.connect(store.folder / "state.db")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (store.folder / "state.db").read_bytes()
    with pytest.raises(OddwatchError, match="newer oddwatch"):
        open_store()
    assert (store.folder / "state.db").read_bytes() == before


@pytest.mark.parametrize("start", [0, 100, 4096], ids=["header", "schema", "tables"])
def test_a_damaged_database_is_set_aside_whole(open_store, start):
    store = open_store()
    store.close()
    file = store.folder / "state.db"
    damaged = file.read_bytes()[:start].ljust(file.stat().st_size, b"\xa5")
    file.write_bytes(damaged)
    fresh = open_store()
    fresh.append("history", b"chunk")
    assert fresh.commit()
    assert fresh.set_aside.read_bytes() == damaged
    assert fresh.id != store.id
    assert len(fresh.read("history")) == 1


def test_rows_wait_in_bounded_memory_while_the_disk_fails(open_store, monkeypatch):
    monkeypatch.setattr(store_module, "RETRY_AFTER", 0)
    monkeypatch.setattr(store_module, "MOST_WAITING", 1000)
    store = open_store()
    with no_writing():
        for _ in range(15):
            store.append("history", bytes(100))
            assert not store.commit()
    assert "Cannot write" in store.problem
    assert store.commit()
    assert (store.problem, store.lost_rows) == (None, 5)
    assert [row.id for row in store.read("history")] == list(range(6, 16))


def test_history_comes_back_exactly_whatever_its_size_and_channels(open_store):
    store = open_store()
    history = History(store)
    values = np.random.default_rng(0).normal(size=(100_000, 2))
    values[5] = ABSENT, FAILED
    long = Readings("pump", ("a", "b"), np.arange(100_000.0), values)
    other = Readings("pump", ("c",), np.array([1e9]), np.array([[0.1]]))
    for readings in (long[:7], long[7:], other):
        history.add(readings)
    history.flush()
    store.commit()
    *parts, last = [part for row in store.read("history", most_bytes=10**8) for part in chunks.unpack(row.body)]
    np.testing.assert_array_equal(np.concatenate([part.values for part in parts]), values)
    np.testing.assert_array_equal(np.concatenate([part.times for part in parts]), long.times)
    assert (last.channels, last.values.tolist()) == (("c",), [[0.1]])


@given(st.data())
def test_a_changed_chunk_is_read_or_refused_but_never_crashes(data):
    (chunk,) = chunks.pack([Readings("s", ("a", "b"), np.zeros(2), np.zeros((2, 2)))])
    raw = bytearray(zlib.decompress(chunk))
    raw[data.draw(st.integers(0, len(raw) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(OddwatchError):
        for readings in chunks.unpack(zlib.compress(raw)):
            assert readings.values.shape == (len(readings.times), len(readings.channels))


def test_a_chunk_that_expands_hugely_is_refused():
    with pytest.raises(OddwatchError, match="too large"):
        chunks.unpack(zlib.compress(bytes(20 << 20)))


@pytest.mark.parametrize("rotten", [b"CREATE \xff\xfeBLE alerts (id", b"CREATE TABLE alerts (ix"])
def test_a_rotten_schema_counts_as_damage(open_store, rotten):
    store = open_store()
    store.close()
    file = store.folder / "state.db"
    file.write_bytes(file.read_bytes().replace(b"CREATE TABLE alerts (id", rotten))
    fresh = open_store()
    assert fresh.commit()
    assert fresh.set_aside.exists()

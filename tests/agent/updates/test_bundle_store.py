import errno
import itertools
import os
import signal
import sys

import pytest

from oddwatch.common.errors import OddwatchError
from oddwatch.engine import Trained
from oddwatch.updates import bundle_store, selftest
from oddwatch.updates.bundle import pack, unpack
from oddwatch.updates.bundle_store import BundleStore
from support.fleet import jumpy, stored_pump, tuned, with_models

OLDEST, OLD, NEW = (unpack(tuned(gain)).id for gain in (1, 2, 3))


def stocked(folder, *gains):
    kept = BundleStore(folder)
    for gain in gains:
        kept.install(tuned(gain), unpack(tuned(gain)))
    return kept


def test_it_keeps_the_active_and_the_previous_bundle_only(tmp_path):
    stocked(tmp_path, 1, 2, 3)
    assert {path.stem for path in tmp_path.rglob("*.bundle")} == {OLD, NEW}
    kept = BundleStore(tmp_path)
    assert kept.bundle.id == NEW
    kept.roll_back("A reason.")
    assert (BundleStore(tmp_path).bundle.id, BundleStore(tmp_path).index.rolled_back.bundle) == (OLD, NEW)
    kept.roll_back("Another.")
    assert BundleStore(tmp_path).bundle is None


def killed_at_line(number, action):
    """Whether a copy of this process was killed as it came to the bundle store's nth line."""
    if (child := os.fork()) == 0:
        lines = itertools.count()

        def trace(frame, event, _):
            if event == "line" and next(lines) == number:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace if frame.f_code.co_filename == bundle_store.__file__ else None

        try:
            sys.settrace(trace)
            action()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.parametrize(
    ("action", "after"),
    [(lambda kept: kept.install(tuned(3), unpack(tuned(3))), NEW), (lambda kept: kept.roll_back("Why."), OLDEST)],
    ids=["install", "rollback"],
)
def test_a_kill_at_any_line_leaves_the_bundle_from_before_or_after(tmp_path, action, after):
    found = []
    for line in itertools.count():
        (folder := tmp_path / str(line)).mkdir()
        kept = stocked(folder, 1, 2)
        killed = killed_at_line(line, lambda: action(kept))  # noqa: B023
        reopened = BundleStore(folder)
        assert reopened.problem is None
        found.append(reopened.bundle.id)
        if previous := reopened.index.previous:
            reopened.roll_back("The previous one is whole too.")
            assert reopened.bundle.id == previous
        if not killed:
            break
    assert len(found) > 20
    assert [id for id, _ in itertools.groupby(found)] == [OLD, after]


@pytest.mark.parametrize("damage", [b"", tuned(3)[:100], tuned(1), None])
def test_a_damaged_bundle_gives_way_to_the_previous_one(tmp_path, damage):
    file = stocked(tmp_path, 2, 3).folder / f"{NEW}.bundle"
    file.unlink() if damage is None else file.write_bytes(damage)
    kept = BundleStore(tmp_path)
    assert (kept.bundle.id, kept.index.rolled_back.bundle) == (OLD, NEW)
    assert damage is None or (kept.folder / f"{NEW}.set-aside").read_bytes() == damage


@pytest.mark.parametrize("damage", [b"", b"\0" * 99, b'{"format": 1, "active": "../../state"}'])
def test_a_damaged_index_is_reported_until_the_next_install(tmp_path, damage):
    (stocked(tmp_path, 2).folder / "active.json").write_bytes(damage)
    kept = BundleStore(tmp_path)
    assert (kept.bundle, "Push it again" in kept.problem) == (None, True)
    assert stocked(tmp_path, 3).problem is None


def test_a_newer_index_is_refused(tmp_path):
    (stocked(tmp_path, 2).folder / "active.json").write_text('{"format": 2}')
    with pytest.raises(OddwatchError, match="Upgrade"):
        BundleStore(tmp_path)


def test_on_a_full_disk_an_install_changes_nothing_and_a_rollback_still_works(tmp_path, monkeypatch):
    kept = stocked(tmp_path, 1, 2)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OddwatchError, match="No space left"):
        kept.install(tuned(3), unpack(tuned(3)))
    assert kept.bundle.id == OLD
    kept.roll_back("It floods.")
    assert (kept.bundle.id, "No space left" in kept.problem) == (OLDEST, True)
    assert not list(tmp_path.rglob("*.partial"))


@pytest.fixture
def python(tmp_path, monkeypatch):
    """Has the self-test run this shell script in place of Python."""

    def use(script):
        (file := tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
        file.chmod(0o755)
        monkeypatch.setattr(sys, "executable", str(file))

    return use


def test_a_runtime_that_crashes_after_an_upgrade_costs_the_bundle_and_not_the_agent(tmp_path, monkeypatch, python):
    stocked(tmp_path, 2).install(with_models(), unpack(with_models()))
    python("ulimit -c 0; kill -ILL $$")
    assert BundleStore(tmp_path).bundle.id != OLD  # it has passed here, and is not tried at every start
    monkeypatch.setattr(bundle_store, "version", lambda name: "99")
    kept = BundleStore(tmp_path)
    assert (kept.bundle.id, "Illegal instruction" in kept.index.rolled_back.reason) == (OLD, True)


def test_a_self_test_that_fails_once_after_an_upgrade_costs_no_bundle(tmp_path, monkeypatch, python):
    stocked(tmp_path, 2).install(with_models(), unpack(with_models()))
    python(f"test -e {tmp_path}/tried && exit 0; touch {tmp_path}/tried; kill -KILL $$")
    monkeypatch.setattr(bundle_store, "version", lambda name: "99")
    kept = BundleStore(tmp_path)
    assert (tmp_path / "tried").exists()
    assert (kept.bundle.id, kept.index.previous) == (unpack(with_models()).id, OLD)


def test_only_models_that_are_new_are_tried(python):
    python('echo "$@"; exit 3')
    running, content = unpack(with_models()), pack({"a": stored_pump(), "b": Trained(), "c": jumpy()})
    selftest.try_in_child(with_models("other"), unpack(with_models("other")), running)
    with pytest.raises(OddwatchError, match=r"selftest 2$"):
        selftest.try_in_child(content, unpack(content), running)


def test_a_self_test_that_hangs_is_given_up(monkeypatch, python):
    python("exec sleep 60")
    monkeypatch.setattr(selftest, "PATIENCE", 0.1)
    with pytest.raises(OddwatchError, match="did not end"):
        selftest.try_in_child(with_models(), unpack(with_models()))

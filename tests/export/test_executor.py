import functools
import multiprocessing
import os
import threading
import time

import pytest

from oddwatch_export.executor import Cancelled, Executor
from support import jobs
from support.cluster import dask_cluster


@pytest.mark.parametrize("processes", [0, 2])
def test_one_jobs_failure_is_its_own(processes):
    work = {"refuses": jobs.refuse, "breaks": jobs.divide, **{n: functools.partial(jobs.square, n) for n in range(3)}}
    if processes:
        work = {"dies": jobs.die} | work
    heard = []
    outcomes = dict(Executor(processes=processes).run(work.items(), lambda *words: heard.append(words)))
    assert [outcomes[n] for n in range(3)] == [0, 1, 4]
    assert sorted(heard) == [(n, "squaring", 0.5) for n in range(3)]
    assert str(outcomes["refuses"]) == "Too little."
    assert "ZeroDivisionError" in str(outcomes["breaks"])
    assert not processes or "died" in str(outcomes["dies"])


def test_cancel_ends_a_job_that_is_running_and_draws_no_more():
    cancel, pids = threading.Event(), []
    waiting = ((number, jobs.linger) for number in range(100))

    def progress(_key, pid):
        pids.append(pid)
        cancel.set()

    with pytest.raises(Cancelled):
        list(Executor(processes=1).run(waiting, progress, cancel))
    with pytest.raises(ProcessLookupError):
        os.kill(pids[0], 0)
    assert next(waiting)[0] == 1


def test_a_cluster_finishes_the_job_of_a_worker_that_is_killed(tmp_path, spawn):
    scheduler, workers = dask_cluster(spawn, tmp_path)
    work = {"slow": functools.partial(jobs.linger_once, tmp_path / "begun"), "refuses": jobs.refuse}
    work |= {n: functools.partial(jobs.square, n) for n in range(6)}

    def kill_the_slow_worker(key, *words):
        if key == "slow":
            next(worker for worker in workers if worker.pid == words[0]).kill()

    outcomes = dict(Executor(scheduler).run(work.items(), kill_the_slow_worker))
    assert [outcomes[n] for n in range(6)] == [0, 1, 4, 9, 16, 25]
    assert [worker.pid for worker in workers if worker.running] == [outcomes["slow"]]
    assert str(outcomes["refuses"]) == "Too little."


def test_one_job_starts_one_process_and_leaves_none():
    before, during = set(multiprocessing.active_children()), set()
    work = [(3, functools.partial(jobs.square, 3))]
    outcomes = Executor(processes=4).run(work, lambda *_: during.update(multiprocessing.active_children()))
    assert dict(outcomes) == {3: 9}
    assert len(during - before) == 1
    assert set(multiprocessing.active_children()) <= before


def test_a_worker_that_dies_between_jobs_costs_no_job():
    before, outcomes = set(multiprocessing.active_children()), {}
    for key, outcome in Executor(processes=1).run((n, functools.partial(jobs.square, n)) for n in range(3)):
        outcomes[key] = outcome
        for worker in set(multiprocessing.active_children()) - before:
            worker.kill()
        time.sleep(0.5)
    assert outcomes == {0: 0, 1: 1, 2: 4}

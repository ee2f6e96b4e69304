"""Runs training jobs: in this process, in local processes, or on a Dask cluster. One job's failure is its own."""

import contextlib
import functools
import itertools
import logging
import multiprocessing
import os
import queue
import signal
import threading
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, Protocol, TypeVar

from oddwatch.common.errors import OddwatchError

K = TypeVar("K")
R = TypeVar("R")

POLL = 0.1  # seconds between looks at `cancel`

log = logging.getLogger(__name__)

# A job's number, whether it has ended, and its outcome if so, else the arguments of its call to `progress`.
Event = tuple[int, bool, Any]


class Cancelled(OddwatchError):
    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message)


def check(cancel: threading.Event | None) -> None:
    if cancel and cancel.is_set():
        raise Cancelled


@dataclass(frozen=True)
class Executor:
    scheduler: str | None = None  # a Dask scheduler's address
    processes: int | None = None  # without a scheduler: at most so many, one per core if None, none (run here) if 0

    def run(
        self,
        jobs: Iterable[tuple[K, Callable[..., R]]],
        progress: Callable[..., object] = lambda *_: None,
        cancel: threading.Event | None = None,
    ) -> Iterator[tuple[K, R | OddwatchError]]:
        """Yield each job's key with its result, or with the error that ended it, as they finish.

        A job is picklable and is called as `job(progress=report)`; `report(*words)` arrives here as
        `progress(key, *words)`. Jobs are drawn only when there is room, so their data need not all fit in memory.
        """
        if not self.scheduler and self.processes == 0:
            for key, job in jobs:
                yield key, _attempt(job, functools.partial(_report_here, progress, cancel, key))
                check(cancel)
            return
        pool: _Pool = _Cluster(self.scheduler) if self.scheduler else _Processes(self.processes or _cores())
        waiting = enumerate(jobs)
        running: dict[int, K] = {}
        with contextlib.closing(pool):
            while True:
                for number, (key, job) in itertools.islice(waiting, max(0, pool.size - len(running))):
                    running[number] = key
                    pool.start(number, job)
                if not running:
                    return
                check(cancel)
                for number, ended, content in pool.events():
                    if ended:
                        yield running.pop(number), content
                    elif number in running:
                        progress(running[number], *content)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _report_here(progress: Callable[..., object], cancel: threading.Event | None, *words: object) -> None:
    check(cancel)
    progress(*words)


def _attempt(job: Callable[..., R], report: Callable[..., object]) -> R | OddwatchError:
    try:
        return job(progress=report)
    except Exception as error:
        return contained(error)


def contained(error: Exception) -> OddwatchError:
    """Any failure as the outcome of one node or sensor, so that the others go on. A cancellation goes on up."""
    if isinstance(error, Cancelled):
        raise error
    if isinstance(error, OddwatchError):
        return error
    where = traceback.extract_tb(error.__traceback__)[-1]
    return OddwatchError(f"It failed with {type(error).__name__} in {where.name}: {error}")


class _Pool(Protocol):
    @property
    def size(self) -> int: ...
    def start(self, number: int, job: Callable[..., Any]) -> None: ...
    def events(self) -> Iterator[Event]: ...
    def close(self) -> None: ...


class _Processes:
    """Unlike the standard pool, this one outlives a worker's death and can stop a job that is running."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._workers: dict[Connection, multiprocessing.process.BaseProcess] = {}
        self._busy: dict[Connection, int] = {}

    def start(self, number: int, job: Callable[..., Any]) -> None:
        pipe = next((pipe for pipe in self._workers if pipe not in self._busy), None) or self._spawn()
        self._busy[pipe] = number
        with contextlib.suppress(OSError):  # a dead worker shows in events()
            pipe.send(job)

    def _spawn(self) -> Connection:
        context = multiprocessing.get_context("spawn")  # a fork would copy the locks of MQTT's and torch's threads
        ours, theirs = context.Pipe()
        self._workers[ours] = context.Process(target=_work, args=(theirs,), daemon=True)
        self._workers[ours].start()
        theirs.close()
        return ours

    def events(self) -> Iterator[Event]:
        ready = wait(list(self._busy), POLL)
        for pipe in [pipe for pipe in self._busy if pipe in ready]:
            try:
                ended, content = pipe.recv()
            except (EOFError, OSError):
                code = self._end(pipe)
                ended, content = True, OddwatchError(f"The job's process died (exit code {code}). Is memory short?")
            yield self._busy.pop(pipe) if ended else self._busy[pipe], ended, content

    def _end(self, pipe: Connection) -> int | None:
        worker = self._workers.pop(pipe)
        worker.kill()
        worker.join()
        pipe.close()
        return worker.exitcode

    def close(self) -> None:
        for pipe in list(self._workers):
            self._end(pipe)


def _work(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    sending = threading.Lock()  # a job may report from several threads

    def report(*words: object) -> None:
        with sending:
            pipe.send((False, words))

    with contextlib.suppress(EOFError, OSError):  # the parent is gone
        while True:
            pipe.send((True, _attempt(pipe.recv(), report)))


class _Cluster:
    """Dask itself runs a job again elsewhere when its worker dies."""

    def __init__(self, scheduler: str) -> None:
        try:
            from distributed import Client
        except ImportError as error:
            raise OddwatchError(
                "--scheduler needs Dask. In a clone of oddwatch, run: pip install '.[cluster]'"
            ) from error
        try:
            client: Any = Client(scheduler, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError) as error:
            raise OddwatchError(f"Cannot reach the Dask scheduler {scheduler}: {error}. Is it running?") from error
        self._client = client
        self._topic = f"oddwatch-{uuid.uuid4().hex}"
        self._futures: dict[int, Any] = {}
        self._reports: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self._client.subscribe_topic(self._topic, lambda event: self._reports.put((event[1][0], False, event[1][1])))
        if not (threads := sum(self._client.nthreads().values())):
            log.warning("The Dask scheduler %s has no workers. Training waits for one.", scheduler)
        self.size = 2 * max(1, threads)

    def start(self, number: int, job: Callable[..., Any]) -> None:
        task = functools.partial(_work_on_cluster, job, self._topic, number)
        try:
            self._futures[number] = self._client.submit(task, key=f"{self._topic}-{number}")
        except Exception as error:  # the scheduler is gone
            self._reports.put((number, True, OddwatchError(f"The cluster did not take the job: {error}")))

    def events(self) -> Iterator[Event]:
        with contextlib.suppress(queue.Empty):
            yield self._reports.get(timeout=POLL)
            while True:
                yield self._reports.get_nowait()
        for number in [number for number, future in self._futures.items() if future.done()]:
            try:
                outcome = self._futures.pop(number).result()
            except Exception as error:  # it killed every worker that tried it, or the scheduler is gone
                outcome = OddwatchError(f"The cluster could not finish the job: {error}")
            yield number, True, outcome

    def close(self) -> None:
        self._client.close()


def _work_on_cluster(job: Callable[..., R], topic: str, number: int) -> R | OddwatchError:
    from distributed import get_worker

    worker = get_worker()
    return _attempt(job, lambda *words: worker.log_event(topic, (number, words)))

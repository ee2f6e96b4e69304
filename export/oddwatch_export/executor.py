"""Runs training jobs: in this process, in local processes, or on a Dask cluster. A failure stops no other job."""

import contextlib
import functools
import itertools
import logging
import multiprocessing
import os
import pickle
import queue
import signal
import threading
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from oddwatch.common.errors import OddwatchError

if TYPE_CHECKING:
    from pebble import ProcessPool

K = TypeVar("K")
R = TypeVar("R")

POLL = 0.1  # seconds between checks for progress and cancellation

log = logging.getLogger(__name__)

# (job number, True, outcome) when a job ends, or (job number, False, arguments) for its call to `progress`.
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
    processes: int | None = None  # without a scheduler: the most to start; None is one per core, and 0 runs here

    def run(
        self,
        jobs: Iterable[tuple[K, Callable[..., R]]],
        progress: Callable[..., object] = lambda *_: None,
        cancel: threading.Event | None = None,
    ) -> Iterator[tuple[K, R | OddwatchError]]:
        """Yield each job's key with its result, or with the error that ended it, as they finish.

        A job is picklable and is called as `job(progress=report)`; `report(*words)` arrives here as
        `progress(key, *words)`, and must be short. Jobs are drawn only when there is room, so their data need not all
        fit in memory.
        """
        if not self.scheduler and self.processes == 0:
            for key, job in jobs:
                yield key, _attempt(job, functools.partial(_report_here, progress, cancel, key))
                check(cancel)
            return
        pool: _Pool
        if self.scheduler:
            pool = _Cluster(self.scheduler)
        else:
            size, jobs = _count_up_to(self.processes or _cores(), jobs)  # the pool starts all its workers at once
            if not size:
                return
            pool = _Processes(size)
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


def _count_up_to(limit: int, items: Iterable[R]) -> tuple[int, Iterator[R]]:
    """The count, and an iterator that still has every item."""
    rest = iter(items)
    first = list(itertools.islice(rest, limit))
    return len(first), itertools.chain(iter(first), rest)  # iter() lets go of the list once it is used up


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
    """Turn a failure into the outcome of one node or sensor, so that the others continue. Cancelled is re-raised."""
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
    """Unlike the standard pool, Pebble's survives a worker's death and can stop a job that is running."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._reports, self._report_sender = multiprocessing.Pipe(duplex=False)
        self._futures: dict[int, Future[Any]] = {}
        self._pool = self._new_pool()

    def _new_pool(self) -> "ProcessPool":
        from pebble import ProcessPool

        context = multiprocessing.get_context("spawn")  # a fork would copy the locks of MQTT's and torch's threads
        return ProcessPool(self.size, initializer=_start_worker, initargs=[self._report_sender], context=context)

    def start(self, number: int, job: Callable[..., Any]) -> None:
        if not self._pool.active:  # Pebble gives up when a worker dies while no job runs
            self._stop_pool()
            self._pool = self._new_pool()
        # Pebble unpickles under a lock that all workers share, and unpickling a job can import large libraries.
        self._futures[number] = self._pool.schedule(_work, [number, pickle.dumps(job)])

    def events(self) -> Iterator[Event]:
        done = wait(self._futures.values(), POLL, FIRST_COMPLETED).done
        while self._reports.poll():
            yield self._reports.recv()
        for number in [number for number, future in self._futures.items() if future in done]:
            yield number, True, _outcome(self._futures.pop(number))

    def close(self) -> None:
        self._stop_pool()
        self._reports.close()
        self._report_sender.close()

    def _stop_pool(self) -> None:
        self._pool.stop()  # type: ignore[no-untyped-call]
        self._pool.join()


def _outcome(future: Future[R]) -> R | OddwatchError:
    from pebble import ProcessExpired

    try:
        return future.result()
    except ProcessExpired as error:
        return OddwatchError(f"The job's process died (exit code {error.exitcode}). Is memory short?")
    except BrokenExecutor:
        return OddwatchError("The job's process died before the job began. Is memory short?")
    except Exception as error:  # the job or its result did not survive pickling
        return contained(error)


_report_sender: Connection  # set in each worker process


def _start_worker(report_sender: Connection) -> None:
    global _report_sender
    _report_sender = report_sender
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Pebble's handler would wait for native code to return


def _work(number: int, job: bytes) -> Any:
    # A report is small enough for one atomic write, so the workers share the pipe without a lock.
    return _attempt(pickle.loads(job), lambda *words: _report_sender.send((number, False, words)))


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

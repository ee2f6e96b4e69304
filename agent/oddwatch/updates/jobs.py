"""Runs slow update jobs in one thread, and lets those jobs make calls in the working loop."""

import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from oddwatch.common.errors import OddwatchError
from oddwatch.common.worker import Worker

log = logging.getLogger(__name__)

T = TypeVar("T")
_Calls = queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]]


class JobThread:
    """Python waits at exit for a ThreadPoolExecutor's running job, so with one a hung job would prevent a restart.

    A `Worker` is a daemon thread, and the working loop notices when it hangs.
    """

    def __init__(self, wake_loop: Callable[[], None]) -> None:
        self.thread = Worker("updates", self._work)
        self._wake_loop = wake_loop
        self._jobs: _Calls = queue.SimpleQueue()
        self._loop_calls: _Calls = queue.SimpleQueue()

    @property
    def waiting(self) -> int:
        return self._jobs.qsize()

    def submit(self, job: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        if self.thread.is_alive():
            self._jobs.put((job, future))
        else:  # a command on the state folder, with no agent running
            _run(job, future)
        return future

    def call_in_loop(self, call: Callable[[], T]) -> T:
        """Waits for the result. Jobs use this for the engine and the store, which are not thread-safe."""
        if threading.current_thread() is not self.thread:
            return call()
        future: Future[T] = Future()
        self._loop_calls.put((call, future))
        self._wake_loop()
        self.thread.goes_on()  # a job that makes progress is not hung
        return future.result()

    def run_loop_calls(self) -> None:
        """The working loop's side of `call_in_loop`."""
        for _ in range(self._loop_calls.qsize()):
            _run(*self._loop_calls.get())

    def _work(self) -> None:
        while self.thread.goes_on():
            try:
                job, future = self._jobs.get(timeout=10)
            except queue.Empty:
                continue
            _run(job, future)
            if (error := future.exception()) and not isinstance(error, OddwatchError):
                log.error("An update failed.", exc_info=error)


def _run(call: Callable[[], T], future: Future[T]) -> None:
    try:
        future.set_result(call())
    except Exception as error:
        future.set_exception(error)

"""Jobs for an executor, in a module that its processes can import."""

import os
import signal
import time

from oddwatch.common.errors import OddwatchError


def square(number, progress):
    progress("squaring", 0.5)
    return number * number


def refuse(progress):
    raise OddwatchError("Too little.")


def divide(progress):
    return 1 / 0


def die(progress):
    os.kill(os.getpid(), signal.SIGKILL)


def linger(progress):
    progress(os.getpid())
    time.sleep(600)


def linger_once(marker, progress):
    if not marker.exists():
        marker.touch()
        linger(progress)
    return os.getpid()

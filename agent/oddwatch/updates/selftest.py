"""Tests a bundle's models in a child process, so that a crash, hang or memory blow-up cannot harm the agent."""

import os
import resource
import signal
import subprocess
import sys
import time

from oddwatch.common.errors import OddwatchError
from oddwatch.detectors.models import ModelFiles, Models, steady_readings
from oddwatch.updates.bundle import Bundle, try_models, unpack

PATIENCE = 120.0  # seconds; well before the thread that waits for it counts as hung
MOST_MEMORY = 2**30
SLOWEST = 0.002  # CPU seconds for a value: a slower model would hold up the working loop
REFUSED = 3  # the exit code when standard output holds a reason


def try_in_child(content: bytes, bundle: Bundle, running: Bundle | None = None) -> None:
    """Models that are in `running` too need no second test."""
    proven = [trained.models for trained in running.trained.values()] if running else []
    new = [at for at, trained in enumerate(bundle.trained.values()) if trained.models not in (None, *proven)]
    if not new:
        return
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, *map(str, new)],
            input=content,
            capture_output=True,
            timeout=PATIENCE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # each thread's buffers count against the memory limit
        )
    except subprocess.TimeoutExpired:
        raise OddwatchError(f"The bundle's self-test did not end within {PATIENCE:.0f} s. Train it again.") from None
    except OSError as error:
        raise OddwatchError(f"Cannot start the self-test: {error.strerror}. Is the device short of memory?") from error
    if child.returncode == REFUSED:
        raise OddwatchError(child.stdout.decode(errors="replace")[:1000])
    if child.returncode:
        last_words = child.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        cause = signal.strsignal(-child.returncode) if child.returncode < 0 else last_words
        raise OddwatchError(
            f"The bundle's self-test crashed ({cause}). Train it again, or try another release of onnxruntime here."
        )


def _check_speed(sensor: str, files: ModelFiles) -> None:
    models, readings = Models(files), steady_readings(files.spec)
    began = time.process_time()
    models.score(readings)
    if (seconds := (time.process_time() - began) / readings.values.size) > SLOWEST:
        raise OddwatchError(f"The models for {sensor} are too slow for this device: {seconds * 1000:.0f} ms a value.")


def _main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if resource.getrlimit(resource.RLIMIT_DATA)[1] == resource.RLIM_INFINITY and sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    signal.alarm(int(PATIENCE) + 10)  # in case the agent is killed meanwhile
    try:
        bundle = unpack(sys.stdin.buffer.read())
        sensors = list(bundle.trained.items())
        new = dict(sensors[int(at)] for at in sys.argv[1:])
        try_models(Bundle(bundle.manifest, new))
        for sensor, trained in new.items():
            if trained.models:
                _check_speed(sensor, trained.models)
    except OddwatchError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(REFUSED)
    os._exit(0)  # the push is waiting, so skip Numba's slow teardown


if __name__ == "__main__":
    _main()

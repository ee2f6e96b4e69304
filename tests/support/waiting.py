import os
import time

# Seconds. A cold start compiles the kernels, perhaps on a busy or an emulated machine.
PATIENCE = int(os.environ.get("TEST_PATIENCE", 90))


def wait_for(condition, what="the condition", timeout=PATIENCE):
    """Return `condition()` once it is true. `what` may be a function, to describe the state at the time-out."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(0.02)
    return result

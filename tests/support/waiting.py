import time

PATIENCE = 90  # seconds; a cold start compiles the kernels, perhaps on a busy machine


def wait_for(condition, what="the condition", timeout=PATIENCE):
    """Return `condition()` once it is true. `what` may be a function, to describe the state at the time-out."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(0.02)
    return result

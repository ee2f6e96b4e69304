import subprocess
import sys

HANG = """
import threading
from oddwatch.updates.jobs import JobThread

waiting = threading.Event()
jobs = JobThread(waiting.set)
jobs.thread.start()
jobs.submit(lambda: jobs.call_in_loop(print))
waiting.wait()
"""


def test_a_job_that_never_ends_does_not_keep_the_process_from_exiting():
    assert subprocess.run([sys.executable, "-c", HANG], timeout=30).returncode == 0

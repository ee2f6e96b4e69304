"""Real processes, with their output kept in a file."""

import os
import signal
import subprocess
import sysconfig
from pathlib import Path

from support.waiting import PATIENCE, wait_for

SCRIPTS = Path(sysconfig.get_path("scripts"))


def command_line(program, *arguments):
    """`oddwatch`, `oddwatch-export` and `oddwatch-sim` are taken from the environment that runs the tests."""
    ours = str(program).startswith("oddwatch")
    return [str(word) for word in (SCRIPTS / program if ours else program, *arguments)]


def run(*words, env=None, timeout=PATIENCE, **options):
    """Run a command to its end. The result has `returncode`, `stdout` and `stderr`."""
    environment = os.environ | (env or {})
    return subprocess.run(
        command_line(*words), capture_output=True, text=True, env=environment, timeout=timeout, **options
    )


class Process:
    """A program in the background. It can be started again after it ended; `output` is that of the latest start."""

    def __init__(self, log, *words, env=None, **options):
        self.log = log
        self.command = command_line(*words)
        self.options = {"env": os.environ | (env or {}), "stdin": subprocess.DEVNULL, **options}
        self.popen = None
        self._offset = 0

    def start(self):
        assert not self.running
        with self.log.open("ab") as log:
            self._offset = log.tell()
            self.popen = subprocess.Popen(self.command, stdout=log, stderr=log, start_new_session=True, **self.options)
        return self

    @property
    def pid(self):
        return self.popen.pid

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    @property
    def output(self):
        return self.log.read_bytes()[self._offset :].decode(errors="replace")

    def wait_until(self, condition, what="the condition", timeout=PATIENCE):
        """Like `wait_for`, but gives up at once if the process ends."""

        def check():
            running = self.running
            result = condition()
            assert result or running, f"{self.command[0]} ended with {self.popen.returncode} before {what}"
            return result

        return wait_for(check, what, timeout)

    def wait_for_output(self, text, timeout=PATIENCE):
        self.wait_until(lambda: text in self.output, f"the output {text!r}", timeout)

    def wait(self, timeout=PATIENCE):
        return self.popen.wait(timeout)

    def stop(self):
        """End it as systemd would, and return its exit code."""
        self.thaw()
        self.popen.terminate()
        return self.wait()

    def kill(self):
        """End it and its children as a power cut would."""
        if self.running:
            os.killpg(self.pid, signal.SIGKILL)
            self.wait()

    def restart(self):
        self.stop()
        return self.start()

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)


class Agent(Process):
    """`oddwatch run`, with a node name and a state folder."""

    def __init__(self, log, *arguments, node, state, **options):
        super().__init__(log, "oddwatch", "run", "--node", node, "--state", state, *arguments, **options)
        self.node = node
        self.state = state
        self.alerts_topic = f"oddwatch/{node}/alerts"
        self.status_topic = f"oddwatch/{node}/status"

    def wait_for_status(self, subscriber, where=lambda status: status["online"], timeout=PATIENCE):
        """The latest status that the subscriber has, once it satisfies `where`."""

        def latest():
            status = subscriber.latest(self.status_topic)
            return status if status and where(status) else None

        return self.wait_until(latest, f"a fitting status of {self.node}", timeout)

"""The demo's child processes."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

from oddwatch.common.errors import OddwatchError
from oddwatch_sim.broker import listening


class Programs(contextlib.ExitStack):
    """Each runs in `folder` and writes a log there. They are ended in reverse order on leaving."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, *command: object) -> None:
        with (self.folder / name).open("wb") as log:
            words = list(map(str, command))
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder)
        self._running[name] = process
        self.callback(_end, process)

    def start_broker(self, port: int) -> None:
        self.start("broker", sys.executable, "-m", "oddwatch_sim.broker", port)
        while not listening(port):
            self.check()
            time.sleep(0.05)

    def output(self, name: str) -> str:
        return (self.folder / name).read_text(errors="replace") if name in self._running else ""

    def check(self) -> None:
        for name, process in self._running.items():
            if process.poll() is not None:
                raise OddwatchError(f"The {name} ended early. Its last words:\n{self.output(name)[-2000:]}")


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()

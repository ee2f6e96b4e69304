"""A real broker: Mosquitto if it is on PATH, else the demo's embedded one."""

import getpass
import shutil
import sys

from oddwatch_sim.broker import LOOPBACK, free_port, listening
from support.processes import Process
from support.programs import needs


class Broker(Process):
    """`config` holds further Mosquitto settings for the listener; giving any, even "", insists on Mosquitto."""

    host = LOOPBACK

    def __init__(self, folder, config=None, persistent=False):
        self.port = free_port()
        self.url = f"mqtt://{self.host}:{self.port}"
        log = folder / f"broker-{self.port}.log"
        if config is None and not persistent and not shutil.which("mosquitto"):
            super().__init__(log, sys.executable, "-m", "oddwatch_sim.broker", self.port)
            return
        # Started by root, Mosquitto would switch to a user that cannot read the test's folder.
        lines = [f"user {getpass.getuser()}", "set_tcp_nodelay true", f"listener {self.port} {self.host}"]
        if "allow_anonymous" not in (config or ""):
            lines.append("allow_anonymous true")
        if persistent:  # sessions and retained messages outlast stop() and start()
            lines += ["persistence true", f"persistence_location {folder}/", f"persistence_file {self.port}.db"]
        self.config_file = folder / f"broker-{self.port}.conf"
        self.config_file.write_text("\n".join([*lines, config or "", ""]))
        super().__init__(log, needs("mosquitto"), "-c", self.config_file)

    def start(self):
        super().start()
        self.wait_until(lambda: listening(self.port), "the broker's port to open")
        return self

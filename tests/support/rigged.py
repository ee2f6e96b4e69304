"""The real agent, in a process that runs the test's Python statements on request.

That is how a test moves the clock, shortens a wait or breaks a thread without a switch for it in the product.
"""

import functools
import importlib
import os
import sys
import threading
import time
from pathlib import Path

from support.processes import Agent


class RiggedAgent(Agent):
    """`constants` maps names such as "daemon.outage.GRACE" to the values that they start with."""

    def __init__(self, log, *arguments, constants=None, **options):
        super().__init__(log, *arguments, **options)
        self.orders = log.with_suffix(".order")
        self.command[:1] = [sys.executable, "-m", "support.rigged", str(self.orders), repr(constants or {})]
        paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
        self.options["env"]["PYTHONPATH"] = os.pathsep.join(filter(None, paths))

    def do(self, statement):
        draft = self.orders.with_suffix(".draft")
        draft.write_text(statement)
        draft.rename(self.orders)
        self.wait_until(lambda: not self.orders.exists(), statement)


def main(orders, constants):
    ahead = {"wall": float(os.environ.get("CLOCK_AHEAD", 0)), "both": 0.0}
    wall, monotonic = time.time, time.monotonic
    # Partials, which like the originals do not turn into methods when a class keeps them.
    time.time = functools.partial(lambda: wall() + ahead["wall"] + ahead["both"])
    time.monotonic = functools.partial(lambda: monotonic() + ahead["both"])

    def obey():
        while True:
            time.sleep(0.02)
            if orders.exists():
                statement = orders.read_text()
                orders.unlink()
                exec(statement, {"ahead": ahead, "oddwatch": sys.modules["oddwatch"], "time": time})

    for name, value in constants.items():
        module, _, constant = f"oddwatch.{name}".rpartition(".")
        assert hasattr(importlib.import_module(module), constant)
        setattr(sys.modules[module], constant, value)
    threading.Thread(target=obey, daemon=True).start()
    importlib.import_module("oddwatch.cli").main(sys.argv[3:])


if __name__ == "__main__":
    main(Path(sys.argv[1]), eval(sys.argv[2]))

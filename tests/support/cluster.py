"""A real Dask scheduler with two worker processes, on loopback."""

import os
import sys
from pathlib import Path

from oddwatch_sim.broker import LOOPBACK, free_port
from support.programs import needs_module


def dask_cluster(spawn, folder):
    """The scheduler's address and the workers. No nanny replaces a worker that is killed."""
    needs_module("distributed")
    address, local = f"tcp://{LOOPBACK}:{free_port()}", ("--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0")
    env = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])}
    spawn(sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", address, *local, env=env)
    worker = sys.executable, "-m", "distributed.cli.dask_worker", address, "--host", LOOPBACK, *local
    workers = [spawn(*worker, "--no-nanny", "--nthreads", 1, "--local-directory", folder, env=env) for _ in range(2)]
    for each in workers:
        each.wait_for_output("Registered to")
    return address, workers

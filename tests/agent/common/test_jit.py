import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from oddwatch.common import jit
from oddwatch.detectors import steps

def call():
    errors = np.ones((5, 1))
    steps.smooth(errors, np.ones((5, 1), bool), 0.5, np.zeros(1))
    print(errors.sum(), len(steps.smooth.stats.cache_hits))

jit.load(call)
"""


def start(cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    done = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True, check=True)
    result, cache_hits = done.stdout.split()
    return result, int(cache_hits)


def test_kernels_are_cached_and_a_truncated_or_unwritable_cache_is_survived(tmp_path):
    result, _ = start(tmp_path)
    assert start(tmp_path) == (result, 1)
    for path in tmp_path.rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:100])
    assert start(tmp_path) == (result, 0)
    assert start(tmp_path) == (result, 1)
    (tmp_path / "file").touch()
    assert start(tmp_path / "file") == (result, 0)

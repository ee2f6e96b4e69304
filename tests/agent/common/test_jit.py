import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from oddwatch.common import jit
from oddwatch.detectors import drift

def call():
    print(drift.ks_distance(np.zeros(2), np.arange(2.0)), len(drift.ks_distance.stats.cache_hits))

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

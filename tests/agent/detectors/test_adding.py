"""A new detector is one file and one line."""

import json
import shutil
import sys
from pathlib import Path

import oddwatch
from oddwatch.config.settings import Config
from oddwatch.daemon.agent import open_agent
from support.engine import noise, series
from support.processes import run

HERE = Path(__file__).parent

GO_ON = """
import sys, msgspec, numpy as np
from pathlib import Path
from oddwatch.config.settings import Config
from oddwatch.daemon.agent import open_agent
from support.engine import noise, series

with open_agent(Config(node="pi", state=Path(sys.argv[1]))) as agent:
    restored = agent.engine.sensor_status("tank")
    while agent.relearner:
        agent.relearn()
    values = noise(3100)
    values[3000:, 0] = 20 + abs(values[3000:, 0] - 20) * (-1) ** np.arange(100)
    agent.take([series(values)[3000:]])
    print(msgspec.json.encode([restored, *agent.open_incidents.values()]).decode())
"""


def test_a_toy_detector_conforms_and_alerts_on_a_state_folder_from_before_it(tmp_path):
    with open_agent(Config(node="pi", state=tmp_path / "state")) as agent:
        agent.take([series(noise(3000))])
    package = shutil.copytree(Path(oddwatch.__file__).parent, tmp_path / "oddwatch")
    shutil.copy(HERE / "toy.py", package / "detectors")
    listing = package / "detectors/__init__.py"
    listing.write_text(listing.read_text().replace('    "level",\n', '    "toy",\n    "level",\n'))
    options = {"env": {"PYTHONPATH": f"{tmp_path}:{HERE.parents[1]}", "NUMBA_CACHE_DIR": str(tmp_path)}, "timeout": 600}

    done = run(sys.executable, "-c", GO_ON, tmp_path / "state", **options)
    assert done.returncode == 0, done.stderr
    restored, alert = json.loads(done.stdout)
    assert (restored["readings"], restored["learning"]) == (3000, 1)
    assert alert["evidence"]["toy"] > 1
    assert "zigzagged" in alert["message"]

    done = run(sys.executable, "-m", "pytest", "-q", HERE / "test_conformance.py", "-k", "toy", **options)
    assert done.returncode == 0, done.stdout

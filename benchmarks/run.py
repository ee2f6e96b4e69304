"""Runs the benchmarks, each in its own process, and prints their Markdown rows. Leave the machine idle meanwhile."""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

DEVICE = ["kernel", "replay", "api", "live", "plant"]
WORKSTATION = ["training", "fleet", "workbench"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of: {', '.join(DEVICE + WORKSTATION)}")
    names = parser.parse_args().names or DEVICE
    if unknown := set(names) - {*DEVICE, *WORKSTATION}:
        parser.error(f"there is no benchmark {unknown.pop()}")
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    failed = [
        name for name in names if subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")]).returncode
    ]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)

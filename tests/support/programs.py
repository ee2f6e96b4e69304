import importlib.util
import os
import shutil

import pytest


def needs(program):
    """The program's path. Without it the test is skipped on a user's machine and fails in CI."""
    return shutil.which(program) or _missing(f"needs `{program}` on PATH")


def needs_module(name):
    """The same for a Python package from one of the extras."""
    if importlib.util.find_spec(name) is None:
        _missing(f"needs the Python package {name}")


def _missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)

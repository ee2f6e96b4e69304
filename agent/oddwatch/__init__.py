"""The oddwatch agent: reads sensors, learns what is normal and says when something is wrong.

From Python, `detect` judges a frame and a `Watcher` judges one reading at a time.
"""

import importlib
import os
from typing import TYPE_CHECKING

# ONNX Runtime reads this once, as it loads, and every path to it leads through this package.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = ["Alert", "OddwatchError", "Result", "Watcher", "detect"]

if TYPE_CHECKING:
    from oddwatch.api.detection import detect
    from oddwatch.api.result import Result
    from oddwatch.api.watcher import Watcher
    from oddwatch.common.errors import OddwatchError
    from oddwatch.protocol.alerts import Alert
else:
    # Imported at first use, because every command imports this package and most need neither NumPy nor Numba.
    _MODULES = {
        "Alert": "oddwatch.protocol.alerts",
        "OddwatchError": "oddwatch.common.errors",
        "Result": "oddwatch.api.result",
        "Watcher": "oddwatch.api.watcher",
        "detect": "oddwatch.api.detection",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'oddwatch' has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})

"""The oddwatch agent: reads sensors, learns what is normal and says when something is wrong."""

import os

# ONNX Runtime reads this once, as it loads, and every path to it leads through this package.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

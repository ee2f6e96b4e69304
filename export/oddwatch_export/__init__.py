"""The oddwatch workstation: tunes and trains on a node's history, and pushes the models back."""

import oddwatch  # noqa: F401  (turns ONNX Runtime's telemetry off before anything here can load it)

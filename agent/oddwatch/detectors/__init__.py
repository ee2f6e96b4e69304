"""Detectors turn readings into raw scores. They do no I/O and never decide."""

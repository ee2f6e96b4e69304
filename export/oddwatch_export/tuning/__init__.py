"""Tuning the online detectors with a bee colony, and judging the outcome."""

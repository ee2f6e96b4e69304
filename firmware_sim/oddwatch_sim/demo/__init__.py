"""The demo: the real programs, at work on simulated machines."""

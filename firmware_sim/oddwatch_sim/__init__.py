"""Simulated sensor boards, and the demo."""

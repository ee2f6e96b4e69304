"""Bundles on the device: their format, who may send them, and how they come and go."""

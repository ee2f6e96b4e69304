"""The definitions of all topics and message types."""

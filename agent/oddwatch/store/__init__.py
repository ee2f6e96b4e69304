"""The state folder: history, learning, alerts and feedback in one SQLite file."""

"""Reproductions of published figures, each a command of `oddwatch-export benchmark`."""

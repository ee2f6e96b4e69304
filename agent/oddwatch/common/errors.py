"""The one error that users see."""


class OddwatchError(Exception):
    """Names the thing, the cause and the next step. Commands print it without a traceback."""

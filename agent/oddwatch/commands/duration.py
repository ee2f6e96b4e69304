"""A length of time as an option's value."""

import click

from oddwatch.common.text import seconds_in


def time(text: str) -> float:
    """Click shows this function's name in the help."""
    return seconds_in(text)


DURATION = click.types.convert_type(time)

"""A length of time as an option's value."""

import re

import click

UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def time(text: str) -> float:
    """In seconds. Click shows this function's name in the help."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(s|m|min|h|d)", "0s" if text == "0" else text)
    if not found:
        raise ValueError(f"{text!r} is no length of time. Give a number with its unit, such as 90s, 30m, 2h or 1d.")
    return float(found[1]) * UNITS[found[2]]


DURATION = click.types.convert_type(time)

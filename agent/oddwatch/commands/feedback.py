"""`oddwatch feedback`"""

import re

import click
import msgspec

from oddwatch.commands.options import STATE, config_options
from oddwatch.config import Config
from oddwatch.daemon.local import call
from oddwatch.protocol.alerts import LONGEST_SNOOZE, Action, Feedback
from oddwatch.text import printable

ACTIONS: dict[str, Action] = {
    "confirm": "confirm",
    "false-alarm": "false_alarm",
    "new-normal": "new_normal",
    "snooze": "snooze",
}
UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}

EXAMPLES = """\b
Examples:
  oddwatch feedback false-alarm c41f0a7e
  oddwatch feedback confirm --sensor cold_room
  oddwatch feedback snooze --sensor cold_room --for 2h
"""


@click.command(epilog=EXAMPLES)
@click.argument("action", type=click.Choice(list(ACTIONS)))
@click.argument("incident", required=False)
@click.option("--sensor", metavar="NAME", help="This sensor's latest incident, or the sensor to snooze.")
@click.option(
    "--for", "length", default="1h", metavar="TIME", help="How long to snooze: 30m, 2h, at most 1d; 0 ends it."
)
@config_options(STATE)
def command(action: str, incident: str | None, sensor: str | None, length: str, config: Config) -> None:
    """Give a verdict on the incident with the id INCIDENT, or snooze a sensor.

    \b
    confirm      It is a real fault: it is never learned as normal.
    false-alarm  Clear it, and stay quiet when the same pattern recurs.
    new-normal   Clear it, and expect the sensor to behave like this from now on.
    snooze       Hold back the sensor's alerts for a while, but for its hard limits.
    """
    if not (incident or sensor):
        raise click.UsageError("Give an incident's id, or --sensor NAME. `oddwatch status` lists both.")
    feedback = Feedback(action=ACTIONS[action], id=incident, sensor=sensor, seconds=_seconds(length))
    click.echo(printable(call(config, "feedback", msgspec.json.encode(feedback)).decode()))


def _seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|m|min|h|d)", "0s" if text == "0" else text)
    if not found or (seconds := float(found[1]) * UNITS[found[2]]) > LONGEST_SNOOZE:
        raise click.UsageError(f"--for {text}: give a time with its unit, such as 30m or 2h, up to 1d.")
    return seconds

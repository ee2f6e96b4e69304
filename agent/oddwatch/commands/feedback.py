"""`oddwatch feedback`"""

from datetime import datetime

import click
import msgspec

from oddwatch.commands.duration import DURATION
from oddwatch.commands.options import STATE, config_options
from oddwatch.common.text import printable
from oddwatch.config.settings import Config
from oddwatch.daemon.local import call
from oddwatch.protocol.alerts import LONGEST_SNOOZE, Action, Feedback

ACTIONS: dict[str, Action] = {
    "confirm": "confirm",
    "false-alarm": "false_alarm",
    "new-normal": "new_normal",
    "snooze": "snooze",
}

EXAMPLES = """\b
Examples:
  oddwatch feedback false-alarm c41f0a7e
  oddwatch feedback confirm --sensor cold_room
  oddwatch feedback snooze --sensor cold_room --for 2h
  oddwatch feedback snooze --sensor 'line1/*' --from '2027-08-02 06:00' --for 14d
"""


@click.command(epilog=EXAMPLES)
@click.argument("action", type=click.Choice(list(ACTIONS)))
@click.argument("incident", required=False)
@click.option("--sensor", metavar="NAME", help="This sensor's latest incident, or those to snooze; '*' is all.")
@click.option(
    "--from", "start", type=click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"]), help="Local time."
)
@click.option("--for", "length", type=DURATION, default="1h", help="How long to snooze: 30m, 2h, 14d; 0 ends it.")
@config_options(STATE)
def command(
    action: str, incident: str | None, sensor: str | None, start: datetime | None, length: float, config: Config
) -> None:
    """Give a verdict on the incident with the id INCIDENT, or snooze sensors.

    \b
    confirm      It is a real fault: it is never learned as normal.
    false-alarm  Clear it, and stay quiet when the same pattern recurs.
    new-normal   Clear it, and expect the sensor to behave like this from now on.
    snooze       Hold back the sensor's alerts for a while, but for its hard limits.

    A snooze with --from, with a * or for over a day is a planned stop: nothing is judged or learned in it.
    """
    if not (incident or sensor):
        raise click.UsageError("Give an incident's id, or --sensor NAME. `oddwatch status` lists both.")
    if action != "snooze" and start:
        raise click.UsageError("--from goes with snooze only.")
    if action == "snooze" and (start or "*" in (sensor or "") or not 0 < length <= LONGEST_SNOOZE):
        start = (start or datetime.now()).astimezone()
    feedback = Feedback(action=ACTIONS[action], id=incident, sensor=sensor, seconds=length, start=start)
    click.echo(printable(call(config, "feedback", msgspec.json.encode(feedback)).decode()))

"""The `oddwatch` command."""

import click

from oddwatch.commands.group import Commands

SUMMARIES = {
    "run": "Watch sensors and publish alerts.",
    "inspect": "Show what a source or file yields, or list the serial ports.",
    "replay": "Show the alerts that recorded files would have given.",
    "learn": "Teach the node from earlier history.",
    "status": "Show each sensor's learning progress and open incidents.",
    "watch": "Follow nodes, sensors and incidents live.",
    "check": "Test a config and its connections without starting.",
    "feedback": "Confirm or dismiss an incident, or snooze sensors.",
    "forget": "Drop a sensor that is gone for good.",
    "install": "Install a bundle from a file.",
}

EXAMPLES = """\b
Examples:
  oddwatch run --serial /dev/ttyUSB0
  oddwatch run --broker mqtt://localhost --topic 'sensors/#'
  oddwatch replay history.csv
"""

main = click.version_option(package_name="oddwatch")(
    Commands(
        "oddwatch.commands",
        SUMMARIES,
        help="Learn what is normal for each sensor, and say once when something is wrong.",
        epilog=EXAMPLES,
    )
)

"""The `oddwatch-sim` command."""

from oddwatch.commands.group import Commands

SUMMARIES = {
    "demo": "Show oddwatch at work on simulated machines.",
    "serial": "Act as a board on a pseudo-terminal.",
    "mqtt": "Act as a board that publishes to a broker.",
    "modbus": "Act as a Modbus meter, on a pseudo-terminal or on TCP.",
    "sparkplug": "Act as a Sparkplug B edge node.",
    "vibration": "Act as an accelerometer on a bearing.",
    "csv": "Write a board's readings to a file.",
    "machines": "List the machines and what can happen to them.",
}

EXAMPLES = """\b
Examples:
  oddwatch-sim serial cold_room --port /tmp/cold_room --speed 3000 --fault door_open@20h+40m
  oddwatch-sim mqtt pump --broker mqtt://localhost --speed 250 --fault blockage@2h+5m
  oddwatch-sim csv motor --for 2h --fault imbalance@90m+5m -o motor.csv --truth truth.json
"""

main = Commands("oddwatch_sim.commands", SUMMARIES, help="Simulated sensor boards.", epilog=EXAMPLES)

"""`oddwatch-sim demo`."""

import signal
from importlib.util import find_spec

import click

from oddwatch.common.errors import OddwatchError
from oddwatch_sim.demo import story


@click.command()
@click.option("--device-only", is_flag=True, help="Leave out the workstation's training.")
def command(device_only: bool) -> None:
    """Show oddwatch at work on simulated machines. It ends by itself and leaves nothing behind."""
    if not find_spec("amqtt"):
        raise OddwatchError("The demo's broker is not installed. In the checkout, run `make demo`.")
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)  # so that they too end the demo's programs
    with story.set_stage() as stage:
        if device_only or not find_spec("torch"):
            story.show_the_device(stage)
            why = "" if device_only else ", since PyTorch is not installed"
            stage.say(f"That was the device's half alone{why}. `make demo` also shows a workstation training for it.")
        else:
            story.show_the_whole_loop(stage)

"""`oddwatch inspect`: what a file or a live source yields, and which of it would be watched."""

import contextlib
import itertools
import math
import signal
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from oddwatch.commands import registers
from oddwatch.commands.options import PATH, SOURCES, config_options, require_sources
from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import printable
from oddwatch.config.settings import Config
from oddwatch.config.table_options import TableOptions, table_options
from oddwatch.decode.settings import unmatched

if TYPE_CHECKING:
    from oddwatch.decode.tally import ChannelTally, Tally

MOST_CHANNELS = 50_000
MOST_NOTES = 20


@click.command(
    epilog="""\b
Examples:
  oddwatch inspect                          list the serial ports
  oddwatch inspect --serial /dev/ttyUSB0@9600
  oddwatch inspect --broker mqtt://localhost --topic '#' --for 60
  oddwatch inspect --modbus /dev/ttyUSB0@9600 --unit 3 --input 0-40
  oddwatch inspect history.csv
"""
)
@click.argument("files", nargs=-1, type=PATH)
@click.option("--for", "seconds", type=float, default=10, metavar="SECONDS", help="How long to listen.  [default: 10]")
@click.option("--json", "as_json", is_flag=True, help="Print each channel as a line of JSON.")
@registers.options
@config_options(SOURCES)
@table_options
def command(
    files: tuple[Path, ...], seconds: float, as_json: bool, config: Config, table: TableOptions, **unit: Any
) -> None:
    """Show the channels in files or live sources, and why some are not watched. Alone, list the serial ports."""
    if not seconds > 0:
        raise click.BadParameter("give a number of seconds above 0.", param_hint="--for")
    if unit["modbus"]:
        registers.show(as_json, **unit)
        return
    live = bool(config.serial or config.topics or config.broker or config.modbus)
    if not (files or live):
        _list_ports(as_json)
        return

    from oddwatch.decode.tally import Tally

    tally, notes, problems = Tally(), list[str](), list[str]()
    if files:
        from oddwatch.tables.reader import read_series

        for series in read_series(files, table, config.sensors, notes):
            tally.add(series.readings, series.unwatched)
    # With files, the config only supplies names, so listen only to sources given on the command line.
    if not files or any(click.get_current_context().params[option] for option in ("serial", "topics")):
        require_sources(config)
        problems = _listen(config, seconds, tally, notes)

    channels = sorted(tally.channels.values(), key=lambda channel: channel.sensor)
    by_sensor = itertools.groupby(channels, key=lambda channel: channel.sensor)
    notes += unmatched(config.sensors, {sensor: [each.channel for each in own] for sensor, own in by_sensor})
    if as_json:
        for channel in channels:
            click.echo(msgspec.json.encode(channel))
    else:
        _show(channels)
    for note in notes + (problems if channels else []):
        click.echo(printable(f"Note: {note}"), err=True)
    if problems and not channels:
        raise OddwatchError("\n".join(problems))


def _list_ports(as_json: bool) -> None:
    from oddwatch.sources.serial import list_ports

    ports = list_ports()
    for name, description in ports:
        port = {"port": name, "description": description}
        click.echo(msgspec.json.encode(port) if as_json else printable(f"{name}  {description}"))
    if ports:
        click.echo(printable(f"See what one sends with: oddwatch inspect --serial {ports[0][0]}"), err=True)
    else:
        click.echo("No serial ports found. Plug a board in with a data cable, or give a file or --broker.", err=True)


def _listen(config: Config, seconds: float, tally: "Tally", notes: list[str]) -> list[str]:
    """Returns what kept a source from being read at all."""
    from oddwatch.decode.decoder import Decoder
    from oddwatch.sources.group import Sources

    drops: Counter[tuple[str, str]] = Counter()

    def count_drop(origin: str, reason: str, count: int = 1) -> None:
        drops[origin if (origin, reason) in drops or len(drops) < MOST_NOTES else "others", reason] += count

    def collect() -> None:
        for readings in decoder.drain() + decoder.drain_late():
            if len(tally.channels) < MOST_CHANNELS or (readings.sensor, readings.channels[0]) in tally.channels:
                tally.add(readings, decoder.unwatched(readings.sensor))
            else:
                count_drop("others", f"channels past the first {MOST_CHANNELS}")

    decoder = Decoder(config.sensors, count_drop, keep_unwatched=True)
    click.echo(f"Listening for {seconds:g} s. Ctrl-C ends it sooner.", err=True)
    end, collected = time.monotonic() + seconds, -math.inf

    def end_now(*_: object) -> None:
        nonlocal end
        end = 0

    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, end_now))
        sources = stack.enter_context(Sources(config, decoder, count_drop))
        while (now := time.monotonic()) < end:
            sources.wait(min(0.2, end - now))
            sources.pump()
            if now > collected + 0.5:
                collect()
                collected = now
        sources.pump()
        problems = sources.problems(patience=math.inf)
        notes += [problem for problem in sources.problems(patience=0) if problem not in problems]
    decoder.release()
    collect()

    notes += [f"dropped {count} from {origin}: {reason}" for (origin, reason), count in drops.most_common()]
    skipped: dict[str, list[str]] = {}
    for topic, why in decoder.skipped().items():
        skipped.setdefault(why, []).append(topic)
    notes += [f"skipped {len(topics)} topic(s) such as {topics[0]}: {why}" for why, topics in skipped.items()]
    if not tally.channels and not problems:
        notes.append("No readings came. Retained messages do not count, and a slow sensor needs a longer --for.")
    return problems


def _show(channels: list["ChannelTally"]) -> None:
    width = max((len(printable(channel.channel)) for channel in channels), default=0)
    for sensor, group in itertools.groupby(channels, key=lambda channel: channel.sensor):
        own = list(group)
        start = min((channel.first_time for channel in own if channel.first_time), default=None)
        click.echo(printable(sensor) + (f"  (from {start.astimezone():%Y-%m-%d %H:%M:%S %Z})" if start else ""))
        for channel in own:
            facts = [f"{channel.count:>7,} read"]
            if channel.count:
                facts.append(f"{channel.min:g} to {channel.max:g}, last {channel.last:g}")
            if channel.faults:
                facts.append(f"{channel.faults:,} failed")
            if channel.why:
                facts.append(f"not watched: {channel.why}")
            click.echo(f"  {printable(channel.channel):{width}}  {'; '.join(facts)}")

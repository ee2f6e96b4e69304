"""Options that several commands share. Each decorator replaces its options with one ready argument."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.config.file import load_config
from oddwatch.config.settings import PASSWORD_VARIABLE, BrokerConfig, Config, SerialConfig

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

PATH = click.Path(path_type=Path, readable=False)

CONFIG: list[Decorator] = [
    click.option("-c", "--config", "file", type=PATH, metavar="FILE", help="A TOML file; options overrule it.")
]
BROKER: list[Decorator] = [
    click.option(
        "--broker", "url", metavar="URL", help="mqtt://[USER@]HOST[:PORT], mqtts:// for TLS, ws:// or wss://."
    ),
    click.option("--username", metavar="NAME", help="The user name at the broker."),
    click.option("--password-file", type=PATH, metavar="FILE", help=f"Holds its password; or set {PASSWORD_VARIABLE}."),
    click.option("--ca-file", type=PATH, metavar="FILE", help="Trust this certificate authority, not the system's."),
    click.option("--cert-file", type=PATH, metavar="FILE", help="A client certificate."),
    click.option("--key-file", type=PATH, metavar="FILE", help="The client certificate's private key."),
]
SOURCES: list[Decorator] = [
    click.option("--serial", multiple=True, metavar="PORT[@BAUD]", help="Read this port, at 115200 baud unless given."),
    click.option("--topic", "topics", multiple=True, metavar="FILTER", help="Read these MQTT topics."),
    *BROKER,
]
STATE: list[Decorator] = [
    click.option("--state", type=PATH, metavar="DIR", help="Where learning and history are kept.")
]
IDENTITY: list[Decorator] = [
    click.option("--node", metavar="NAME", help="This agent's name; the host name unless given."),
    click.option("--trust", multiple=True, metavar="PUBLIC_KEY", help="Accept bundles signed with this key."),
    click.option(
        "--notify", multiple=True, metavar="URL", help="Send alerts to this Apprise URL; critical=URL for less."
    ),
]


def config_options(*groups: list[Decorator]) -> Decorator:
    """Add -c and these groups of options, and pass the command one `config: Config`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_config(file: Path | None, **options: Any) -> Any:
            config = load_config(file)
            changes: dict[str, Any] = {}
            if SOURCES in groups or BROKER in groups:
                changes["broker"] = _broker(config.broker, options)
            if SOURCES in groups:
                changes["serial"] = config.serial + tuple(map(_serial, options.pop("serial")))
                changes["topics"] = config.topics + options.pop("topics")
            if STATE in groups:
                changes["state"] = options.pop("state") or config.state
            if IDENTITY in groups:
                changes["node"] = options.pop("node") or config.node
                changes["trust"] = config.trust + options.pop("trust")
                changes["notify"] = config.notify + options.pop("notify")
            return command(config=_build(Config, msgspec.structs.asdict(config) | changes), **options)

        return _apply([option for group in (CONFIG, *groups) for option in group], with_config)

    return decorate


def broker_options(command: Command) -> Command:
    """Add --broker and its login options, and pass the command one `broker: BrokerConfig`."""

    @functools.wraps(command)
    def with_broker(**options: Any) -> Any:
        broker = _broker(None, options)
        if broker is None:
            raise click.UsageError("Name the broker, as in --broker mqtt://localhost")
        return command(broker=broker, **options)

    return _apply(BROKER, with_broker)


def require_sources(config: Config) -> None:
    if config.topics and not (config.broker or config.readings_broker):
        raise OddwatchError("Topics are given but no broker. Add --broker mqtt://HOST, or [broker] to the config.")
    if not (config.topics or config.serial or config.modbus):
        raise OddwatchError(
            "There is nothing to read. Give --serial PORT, --broker URL with --topic FILTER ('#' reads all topics), "
            "or a config with [[modbus]]."
        )


def _apply(options: list[Decorator], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def _build(section: Callable[..., Any], settings: dict[str, Any]) -> Any:
    try:
        return section(**settings)
    except ValueError as error:
        raise click.UsageError(f"{error}.") from error


def _broker(configured: BrokerConfig | None, options: dict[str, Any]) -> BrokerConfig | None:
    given = {name: value for name in BrokerConfig.__struct_fields__ if (value := options.pop(name)) is not None}
    if configured is None and "url" not in given:
        return None
    broker: BrokerConfig = _build(BrokerConfig, (msgspec.structs.asdict(configured) if configured else {}) | given)
    return broker


def _serial(text: str) -> SerialConfig:
    port, at, baud = text.partition("@")
    try:
        return msgspec.convert({"port": port, "baud": baud} if at else {"port": port}, SerialConfig, strict=False)
    except msgspec.ValidationError as error:
        cause = "the baud rate must be a whole number above 0" if "$.baud" in str(error) else error
        raise click.UsageError(f"--serial {text}: {cause}. An example: /dev/ttyUSB0@9600") from error

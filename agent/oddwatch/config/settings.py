"""The agent's settings. systemd/oddwatch.toml describes each of them."""

import os
import re
import socket
from pathlib import Path
from typing import Annotated, ClassVar, Literal
from urllib.parse import unquote, urlsplit

from msgspec import Meta, Struct, field

from oddwatch.common.errors import OddwatchError
from oddwatch.config.modbus import ModbusConfig, check_lines
from oddwatch.config.notify import targets
from oddwatch.decode.settings import SensorSettings
from oddwatch.protocol import topics

PASSWORD_VARIABLE = "ODDWATCH_PASSWORD"
PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
SERVICE_STATE = Path("/var/lib/oddwatch")


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the config file."""


class BrokerConfig(Section, frozen=True, kw_only=True):
    password_variable: ClassVar[str] = PASSWORD_VARIABLE

    url: str
    username: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        # No message here repeats the URL, which may hold a password.
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in PORTS and parts.port != 0 and self.host.encode("idna")
        except ValueError:
            valid = False
        if not valid or (parts.path.strip("/") and not self.websocket) or parts.query or parts.fragment:
            raise ValueError(
                "the broker's URL is not valid. Write mqtt://HOST[:PORT], mqtts://HOST[:PORT] for TLS, "
                "or ws:// or wss:// with a path for WebSockets"
            )
        if not self.tls and (self.ca_file or self.cert_file or self.key_file):
            raise ValueError("certificates are given but the broker's URL is not encrypted. Start it with mqtts://")
        if self.key_file and not self.cert_file:
            raise ValueError("the key file needs its certificate. Give the cert file too")

    def __repr__(self) -> str:
        return f"{urlsplit(self.url).scheme}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme in ("mqtts", "wss")

    @property
    def websocket(self) -> str | None:
        """The path to ask for, if it is reached through WebSockets."""
        parts = urlsplit(self.url)
        return (parts.path or "/mqtt") if parts.scheme in ("ws", "wss") else None

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or PORTS[urlsplit(self.url).scheme]

    def login(self) -> tuple[str | None, bytes | None]:
        """The user name and password. Read anew for each connection, so a corrected file needs no restart."""
        parts = urlsplit(self.url)
        username = self.username or unquote(parts.username or "") or None
        if not self.password_file:
            password = unquote(parts.password or "") or os.environ.get(self.password_variable, "")
            return username, os.fsencode(password) or None
        if not username:
            raise OddwatchError(f"The password in {self.password_file} needs a user name. Give the username too.")
        try:
            return username, self.password_file.read_bytes().removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
        except OSError as error:
            raise OddwatchError(
                f"Cannot read the password file {self.password_file}: {error.strerror}. Check its path and owner."
            ) from error


class ReadingsBrokerConfig(BrokerConfig, frozen=True, kw_only=True):
    password_variable: ClassVar[str] = "ODDWATCH_READINGS_PASSWORD"  # it must never get the other broker's


class SerialConfig(Section, frozen=True, kw_only=True):
    port: Annotated[str, Meta(min_length=1)]
    baud: Annotated[int, Meta(gt=0, le=100_000_000)] = 115_200
    data_bits: Literal[7, 8] = 8
    parity: Literal["none", "even", "odd"] = "none"
    stop_bits: Literal[1, 2] = 1
    dtr: bool = True
    rts: bool = True
    republish: bool = False
    sample_rate: Annotated[float, Meta(ge=128, le=100_000)] | None = None  # its lines are samples of vibration

    def __post_init__(self) -> None:
        # pyserial accepts other URL schemes too, and spy:// would write files.
        if "://" in self.port and not self.port.startswith("socket://"):
            raise ValueError(f"{self.port} is no serial port. Give a device, or socket://HOST:PORT")


class HomeAssistantConfig(Section, frozen=True, kw_only=True):
    discovery: bool | None = None  # None: once Home Assistant announces itself
    prefix: Annotated[str, Meta(pattern=r"^[^#+\x00-\x1f]+$")] = "homeassistant"


class MetricsConfig(Section, frozen=True, kw_only=True):
    port: Annotated[int, Meta(ge=1, le=65_535)] | None = None
    host: str = "127.0.0.1"


def host_name() -> str:
    return re.sub(r"[^\w.-]", "-", socket.gethostname())[:64] or "oddwatch"


def default_state() -> Path:
    """The service's folder if this user can write to it, so that `sudo oddwatch status` needs no option."""
    if os.access(SERVICE_STATE, os.W_OK):
        return SERVICE_STATE
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "oddwatch"


class Config(Section, frozen=True, kw_only=True):
    node: str = field(default_factory=host_name)
    state: Path = field(default_factory=default_state)
    sensitivity: Annotated[float, Meta(gt=0, le=1000)] = 1.0
    trust: tuple[str, ...] = ()
    topics: tuple[str, ...] = ()
    disk_mb: Annotated[int, Meta(ge=1)] = 1000
    max_sensors: Annotated[int, Meta(ge=1)] = 1000
    max_channels: Annotated[int, Meta(ge=1)] = 4000
    forget_after_days: Annotated[float, Meta(gt=0)] = 30.0
    broker: BrokerConfig | None = None
    readings_broker: ReadingsBrokerConfig | None = None
    serial: tuple[SerialConfig, ...] = ()
    modbus: tuple[ModbusConfig, ...] = ()
    notify: tuple[str, ...] = ()
    sensors: dict[str, SensorSettings] = {}
    home_assistant: HomeAssistantConfig = HomeAssistantConfig()
    metrics: MetricsConfig = MetricsConfig()

    def __post_init__(self) -> None:
        topics.check_node(self.node)
        for topic in self.topics:
            topics.check_filter(topic)
        targets(self.notify)
        check_lines(self.modbus)
        ports = [*(serial.port for serial in self.serial), *{unit.port for unit in self.modbus}]
        if twice := [port for port in ports if ports.count(port) > 1]:
            raise ValueError(f"the serial port {twice[0]} is given twice. List it once")

"""One attempt to connect to a broker, with the cause and the next step if it fails."""

import secrets
import select
import socket
import ssl
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from oddwatch.common.errors import OddwatchError
from oddwatch.config.settings import BrokerConfig

PATIENCE = 10.0
KEEPALIVE = 30
LARGEST_PACKET = 1 << 20  # an MQTT 5 broker does not send us anything larger
LONGEST_PAUSE = 3.0  # between attempts

FILTERS_AT_ONCE = 8  # AWS IoT takes no more in one SUBSCRIBE

AnyClient = TypeVar("AnyClient", bound=Client)


class Will(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = True
    qos: int = 1


class Limits(NamedTuple):
    """What an MQTT 5 broker announces. It hangs up on a client that goes past them."""

    qos: int = 1
    retain: bool = True
    packet: int = 1 << 28


class _NotUnderstood(OddwatchError):
    """The login failed in a way that suggests a broker without MQTT 5."""


class _WillRefused(OddwatchError):
    """The broker may take a last will of a lower QoS, or one that is not retained."""


def connect(
    broker: BrokerConfig, kind: type[AnyClient], client_id: str = "", will: Will | None = None, **wishes: int
) -> tuple[AnyClient, Limits]:
    """A client that the broker has accepted, with no loop running. `wishes` are MQTT 5's CONNECT properties.

    MQTT 5 comes first: only it says when a publish is denied, and only it can keep a session for a limited time.
    """
    client_id = client_id or f"oddwatch-{secrets.token_hex(6)}"

    def log_in(version: MQTTProtocolVersion, will: Will | None) -> tuple[AnyClient, Limits]:
        client = kind(
            CallbackAPIVersion.VERSION2,
            client_id,
            protocol=version,
            transport="websockets" if broker.websocket else "tcp",
            reconnect_on_failure=False,
        )
        return client, _log_in(client, broker, will, wishes)

    try:
        return log_in(MQTTProtocolVersion.MQTTv5, will)
    except _NotUnderstood:
        return log_in(MQTTProtocolVersion.MQTTv311, will)
    except _WillRefused:
        assert will
        limits = _ask_limits(broker)
        will = will._replace(qos=limits.qos, retain=will.retain and limits.retain)
        return log_in(MQTTProtocolVersion.MQTTv5, will)


def _ask_limits(broker: BrokerConfig) -> Limits:
    client, limits = connect(broker, Client)
    client.disconnect()
    return limits


def subscribe(client: Client, filters: Sequence[str], qos: int) -> dict[int | None, Sequence[str]]:
    """The filters of each request, by the id that its answer will have."""
    batches = [filters[at : at + FILTERS_AT_ONCE] for at in range(0, len(filters), FILTERS_AT_ONCE)]
    return {client.subscribe([(one, qos) for one in batch])[1]: batch for batch in batches}


def _log_in(client: Client, broker: BrokerConfig, will: Will | None, wishes: dict[str, int]) -> Limits:
    client.connect_timeout = PATIENCE
    username, password = broker.login()
    if username:
        client.username_pw_set(username, password)  # type: ignore[arg-type]
    if broker.tls:
        client.tls_set_context(_tls(broker))
    if broker.websocket:
        client.ws_set_options(broker.websocket)
    if will:
        client.will_set(will.topic, will.payload, will.qos, will.retain)
    options: dict[str, Any] = {}
    if client.protocol == MQTTProtocolVersion.MQTTv5:
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        for name, value in wishes.items():
            setattr(properties, name, value)
        options = {"properties": properties, "clean_start": not wishes.get("SessionExpiryInterval")}
    try:
        client.connect(broker.host, broker.port, KEEPALIVE, **options)
        answer, announced = _await_answer(client)
    except OSError as error:
        raise OddwatchError(_unreachable(broker, error)) from error
    if answer is None or answer == "Unsupported protocol version":
        raise _NotUnderstood(_hung_up(broker))
    if answer.is_failure:
        is_will = will and answer in ("QoS not supported", "Retain not supported")
        raise (_WillRefused if is_will else OddwatchError)(_refused(broker, answer, username))
    return Limits(
        min(getattr(announced, "MaximumQoS", 1), 1),
        bool(getattr(announced, "RetainAvailable", True)),
        getattr(announced, "MaximumPacketSize", Limits().packet),
    )


def _await_answer(client: Client) -> tuple[ReasonCode | None, Properties | None]:
    """The broker's answer to CONNECT, or None if it hung up."""
    answers: list[tuple[ReasonCode, Properties | None]] = []
    client.on_connect = lambda _client, _data, _flags, reason, properties: answers.append((reason, properties))
    deadline = time.monotonic() + PATIENCE
    while not answers and (connection := client.socket()):
        if not select.select([connection], [], [], max(0, deadline - time.monotonic()))[0]:
            connection.close()
            raise TimeoutError
        if isinstance(connection, socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or an alert may wait 40 ms
        try:
            client.loop_read()
        except Exception:  # paho's parser can raise anything if the server is not an MQTT broker
            connection.close()
            break
    return answers[0] if answers else (None, None)


def _tls(broker: BrokerConfig) -> ssl.SSLContext:
    def no_passphrase() -> Any:
        raise OSError("the key has a passphrase")

    files = f"the certificate authority {broker.ca_file}"
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
        if broker.ca_file:  # Python 3.13 wants extensions that a home-made authority lacks; chain and name still count
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if broker.cert_file:
            files = f"the client certificate {broker.cert_file} with the key {broker.key_file or 'in it'}"
            context.load_cert_chain(broker.cert_file, broker.key_file, no_passphrase)
    except OSError as error:
        raise OddwatchError(
            f"Cannot load {files}: {error.strerror or error}. Give readable PEM files, without a passphrase."
        ) from error
    return context


def _unreachable(broker: BrokerConfig, error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        if "mismatch" in error.verify_message:
            step = "Put the host name that the certificate was made for in the URL"
        elif "expired" in error.verify_message or "not yet valid" in error.verify_message:
            step = "Check this computer's clock, then renew the certificate"
        else:
            step = "Name the authority that signed it with --ca-file, or ca_file in the config"
        return f"The certificate of {broker} is not accepted: {error.verify_message.rstrip('.')}. {step}."
    if isinstance(error, socket.gaierror):
        return f"Cannot find the host of {broker}. Check its spelling and the network."
    if isinstance(error, ConnectionRefusedError):
        return f"Nothing listens at {broker}. Check that the broker runs, and has a listener on that address and port."
    if isinstance(error, ssl.SSLError | ConnectionError):
        return _hung_up(broker)
    return f"No answer from {broker}: {error.strerror or 'timed out'}. Check the address, the network and any firewall."


def _hung_up(broker: BrokerConfig) -> str:
    if broker.websocket:
        return f"{broker} hung up before the login. Check that the port and path are for WebSockets, and ws or wss."
    if not broker.tls:
        return f"{broker} hung up before the login. If that port is for TLS, use mqtts://; else check the port."
    return (
        f"{broker} hung up during TLS. If it wants a client certificate, give a valid one with --cert-file and "
        "--key-file; if that port is not for TLS, use mqtt://."
    )


def _refused(broker: BrokerConfig, answer: ReasonCode, username: str | None) -> str:
    if answer not in ("Not authorized", "Bad user name or password"):
        return f"{broker} refused the connection: {answer}. The broker's log says why."
    how = f"--password-file or {broker.password_variable}"
    if username:
        return f"{broker} refused the user name or password of {username}. Check both; the password comes from {how}."
    return f"{broker} wants a login. Give --username, and the password with {how}."

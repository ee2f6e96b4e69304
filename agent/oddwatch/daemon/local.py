"""How a command on this computer reaches the agent: through a socket in the state folder, with no broker."""

import contextlib
import logging
import os
import socket
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from oddwatch.common.errors import OddwatchError
from oddwatch.config.settings import Config

log = logging.getLogger(__name__)

SOCKET = "agent.sock"
LARGEST_REQUEST = 1 << 16
PATIENCE = 120.0


class _Request(msgspec.Struct):
    command: str
    payload: bytes


class _Reply(msgspec.Struct):
    payload: bytes = b""
    error: str | None = None


def call(config: Config, command: str, payload: bytes = b"") -> bytes:
    """Have the running agent carry out a command. If none runs, carry it out on the state folder."""
    reply = ask(config.state, command, payload)
    if reply is not None:
        return reply
    from oddwatch.daemon.agent import run_command

    return run_command(config, command, payload)


def ask(state: Path, command: str, payload: bytes = b"") -> bytes | None:
    """The running agent's answer, or None if none runs."""
    try:
        with socket.socket(socket.AF_UNIX) as connection, _address(state) as address:
            connection.settimeout(PATIENCE)
            connection.connect(address)
            connection.sendall(msgspec.msgpack.encode(_Request(command, payload)))
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as stream:
                reply = msgspec.msgpack.decode(stream.read(), type=_Reply)
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        return None
    except PermissionError as error:
        raise OddwatchError(f"{state} belongs to another user. Run this command with sudo.") from error
    except (OSError, msgspec.DecodeError) as error:
        raise OddwatchError(f"The agent that uses {state} did not answer. Look at its log, then try again.") from error
    if reply.error is not None:
        raise OddwatchError(reply.error)
    return reply.payload


def listen(state: Path) -> socket.socket | None:
    """Call it with the state folder's lock held. None if the folder cannot be written."""
    listener = socket.socket(socket.AF_UNIX)
    try:
        (state / SOCKET).unlink(missing_ok=True)
        with _address(state) as address:
            listener.bind(address)
        (state / SOCKET).chmod(0o600)
    except OSError:
        listener.close()
        return None
    listener.listen()
    listener.setblocking(False)
    return listener


def stop_listening(listener: socket.socket, state: Path) -> None:
    listener.close()
    with contextlib.suppress(OSError):
        (state / SOCKET).unlink()


def answer(listener: socket.socket, carry_out: Callable[[str, bytes], bytes]) -> None:
    try:
        with listener.accept()[0] as connection, connection.makefile("rb") as stream:
            connection.settimeout(1.0)
            request = msgspec.msgpack.decode(stream.read(LARGEST_REQUEST), type=_Request)
            try:
                reply = _Reply(carry_out(request.command, request.payload))
            except OddwatchError as error:
                reply = _Reply(error=str(error))
            connection.sendall(msgspec.msgpack.encode(reply))
    except (OSError, msgspec.DecodeError) as error:
        log.warning("A local command was not completed: %s", error)


@contextlib.contextmanager
def _address(state: Path) -> Iterator[str]:
    """A socket's path may be about 100 bytes long, so a deep folder is named by its file descriptor."""
    folder = os.open(state, os.O_RDONLY | os.O_DIRECTORY)
    try:
        path = str(state / SOCKET)
        yield path if len(os.fsencode(path)) < 100 else f"/proc/self/fd/{folder}/{SOCKET}"
    finally:
        os.close(folder)

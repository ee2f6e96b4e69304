"""Notifications to systemd. Without systemd they do nothing."""

import contextlib
import os
import socket


def notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.setblocking(False)
            systemd.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)


def ping_interval() -> float:
    return int(os.environ.get("WATCHDOG_USEC") or 60_000_000) / 1e6 / 6

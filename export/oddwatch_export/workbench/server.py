"""Serves the pages on loopback, behind the guard."""

import asyncio
import contextlib
import logging
import signal
import socket
import threading
import webbrowser
from collections.abc import Sequence
from pathlib import Path

import click
import uvicorn
from fastapi import FastAPI
from nicegui import app, ui

from oddwatch.common.errors import OddwatchError
from oddwatch_export.workbench.deploy_page import deploy_page
from oddwatch_export.workbench.fleet_page import fleet_page
from oddwatch_export.workbench.guard import HOST, Guard
from oddwatch_export.workbench.sensor_page import sensor_page
from oddwatch_export.workbench.widgets import sensor_address
from oddwatch_export.workbench.workbench import Workbench
from oddwatch_export.workspace.workspace import FILES

ICON = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><path d="M1 15h6l3-11 4 17 3-6h6" fill="none"
stroke="#2f6fde" stroke-width="3" stroke-linejoin="round"/></svg>"""


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise OddwatchError(f"Cannot listen on port {port}: {error.strerror}. Name another with --port.") from error


def serve(workbench: Workbench, listener: socket.socket, files: Sequence[str], browser: bool) -> None:
    """Serve until Ctrl-C. `files` are the sensors imported by the command line; a single one is opened at once."""
    outer = FastAPI(openapi_url=None)
    guard = Guard(outer, listener.getsockname()[1], sensor_address(FILES, files[0]) if len(files) == 1 else "/")
    ui.page("/")(lambda: fleet_page(workbench))
    ui.page("/deploy")(lambda: deploy_page(workbench))
    ui.page("/sensor")(lambda node="", name="", tab="": sensor_page(workbench, node, name, tab))
    ui.add_css(Path(__file__).with_name("style.css"), shared=True)
    ui.button.default_props("no-caps unelevated")
    # The page shows these, and they need no traceback.
    logging.getLogger("nicegui").addFilter(lambda record: not isinstance(record.msg, OddwatchError))

    def announce() -> None:
        click.echo(f"The workbench is at {guard.address()}\nPress Ctrl-C to stop it.")
        if browser:  # in a thread, since a text-mode browser would block
            threading.Thread(target=webbrowser.open, args=(guard.address(once=True),), daemon=True).start()

    app.on_startup(announce)
    app.on_shutdown(lambda: asyncio.to_thread(workbench.close))
    ui.run_with(
        outer,
        mount_path=f"/{guard.token}",
        title="oddwatch",
        favicon=ICON,
        dark=None,
        language="en-US",
        tailwind=False,
        gzip_middleware_factory=None,  # on loopback it only costs time
        reconnect_timeout=30,
        message_history_length=100,  # each may hold a plot
        show_welcome_message=False,
    )
    config = uvicorn.Config(guard, log_level="error", ws="wsproto", ws_per_message_deflate=False)
    config.timeout_graceful_shutdown = 3
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])

"""Who gets in. One workbench serves all of these."""

import contextlib
import http.client
import re
from urllib.parse import urlsplit

import psutil
import pytest

from support.processes import Process, run
from support.programs import needs_module

needs_module("nicegui")

SOCKET = "/_nicegui_ws/socket.io/?EIO=4&transport="
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


@pytest.fixture(scope="module")
def workbench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    words = "oddwatch-export", "ui", "--workspace", folder / "workspace"
    process = Process(folder / "log", *words, env={"BROWSER": "echo The browser got %s"}).start()
    try:
        process.wait_for_output("The browser got http")
        printed, process.opened = map(urlsplit, re.findall(r"http://\S+", process.output))
        process.port, process.token = printed.port, printed.query.removeprefix("token=")
        yield process
    finally:
        process.kill()


def get(workbench, path, **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", workbench.port, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse()


def test_it_listens_on_loopback_only(workbench):
    listening = [each.laddr for each in psutil.Process(workbench.pid).net_connections() if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", workbench.port)]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_the_printed_address_leads_in(workbench, host):
    host = f"{host}:{workbench.port}"
    home = get(workbench, f"/?token={workbench.token}", Host=host).headers["Location"]
    page = get(workbench, home, Host=host)
    assert page.status == 200
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert get(workbench, f"{home[:-1]}{SOCKET}websocket", Host=host, Origin=f"http://{host}", **UPGRADE).status == 101


@pytest.mark.parametrize("path", ["/", "/deploy", "/?token=", "/?token=%C3%A9", f"/{'0' * 32}/", f"{SOCKET}polling"])
def test_a_request_without_the_token_is_refused(workbench, path):
    refusal = get(workbench, path)
    assert refusal.status == 403
    assert workbench.token not in str(refusal.headers)


def test_a_websocket_without_the_token_is_refused(workbench):
    assert get(workbench, f"{SOCKET}websocket", Origin=f"http://127.0.0.1:{workbench.port}", **UPGRADE).status == 403


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Host", "other.example:{}"),
        ("Origin", "http://other.example:{}"),
        ("Origin", "http://127.0.0.1:1"),
        ("Origin", "null"),
    ],
)
def test_another_host_name_or_origin_is_refused_even_with_the_token(workbench, header, value):
    foreign = {header: value.format(workbench.port)}
    for path in (f"/?token={workbench.token}", f"/{workbench.token}/", f"/{workbench.token}{SOCKET}polling"):
        assert get(workbench, path, **foreign).status == 403
    assert get(workbench, f"/{workbench.token}{SOCKET}websocket", **foreign, **UPGRADE).status == 403


def test_the_address_on_the_browsers_command_line_works_once(workbench):
    assert workbench.token not in workbench.opened.query
    assert [get(workbench, f"/?{workbench.opened.query}").status for _ in range(2)] == [303, 403]


def test_a_port_in_use_is_named(workbench, workspace):
    result = run("oddwatch-export", "ui", "--no-browser", "--port", workbench.port, "--workspace", workspace)
    assert result.returncode == 1
    assert f"Cannot listen on port {workbench.port}" in result.stderr

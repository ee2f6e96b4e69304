"""The first five minutes: each usual mistake gets its cause and the next step."""

import errno
import random
import subprocess
import threading

import pytest
import serial

from oddwatch.config.file import load_config
from oddwatch.config.settings import BrokerConfig, Config, SerialConfig
from oddwatch.daemon.checks import check
from oddwatch_sim.broker import free_port
from support import node
from support.processes import run
from support.programs import needs


@pytest.fixture
def problems(tmp_path):
    def problems(seconds=0.0, name="pi", ports=(), topics=(), **broker):
        config = Config(
            node=name,
            state=tmp_path / "checked",
            serial=tuple(SerialConfig(port=str(port)) for port in ports),
            topics=topics,
            broker=BrokerConfig(**broker) if broker else None,
        )
        return " ".join(finding.text for finding in check(config, seconds) if not finding.good)

    return problems


@pytest.fixture
def talk(port, cleanup):
    def talk(line):
        done = threading.Event()

        def keep_talking():
            while not done.wait(0.005):
                port.send(line())

        thread = threading.Thread(target=keep_talking)
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(done.set)

    return talk


@pytest.fixture
def guarded(tmp_path, make_broker):
    """A broker on which `pi` may read sensors, and `boss` may do anything."""
    (tmp_path / "passwords").write_text("pi:hunter2\nboss:boss\n")
    subprocess.run([needs("mosquitto_passwd"), "-U", tmp_path / "passwords"], check=True, capture_output=True)
    (tmp_path / "acl").write_text("user boss\ntopic readwrite #\nuser pi\ntopic read #\n")
    return make_broker(f"allow_anonymous false\npassword_file {tmp_path}/passwords\nacl_file {tmp_path}/acl")


def test_a_working_port_passes_and_no_state_is_written(tmp_path, port, talk):
    talk(node.reading)
    result = run("oddwatch", "check", "--serial", port.path, "--state", tmp_path / "state", "--for", 60)
    assert (result.returncode, "Readings arrive" in result.stdout) == (0, True)
    assert not (tmp_path / "state").exists()


def test_a_limit_under_a_misspelt_channel(tmp_path, port, talk):
    talk(lambda: b'{"depth": 1}')
    config = node.write_config(tmp_path, "tank", settings=f'from = "{port.path}"')
    sources = Config(state=tmp_path, serial=(SerialConfig(port=str(port.path)),), sensors=load_config(config).sensors)
    assert [finding for finding in check(sources, 2.0) if not finding.good and "channel level" in finding.text]


def test_a_port_that_is_missing_busy_mute_or_no_port(tmp_path, problems, port):
    assert "`oddwatch inspect` lists the ports" in problems(ports=[tmp_path / "none"])
    assert "Check that it is a serial port" in problems(ports=["/dev/null"])
    with serial.Serial(str(port.path), exclusive=True):
        assert "is busy" in problems(ports=[port.path])
    assert "sends nothing" in problems(ports=[port.path])


def test_a_port_without_permission(problems, monkeypatch):
    def refuse(*_, **__):  # root may open anything, so the refusal is played
        raise serial.SerialException(errno.EACCES, "could not open port")

    monkeypatch.setattr(serial, "serial_for_url", refuse)
    assert "usermod -aG dialout" in problems(ports=["/dev/ttyUSB0"])


def test_the_wrong_baud_rate(problems, port, talk):
    noise = random.Random(0)
    talk(lambda: bytes(noise.choices(b"\x00\x80\xf8\xfe\x78\x9e", k=400)))
    assert "baud" in problems(1.0, ports=[port.path])


def test_a_broker_that_is_down_and_a_filter_that_matches_nothing(problems, broker, subscriber):
    assert "Nothing listens" in problems(url=f"mqtt://127.0.0.1:{free_port()}")
    subscriber.publish("sensors/a", "1", retain=True)
    assert problems(60, url=broker.url, topics=("sensors/#",)) == ""
    assert "Nothing has arrived on Sensors/#" in problems(0.2, url=broker.url, topics=("Sensors/#",))


def test_a_missing_or_wrong_password_and_a_denied_publish(problems, guarded):
    def url(login):
        return guarded.url.replace("//", f"//{login}@")

    assert "wants a login" in problems(url=guarded.url)
    refused = problems(url=url("pi:hunter3"))
    assert "refused the user name or password of pi" in refused
    assert "hunter" not in refused
    assert "Allow it in the broker's ACL" in problems(url=url("pi:hunter2"))
    assert problems(url=url("boss:boss")) == ""


def test_an_alert_that_the_acl_denies_waits_until_it_is_allowed(tmp_path, guarded, subscribe, start_rigged):
    boss = subscribe(guarded, username="boss", password="boss")
    agent = start_rigged(
        *("--broker", guarded.url.replace("//", "//pi:hunter2@"), "--topic", "tank"),
        *("-c", node.write_config(tmp_path, "tank")),
        constants={"sinks.mqtt.RETRY_DENIED_AFTER": 0.1},
    )
    node.wait_for_problem(agent, "ACL")
    node.publish(boss, "tank", 10, level=150)
    assert node.wait_for_problem(agent, "oddwatch/pi/alerts is denied")["outbox"] == 1
    with (tmp_path / "acl").open("a") as acl:
        acl.write("topic readwrite oddwatch/pi/#\n")
    guarded.popen.send_signal(1)
    boss.wait_for_alert(state="raised")
    agent.stop()
    written = [path.read_bytes() for path in agent.state.glob("state.db*")]
    assert not [text for text in (agent.output.encode(), repr(boss.messages).encode(), *written) if b"hunter2" in text]


def test_certificates(tmp_path, problems, make_broker, broker, subscribe):
    for name, host in (("broker", "IP:127.0.0.1"), ("client", "DNS:pi")):
        subprocess.run(
            f"{needs('openssl')} req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} "
            f"-addext subjectAltName={host} -keyout {name}.key -out {name}.crt".split(),
            cwd=tmp_path,
            check=True,
            capture_output=True,
        )
    secure = make_broker(
        f"certfile {tmp_path}/broker.crt\nkeyfile {tmp_path}/broker.key\n"
        f"cafile {tmp_path}/client.crt\nrequire_certificate true"
    )
    url, ca_file = secure.url.replace("mqtt:", "mqtts:"), tmp_path / "broker.crt"
    client = {"cert_file": tmp_path / "client.crt", "key_file": tmp_path / "client.key"}
    tls = {"ca_certs": ca_file, "certfile": client["cert_file"], "keyfile": client["key_file"]}
    subscribe(secure, tls=tls).publish("sensors/a", "1" * 50_000, retain=True)
    assert problems(60, url=url, topics=("sensors/#",), ca_file=ca_file, **client) == ""
    assert "--ca-file" in problems(url=url)
    assert "--cert-file" in problems(url=url, ca_file=ca_file)
    assert "Cannot load" in problems(url=url, ca_file=tmp_path / "none")
    assert "host name" in problems(url=url.replace("127.0.0.1", "localhost"), ca_file=ca_file)
    assert "use mqtts://" in problems(url=secure.url)
    assert "use mqtt://" in problems(url=broker.url.replace("mqtt:", "mqtts:"))


def test_two_nodes_with_one_name(tmp_path, problems, broker, subscriber, start_agent):
    arguments = "--broker", broker.url, "--topic", "sensors/#"
    first = start_agent(*arguments, state=tmp_path / "checked")
    first.wait_for_status(subscriber)
    assert problems(url=broker.url) == ""  # it is the node that is being checked
    checked = run("oddwatch", "check", *arguments, "--node", "pi", "--state", tmp_path, "--for", 0)
    assert (checked.returncode, "also called pi" in checked.stdout) == (1, True)
    second = start_agent(*arguments)
    for agent in (first, second):
        agent.wait_for_output("also called pi")

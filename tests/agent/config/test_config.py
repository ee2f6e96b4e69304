import re
from pathlib import Path

import click
import msgspec
import pytest
from click.testing import CliRunner

from oddwatch.commands.options import IDENTITY, SOURCES, STATE, config_options
from oddwatch.common.errors import OddwatchError
from oddwatch.config.file import load_config
from oddwatch.config.settings import BrokerConfig, Config
from oddwatch.protocol import topics

SAMPLE = Path(__file__).parents[3] / "systemd/oddwatch.toml"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "oddwatch.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "oddwatch.toml")

    return load


def parse(*arguments):
    found = []
    command = click.command()(config_options(SOURCES, IDENTITY, STATE)(lambda config: found.append(config)))
    result = CliRunner().invoke(command, [str(argument) for argument in arguments])
    return found[0] if found else result.output


def setting_names(kind):
    for field in getattr(kind, "fields", ()):
        yield field.encode_name
        yield from setting_names(field.type)
    for inner in (*getattr(kind, "types", ()), getattr(kind, "item_type", None), getattr(kind, "value_type", None)):
        yield from setting_names(inner) if inner else ()


def test_the_sample_changes_nothing_until_it_is_edited():
    assert load_config(SAMPLE) == Config()


def test_the_sample_is_valid_when_switched_on_and_shows_every_setting(load, tmp_path):
    text = re.sub(r"^#(?=\S)", "", SAMPLE.read_text(), flags=re.M)
    config = load(text)
    assert config.broker.password_file == tmp_path / "password"
    assert config.sensors["freezer"].channels["air"].max == -12
    for name in ("disk_mb", "max_sensors", "max_channels", "forget_after_days", "sensitivity"):
        assert getattr(config, name) == getattr(Config(), name)
    for name in setting_names(msgspec.inspect.type_info(Config)):
        assert re.search(rf"^({name} =|\[.*\b{name}\b)", text, re.M), name


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sensitivty = 2", ["sensitivty", "Did you mean sensitivity?"]),
        ("sensitivity = 0", ["sensitivity", "> 0"]),
        ("sensitivity = nan", ["sensitivity"]),
        ('sensitivity = "high"', ["sensitivity", "expected a number, got text in quotes"]),
        ('topics = "a/#"', ["topics", "a list"]),
        ('topics = ["a/#/b"]', ["a/#/b", "not a topic filter"]),
        ('node = "a/b"', ["node name"]),
        ("node = pi", ["not valid TOML", "line 1", "quotes"]),
        ('[broker]\nurl = "mqtt://h"\ntopics = ["#"]', ["broker.topics", "above the first [section]"]),
        ('[broker]\nusername = "u"', ["broker", "add the setting url"]),
        ('broker = "mqtt://h"', ["[broker]"]),
        ('[broker]\nurl = "mqtt://h"\nca_file = "ca.crt"', ["broker", "mqtts://"]),
        ('[broker]\nurl = "mqtts://h"\nca_file = 3', ["broker.ca_file", "path"]),
        ('[serial]\nport = "/dev/ttyS0"', ["[[serial]]"]),
        ('[[serial]]\nport = "a"\n[[serial]]\nport = "b"\nbaud = -1', ["serial[2].baud"]),
        ('[[serial]]\nport = "a"\n[[serial]]\nport = "a"', ["given twice"]),
        ('[[serial]]\nport = "spy:///dev/ttyS0?file=x"', ["no serial port"]),
        ('[sensors."a/b".channels.t]\nmin = 5\nmax = 1', ['sensors."a/b".channels.t', "above max"]),
        ("[sensors.a.channels.t]\nmaximum = 1", ["sensors.a.channels.t.maximum", "Did you mean max?"]),
        ("[sensors.a.channels.ENERGY.Power]\nmax = 1", ["channels.ENERGY.Power", "in quotes"]),
        ("a = " + "[" * 5000, ["not valid TOML"]),
        ("#" * 1_000_001, ["too large"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_mistake_gets_its_key_its_cause_and_a_suggestion(load, text, words):
    with pytest.raises(OddwatchError) as error:
        load(text)
    for word in ["oddwatch.toml", *words]:
        assert word in str(error.value)


def test_a_file_from_a_windows_editor_is_read_or_its_encoding_is_named(load):
    text = '[sensors.a.channels.t]\r\nunit = "°C"\r\n'
    assert load(text, "utf-8-sig") == load(text) != Config()
    for encoding in ("utf-16", "cp1252"):
        with pytest.raises(OddwatchError, match="UTF-8"):
            load(text, encoding)


@pytest.mark.parametrize(
    "line",
    [
        'url = "mqtt://h"\npassword = "hunter2"',
        'url = "http://me:hunter2@h"',
        'url = "mqtt://me:hunter2/x@h"',
        'url = "mqtt://me:hunter2"',
        "url = mqtt://me:hunter2@h",
    ],
)
def test_no_error_repeats_a_password(load, line):
    with pytest.raises(OddwatchError) as error:
        load(f"[broker]\n{line}")
    assert "hunter2" not in str(error.value)


def test_a_password_comes_from_the_file_the_url_or_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("ODDWATCH_PASSWORD", "environment")
    (tmp_path / "password").write_bytes(b"\xef\xbb\xbf in a file\r\n")
    assert BrokerConfig(url="mqtt://me@h").login() == ("me", b"environment")
    assert BrokerConfig(url="mqtt://me:a%40b@h").login() == ("me", b"a@b")
    assert BrokerConfig(url="mqtt://me@h", password_file=tmp_path / "password").login() == ("me", b" in a file")
    assert str(BrokerConfig(url="mqtts://me:secret@[::1]")) == "mqtts://[::1]:8883"


def test_options_overrule_the_file_and_add_to_its_lists(tmp_path):
    file = tmp_path / "oddwatch.toml"
    file.write_text('node = "a"\ntopics = ["x"]\n[broker]\nurl = "mqtt://old"\nusername = "me"')
    config = parse("-c", file, "--node", "b", "--topic", "y", "--broker", "mqtt://new", "--serial", "/dev/ttyS0@9600")
    assert (config.node, config.topics, config.broker.host, config.broker.username) == ("b", ("x", "y"), "new", "me")
    assert (config.serial[0].port, config.serial[0].baud) == ("/dev/ttyS0", 9600)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--serial", "/dev/ttyS0@fast"], "baud rate must be a whole number"),
        (["--broker", "localhost"], "mqtt://HOST"),
        (["--broker", "mqtt://h:99999"], "mqtt://HOST"),
        (["--topic", "a+"], "not a topic filter"),
        (["--node", "#"], "node name"),
    ],
)
def test_a_bad_option_is_explained(arguments, words):
    assert words in parse(*arguments)


def test_any_sensor_name_makes_one_valid_topic_level_of_its_own():
    names = ["a/b", "a%2Fb", "a+b", "a#", "a b", "a_b", "$a", "冷蔵庫", "a\0", "a\uffff", "a\ud800"]
    levels = [topics.level(name) for name in names]
    assert len(set(levels)) == len(names)
    assert all(level.isprintable() and not set(level) & set("/+#$ ") for level in levels)


def test_filters_that_another_covers_are_not_subscribed_to():
    assert topics.widest(["a/b", "a/+", "a/+/c", "a/#", "a", "a/#", "b/+", "b/c/d"]) == ("a/#", "b/+", "b/c/d")
    assert topics.widest(["#", "$SYS/#"]) == ("#", "$SYS/#")
    assert topics.widest(["+/+", "a/#", "a/+/#"]) == ("+/+", "a/#")
    assert topics.widest(["+/+/#", "a/#"]) == ("+/+/#", "a/#")

"""Reads the TOML file. An error names the key and the cause, and suggests a fix."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from oddwatch.common.errors import OddwatchError
from oddwatch.config.settings import PASSWORD_VARIABLE, Config

LARGEST = 1_000_000

TYPE_NAMES = {
    "str": "text in quotes",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list in [ ]",
    "object": "a table",
}


def load_config(path: Path | None) -> Config:
    """The file's settings, or the defaults. Relative paths in it start from the file's folder."""
    if path is None:
        return Config()
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST + 1)
        if len(text) > LARGEST:
            raise OddwatchError(f"{path} is over 1 MB, too large for a config. Check that it is the right file.")
        table = tomllib.loads(text)
    except OSError as error:
        raise OddwatchError(f"Cannot read the config {path}: {error.strerror}. Check its path and owner.") from error
    except UnicodeDecodeError as error:
        raise OddwatchError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise OddwatchError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, as do names that hold / . or spaces."
        ) from error

    def to_path(_: type, value: Any) -> Path:
        if not isinstance(value, str) or "\0" in value:
            raise ValueError("Expected a path in quotes")
        return path.absolute().parent / (Path.home() / value[2:] if value.startswith("~/") else value)

    def check(value: Any, wanted: inspect.Type, key: str) -> None:
        """Validate the innermost values first, since msgspec's messages do not name the sensor or channel."""
        if isinstance(wanted, inspect.UnionType):
            wanted = wanted.types[0]
        if isinstance(wanted, inspect.DictType) and isinstance(value, dict):
            for name, item in value.items():
                check(item, wanted.value_type, _join(key, name))
        elif isinstance(wanted, inspect.VarTupleType) and isinstance(value, list):
            for number, item in enumerate(value, 1):
                check(item, wanted.item_type, f"{key}[{number}]")
        elif isinstance(wanted, inspect.StructType):
            fields = {field.encode_name: field.type for field in wanted.fields}
            for name, item in value.items() if isinstance(value, dict) else ():
                if name not in fields:
                    raise OddwatchError(f"{path}: {_join(key, name)}: no such setting. {_suggest(name, item, fields)}")
                check(item, fields[name], _join(key, name))
            try:
                msgspec.convert(value, wanted.cls, dec_hook=to_path)
            except msgspec.ValidationError as error:
                raise OddwatchError(f"{path}: {_explain(key, error)}.") from error

    check(table, inspect.type_info(Config), "")
    return msgspec.convert(table, Config, dec_hook=to_path)


def _join(key: str, name: str) -> str:
    name = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else f'"{name}"'
    return f"{key}.{name}" if key else name


def _suggest(name: str, value: Any, known: dict[str, Any]) -> str:
    if name == "password":
        return f"Keep it out of this file: use password_file under [broker], or {PASSWORD_VARIABLE}."
    if name in Config.__struct_fields__ and not isinstance(value, dict):
        return "Move it above the first [section]."
    if close := difflib.get_close_matches(name, known, n=1):
        return f"Did you mean {close[0]}?"
    if isinstance(value, dict):
        return f"If it is part of a name with a dot, put that name in quotes. Settings here: {', '.join(known)}."
    return f"Settings here: {', '.join(known)}."


def _explain(key: str, error: msgspec.ValidationError) -> str:
    cause, _, place = str(error).partition(" - at `$")
    key = (key + place.rstrip("`")).lstrip(".")
    cause = re.sub(r"`(\w+)(?: \| null)?`", lambda found: TYPE_NAMES.get(found[1], found[1]), cause)
    cause = cause.replace("Object missing required field", "add the setting").replace("Expected", "expected")
    if key in ("serial", "modbus"):
        cause += f". Start each {'port' if key == 'serial' else 'unit'} with [[{key}]]"
    elif key == "broker" and "a table" in cause:
        cause += '. Write [broker], then url = "mqtt://HOST"'
    return f"{key}: {cause}" if key else cause

"""The active bundle and the one before it, in the state folder.

Bundles are written whole under their own names, and one small record says which is which. Replacing that record is
the only step that changes anything, so a power cut leaves the old bundle or the new one.
"""

import contextlib
import hashlib
import logging
import os
import platform
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import printable
from oddwatch.protocol.alerts import moment
from oddwatch.protocol.control import RolledBack
from oddwatch.updates.bundle import Bundle, read_bytes, unpack
from oddwatch.updates.selftest import try_in_child

log = logging.getLogger(__name__)

FORMAT = 1
Id = Annotated[str, Meta(pattern=r"^[0-9a-f]{12}\Z")]


class Record(Struct, frozen=True):
    format: int = FORMAT
    active: Id | None = None
    previous: Id | None = None
    tested_with: str = ""  # where the active bundle passed its self-test
    rolled_back: RolledBack | None = None


class _Versioned(Struct):
    format: int


class Shelf:
    """For one thread at a time; others may read `record` and `bundle`."""

    def __init__(self, state: Path) -> None:
        self.folder = state / "bundles"
        self.record = Record()
        self.bundle: Bundle | None = None
        self.sha256 = ""  # of the active bundle's file
        self.problem: str | None = None
        self._record_file = self.folder / "active.json"
        self._read_record()
        self._load()

    def install(self, content: bytes, bundle: Bundle) -> None:
        """The bundle has passed its self-test."""
        record = Record(active=bundle.id, previous=self.record.active, tested_with=_runtime())
        try:
            self.folder.mkdir(exist_ok=True)
            write_whole(self._file(bundle.id), content)
            self._write(record)
        except OSError as error:
            raise OddwatchError(
                f"Cannot write the bundle to {self.folder}: {error.strerror}. Free some space there, and send it again."
            ) from error
        self.record, self.bundle, self.sha256 = record, bundle, hashlib.sha256(content).hexdigest()

    def roll_back(self, reason: str) -> None:
        """Takes effect even if the disk refuses."""
        self._step_back(reason)
        self._load()

    def _step_back(self, reason: str) -> None:
        assert self.record.active
        log.warning("The bundle %s is rolled back. %s", self.record.active, printable(reason))
        rolled_back = RolledBack(self.record.active, moment(time.time()), reason[:1000])
        self._change(Record(active=self.record.previous, rolled_back=rolled_back))

    def _load(self) -> None:
        while active := self.record.active:
            try:
                content = read_bytes(self._file(active))
                bundle = unpack(content, "Its file")
                if bundle.id != active:
                    raise OddwatchError("Its file holds another bundle.")
                # An upgraded ONNX Runtime, or a card moved to another Pi, can crash on what used to run.
                if self.record.tested_with != _runtime():
                    try_in_child(content, bundle)
                    self._change(replace(self.record, tested_with=_runtime()))
            except OddwatchError as error:
                self._set_aside(self._file(active))
                self._step_back(str(error))
            else:
                self.bundle, self.sha256 = bundle, hashlib.sha256(content).hexdigest()
                return
        self.bundle = None

    def _read_record(self) -> None:
        try:
            text = self._record_file.read_bytes()
            if (found := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
                raise OddwatchError(
                    f"{self._record_file} has format {found}, and this oddwatch reads up to {FORMAT}. Upgrade it."
                )
            self.record = msgspec.json.decode(text, type=Record)
        except FileNotFoundError:
            pass
        except (OSError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self.problem = f"{self._record_file} is unusable ({error}), so no bundle is active. Push it again."
            log.error("%s", self.problem)

    def _change(self, record: Record) -> None:
        self.record = record
        try:
            self._write(record)
        except OSError as error:
            self.problem = (
                f"Cannot write {self._record_file}: {error.strerror}. A restart would bring back the bundle before."
            )

    def _write(self, record: Record) -> None:
        write_whole(self._record_file, msgspec.json.encode(record))
        self.problem = None
        for file in self._bundle_files():
            if file.name not in (f"{record.active}.bundle", f"{record.previous}.bundle"):
                with contextlib.suppress(OSError):
                    file.unlink()

    def _bundle_files(self) -> Iterator[Path]:
        yield from self.folder.glob("*.bundle")
        yield from self.folder.glob("*.partial")

    def _set_aside(self, file: Path) -> None:
        with contextlib.suppress(OSError):
            file.replace(self.folder / "set-aside")

    def _file(self, id: str) -> Path:
        return self.folder / f"{id}.bundle"


def write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _runtime() -> str:
    return f"oddwatch {version('oddwatch')}, onnxruntime {version('onnxruntime')}, {platform.machine()}"

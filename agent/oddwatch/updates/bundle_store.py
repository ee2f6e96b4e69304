"""The active bundle and the one before it, in the state folder.

Bundles are written whole under their own names, and one small index says which is which. Replacing that index is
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
PAUSES = (0.5, 2.0)  # seconds before a failed self-test is tried again
Id = Annotated[str, Meta(pattern=r"^[0-9a-f]{12}\Z")]


class BundleIndex(Struct, frozen=True):
    format: int = FORMAT
    active: Id | None = None
    previous: Id | None = None
    tested_with: str = ""  # the versions and machine type on which the active bundle passed its self-test
    rolled_back: RolledBack | None = None


class _Versioned(Struct):
    format: int


class BundleStore:
    """For one thread at a time; others may read `index` and `bundle`."""

    def __init__(self, state: Path) -> None:
        self.folder = state / "bundles"
        self.index = BundleIndex()
        self.bundle: Bundle | None = None
        self.sha256 = ""  # of the active bundle's file
        self.problem: str | None = None
        self._index_file = self.folder / "active.json"
        self._read_index()
        self._load()

    def install(self, content: bytes, bundle: Bundle) -> None:
        """Call only for a bundle that has passed its self-test."""
        index = BundleIndex(active=bundle.id, previous=self.index.active, tested_with=_runtime())
        try:
            self.folder.mkdir(exist_ok=True)
            write_whole(self._file(bundle.id), content)
            self._write(index)
        except OSError as error:
            raise OddwatchError(
                f"Cannot write the bundle to {self.folder}: {error.strerror}. Free some space there, and send it again."
            ) from error
        for file in self.folder.glob("*set-aside"):
            with contextlib.suppress(OSError):
                file.unlink()
        self.index, self.bundle, self.sha256 = index, bundle, hashlib.sha256(content).hexdigest()

    def roll_back(self, reason: str) -> None:
        """Takes effect in memory even if the index cannot be written."""
        self._step_back(reason)
        self._load()

    def _step_back(self, reason: str) -> None:
        assert self.index.active
        log.warning("The bundle %s is rolled back. %s", self.index.active, printable(reason))
        rolled_back = RolledBack(self.index.active, moment(time.time()), reason[:1000])
        self._change(BundleIndex(active=self.index.previous, rolled_back=rolled_back))

    def _load(self) -> None:
        while active := self.index.active:
            try:
                content = read_bytes(self._file(active))
                bundle = unpack(content, "Its file")
                if bundle.id != active:
                    raise OddwatchError("Its file holds another bundle.")
                # An upgraded ONNX Runtime, or a card moved to another Pi, can crash on what used to run.
                if self.index.tested_with != _runtime():
                    _test_again(content, bundle)
                    self._change(replace(self.index, tested_with=_runtime()))
            except OddwatchError as error:
                self._set_aside(self._file(active))
                self._step_back(str(error))
            else:
                self.bundle, self.sha256 = bundle, hashlib.sha256(content).hexdigest()
                return
        self.bundle = None

    def _read_index(self) -> None:
        try:
            text = self._index_file.read_bytes()
            if (found := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
                raise OddwatchError(
                    f"{self._index_file} has format {found}, and this oddwatch reads up to {FORMAT}. Upgrade it."
                )
            self.index = msgspec.json.decode(text, type=BundleIndex)
        except FileNotFoundError:
            pass
        except (OSError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self.problem = f"{self._index_file} is unusable ({error}), so no bundle is active. Push it again."
            log.error("%s", self.problem)

    def _change(self, index: BundleIndex) -> None:
        self.index = index
        try:
            self._write(index)
        except OSError as error:
            self.problem = (
                f"Cannot write {self._index_file}: {error.strerror}. A restart would bring back the bundle before."
            )

    def _write(self, index: BundleIndex) -> None:
        write_whole(self._index_file, msgspec.json.encode(index))
        self.problem = None
        for file in self._bundle_files():
            if file.name not in (f"{index.active}.bundle", f"{index.previous}.bundle"):
                with contextlib.suppress(OSError):
                    file.unlink()

    def _bundle_files(self) -> Iterator[Path]:
        yield from self.folder.glob("*.bundle")
        yield from self.folder.glob("*.partial")

    def _set_aside(self, file: Path) -> None:
        with contextlib.suppress(OSError):
            file.replace(self.folder / f"{file.stem}.set-aside")

    def _file(self, id: str) -> Path:
        return self.folder / f"{id}.bundle"


def _test_again(content: bytes, bundle: Bundle) -> None:
    """Memory can be short for a moment while everything starts, which is no fault of the bundle."""
    for pause in PAUSES:
        with contextlib.suppress(OddwatchError):
            return try_in_child(content, bundle)
        time.sleep(pause)
    return try_in_child(content, bundle)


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

"""The bundle file: a zip archive of a manifest and each sensor's models, sealed with a checksum.

It is only ever unpacked into memory, so no name in it reaches the file system.
"""

import hashlib
import io
import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import Struct

from oddwatch.common.errors import OddwatchError
from oddwatch.common.readings import Readings
from oddwatch.detectors.models import ModelFiles, ModelSpec, self_test
from oddwatch.engine.trained import Trained, Tuning
from oddwatch.protocol.control import LARGEST_BUNDLE

FORMAT = 2
LARGEST_UNPACKED = 2 * LARGEST_BUNDLE
LARGEST_MANIFEST = 16 * 2**20
MOST_FILES = 10_000

MANIFEST = "manifest.json"
MEMBER = re.compile(r"[0-9]+/[A-Za-z0-9_][A-Za-z0-9_.-]*")
ENTRY_SIGNATURE = b"PK\x01\x02"
SEAL = 64  # the archive's comment: the SHA-256, in hex, of every byte before it


class TrainedOn(Struct, frozen=True):
    """The history behind one sensor's tuning and models. Only what follows `end` can judge them fairly."""

    channels: tuple[str, ...]
    start: float
    end: float
    readings: int

    @classmethod
    def of(cls, history: Readings) -> "TrainedOn":
        return cls(history.channels, float(history.times[0]), float(history.times[-1]), len(history))


class SensorEntry(Struct, frozen=True):
    tuning: Tuning
    models: ModelSpec | None
    files: dict[str, str]  # name in the archive -> SHA-256
    trained_on: TrainedOn | None


class Manifest(Struct, frozen=True, omit_defaults=True):
    format: int
    sensors: dict[str, SensorEntry]
    id: str = ""  # not stored: the start of the manifest's own SHA-256, so equal content has an equal id


class _Versioned(Struct):
    format: int


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    trained: dict[str, Trained]

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def trained_on(self) -> dict[str, TrainedOn]:
        return {sensor: entry.trained_on for sensor, entry in self.manifest.sensors.items() if entry.trained_on}


def pack(trained: Mapping[str, Trained], trained_on: Mapping[str, TrainedOn] = {}) -> bytes:
    """The same content gives the same bytes."""
    members: dict[str, bytes] = {}
    places: dict[tuple[str, bytes], str] = {}  # a file that several sensors have is stored once
    sensors = {}
    for number, sensor in enumerate(sorted(trained)):
        models = trained[sensor].models
        named = sorted(models.files.items()) if models else []
        files = {places.setdefault((name, data), f"{number}/{name}"): data for name, data in named}
        hashes = {name: _sha256(data) for name, data in files.items()}
        sensors[sensor] = SensorEntry(
            trained[sensor].tuning, models.spec if models else None, hashes, trained_on.get(sensor)
        )
        members |= files
    data = archive({MANIFEST: msgspec.json.encode(Manifest(FORMAT, sensors))} | members)
    unpack(data, "The new bundle")  # check the limits here, before the node refuses the bundle
    return data


def archive(members: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        zipped.comment = bytes(SEAL)
        for name, data in members.items():
            zipped.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    body = buffer.getvalue()[:-SEAL]
    return body + _sha256(body).encode()


def read_bundle(path: Path) -> Bundle:
    """A bundle that is whole, and whose models give here the outputs that they gave the trainer."""
    bundle = unpack(read_bytes(path), str(path))
    try_models(bundle, str(path))
    return bundle


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_BUNDLE + 1)
    except OSError as error:
        raise OddwatchError(f"Cannot read the bundle {path}: {error.strerror}. Check the path.") from error
    _check_size(data, str(path))
    return data


def unpack(data: bytes, name: str = "The bundle") -> Bundle:
    """Check sizes, names and hashes. No model is parsed."""
    _check_size(data, name)
    try:
        return _unpack(data, name)
    except OddwatchError:
        raise
    except Exception as error:  # zipfile and zlib raise many kinds of exception on bad bytes
        raise OddwatchError(
            f"{name} is damaged or is not a bundle ({error}). Copy it again, or make one with `oddwatch-export train`."
        ) from error


def try_models(bundle: Bundle, name: str = "The bundle") -> None:
    for sensor, trained in bundle.trained.items():
        if trained.models:
            try:
                self_test(trained.models)
            except OddwatchError as error:
                raise OddwatchError(f"{name} fails its self-test for {sensor}: {error}") from error


def _check_size(data: bytes, name: str) -> None:
    if len(data) > LARGEST_BUNDLE:
        raise OddwatchError(f"{name} is larger than the limit of {LARGEST_BUNDLE >> 20} MB. Train fewer sensors.")


def _unpack(data: bytes, name: str) -> Bundle:
    # Counted in the raw bytes, because merely listing a million entries takes seconds and hundreds of megabytes.
    if data.count(ENTRY_SIGNATURE) > MOST_FILES:
        raise OddwatchError(f"{name} holds more than {MOST_FILES} files. Train fewer sensors.")
    with zipfile.ZipFile(io.BytesIO(data)) as zipped:
        _check_listing(zipped, name)
        text = _member(zipped, MANIFEST)
        version = msgspec.json.decode(text, type=_Versioned).format
        if version > FORMAT:
            raise OddwatchError(f"{name} has format {version}, and this oddwatch reads up to {FORMAT}. Upgrade it.")
        if _sha256(data[:-SEAL]).encode() != data[-SEAL:]:
            raise ValueError("its checksum does not match")
        manifest = msgspec.json.decode(text, type=Manifest)
        msgspec.msgpack.encode(manifest)  # JSON allows integers beyond 64 bits, which the engine cannot take
        listed = {member: sha256 for entry in manifest.sensors.values() for member, sha256 in entry.files.items()}
        if sorted([MANIFEST, *listed]) != sorted(zipped.namelist()):
            raise ValueError("its files are not those that its manifest lists")
        members = {member: _member(zipped, member) for member in listed}
    hashes = {member: _sha256(data) for member, data in members.items()}
    trained = {sensor: _trained(entry, members, hashes) for sensor, entry in manifest.sensors.items()}
    return Bundle(msgspec.structs.replace(manifest, id=_sha256(text)[:12]), trained)


def _check_listing(zipped: zipfile.ZipFile, name: str) -> None:
    for member in zipped.infolist():
        if member.filename != MANIFEST and not MEMBER.fullmatch(member.filename):
            raise ValueError(f"it holds the path {member.filename[:80]!r}")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # the others expand without bound
            raise ValueError("it is not compressed with deflate")
    if sum(member.file_size for member in zipped.infolist()) > LARGEST_UNPACKED:
        raise OddwatchError(f"{name} expands beyond the limit of {LARGEST_UNPACKED >> 20} MB. Train fewer sensors.")
    if zipped.getinfo(MANIFEST).file_size > LARGEST_MANIFEST:
        raise OddwatchError(f"{name} has a manifest beyond the limit of {LARGEST_MANIFEST >> 20} MB. Train it again.")


def _member(zipped: zipfile.ZipFile, member: str) -> bytes:
    # A plain read() inflates everything before it checks the declared size, which may be false.
    with zipped.open(member) as file:
        return file.read(zipped.getinfo(member).file_size)


def _trained(entry: SensorEntry, members: Mapping[str, bytes], hashes: Mapping[str, str]) -> Trained:
    if wrong := [member for member, expected in entry.files.items() if hashes[member] != expected]:
        raise ValueError(f"{wrong[0]} does not match its hash")
    files = {member.partition("/")[2]: members[member] for member in entry.files}
    return Trained(entry.tuning, ModelFiles(entry.models, files) if entry.models else None)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()

import io
import json
import random
import struct
import tracemalloc
import zipfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddwatch.common.errors import OddwatchError
from oddwatch.config.settings import Config
from oddwatch.engine import Engine, Trained, Tuning
from oddwatch.protocol.control import LARGEST_BUNDLE
from oddwatch.updates import bundle as module
from oddwatch.updates.bundle import MANIFEST, TrainedOn, archive, pack, read_bundle, try_models, unpack
from oddwatch_sim.simulation import simulate
from support.fleet import (
    PUMP,
    STORED,
    expanding,
    members,
    stored_cold_room,
    stored_pump,
    tuned,
    with_files,
    with_models,
)


def test_a_bundle_gives_back_what_was_packed():
    trained = {"../ünï/#": Trained(Tuning(gains={"oesnn": 2})), PUMP: stored_pump()}
    trained_on = {PUMP: TrainedOn(("flow",), 1.0, 2.0, 3)}
    bundle = unpack(pack(trained, trained_on))
    assert (bundle.trained, bundle.trained_on) == (trained, trained_on)


def test_the_id_follows_the_content():
    assert tuned(2) == tuned(2)
    assert len({unpack(content).id for content in (tuned(1), tuned(2), with_models(), with_files(vae4as=b"x"))}) == 4


@pytest.mark.parametrize("format", [1, 2])
def test_a_bundle_of_each_format_still_scores(format):
    engine = Engine("pi", trained=read_bundle(STORED / f"pump-{format}.bundle").trained)
    readings, _ = simulate("pump", 900, ["blockage@1h+5m"], sensor=PUMP)
    assert engine.feed(readings)[0].evidence["vae4as"] > 0
    assert engine.model_errors() == {}


def test_a_bundle_holds_models_for_as_many_sensors_as_a_node_takes():
    models, chance = stored_cold_room().models, random.Random(0)

    def own_weights():
        return {name: chance.randbytes(len(data)) for name, data in models.files.items() if not name.endswith(".onnx")}

    trained = {
        f"pump{n}": Trained(models=replace(models, files=models.files | own_weights()))
        for n in range(Config().max_sensors)
    }
    assert unpack(pack(trained)).trained == trained


def test_any_changed_byte_is_noticed():
    content = tuned()
    for at in range(len(content)):
        with pytest.raises(OddwatchError):
            unpack(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])


@pytest.mark.parametrize("content", [b"", b"time,value\n1,2\n", tuned()[:-1], tuned() + b"\n", archive({"0/a": b""})])
def test_what_is_no_whole_bundle_is_called_so(content):
    with pytest.raises(OddwatchError, match="damaged or is not a bundle"):
        unpack(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(OddwatchError, match=r"Cannot read the bundle .*none\.bundle: No such file"):
        read_bundle(tmp_path / "none.bundle")


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(OddwatchError, match=r"format 3.*Upgrade"):
        unpack(archive({MANIFEST: b'{"format": 3, "sensors": "in some new shape"}'}))


@pytest.mark.parametrize("path", ["../evil", "/etc/evil", "0/../../evil", "0/..", "0\\evil", "0/a/b", "0/a\n"])
def test_an_escaping_path_is_refused(path):
    with pytest.raises(OddwatchError, match="holds the path"):
        unpack(archive(members(tuned()) | {path: b"x"}))


@pytest.mark.parametrize(
    ("change", "cause"), [({"0/vae4as.onnx": b"other"}, "does not match its hash"), ({"0/extra": b""}, "not those")]
)
def test_files_must_be_those_of_the_manifest(change, cause):
    with pytest.raises(OddwatchError, match=cause):
        unpack(archive(members(with_models()) | change))


def understated(content):
    """The archive's listing claims that its last file has 10 bytes."""
    entry = content.rindex(module.ENTRY_SIGNATURE)
    return content[: entry + 24] + struct.pack("<I", 10) + content[entry + 28 :]


def bzipped():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_BZIP2) as zipped:
        zipped.writestr(MANIFEST, b"{}")
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: bytes(LARGEST_BUNDLE + 1), "larger than the limit"),
        (expanding, "expands beyond"),
        (lambda: understated(archive({MANIFEST: bytes(20 << 20)})), "damaged"),
        (lambda: archive({MANIFEST: b" " * (module.LARGEST_MANIFEST + 1)}), "manifest beyond"),
        (lambda: archive({f"0/{n}": b"" for n in range(module.MOST_FILES + 1)}), "more than 10000 files"),
        (bzipped, "deflate"),
    ],
)
def test_input_past_a_limit_is_refused_without_unpacking_it(make, cause):
    content = make()
    tracemalloc.start()
    try:
        with pytest.raises(OddwatchError, match=cause):
            unpack(content)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def places(value, path=()):
    """The paths into a JSON value; of a list, only through its first item."""
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            yield from places(value[key], (*path, key))


ODD = [None, -1, 0, 10**9, 2**70, 1e308, -1e308, 1e-320, "", [], [[]], {}]


def edited(path, odd):
    files = members(with_models())
    place = manifest = json.loads(files[MANIFEST])
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = odd
    return archive(files | {MANIFEST: json.dumps(manifest).encode()})


def check_refused_or_harmless(content):
    try:
        bundle = unpack(content)
        try_models(bundle)
    except OddwatchError:
        return False
    engine = Engine("pi", trained=bundle.trained)
    engine.feed(simulate("pump", 300, sensor=PUMP)[0])
    engine.restore(PUMP, engine.snapshot(PUMP))
    return True


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("step", [17, pytest.param(1, marks=pytest.mark.soak)])
def test_a_manifest_with_an_odd_value_is_refused_or_harmless(step):
    edits = [(path, odd) for path in places(json.loads(members(with_models())[MANIFEST])) for odd in ODD if path]
    assert {check_refused_or_harmless(edited(*edit)) for edit in edits[::step]} == {True, False}


def test_an_integer_that_the_engine_cannot_take_is_refused():
    with pytest.raises(OddwatchError, match="damaged"):
        unpack(edited(("sensors", PUMP, "models", "vae4as", "drift", "replaced_after"), 2**70))


@given(st.integers(0, 400), st.binary(max_size=8), st.integers(0, 8))
def test_a_garbled_archive_is_refused_even_with_a_fresh_seal(at, noise, removed):
    body = tuned()[: -module.SEAL]
    garbled = body[:at] + noise + body[at + removed :]
    try:
        bundle = unpack(garbled + module._sha256(garbled).encode())
    except OddwatchError:
        return
    assert bundle.id == unpack(tuned()).id  # only fields of the archive that mean nothing were hit

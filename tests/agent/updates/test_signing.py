import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nacl.signing import SigningKey

from oddwatch.common.errors import OddwatchError
from oddwatch.protocol.control import Order, Rollback
from oddwatch.updates.signing import PURPOSE, Doorkeeper, Stale, load_key, public_key, sign, trusted_key
from support.processes import run

KEY, OTHER = SigningKey(bytes(32)), SigningKey(bytes(range(32)))


def keeper():
    return Doorkeeper("pi", [public_key(KEY)])


def order(door, node="pi"):
    return Order(node, door.counter, Rollback("abc"))


def test_keygen_prints_only_the_public_key_and_never_overwrites(tmp_path):
    file = tmp_path / "keys" / "site.key"
    made = run("oddwatch-export", "keygen", file, umask=0)
    assert made.stdout == public_key(load_key(file)) + "\n"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    again = run("oddwatch-export", "keygen", file)
    assert (again.returncode, again.stdout, "never overwritten" in again.stderr) == (1, "", True)
    assert run("oddwatch-export", "keygen", file, "--show").stdout == made.stdout


def test_mixing_up_the_two_keys_is_explained_without_showing_the_secret(tmp_path):
    private = f"ODDWATCH-PRIVATE-KEY-{bytes(OTHER).hex()}"
    with pytest.raises(OddwatchError, match="is a private key") as refusal:
        trusted_key(private)
    assert bytes(OTHER).hex() not in str(refusal.value)
    (tmp_path / "key").write_text(public_key(OTHER))
    with pytest.raises(OddwatchError, match="holds no private key"):
        load_key(tmp_path / "key")
    (tmp_path / "key").write_text(f"\ufeff{private}\r\n")
    assert load_key(tmp_path / "key") == OTHER


def test_any_of_the_trusted_keys_will_do():
    door = Doorkeeper("pi", [public_key(OTHER), public_key(KEY).upper() + "\n"])
    for key in (KEY, OTHER):
        assert door.admit(sign(key, order(door))).action == Rollback("abc")


def test_an_order_is_admitted_once_and_not_again_after_a_restart():
    door = keeper()
    payload = sign(KEY, order(door))
    door.admit(payload)
    for later in (door, keeper()):
        with pytest.raises(Stale):
            later.admit(payload)


def test_an_order_cannot_be_signed_in_advance():
    door = keeper()
    held_back = sign(KEY, Order("pi", door.counter + 1, Rollback("abc")))
    door.admit(sign(KEY, order(door)))
    with pytest.raises(Stale):
        door.admit(held_back)


def test_any_changed_byte_is_refused_and_costs_no_counter():
    door = keeper()
    payload = sign(KEY, order(door))
    for at in range(len(payload)):
        with pytest.raises(OddwatchError, match="not signed by a key"):
            door.admit(payload[:at] + bytes([payload[at] ^ 1]) + payload[at + 1 :])
    assert door.admit(payload)


@given(
    st.binary(max_size=200) | st.sampled_from([b"[" * 4000, b'{"x":' + b"[" * 3900, b'{"node":"\xff"}', bytes(5000)])
)
def test_garbage_is_refused_whether_signed_or_not(body):
    for payload in (body, KEY.sign(PURPOSE + body).signature + body):
        with pytest.raises(OddwatchError):
            keeper().admit(payload)

import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st
from nacl.signing import SigningKey

from oddwatch.common.errors import OddwatchError
from oddwatch.protocol.control import Order, Rollback
from oddwatch.updates.signing import PURPOSE, OrderVerifier, StaleOrder, load_key, public_key, sign, trusted_key
from support.processes import run

KEY, OTHER = SigningKey(bytes(32)), SigningKey(bytes(range(32)))


def keeper():
    return OrderVerifier("pi", [public_key(KEY)])


def order(verifier, node="pi"):
    return Order(node, verifier.counter, Rollback("abc"))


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
    verifier = OrderVerifier("pi", [public_key(OTHER), public_key(KEY).upper() + "\n"])
    for key in (KEY, OTHER):
        assert verifier.verify(sign(key, order(verifier))).action == Rollback("abc")


def test_an_order_is_admitted_once_and_not_again_after_a_restart():
    verifier = keeper()
    payload = sign(KEY, order(verifier))
    verifier.verify(payload)
    for later in (verifier, keeper()):
        with pytest.raises(StaleOrder):
            later.verify(payload)


def test_an_order_cannot_be_signed_in_advance():
    verifier = keeper()
    held_back = sign(KEY, Order("pi", verifier.counter + 1, Rollback("abc")))
    verifier.verify(sign(KEY, order(verifier)))
    with pytest.raises(StaleOrder):
        verifier.verify(held_back)


def test_any_changed_byte_is_refused_and_costs_no_counter():
    verifier = keeper()
    payload = sign(KEY, order(verifier))
    for at in range(len(payload)):
        with pytest.raises(OddwatchError, match="not signed by a key"):
            verifier.verify(payload[:at] + bytes([payload[at] ^ 1]) + payload[at + 1 :])
    assert verifier.verify(payload)


@given(
    st.binary(max_size=200) | st.sampled_from([b"[" * 4000, b'{"x":' + b"[" * 3900, b'{"node":"\xff"}', bytes(5000)])
)
def test_garbage_is_refused_whether_signed_or_not(body):
    for payload in (body, KEY.sign(PURPOSE + body).signature + body):
        with pytest.raises(OddwatchError):
            keeper().verify(payload)

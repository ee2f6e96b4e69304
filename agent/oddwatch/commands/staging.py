"""Hands the agent a file. The service cannot see users' folders, so it gets a copy in its own."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path

from oddwatch.common.errors import OddwatchError


def new_ticket() -> str:
    return f"incoming-{secrets.token_hex(4)}"


@contextlib.contextmanager
def staged(state: Path, content: bytes) -> Iterator[str]:
    """The name of the copy in the state folder, for as long as it is needed."""
    path = state / new_ticket()
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            path.write_bytes(content)
            path.chmod(0o644)
            yield path.name
        finally:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise OddwatchError(
            f"Cannot write to {state}: {error.strerror}. Use sudo, or name the agent's folder with --state."
        ) from error

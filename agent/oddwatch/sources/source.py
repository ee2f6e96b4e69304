"""What the working loop knows of a source of readings."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from oddwatch.common.worker import Worker
from oddwatch.decode.decoder import Decoder


class Source:
    """To add one, write its file and list it in `group.py`. Its threads receive; its methods run in the loop."""

    threads: Sequence[Worker] = ()

    @property
    def tried(self) -> bool:
        """Whether it has either failed or is ready to receive."""
        raise NotImplementedError

    @property
    def waiting(self) -> bool:
        """Whether so much has arrived that the loop should not pause."""
        return False

    def sockets(self) -> list[Any]:
        """Those that the loop should wait on, for a source that is read by `pump` itself."""
        return []

    def pump(self, decoder: Decoder, offset: float) -> None:
        """Hand over a bounded share of its bytes or ready fields. Monotonic time plus `offset` is the time of day."""
        raise NotImplementedError

    def problems(self, patience: float) -> list[str]:
        """Why readings are not arriving. One that is open is reported only after `patience` seconds of silence."""
        raise NotImplementedError

    def cannot_hear(self, sensors: Iterable[str], decoder: Decoder) -> list[str]:
        """Those whose silence is now this source's doing, and not their own."""
        return []

    def check(self, heard: set[str | None], drops: Sequence[tuple[str, str]]) -> Iterator[tuple[bool | None, str]]:
        """For `oddwatch check`, given the ports that gave readings: what works, what does not, and None if too soon."""
        raise NotImplementedError

    def close(self) -> None:
        """After its threads were told to stop."""

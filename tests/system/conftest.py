import contextlib

import pytest

from oddwatch_sim.links import SerialLink
from support.notifications import Phone
from support.rigged import RiggedAgent


@pytest.fixture
def port(tmp_path, cleanup):
    """A board's end of a pseudo-terminal, which the agent opens as `port.path`."""
    link = SerialLink(tmp_path / "tty")
    cleanup.callback(link.unplug)
    return link


@pytest.fixture
def start_rigged(tmp_path, new_log, supervised):
    def start(*arguments, **options):
        return supervised(RiggedAgent(new_log("agent"), *arguments, node="pi", state=tmp_path / "state", **options))

    return start


@pytest.fixture
def new_phone(cleanup):
    return lambda: cleanup.enter_context(contextlib.closing(Phone()))

"""Fixtures that start real things and end them with the test. A failed test shows its processes' output."""

import contextlib
import itertools

import pytest
from hypothesis import HealthCheck, settings

from support.broker import Broker
from support.processes import Agent, Process
from support.subscriber import Subscriber

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def new_log(tmp_path):
    numbers = itertools.count()
    return lambda name: tmp_path / f"{name}-{next(numbers)}.log"


@pytest.fixture
def supervised(cleanup):
    def finish(process):
        process.kill()
        if process.popen:
            print(f"--- {' '.join(process.command)}\n{process.log.read_text(errors='replace')[-6000:]}")

    def supervise(process, start=True):
        cleanup.callback(finish, process)
        return process.start() if start else process

    return supervise


@pytest.fixture
def make_broker(tmp_path, supervised):
    """make_broker(config="max_packet_size 65536", persistent=True, start=False)"""
    return lambda config=None, persistent=False, start=True: supervised(Broker(tmp_path, config, persistent), start)


@pytest.fixture
def broker(make_broker):
    return make_broker()


@pytest.fixture
def subscribe(cleanup):
    """subscribe(broker, "oddwatch/#", ..., username=..., password=..., tls={"ca_certs": ...})"""
    return lambda *arguments, **options: cleanup.enter_context(contextlib.closing(Subscriber(*arguments, **options)))


@pytest.fixture
def subscriber(broker, subscribe):
    """Hears `oddwatch/#` on `broker`."""
    return subscribe(broker)


@pytest.fixture
def spawn(new_log, supervised):
    """spawn("oddwatch-sim", "mqtt", ..., env={...})"""
    return lambda *words, **options: supervised(Process(new_log("process"), *words, **options))


@pytest.fixture
def start_agent(tmp_path, new_log, supervised):
    """start_agent("--broker", broker.url, "--topic", "sensors/#", node="pi", state=..., env={...})"""

    def start(*arguments, node="pi", state=None, **options):
        state = state or tmp_path / f"state-{node}"
        return supervised(Agent(new_log("agent"), *arguments, node=node, state=state, **options))

    return start

import pytest

from oddwatch.config.settings import BrokerConfig
from oddwatch_export.executor import Executor
from oddwatch_export.fleet.conversation import Controller
from oddwatch_export.fleet.serve import Server
from oddwatch_export.fleet.view import Fleet
from oddwatch_export.workspace.workspace import Workspace
from support.light_node import KEY, LightNode
from support.waiting import PATIENCE, wait_for


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def server(broker, cleanup, workspace):
    fleet = cleanup.enter_context(Fleet(BrokerConfig(url=broker.url)))
    return Server(Controller(fleet, KEY, PATIENCE), workspace, Executor(processes=0), 3600, least_history=0, watch=0)


@pytest.fixture
def start_node(broker, cleanup, tmp_path, server):
    def start(name, *histories):
        node = cleanup.enter_context(LightNode(broker.url, name, KEY, tmp_path / name, histories))
        wait_for(lambda: (view := server.controller.fleet.node(name)).online and view.updates)
        return node

    return start

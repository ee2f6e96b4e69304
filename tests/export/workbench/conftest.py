import pytest

from support.programs import needs, needs_module


@pytest.fixture(scope="module")
def browser():
    needs_module("nicegui")
    needs_module("playwright")
    from support.browser import chromium

    with chromium(needs("chromium")) as browser:
        yield browser


@pytest.fixture
def workspace(tmp_path):
    return tmp_path / "workspace"


@pytest.fixture
def open_workbench(browser, spawn, workspace):
    """Whatever a test does, no script fails, nothing is fetched from elsewhere and no traceback is printed."""
    from support.browser import Visit, address_of

    opened = []

    def start(*arguments):
        process = spawn("oddwatch-export", "ui", "--no-browser", "--workspace", workspace, *arguments)
        opened.append((process, Visit(browser, address_of(process))))
        return opened[-1]

    yield start
    for process, visit in opened:
        visit.page.close()
        home = visit.fetched[0].partition("?")[0]
        assert visit.errors == []
        assert [address for address in visit.fetched if not address.startswith((home, "data:", "blob:"))] == []
        assert "Traceback" not in process.output

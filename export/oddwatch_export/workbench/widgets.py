"""What the pages are built from. Text from sensors and files goes only into labels, which show it as text."""

import contextlib
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator
from datetime import datetime
from typing import TypeVar
from urllib.parse import urlencode

from nicegui import ui

from oddwatch.common.errors import OddwatchError
from oddwatch.common.text import printable
from oddwatch_export.workbench.jobs import Job
from oddwatch_export.workbench.workbench import Workbench
from oddwatch_export.workspace.workspace import FILES

T = TypeVar("T")

REFRESH = 0.5  # seconds


def box(classes: str = "") -> ui.element:
    return ui.element().classes(classes)


def text(words: object, classes: str = "") -> ui.label:
    return ui.label(printable(str(words))).classes(classes)


def chip(words: str, tone: str = "") -> ui.label:
    return text(words, f"chip {tone}")


def notice(words: object, tone: str = "") -> None:
    if not words:
        return
    with box(f"notice {tone}").props("role=status"):
        ui.icon({"bad": "error_outline", "warn": "warning_amber", "good": "check_circle"}.get(tone, "o_info"))
        text(words)


def button(label: str, action: Callable[[], object], icon: str | None = None, *, main: bool = False) -> ui.button:
    made = ui.button(label, icon=icon, color="primary" if main else None).classes("" if main else "plain")
    return made.on_click(_on_page(action))


def icon_button(label: str, icon: str, action: Callable[[], object]) -> ui.button:
    made = ui.button(icon=icon, color=None).props("flat dense").classes("bare").on_click(_on_page(action))
    made.props["aria-label"] = made.props["title"] = label
    return made


def _on_page(action: Callable[[], object]) -> Callable[[], Awaitable[None]]:
    """Run the action in the page's context. NiceGUI's default, the button's parent, may be redrawn before it ends."""
    page = ui.context.client.content

    async def handle() -> None:
        with page:
            try:
                if inspect.isawaitable(result := action()):
                    await result
            except OddwatchError as error:
                _tell(error)

    return handle


def when(seconds: float, pattern: str = "%d %b %Y, %H:%M") -> str:
    return datetime.fromtimestamp(seconds).astimezone().strftime(pattern).removeprefix("0")


def node_name(node: str) -> str:
    return "Files" if node == FILES else node


def sensor_address(node: str, sensor: str, tab: str = "") -> str:
    return "/sensor?" + urlencode({"node": node, "name": sensor} | ({"tab": tab} if tab else {}))


def scroll_to(element: ui.element) -> None:
    ui.run_javascript(f"getHtmlElement({element.id})?.scrollIntoView({{block: 'nearest'}})")


def live(read: Callable[[], T], draw: Callable[[T], object], classes: str = "contents") -> Callable[[], None]:
    """Redraw only when `read` changes, or a button could vanish during a click. Returns the function that checks."""
    holder, shown = box(classes), list[T]()

    def check() -> None:
        if [state := read()] != shown:
            shown[:] = [state]
            with holder.clear():
                draw(state)

    check()
    ui.timer(REFRESH, check)
    return check


def job_bar(find: Callable[[], Job | None]) -> None:
    """Progress with a way to cancel, and afterwards what went wrong, if anything."""

    def draw(state: tuple[Job | None, bool]) -> None:
        job, running = state
        if job and running:
            with box("job"):
                with box("grow"):
                    text("", "muted clip").bind_text_from(job, "stage", printable)
                    ui.linear_progress(show_value=False, size="6px").props(
                        "rounded animation-speed=200"
                    ).bind_value_from(job, "share")
                button("Cancel", job.cancel.set)
        elif job and job.error:
            notice(job.error, "" if job.cancelled else "bad")

    live(lambda: (job := find(), bool(job and job.running)), draw)


async def confirmed(question: str, words: str, answer: str, notices: Iterable[tuple[str, str]] = ()) -> bool:
    with ui.context.client.content, ui.dialog() as dialog, box("card dialog stack"):
        text(question, "h2")
        for each in notices:
            notice(*each)
        text(words, "muted")
        with box("line end"):
            button("Cancel", lambda: dialog.submit(False))
            button(answer, lambda: dialog.submit(True), main=True)
    result = await dialog
    dialog.delete()
    return bool(result)


@contextlib.contextmanager
def frame(workbench: Workbench, here: str, title: str, classes: str = "page") -> Iterator[None]:
    ui.page_title(f"{printable(title)} - oddwatch")
    ui.colors(primary="#2f6fde")
    ui.on_exception(_tell)
    with ui.element("header").classes("top"):
        with ui.link(target="/").classes("brand"):
            ui.icon("o_monitor_heart")
            text("oddwatch")
        for name, address in (("Fleet", "/"), ("Deploy", "/deploy")):
            ui.link(name, address).classes("nav here" if name == here else "nav")
        box("grow")
        if fleet := workbench.fleet:
            live(lambda: workbench.connected, lambda up: text(fleet.link.broker, f"dot {'good' if up else 'bad'}"))
        else:
            text("No broker", "dot")
    live(lambda: fleet.problem if fleet else None, _broker_problem)
    with box(classes):
        yield


def _broker_problem(problem: str | None) -> None:
    if problem:
        with box("banner"):
            notice(f"{problem} Marks are still saved, and the workbench keeps trying.", "bad")


def _tell(error: Exception) -> None:
    words = str(error) if isinstance(error, OddwatchError) else "That did not work. The terminal has details."
    ui.notify(printable(words), type="negative", multi_line=True, close_button="Close", timeout=0)

"""Takes files from the browser, and asks how to read one that is ambiguous."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from nicegui import run, ui
from nicegui.elements.upload_files import FileUpload

from oddwatch.common.errors import OddwatchError
from oddwatch.config.table_options import DATE_ORDERS, TableOptions
from oddwatch_export.workbench.widgets import box, button, notice, scroll_to, sensor_address, text
from oddwatch_export.workbench.workbench import Workbench
from oddwatch_export.workspace.workspace import FILES

LARGEST_FILE = 2**30
CHOICES = {"dates": list(DATE_ORDERS), "decimal": ["point", "comma"]}
TYPED = ("separator", "encoding", "timezone", "time_column")


class DropZone:
    def __init__(self, workbench: Workbench) -> None:
        self._workbench = workbench
        self._upload = ui.upload(multiple=True, auto_upload=True, max_file_size=LARGEST_FILE).classes("drop")
        self._upload.on_multi_upload(lambda event: self._take(event.files)).on_rejected(self._too_large)
        with self._upload.add_slot("header"):
            ui.element("q-uploader-add-trigger")
            ui.icon("o_upload_file").classes("big")
            text("Drop CSV files here, or click to choose", "h3")
            text("A column of times, and a column for each channel. They stay on this computer.", "muted")
        self._results = box("stack optional")
        # A file that misses the zone would otherwise be opened by the browser in place of the page.
        ui.run_javascript(f"""
            document.ondragover = (event) => event.preventDefault();
            document.ondrop = (event) => {{
                event.preventDefault();
                runMethod({self._upload.id}, "addFiles", [event.dataTransfer.files]);
            }};""")

    def _too_large(self) -> None:
        with self._results.clear():
            notice(f"A file may have up to {LARGEST_FILE >> 30} GB. Split it, and drop the parts.", "bad")

    async def _take(self, files: list[FileUpload]) -> None:
        self._upload.reset()
        self._results.clear()
        for file in files:
            with self._results:
                await self._read(file, {}, box("stack"), alone=len(files) == 1)

    async def _read(self, file: FileUpload, given: dict[str, str | None], result: ui.element, alone: bool) -> None:
        with result.clear(), box("line"):
            ui.spinner()
            text(f"Reading {file.name}…", "muted")
        with result:
            try:
                sensors, notes = await self._import(file, given)
            except OddwatchError as error:
                result.clear()
                notice(error, "bad")
                _ask(str(error), given, lambda answers: self._read(file, answers, result, alone))
            else:
                result.clear()
                notice(f"{file.name} is in the workspace.", "good")
                for note in notes:
                    notice(note)
                if alone and len(sensors) == 1 and not notes:
                    ui.navigate.to(sensor_address(FILES, sensors[0]))
            scroll_to(result)

    async def _import(self, file: FileUpload, given: dict[str, str | None]) -> tuple[list[str], list[str]]:
        """Imports a temporary copy, and keeps that copy's folder out of the messages."""
        options = TableOptions(**{name: value or None for name, value in given.items()})
        with tempfile.TemporaryDirectory() as folder:
            path, prefix = Path(folder, Path(file.name).name or "file"), folder + os.sep
            try:
                await file.save(path)
                sensors, notes = await run.io_bound(self._workbench.import_files, [path], options)
            except OSError as error:
                raise OddwatchError(
                    f"Cannot copy {file.name}: {error.strerror}. Name it on the command line."
                ) from error
            except OddwatchError as error:
                raise OddwatchError(str(error).replace(prefix, "")) from error
        return sensors, [note.replace(prefix, "") for note in notes]


def _ask(problem: str, given: dict[str, str | None], retry: Callable[[dict[str, str | None]], object]) -> None:
    """Offer the options that the reader's message names."""
    if names := [name for name in (*CHOICES, *TYPED) if name in given or _option(name) in problem]:
        answers = dict.fromkeys(names) | given
        with box("line options"):
            for name in names:
                field = ui.select(CHOICES[name], label=_option(name)) if name in CHOICES else ui.input(_option(name))
                field.props("dense outlined").bind_value(answers, name)
            button("Read again", lambda: retry(answers), main=True)


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")

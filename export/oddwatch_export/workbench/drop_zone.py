"""Takes files from the browser, and asks how to read one that is ambiguous."""

import os
import tempfile
from pathlib import Path

from nicegui import run, ui
from nicegui.elements.upload_files import FileUpload

from oddwatch.errors import OddwatchError
from oddwatch.table_options import DATE_ORDERS, TableOptions
from oddwatch_export.workbench.bench import Bench
from oddwatch_export.workbench.widgets import box, button, notice, scroll_to, sensor_address, text
from oddwatch_export.workspace.workspace import FILES

LARGEST_FILE = 2**30
CHOICES = {"dates": list(DATE_ORDERS), "decimal": ["point", "comma"]}
TYPED = ("separator", "encoding", "timezone", "time_column")


class DropZone:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._upload = ui.upload(multiple=True, auto_upload=True, max_file_size=LARGEST_FILE).classes("drop")
        self._upload.on_multi_upload(lambda event: self._take(event.files, {})).on_rejected(self._too_large)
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

    async def _take(self, files: list[FileUpload], given: dict[str, str | None]) -> None:
        self._upload.reset()
        with self._results.clear(), box("line") as waiting:
            ui.spinner()
            text("Reading…", "muted")
        for file in files:
            with self._results:
                await self._read(file, given, alone=len(files) == 1)
        waiting.set_visibility(False)
        with self._results:
            scroll_to(self._results)

    async def _read(self, file: FileUpload, given: dict[str, str | None], alone: bool) -> None:
        options = TableOptions(**{name: value or None for name, value in given.items()})
        with tempfile.TemporaryDirectory() as folder:
            path, prefix = Path(folder, Path(file.name).name or "file"), folder + os.sep
            try:
                await file.save(path)
                sensors, notes = await run.io_bound(self._bench.import_files, [path], options)
            except OSError as error:
                notice(f"Cannot take {file.name}: {error.strerror}. Name it on the command line instead.", "bad")
            except OddwatchError as error:
                notice(str(error).replace(prefix, ""), "bad")
                self._ask(file, given, str(error))
            else:
                notice(f"{file.name} is in the workspace.", "good")
                for note in notes:
                    notice(note.replace(prefix, ""))
                if alone and len(sensors) == 1 and not notes:
                    ui.navigate.to(sensor_address(FILES, sensors[0]))

    def _ask(self, file: FileUpload, given: dict[str, str | None], problem: str) -> None:
        """Offer the options that the reader's message names."""
        names = [name for name in (*CHOICES, *TYPED) if name in given or _option(name) in problem]
        if not names:
            return
        answers = dict.fromkeys(names) | given
        with box("line options"):
            for name in names:
                field = ui.select(CHOICES[name], label=_option(name)) if name in CHOICES else ui.input(_option(name))
                field.props("dense outlined").bind_value(answers, name)
            button("Read again", lambda: self._take([file], answers), main=True)


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")

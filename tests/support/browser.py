"""Headless Chromium on a running workbench."""

import contextlib
import re

from playwright.sync_api import expect, sync_playwright

from support.waiting import PATIENCE, wait_for

LAPTOP = {"width": 1366, "height": 768}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]

expect.set_options(timeout=PATIENCE * 1000)


@contextlib.contextmanager
def chromium(path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-sync", "--no-first-run"])
        with contextlib.closing(browser):
            yield browser


def address_of(process):
    return process.wait_until(lambda: re.search(r"http://\S+(?=\n)", process.output), "its address")[0]


class Visit:
    """A page, with every address that it asked for and every error in its scripts."""

    def __init__(self, browser, address, **options):
        self.page = browser.new_page(viewport=LAPTOP, **options)
        self.page.set_default_timeout(PATIENCE * 1000)
        self.errors, self.fetched = [], []
        self.page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        self.page.on("request", lambda request: self.fetched.append(request.url))
        self.page.goto(address)

    def click(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).first.click()

    def sees(self, text):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()

    def choose(self, path):
        self.page.wait_for_function("document.ondrop !== null")
        self.page.locator("input[type=file]").set_input_files(path)

    def drop(self, *paths, on="body"):
        self.page.wait_for_function("document.ondrop !== null")
        script = """(files) => {
            const transfer = new DataTransfer();
            files.forEach(([name, bytes]) => transfer.items.add(new File([new Uint8Array(bytes)], name)));
            return transfer;
        }"""
        transfer = self.page.evaluate_handle(script, [[path.name, list(path.read_bytes())] for path in paths])
        self.page.dispatch_event(on, "drop", {"dataTransfer": transfer})

    def drawn(self):
        """The stretch of time that the plot shows, once the evidence is there too."""
        plot = self.page.locator(".plot[data-drawn][data-waiting=false]")
        return tuple(map(float, plot.get_attribute("data-drawn").split()))

    def redrawn(self, action):
        before = self.drawn()
        action()
        return wait_for(lambda: (now := self.drawn()) != before and now, "another view")

    def point(self, share):
        area = self.page.locator(".over-all").bounding_box()
        return area["x"] + share * area["width"], area["y"] + area["height"] / 3

    def drag(self, start, end):
        """Between two shares of the plot's width."""
        self.page.mouse.move(*self.point(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.point(end), steps=2)
        self.page.mouse.up()

"""Drives the diagnosis page in Chromium at a phone's size, for the benchmark and the tests."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any

from playwright.sync_api import Browser, Page, ViewportSize, sync_playwright

from plantkeras.predictions import Prediction

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
TIMEOUT_MILLISECONDS = 120_000
PHONE_VIEWPORT: ViewportSize = {"width": 360, "height": 740}
_CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def launch_browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_CHROMIUM_ARGUMENTS)


@contextmanager
def create_page(browser: Browser, **options: Any) -> Iterator[Page]:
    """Yield a page of 360 × 740 pixels with empty storage. `options` are those of Playwright's `new_context`."""
    with browser.new_context(viewport=PHONE_VIEWPORT, is_mobile=True, **options) as context:
        context.set_default_timeout(TIMEOUT_MILLISECONDS)
        yield context.new_page()


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def host_directory(directory: Path) -> Iterator[str]:
    """Serve the files of `directory` on loopback, and yield the URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=str(directory))) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def wait_until_idle(page: Page) -> None:
    """Wait until the page accepts an image."""
    page.wait_for_function("() => document.querySelector('#file-input:enabled') !== null")


def wait_for_text(page: Page, selector: str, text: str) -> None:
    """Wait until the element at `selector` contains `text`."""
    script = "([selector, text]) => document.querySelector(selector)?.textContent.includes(text)"
    page.wait_for_function(script, arg=[selector, text])


def wait_until_cached(page: Page) -> None:
    wait_for_text(page, "#offline-status", "Ready to work offline.")


def diagnose_image(page: Page, image: Path) -> None:
    """Choose `image`, and wait for its result."""
    wait_until_idle(page)
    page.set_input_files("#file-input", image)
    wait_until_idle(page)


def read_history(page: Page) -> list[Prediction]:
    """Return the predictions that the page has stored, oldest first."""
    # As text, because geckodriver changes the last digit of a number.
    script = "import('./history-store.js').then((store) => store.listDiagnoses()).then(JSON.stringify)"
    return [Prediction(**diagnosis["prediction"]) for diagnosis in json.loads(page.evaluate(script))]

"""Tabs of the review page in Chromium and Firefox, and a server whose requests can be made to fail."""

import re
import socket
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import uvicorn
from fastapi import Request, Response
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By


class FaultyServer:
    """An ASGI application that passes requests to `app`, unless `faults` has an entry for their tab.

    A tab's name is the query string of its URL. With "down" its requests fail, and with "lost" they are processed but
    get an error response.
    """

    def __init__(self):
        self.app, self.url, self.faults = None, None, {}
        self.has_lost_response = threading.Event()
        self._request_count, self._condition = 0, threading.Condition()

    def restart(self, create_app):
        """Replace `app` by `create_app()` between requests, since two processes never serve one table together."""
        with self._condition:
            self._condition.wait_for(lambda: not self._request_count)
            self.app = create_app()

    async def __call__(self, scope, receive, send):
        with self._condition:
            self._request_count += 1
        try:
            await self._handle_request(scope, receive, send)
        finally:
            with self._condition:
                self._request_count -= 1
                self._condition.notify()

    async def _handle_request(self, scope, receive, send):
        request = Request(scope)
        is_page, is_sync = request.url.path == "/", request.url.path.endswith("/edits")
        fault = self.faults.get(request.url.query if is_page else urlsplit(request.headers.get("referer", "")).query)
        if fault == "lost" and is_sync:
            await self.app(scope, receive, self._discard_message)
        is_failure = (fault and is_sync) or (fault == "down" and is_page)
        await (Response("Unavailable", 503, media_type="text/html") if is_failure else self.app)(scope, receive, send)

    async def _discard_message(self, message):
        if b'"status": "saved"' in message.get("body", b""):
            self.has_lost_response.set()


@contextmanager
def run_faulty_server():
    application = FaultyServer()
    server = uvicorn.Server(uvicorn.Config(application, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        application.url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield application
        finally:
            server.should_exit = True
            thread.join()


class Tab:
    """The operations that are the same in both browsers. `page` has the subset of Playwright's API that both offer."""

    def open_url(self, url):
        self.url = url
        self.page.goto(url)
        self.wait_until_loaded()

    def wait_until_loaded(self):
        self.page.wait_for_function("() => document.activeElement?.id === 'grid'")

    def wait_for_text(self, selector, text):
        """Wait until the element `selector` has exactly `text`. The page polls at once when it gains the focus."""
        script = """([selector, text]) => {
          dispatchEvent(new Event("focus"));
          return document.querySelector(selector)?.textContent === text;
        }"""
        self.page.wait_for_function(script, arg=[selector, text])

    def wait_for_status(self, status):
        self.wait_for_text("#save-status", status)

    def list_texts(self, selector):
        """Return the text of each visible element that matches `selector`."""
        script = "(s) => [...document.querySelectorAll(s)].filter((e) => e.checkVisibility()).map((e) => e.textContent)"
        return self.page.evaluate(script, selector)

    def press_keys(self, keys):
        for key in keys.split():
            self.press_key(key)


class ChromiumTab(Tab):
    def __init__(self, page):
        self.page = page

    def press_key(self, key):
        self.page.keyboard.press(key)

    def type_text(self, text):
        self.page.keyboard.type(text)

    def double_click(self, selector):
        self.page.dblclick(selector)

    def close(self):
        self.page.close()


class FirefoxTab(Tab):
    def __init__(self, page):
        self._page = page
        page.driver.switch_to.window(page.driver.window_handles[0])
        page.driver.switch_to.new_window("window")  # Unlike a background tab, a window stays visible.
        self._handle = page.driver.current_window_handle

    @property
    def page(self):
        self._page.driver.switch_to.window(self._handle)
        return self._page

    def press_key(self, key):
        """Press `key`, which is named as in Playwright: `x`, `ArrowLeft` or `Shift+3`."""
        names = [re.sub(r"(?<=.)(?=[A-Z])", "_", name) for name in key.split("+")]
        codes = [name if len(name) == 1 else getattr(Keys, name.upper().replace("ENTER", "RETURN")) for name in names]
        actions = ActionChains(self.page.driver)
        for code in codes:
            actions.key_down(code)
        for code in reversed(codes):
            actions.key_up(code)
        actions.perform()

    def type_text(self, text):
        ActionChains(self.page.driver).send_keys(text).perform()

    def double_click(self, selector):
        driver = self.page.driver
        ActionChains(driver, duration=0).double_click(driver.find_element(By.CSS_SELECTOR, selector)).perform()

    def close(self):
        self.page.driver.close()

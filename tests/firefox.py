"""Stock Firefox through Selenium, behind the subset of Playwright's `Page` that cross-browser tests use.

Playwright itself sends a WebDriver BiDi command that Firefox 153 to 157 lack: `emulation.setMediaFeaturesOverride`.
"""

import base64
import shutil
from contextlib import contextmanager
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.print_page_options import PrintOptions
from selenium.webdriver.support.wait import WebDriverWait

from benchmarks.phone_browser import PHONE_VIEWPORT, TIMEOUT_MILLISECONDS

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
GECKODRIVER = shutil.which("geckodriver")
PREFERENCES = {
    "network.dns.disabled": True,  # With no proxy either, no host name can be reached.
    "network.proxy.type": 0,
    "intl.accept_languages": "en-US",
    "dom.ipc.processPrelaunch.enabled": False,
}


class FirefoxPage:
    """The current tab. `driver` is Selenium's `WebDriver`, for keys, tabs and anything else."""

    def __init__(self, driver):
        self.driver = driver

    def goto(self, url):
        self.driver.get(url)

    def reload(self):
        # `WebDriver.refresh` would bypass the caches and the service worker.
        self.driver.browsing_context.reload(context=self.driver.current_window_handle, wait="complete")

    def set_viewport_size(self, viewport_size):
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=viewport_size)

    def evaluate(self, expression, arg=None):
        """Return the awaited value of `expression`, which is called with `arg` if it is a function."""
        script = f"const value = ({expression}); return typeof value === 'function' ? value(arguments[0]) : value;"
        return self.driver.execute_script(script, arg)

    def wait_for_function(self, expression, *, arg=None):
        WebDriverWait(self.driver, TIMEOUT_MILLISECONDS / 1000, 0.05).until(lambda _: self.evaluate(expression, arg))

    def click(self, selector):
        self.wait_for_function("(selector) => document.querySelector(selector)?.checkVisibility()", arg=selector)
        self._find_element(selector).click()

    def inner_text(self, selector):
        return self._find_element(selector).get_property("innerText")

    def set_input_files(self, selector, path):
        self._find_element(selector).send_keys(str(path))

    def screenshot(self, *, path):
        self.driver.save_full_page_screenshot(str(path))

    def pdf(self, *, path):
        """Print the page to A4."""
        options = PrintOptions()
        options.set_page_size(PrintOptions.A4)
        Path(path).write_bytes(base64.b64decode(self.driver.print_page(options)))

    def _find_element(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)


@contextmanager
def create_firefox_page():
    """Yield a `FirefoxPage` at a phone's size, in a new process with an empty profile."""
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = FIREFOX, True
    options.add_argument("--headless")
    for name, value in PREFERENCES.items():
        options.set_preference(name, value)
    # Without the driver's path, Selenium Manager would download one and send usage statistics.
    with webdriver.Firefox(options, webdriver.FirefoxService(GECKODRIVER)) as driver:
        driver.set_script_timeout(TIMEOUT_MILLISECONDS / 1000)
        driver.implicitly_wait(TIMEOUT_MILLISECONDS / 1000)
        page = FirefoxPage(driver)
        page.set_viewport_size(PHONE_VIEWPORT)
        yield page

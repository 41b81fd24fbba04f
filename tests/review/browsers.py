"""Stock Chromium and Firefox, with real keys, mouse and fingers. Neither can reach anything but this machine."""

import shutil
import time

import pytest
from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.keys import Keys

QUIET_CHROMIUM = (
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def start(name):
    if name == "chromium":
        options, kind, programs = webdriver.ChromeOptions(), webdriver.Chrome, ("chromium", "chromedriver")
        service = webdriver.ChromeService
        for argument in ("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", *QUIET_CHROMIUM):
            options.add_argument(argument)
    else:
        options, kind, programs = webdriver.FirefoxOptions(), webdriver.Firefox, ("firefox-esr", "geckodriver")
        service = webdriver.FirefoxService
        options.add_argument("-headless")
        options.preferences.update(QUIET_FIREFOX)
    browser, driver = map(shutil.which, programs)
    if not (browser and driver):
        pytest.skip(f"{' and '.join(programs)} are not both on PATH")
    options.binary_location, options.enable_bidi, options.accept_insecure_certs = browser, True, True
    return kind(options=options, service=service(driver))


class Page:
    """A window on a rater's link."""

    def __init__(self, driver, link, width=1180, height=640):
        self._driver = driver
        driver.switch_to.new_window("window")
        self._window = driver.current_window_handle
        driver.browsing_context.set_viewport(context=self._window, viewport={"width": width, "height": height})
        driver.get(link)
        self.until("$('#title').textContent")

    @property
    def driver(self):
        if self._driver.current_window_handle != self._window:
            self._driver.switch_to.window(self._window)
        return self._driver

    def js(self, expression):
        return self.driver.execute_script(f"const $ = (each) => document.querySelector(each); return {expression}")

    def until(self, expression):
        deadline = time.monotonic() + 60
        while not self.js(expression):
            assert time.monotonic() < deadline, (expression, self.js("$('#problem').textContent"))
            time.sleep(0.03)

    def expect(self, selector, text):
        self.until(f"$({selector!r})?.innerText.includes({text!r})")

    def settle(self):
        self.until("document.body.ariaBusy === 'false'")

    def press(self, presses, wait=True):
        """Keys such as `a Shift+RIGHT`, each once the page is ready for it."""
        for press in presses.split():
            *held, key = (getattr(Keys, name.upper()) if len(name) > 1 else name for name in press.split("+"))
            actions = ActionBuilder(self.driver)
            for each in (*held, key):
                actions.key_action.key_down(each)
            for each in (key, *held):
                actions.key_action.key_up(each)
            actions.perform()
            if wait:
                self.settle()

    def spot(self, selector, text):
        """The middle of the first visible element that has this text."""
        having = f"(each) => each.checkVisibility() && each.textContent.includes({text!r})"
        box = self.js(f"[...document.querySelectorAll({selector!r})].find({having}).getBoundingClientRect().toJSON()")
        return round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)

    def stroke(self, *spots, by="mouse"):
        """Presses on the first spot, and lets go on the last."""
        actions = ActionBuilder(self.driver, mouse=PointerInput(by, by), duration=0)
        actions.pointer_action.move_to_location(*spots[0]).pointer_down()
        for spot in spots[1:]:
            actions.pointer_action.move_to_location(*spot)
        actions.pointer_action.pointer_up()
        actions.perform()
        self.settle()

    def click(self, selector, text, by="mouse"):
        self.stroke(self.spot(selector, text), by=by)

    def drag(self, first, last, by="mouse"):
        (x, y), end = self.spot("#note span", first), self.spot("#note span", last)
        self.stroke((x, y), (x + 8, y), end, by=by)

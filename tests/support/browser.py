"""Headless Chromium, for the tests of the report."""

import json
import os
import shutil
from contextlib import contextmanager

from selenium import webdriver

from ernie_pt import ReportOptions, report

QUIET = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
)


def start_browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert chromium and driver, "install Chromium and its driver: apt-get install chromium chromium-driver"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = [*QUIET.split(), "disable-sync", "host-resolver-rules=MAP * ~NOTFOUND", "window-size=1300,1000"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@contextmanager
def showing(browser, page):
    """Give a function that opens the report of runs. It must ask for nothing but itself, and log nothing."""
    browser.get_log("performance")
    yield lambda *runs: browser.get(report(ReportOptions(runs=runs, out=page)).as_uri())
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {
        each["params"]["request"]["url"] for each in events if each["method"] == "Network.requestWillBeSent"
    }
    assert {url for url in asked if not url.startswith("data:")} == {page.as_uri()}


@contextmanager
def on_a_phone(browser):
    screen = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": True})
    try:
        yield
    finally:
        browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": False})
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@contextmanager
def without_scripts(browser):
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        yield
    finally:
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})


def tap(browser, element):
    box = browser.execute_script(
        "arguments[0].scrollIntoView({block: 'center'}); return arguments[0].getBoundingClientRect()", element
    )
    place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    for kind, points in (("touchStart", [place]), ("touchEnd", [])):
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def find(browser, selector):
    return browser.find_elements("css selector", selector)


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)", selector
    )


def choose(browser, axis):
    find(browser, f"[value={axis}] + span")[0].click()


def seen(browser, selector):
    """Give the text of the matches that are displayed, each on one line."""
    return [" ".join(each.text.split()) for each in find(browser, selector) if each.is_displayed()]


def table_of_runs(browser):
    """Give each run's cells by the headings of their columns, without those that it lacks."""
    _, *headings = [text.strip() for text in texts(browser, "#runs thead th")]
    rows = {}
    for row in find(browser, "#runs tbody tr"):
        cells = zip(headings, (" ".join(cell.text.split()) for cell in find(row, "td")), strict=True)
        rows[seen(row, "bdi")[0]] = {heading: text for heading, text in cells if text not in ("–", "")}
    return rows

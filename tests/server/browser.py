"""Headless Chromium and Firefox."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    path = _installed("Chromium", "chromium", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


@contextmanager
def firefox():
    """A window of the system's own Firefox, which is driven by WebDriver BiDi and cannot emulate media features."""
    path = _installed("Firefox", "firefox-esr", "firefox")
    with sync_playwright() as playwright:
        browser = playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        yield browser.new_context(color_scheme="null", reduced_motion="null", forced_colors="null", contrast="null")
        browser.close()


def _installed(name, *programs):
    if not (path := next(filter(None, map(shutil.which, programs)), None)):
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)(f"install {name} to test the viewer")
    return path

"""Headless Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    path = installed("Chromium", "chromium", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield browser
        browser.close()


def installed(name, *programs):
    if not (path := next(filter(None, map(shutil.which, programs)), None)):
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)(f"install {name} to test the viewer")
    return path

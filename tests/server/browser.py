"""Headless Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)

# Chromium draws its own toolbar as web pages, which costs more than most tests do.
TOOLBAR = "InitialWebUI,PreloadTopChromeWebUI,WebUIOmniboxAimPopup,WebUIOmniboxPopup,WebUIReloadButton"
# Our list takes the place of Playwright's, which has these.
USUAL = "AimEnabled,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,HttpsUpgrades,LensOverlay"
USUAL += ",MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch"
FLAGS = ["--disable-gpu", "--disable-quic", f"--disable-features={TOOLBAR},{USUAL},SpareRendererForSitePerProcess"]


@contextmanager
def chromium():
    path = installed("Chromium", "chromium", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


def installed(name, *programs):
    if not (path := next(filter(None, map(shutil.which, programs)), None)):
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)(f"install {name} to test the viewer")
    return path

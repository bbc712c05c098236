"""Chromium for the tests that need a browser."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import Error, sync_playwright


@contextmanager
def chromium():
    """The system's Chromium or Playwright's own. With neither the test is skipped, except in CI."""
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        except Error:
            if os.environ.get("CI"):
                raise
            pytest.skip("needs Chromium: run `playwright install chromium`")
        with browser:
            yield browser

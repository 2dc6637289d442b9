"""Uses the web pages as a person would, for tests/e2e/operator/web.rs.

usage: run.py PART URL TRTFARM

PART is one of the modules beside this one. With TRTFARM_SCREENSHOTS set to a folder, it leaves a
picture of each page there.
"""

import importlib
import shutil
import sys

from playwright.sync_api import expect, sync_playwright
from reader import URL

expect.set_options(timeout=60_000)

with sync_playwright() as playwright:
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
    context = browser.new_context(
        timezone_id="Asia/Tokyo", locale="en-GB", ignore_https_errors=True
    )
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    page, faults = context.new_page(), []
    page.set_default_timeout(90_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda it: "Content Security" in it.text and faults.append(it.text))
    page.on("request", lambda it: it.url.startswith((URL, "data:")) or faults.append(it.url))
    importlib.import_module(sys.argv[1]).check(page)
    assert not faults, faults

"""Uses the web pages as a person would, for tests/e2e/operator/web.rs.

usage: browser.py empty|live URL TRTFARM

With TRTFARM_SCREENSHOTS set to a folder, it leaves a picture of each page there.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

PART, URL, TRTFARM = sys.argv[1:]
HOSTILE = "<img src=x onerror=alert(1)>"
PROJECT = """
[targets]
desktop = "rtx-sm86"
edge = "jetson-nano"
lab = { select = "a16-1q", optional = true }

[models.classifier]
path = "mobilenet_v3.onnx"
max_batch = 2
targets = ["desktop", "edge"]
on.desktop.budget.memory = "96MiB"

[models.edges]
path = "conv.onnx"
dims = { batch = "1..4" }
"""
expect.set_options(timeout=60_000)


def trtfarm(line, code=0):
    done = subprocess.run([TRTFARM, *line.split(), "--json"], stdout=subprocess.PIPE)
    assert done.returncode == code, done.stdout
    return json.loads(done.stdout)


def submit(line):
    return trtfarm(f"build {line} --no-wait")["builds"][0]["job"]


def look(page, name):
    """Shows the page in both schemes and on a phone, where nothing may stick out."""
    backgrounds = set()
    for view, scheme, width in [
        ("phone", "light", 375),
        ("dark", "dark", 1280),
        ("light", "light", 1280),
    ]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") <= width, (name, view)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        if "TRTFARM_SCREENSHOTS" in os.environ:
            folder = Path(os.environ["TRTFARM_SCREENSHOTS"])
            page.screenshot(path=folder / f"{name}-{view}.png", full_page=True, caret="initial")
    assert len(backgrounds) == 2


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def tab_to(page, name):
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == name:
            return
    raise AssertionError(f"the keyboard does not reach {name}")


def empty(page):
    page.goto(URL + "jobs")
    look(page, "sign-in")
    sign_in(page, "trtf_wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    sign_in(page, os.environ["TRTFARM_TOKEN"])
    expect(page.get_by_role("heading", name="No jobs")).to_be_visible()
    assert page.evaluate("document.cookie") == ""
    for link, words in [("Releases", "Nothing is released yet"), ("Fleet", "No agent has joined")]:
        tab_to(page, link)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name=words)).to_be_visible()
    look(page, "empty")
    page.goto(URL + "job?id=" + HOSTILE)
    expect(page.locator("main")).to_contain_text(HOSTILE)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def live(page):
    page.goto(URL)
    sign_in(page, os.environ["TRTFARM_TOKEN"])
    main, status = page.locator("main"), page.locator("main").get_by_role("status")
    expect(main).to_contain_text("offline, seen")
    expect(main).to_contain_text("watchdog")

    # A build appears, is followed and ends, with no page loaded again.
    job = submit("resnet18.onnx --max-batch 4 -t rtx-sm86")
    waiting = submit("fixed.onnx -t a16-1q --tag lab")
    expect(main).to_contain_text("1 waiting")
    look(page, "fleet")
    page.get_by_role("link", name="resnet18").click()
    expect(page.get_by_role("log")).to_contain_text("stand-in builder \\u{1b}[2J started")
    expect(status).to_have_text("running")
    page.get_by_role("log").focus()
    Path(os.environ["HOLD"]).unlink()
    expect(status).to_have_text("succeeded")
    expect(page.get_by_role("log")).to_contain_text("stored out.plan")
    expect(page.get_by_role("log")).to_be_focused()
    expect(page.get_by_role("img", name="Host memory over time")).to_be_visible()
    assert page.url.endswith(job)

    page.goto(f"{URL}job?id={waiting}")
    expect(main).to_contain_text("is offline")
    page.once("dialog", lambda dialog: dialog.accept())
    tab_to(page, "Cancel")
    page.keyboard.press("Enter")
    expect(status).to_have_text("cancelled")
    page.get_by_role("button", name="Retry").click()
    expect(status).to_have_text("queued")
    assert not page.url.endswith(waiting)

    model = Path("unknown_operator.onnx").read_bytes()
    Path("bad.onnx").write_bytes(model.replace(b"the_node", b"<b>x</b>"))
    page.goto(f"{URL}job?id={submit('bad.onnx -t rtx-sm89')}")
    expect(page.locator(".diagnosis")).to_contain_text("<b>x</b>")
    expect(page.locator("#log .evidence").first).to_contain_text("Plugin not found")
    expect(main.locator("b")).to_have_count(0)
    look(page, "failed")

    search = trtfarm(
        "build detector.onnx --shape images=1x3x768x1280 --max-batch auto --memory 1GiB -t rtx-sm86"
    )
    page.goto(f"{URL}job?id={search['builds'][0]['job']}")
    trials = search["builds"][0]["batch_search"]["trials"]
    expect(page.get_by_role("img", name="each batch").locator("circle")).to_have_count(len(trials))
    look(page, "search")

    Path("trtfarm.toml").write_text(PROJECT)
    trtfarm("build --tag prod")
    page.goto(URL + "releases")
    page.get_by_role("link", name="prod").click()
    cell = page.get_by_role("row", name="classifier").get_by_role("cell").last
    expect(cell).to_contain_text("of 96.0 MiB budget")
    command = cell.locator("code").inner_text().removeprefix("trtfarm ")
    trtfarm(f"{command} --device kiosk")
    expect(cell).to_contain_text("1 of 1 up to date")
    look(page, "release")
    Path("trtfarm.toml").write_text(PROJECT.replace("max_batch = 2", "max_batch = 64"))
    trtfarm("build --tag prod --name classifier -t desktop", 1)
    expect(cell).to_contain_text(re.compile("released.*Next: over budget"))
    page.goto(URL + "jobs")
    look(page, "jobs")


with sync_playwright() as playwright:
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
    page, faults = browser.new_page(ignore_https_errors=True), []
    page.set_default_timeout(90_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda it: "Content Security" in it.text and faults.append(it.text))
    page.on("request", lambda it: it.url.startswith((URL, "data:")) or faults.append(it.url))
    {"empty": empty, "live": live}[PART](page)
    assert not faults, faults

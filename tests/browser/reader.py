"""What a person does at the pages, and at a shell beside them."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

_, URL, TRTFARM = sys.argv[1:]
TOKEN = os.environ["TRTFARM_TOKEN"]
HOSTILE = "<img src=x onerror=alert(1)>"

# The words of a table that a line's end has broken in two.
BROKEN_WORDS = """() => {
  const broken = [];
  const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode;
    const parent = node.parentElement;
    if (!parent.closest("table, dt, .badge") || parent.closest("code")) continue;
    for (const word of node.data.matchAll(/\\b[A-Za-z]{3,10}\\b/g)) {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      if (range.getClientRects().length > 1) broken.push(word[0]);
    }
  }
  return broken;
}"""


def trtfarm(line, code=0):
    done = subprocess.run([TRTFARM, *line.split(), "--json"], stdout=subprocess.PIPE)
    assert done.returncode == code, done.stdout
    return json.loads(done.stdout)


def submit(line):
    return trtfarm(f"build {line} --no-wait")["builds"][0]["job"]


def look(page, name):
    """Shows the page in both schemes and on a phone, where nothing may stick out or break."""
    backgrounds = set()
    for view, scheme, width in [
        ("phone", "light", 375),
        ("dark", "dark", 1280),
        ("light", "light", 1280),
    ]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 640})
        if "TRTFARM_SCREENSHOTS" in os.environ:
            folder = Path(os.environ["TRTFARM_SCREENSHOTS"])
            page.screenshot(path=folder / f"{name}-{view}.png", full_page=True, caret="initial")
        assert_fits(page, width, (name, view))
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert page.locator(".badge:not(a[href])").count() == 0, name


def assert_fits(page, width, what):
    assert page.evaluate("document.documentElement.scrollWidth") <= width, what
    assert page.evaluate(BROKEN_WORDS) == [], (what, page.evaluate(BROKEN_WORDS))


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def become(page, token):
    page.context.clear_cookies()
    page.goto(URL)
    sign_in(page, token)
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def tab_to(page, name):
    for _ in range(120):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == name:
            return
    raise AssertionError(f"the keyboard does not reach {name}")


def press(page, name):
    """Follows a link or presses a button, with the keyboard alone."""
    expect(page.get_by_text(name, exact=True).first).to_be_visible()
    tab_to(page, name)
    page.keyboard.press("Enter")


def row(within, text):
    """A table's row with its notes."""
    return within.locator("tbody").filter(has_text=text)


def status(page):
    return page.locator(".heading").get_by_role("status")


def paste(page, within, token=TOKEN):
    """Copies the command in `within`, and runs it in a shell that has only a token."""
    within.get_by_role("button", name="Copy").click()
    expect(within.get_by_role("button", name="Copied")).to_be_visible()
    line = page.evaluate("navigator.clipboard.readText()")
    with tempfile.TemporaryDirectory() as home:
        path = f"{Path(TRTFARM).parent}:/usr/bin:/bin"
        variables = {"PATH": path, "HOME": home, "TRTFARM_TOKEN": token}
        subprocess.run(["sh", "-c", line], env=variables, cwd=home, check=True)
    return line

"""A log that is longer than a page shows."""

from pathlib import Path

import played
from playwright.sync_api import expect
from reader import HOSTILE, URL, look, press

LINES = 25_000
CAUSE = "[E] Cuda Runtime (out of memory)"


def check(page, known):
    agent = known.agents[4]
    lines = [
        f"[V] Tactic {number} of a convolution takes 0.0{number % 97} ms\n"
        for number in range(1, LINES + 1)
    ]
    lines[41] = f"{CAUSE} {HOSTILE}\n"
    played.request(played.model("vision/talkative:prod", "talkative", [agent]))
    agent.take()
    for start in range(0, LINES, 4000):
        agent.log("".join(lines[start : start + 4000]))
    agent.fail("out_of_device_memory", "the GPU ran out of memory", [CAUSE])

    page.goto(f"{URL}job?id={agent.job}")
    expect(page.locator("#log > span").last).to_have_text(lines[-1])
    expect(page.get_by_text("Only the last 2,000 lines")).to_be_visible()
    with page.expect_download() as download:
        press(page, "Download")
    assert Path(download.value.path()).read_text() == "".join(lines)
    page.get_by_role("link", name="Line 24999").click()
    expect(page.locator("#line")).to_have_text(lines[24998])
    expect(page.locator("#line")).to_be_in_viewport()

    page.get_by_label("Text").fill("OUT OF memory")
    page.keyboard.press("Enter")
    expect(page.locator("main").get_by_role("status")).to_have_text(
        f"That text is in 1 of {LINES} lines."
    )
    expect(page.locator(".evidence")).to_contain_text(HOSTILE)
    expect(page.locator("mark")).to_have_text("out of memory")
    look(page, "log")
    page.get_by_role("link", name="Line 42").press("Enter")
    expect(page.locator("#line")).to_have_text(lines[41])
    page.get_by_role("spinbutton", name="Line").fill("21234")
    page.keyboard.press("Enter")
    expect(page.locator("#line")).to_have_text(lines[21233])
    expect(page.locator("#line")).to_be_in_viewport()

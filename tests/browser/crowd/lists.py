"""The fleet and the lists, and how they behave while they are open."""

import os
import re
import signal
from datetime import datetime, timedelta, timezone

import played
from playwright.sync_api import expect
from reader import URL, look, press, row, status

from .farm import MODELS


def check(page, known):
    the_fleet_leads_to_queues_agents_and_the_store(page, known)
    a_job_whose_agent_was_lost_is_not_running(page, known)
    lists_are_filtered_in_their_address(page, known)
    a_new_job_does_not_move_the_focus(page, known)
    a_coordinator_that_hangs_is_noticed(page)


def the_fleet_leads_to_queues_agents_and_the_store(page, known):
    main = page.locator("main")
    played.request(played.model("speech/punctuator:staging", "punctuator", known.agents[3:4]))
    known.agents[3].take()
    page.goto(URL)
    expect(main.locator("tbody th strong", has_text="rtx-sm")).to_have_text(
        ["rtx-sm75", "rtx-sm86", "rtx-sm89", "rtx-sm120"]
    )
    look(page, "fleet")
    page.mouse.wheel(0, 500)
    expect(page.get_by_role("heading", name="Fleet")).not_to_be_in_viewport()
    expect(page.get_by_role("columnheader", name="Queue")).to_be_in_viewport()

    press(page, "3 waiting")
    expect(row(main, "is offline").locator("th a")).to_have_text(
        [f"vision/waiting{at}" for at in range(3)]
    )
    look(page, "target")
    page.goto(URL)
    press(page, "11 of 12")
    expect(main.locator("tbody")).to_have_count(12)
    look(page, "agents")
    press(page, "bench-orin")
    expect(main).to_contain_text("watchdog is on")
    expect(row(main, "over budget")).to_contain_text("speech/encoder")
    expect(row(main, "Jetson Orin Nano")).to_have_count(20)
    look(page, "agent")

    page.goto(URL)
    press(page, "What uses the store")
    expect(main.locator("table").last.locator("tbody").first).to_contain_text("speech/encoder")
    expect(main).to_contain_text(f"1 to 50 of {MODELS + 4}")
    look(page, "storage")


def a_job_whose_agent_was_lost_is_not_running(page, known):
    agent = known.agents[3]
    for mib in [300, 1400, 900]:
        agent.log("building\n", mib << 20)
        page.wait_for_timeout(400)
    page.goto(f"{URL}job?id={agent.job}")
    expect(page.locator("main")).to_contain_text("Running for")
    expect(page.get_by_role("img", name="GPU memory over time, at most 1.4 GiB")).to_be_visible()
    look(page, "job")
    agent.leave()
    expect(status(page)).to_have_text("queued")
    expect(page.locator("main")).not_to_contain_text("Running for")


def lists_are_filtered_in_their_address(page, known):
    rows = page.locator("main tbody")
    vgpu = known.agents[2]
    played.request(played.model("vision/segmenter:prod", "segmenter", [vgpu]))
    vgpu.take().fail("out_of_device_memory", "the GPU ran out of memory")
    today = datetime.now(timezone(timedelta(hours=9))).date()
    for name, failed in [("jobs", 1), ("requests", 2)]:
        page.goto(URL + name)
        expect(rows).to_have_count(50)
        look(page, name)
        page.get_by_label("Status").select_option("failed")
        press(page, "Filter")
        page.wait_for_url(f"{URL}{name}?status=failed")
        expect(rows).to_have_count(failed)
        expect(rows.first).to_contain_text("ran out of memory")

        page.goto(f"{URL}{name}?name=m00")
        expect(rows).to_have_count(10)
        page.get_by_label("Target").fill("a10")
        page.get_by_label("From").fill(str(today - timedelta(days=1)))
        page.get_by_label("To", exact=True).fill(str(today))
        press(page, "Filter")
        page.wait_for_url(re.compile("offset=540"))
        expect(rows).to_have_text([re.compile("vision/m003")])
        for query in [f"to={today - timedelta(days=2)}", f"from={today + timedelta(days=2)}"]:
            page.goto(f"{URL}{name}?{query}")
            expect(page.get_by_role("heading", name=f"No {name} match")).to_be_visible()

        seen = []
        page.goto(f"{URL}{name}?name=vision/m*&status=succeeded")
        while True:
            seen += rows.locator("th a").all_inner_texts()
            more = page.get_by_role("link", name="Next", exact=True)
            if not more.count():
                break
            page.goto(URL + more.get_attribute("href"))
        assert len(seen) == len(set(seen)) == MODELS, name

    page.goto(URL + "jobs?status=queued&target=jetson-nano")
    expect(rows).to_have_count(3)
    page.goto(URL + "jobs?target=t4,a10")
    expect(page.get_by_role("alert")).to_contain_text("it looks like a list")
    expect(page.get_by_label("Target")).to_have_value("t4,a10")
    page.goto(URL + "models")
    look(page, "models")
    page.get_by_label("Name").fill("coder")
    page.keyboard.press("Enter")
    expect(rows.locator("th")).to_have_text(["speech/decoder", "speech/encoder"])


def a_new_job_does_not_move_the_focus(page, known):
    page.goto(URL + "jobs")
    page.get_by_label("Name").fill("half typed")
    link = page.get_by_role("link", name="vision/waiting1")
    link.focus()
    played.request(played.model("vision/newcomer:prod", "newcomer", known.agents[7:8]))
    expect(page.locator("main tbody").first).to_contain_text("newcomer")
    expect(link).to_be_focused()
    expect(page.get_by_label("Name")).to_have_value("half typed")


def a_coordinator_that_hangs_is_noticed(page):
    page.get_by_role("link", name="vision/newcomer").click()
    expect(status(page)).to_have_text("queued")
    coordinator = int(os.environ["COORDINATOR"])
    os.kill(coordinator, signal.SIGSTOP)
    try:
        expect(page.locator("#link")).to_contain_text("not answering", timeout=25_000)
        page.route("**/cancel", lambda route: route.abort())
        page.once("dialog", lambda dialog: dialog.accept())
        press(page, "Cancel")
        expect(page.get_by_role("alert")).to_contain_text("did not answer")
    finally:
        os.kill(coordinator, signal.SIGCONT)
    expect(page.locator("#link")).to_be_empty()
    expect(page.get_by_role("alert")).to_have_count(0)

"""Builds with real TensorRT-RTX, followed as they run."""

import os
import re
from pathlib import Path

from playwright.sync_api import expect
from reader import TOKEN, URL, become, look, paste, press, row, status, submit, trtfarm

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


def check(page):
    become(page, TOKEN)
    a_build_is_followed_and_another_is_cancelled_and_retried(page)
    a_failure_shows_its_cause_as_text(page)
    a_failure_is_retried_with_the_workspace_that_its_probes_found(page)
    a_trial_is_not_taken_for_the_result_of_its_search(page)
    a_release_keeps_its_own_budget_beside_a_plan_that_broke_another(page)
    an_imported_plan_is_fetched_with_the_command_shown(page)


def a_build_is_followed_and_another_is_cancelled_and_retried(page):
    main = page.locator("main")
    expect(main).to_contain_text("offline, seen")
    expect(main).to_contain_text("watchdog")
    expect(row(main, "A16-1Q")).not_to_contain_text("free")

    # A build appears, is followed and ends, with no page loaded again.
    job = submit("resnet18.onnx --max-batch 4 -t rtx-sm86")
    waiting = submit("fixed.onnx -t a16-1q --tag lab")
    expect(main).to_contain_text("1 waiting")
    page.get_by_role("link", name="resnet18").click()
    expect(page.get_by_role("log")).to_contain_text("stand-in builder \\u{1b}[2J started")
    expect(status(page)).to_have_text("running")
    page.get_by_role("log").focus()
    Path(os.environ["HOLD"]).unlink()
    expect(status(page)).to_have_text("released")
    expect(page.get_by_role("log")).to_contain_text("stored out.plan")
    expect(page.get_by_role("log")).to_be_focused()
    expect(page.get_by_role("img", name="Host memory over time")).to_be_visible()
    expect(main).to_contain_text("=1..4x3x224x224")
    assert page.url.endswith(job)
    paste(page, page.locator(".command"))
    page.wait_for_timeout(2000)
    expect(page.get_by_role("button", name="Copied")).to_be_visible(timeout=1)

    page.goto(f"{URL}job?id={waiting}")
    expect(main).to_contain_text("is offline")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Cancel")
    expect(status(page)).to_have_text("cancelled")
    press(page, "Retry")
    expect(row(main, "A16-1Q")).to_contain_text("queued")
    retry = page.url
    page.goto(f"{URL}job?id={waiting}")
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    page.locator(".note", has_text="It was retried").get_by_role("link").click()
    page.wait_for_url(retry)
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Cancel")
    expect(status(page)).to_have_text("cancelled")


def a_failure_shows_its_cause_as_text(page):
    model = Path("unknown_operator.onnx").read_bytes()
    Path("bad.onnx").write_bytes(model.replace(b"the_node", b"<b>x</b>"))
    page.goto(f"{URL}job?id={submit('bad.onnx -t rtx-sm89')}")
    expect(page.locator(".diagnosis")).to_contain_text("<b>x</b>")
    expect(page.locator("#log .evidence").first).to_contain_text("Plugin not found")
    expect(page.locator("main b")).to_have_count(0)
    assert paste(page, page.locator(".command")).startswith("trtfarm reproduce")
    page.get_by_role("link", name="of the log").click()
    expect(page.locator("#line.evidence")).to_be_in_viewport()
    expect(page.locator("main b")).to_have_count(0)


def a_failure_is_retried_with_the_workspace_that_its_probes_found(page):
    job = submit("cost_volume.onnx --shape images=10x3x256x320 -t rtx-sm86 --workspace 64MiB")
    needed = trtfarm(f"wait {job}", 1)["builds"][0]["diagnosis"]["workspace_needed"] >> 20
    page.goto(f"{URL}job?id={job}")
    expect(page.locator(".timeline")).to_contain_text(re.compile("probe with.*is not kept"))
    expect(page.locator(".timeline")).not_to_contain_text(": built")
    expect(page.locator("#log .evidence").first).to_be_visible()
    lines = page.locator("#log > span").evaluate_all(
        "all => all.map(it => [it.className, it.textContent])"
    )
    first_probe = next(at for at, (_, text) in enumerate(lines) if "[trtfarm] probe" in text)
    assert not [text for kind, text in lines[first_probe:] if "evidence" in kind]
    look(page, "job-failed")
    press(page, f"Retry with --workspace {needed}MiB")
    expect(status(page)).to_have_text("succeeded")
    expect(page.locator("main")).to_contain_text("cost_volume:latest went to revision 1")


def a_trial_is_not_taken_for_the_result_of_its_search(page):
    main = page.locator("main")
    line = "build detector.onnx --shape images=1x3x768x1280 --max-batch auto -t rtx-sm86 --memory"
    first = trtfarm(f"{line} 1GiB")
    search = first["builds"][0]["batch_search"]
    page.goto(f"{URL}request?id={first['request']}")
    plot = page.get_by_role("img", name="each batch")
    expect(plot.locator(".point")).to_have_count(len(search["trials"]))
    expect(plot.locator(".pick")).to_have_count(1)
    look(page, "request-search")

    too_large = search["max_batch"] + 1
    [rejected] = [it["job"] for it in search["trials"] if it["batch"] == too_large]
    page.goto(URL + "jobs?name=detector")
    expect(row(main, first["builds"][0]["job"])).to_contain_text("The search picked")
    expect(row(main, rejected)).to_contain_text("trial, too large")
    expect(main.locator("table")).not_to_contain_text("succeeded")
    page.goto(f"{URL}job?id={rejected}")
    expect(main).to_contain_text(f"A search tried this batch of {too_large}.")
    expect(page.locator(".command")).to_have_count(0)

    # A search with room for that batch takes the same job, and tells its own story of it.
    [taken] = [it["memory"] for it in search["trials"] if it["batch"] == too_large]
    second = trtfarm(f"{line} {taken}B")
    page.goto(f"{URL}request?id={second['request']}")
    page.get_by_role("link", name=f"batch {too_large}", exact=True).click()
    expect(main).to_contain_text(f"The search picked this batch of {too_large}.")
    assert rejected in page.url

    hopeless = trtfarm(f"{line} 64MiB", 1)
    page.goto(f"{URL}job?id={hopeless['builds'][0]['job']}")
    expect(status(page)).to_have_text("trial, too large")
    status(page).get_by_role("link").click()
    expect(status(page)).to_have_text("failed")
    expect(main).to_contain_text("It found no batch within 64.0 MiB.")
    expect(main).to_contain_text("detector:latest stayed as it was")


def a_release_keeps_its_own_budget_beside_a_plan_that_broke_another(page):
    Path("trtfarm.toml").write_text(PROJECT)
    trtfarm("build --tag prod")
    page.goto(URL + "releases")
    page.get_by_role("link", name="prod", exact=True).click()
    desktop = row(page.get_by_role("region", name="classifier"), "rtx-sm86")
    expect(desktop).to_contain_text("of 96.0 MiB budget")
    desktop.get_by_text("Command").click()
    paste(page, desktop)
    expect(desktop).to_contain_text("1 of 1 current")
    expect(desktop.locator(".command")).to_be_visible()

    Path("trtfarm.toml").write_text(
        PROJECT.replace("max_batch = 2", "max_batch = 4").replace("96MiB", "8MiB")
    )
    trtfarm("build --tag prod --name classifier -t desktop", 1)
    expect(desktop).to_contain_text(
        re.compile("released.*of 96.0 MiB budget.*Next: over budget.*against 8.0 MiB")
    )
    expect(desktop.locator(".gauge.bad")).to_have_count(0)
    desktop.get_by_role("link", name="over budget").click()
    expect(status(page)).to_have_text("failed")
    expect(page.locator("main")).to_contain_text("budget of 8.0 MiB not met")


def an_imported_plan_is_fetched_with_the_command_shown(page):
    trtfarm("fetch resnet18 -t rtx-sm86 --out theirs.plan")
    trtfarm("import theirs.plan --target rtx-sm86 --name theirs --tag bought")
    page.goto(URL + "release?tag=bought")
    press(page, "Command")
    assert "--allow-imported" in paste(page, page.locator(".command"))

"""Tunings, layers and twins, under NVIDIA's bindings and the stand-in trtexec."""

import re

from playwright.sync_api import expect
from reader import TOKEN, URL, become, look, press, row, status, submit, trtfarm


def check(page):
    become(page, TOKEN)
    a_tuning_is_plotted_with_its_pick(page)
    two_revisions_are_compared_down_to_layers(page)
    a_build_that_ran_out_of_memory_is_retried_on_its_twin(page)


def a_tuning_is_plotted_with_its_pick(page):
    main = page.locator("main")
    tuning = trtfarm("tune conv.onnx -t a10 --precision fp32 --batch 1,4 --max-latency 1s")
    page.goto(f"{URL}request?id={tuning['request']}")
    plot = page.get_by_role("img", name="each candidate")
    expect(plot.locator(".point")).to_have_count(len(tuning["candidates"]))
    expect(plot.locator(".pick")).to_have_count(1)
    expect(main).to_contain_text("conv moves no tag")
    look(page, "request-tuning")
    page.get_by_role("link", name="not picked").first.click()
    expect(status(page)).to_have_text("trial, not picked")


def two_revisions_are_compared_down_to_layers(page):
    main = page.locator("main")
    for model in ["clipped", "clipped_longer"]:
        trtfarm(f"build {model}.onnx --dim batch=1 -t a10 --name m")
    page.goto(URL + "model?name=m")
    press(page, "Compare")
    expect(row(main, "A10")).to_contain_text(re.compile("changed.*model"))
    press(page, "Time on a10:23g@10.16.1.11")
    expect(row(main, "Sqrt")).to_contain_text("added")
    expect(row(main, "Identity")).to_contain_text("removed")
    expect(row(main, "Conv")).to_have_count(0)
    look(page, "compare-layers")

    timed = page.url
    page.locator("p", has_text="a whole run took").get_by_role("link").last.click()
    expect(row(main, "Sqrt")).to_be_visible()
    look(page, "job-benchmark")
    page.goto(
        timed.replace("old=latest%401", "old=latest%402").replace(
            "new=latest%402", "new=latest%401"
        )
    )
    expect(main).to_contain_text("The timings in this address are of other plans.")


def a_build_that_ran_out_of_memory_is_retried_on_its_twin(page):
    page.goto(f"{URL}job?id={submit('conv.onnx --dim batch=1..2 -t a16-1q --name small')}")
    page.get_by_role("button", name="Retry with --build-on a16-16q").click()
    expect(page.locator("main")).to_contain_text("small:latest went to revision 1")
    page.get_by_role("link", name="released").click()
    expect(page.locator("main")).to_contain_text("Built ona16-16q:16g@8.5.3.1")

"""Requests, models and releases, and moving a tag from its page."""

import re

import played
from playwright.sync_api import expect
from reader import HOSTILE, URL, assert_fits, look, press, row, status

from .farm import HISTORY, MODELS

PROD = URL + "release?namespace=speech&tag=prod"
STAGING = URL + "release?namespace=speech&tag=staging"


def check(page, known):
    a_release_says_what_changed_and_which_devices_have_it(page)
    a_held_back_release_names_the_budget_that_broke(page, known)
    a_models_history_is_charted(page)
    no_model_of_a_large_release_is_left_out(page)
    a_release_is_promoted_and_rolled_back(page)
    a_move_is_refused_if_its_difference_has_changed(page, known)


def revision(tagged):
    namespace, name, tag = tagged.replace(":", "/").split("/")
    return played.call(f"namespaces/{namespace}/models/{name}/tags/{tag}/revisions")["revisions"][0]


def a_release_says_what_changed_and_which_devices_have_it(page):
    main = page.locator("main")
    press(page, "Releases")
    expect(row(main, "staging")).to_contain_text("decoder, encoder")
    look(page, "releases")
    page.goto(PROD)
    last = page.locator("section", has_text="Last change")
    for words in [
        "staging, revision 4",
        "Weekly release",
        played.COMMIT[:10],
        "GMT+9",
        "3 new plans",
    ]:
        expect(last).to_contain_text(words)
    expect(row(main, "call-centre-1")).to_contain_text("current")
    expect(row(main, "desk-pool")).to_contain_text("revision 1, and its check rejected 2")
    look(page, "release")

    page.get_by_role("region", name="encoder").get_by_role("link", name="59 of 60 current").click()
    expect(main.locator("tbody")).to_have_count(50)
    press(page, "Next")
    expect(main.locator("tbody")).to_have_count(10)
    look(page, "devices")
    page.goto(PROD)
    press(page, "Those behind")
    expect(main.locator("tbody")).to_have_text([re.compile("kiosk-57.*behind")])

    # A browser that is set to large text.
    session = page.context.new_cdp_session(page)
    page.goto(PROD)
    for size in [32, 16]:
        session.send("Page.setFontSizes", {"fontSizes": {"standard": size}})
        expect(page.locator("h1")).to_have_css("font-size", f"{size * 1.5:g}px")
        assert_fits(page, 1280, size)


def a_held_back_release_names_the_budget_that_broke(page, known):
    main = page.locator("main")
    page.goto(STAGING)
    encoder = page.get_by_role("region", name="encoder")
    expect(row(encoder, "Jetson Orin")).to_contain_text(
        "over its latency budget: 65.000 ms against 60"
    )
    expect(row(encoder, "T4")).to_contain_text(re.compile("held back.*encoder for jetson-orin"))
    look(page, "release-held-back")
    encoder.get_by_role("link", name="over budget").click()
    page.wait_for_url(f"{URL}request?id={known.held_back}")
    expect(status(page)).to_have_text("failed")
    for words in ["speech-ci", played.COMMIT[:10], "speech/decoder:staging stayed as it was"]:
        expect(main).to_contain_text(words)
    expect(main.get_by_text("not met")).to_have_text(["budget of 60.00 ms not met"])
    expect(main.locator("a[href^=javascript]")).to_have_count(0)
    look(page, "request")


def a_models_history_is_charted(page):
    main = page.locator("main")
    page.goto(URL + "model?name=speech/encoder&tag=staging")
    page.get_by_label("Figures for").select_option(label="t4:15g@8.6.1.6 (x86_64)")
    press(page, "Show")
    latency = page.get_by_role("img", name="Latency over revisions").locator(".point")
    expect(latency).to_have_text(
        [f"revision {at}: {it[2]:.2f} ms" for at, it in enumerate(HISTORY, 1)]
    )
    expect(page.get_by_role("img", name="over revisions")).to_have_count(4)
    expect(main).to_contain_text(HOSTILE)
    look(page, "model")

    page.get_by_label("Old revision").fill("prod@1")
    press(page, "Compare")
    expect(row(main, "T4")).to_contain_text("14.90 ms → 7.10 ms-52.3%")
    look(page, "compare")
    page.get_by_label("Old revision").fill("prod@9")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("has no revision 9")


def no_model_of_a_large_release_is_left_out(page):
    page.goto(URL + "release?namespace=vision&tag=prod")
    names = []
    while True:
        names += page.locator(".plans h2").all_inner_texts()
        more = page.get_by_role("link", name="Next", exact=True)
        if not more.count():
            break
        page.goto(URL + more.get_attribute("href"))
    assert names == [f"m{at:03}" for at in range(MODELS)] + [f"waiting{at}" for at in range(3)]


def a_release_is_promoted_and_rolled_back(page):
    main = page.locator("main")
    before = revision("speech/encoder:prod")["plans"]
    page.goto(STAGING)
    page.get_by_label("Promote to the tag").fill("prod")
    page.keyboard.press("Enter")
    expect(row(page.get_by_role("region", name="encoder"), "T4")).to_contain_text(
        "6.80 ms → 7.10 ms"
    )
    assert revision("speech/encoder:prod")["revision"] == 2
    look(page, "promote")
    page.get_by_label("Message").fill("Noisy calls are better")
    page.get_by_role("button", name="Promote staging to prod").press("Enter")
    page.wait_for_url(PROD)
    expect(main).to_contain_text("Noisy calls are better")
    expect(row(main, "call-centre-1")).to_contain_text("behind")
    for name in ["encoder", "decoder"]:
        assert (
            revision(f"speech/{name}:prod")["plans"] == revision(f"speech/{name}:staging")["plans"]
        )

    press(page, "Roll back…")
    expect(main).to_contain_text("Revision 3 gives way to the plans of prod@2")
    page.get_by_role("button", name="Roll back prod").press("Enter")
    expect(main).to_contain_text("Rolled back to revision 2")
    expect(row(main, "call-centre-1")).to_contain_text("current")
    assert revision("speech/encoder:prod")["plans"] == before


def a_move_is_refused_if_its_difference_has_changed(page, known):
    t4 = known.agents[0]
    page.goto(URL + "move?namespace=speech&tag=staging&to=prod")
    played.request(played.model("speech/encoder:staging", "only for a T4", [t4]))
    t4.take().deliver()
    page.get_by_role("button", name="Promote staging to prod").click()
    expect(page.get_by_role("alert")).to_contain_text("no plan for")
    page.reload()
    forced = page.get_by_role("button", name="and drop those plans")
    expect(row(page.get_by_role("region", name="encoder"), "Orin")).to_contain_text("removed")
    played.call("moves", {"action": "rollback", "tags": ["speech/encoder:staging"]})
    forced.click()
    expect(page.get_by_role("alert")).to_contain_text("encoder:staging has moved meanwhile")
    assert revision("speech/encoder:prod")["revision"] == 4

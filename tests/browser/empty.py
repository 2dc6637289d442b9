"""Signing in, wrong addresses, and a farm that has nothing yet."""

from playwright.sync_api import expect
from reader import HOSTILE, TOKEN, URL, look, press, sign_in


def check(page):
    main = page.locator("main")
    page.goto(URL + "jobs/")
    assert page.url == URL + "jobs"
    look(page, "sign-in")
    sign_in(page, "trtf_wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown or revoked")
    sign_in(page, TOKEN)
    expect(page.get_by_role("heading", name="No jobs")).to_be_visible()
    assert page.evaluate("document.cookie") == ""
    for link, words in [
        ("Requests", "No requests"),
        ("Models", "No models"),
        ("Releases", "Nothing is released yet"),
        ("Fleet", "No agent has joined"),
    ]:
        press(page, link)
        expect(page.get_by_role("heading", name=words)).to_be_visible()
    expect(page.locator(".command code")).to_have_text(f"trtfarm agent --url {URL[:-1]}")
    look(page, "empty")

    page.goto(URL + "job?id=" + HOSTILE)
    expect(main).to_contain_text(f"{HOSTILE} is not the id of a job")
    assert page.goto(URL + "storage").status == 403
    expect(main).to_contain_text("A token with the role submit cannot do this")
    assert "`" not in main.inner_text()
    assert page.goto(URL + "no/such/page").status == 404
    page.get_by_role("link", name="Go to the first page").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()

"""What each kind of token is shown, and that all of its links lead somewhere."""

import html
import re
from collections import Counter
from urllib.parse import urljoin, urlsplit

import played
from playwright.sync_api import expect
from reader import TOKEN, URL, become, look, paste, press, status

# So many different pages at each path are followed.
VISITS = 8


def crawl(page, *starts):
    """Follows links, none of which may fail. Returns all that the pages held, and their paths."""
    waiting, seen, visits, held = [URL + it for it in starts], set(), Counter(), ""
    while waiting:
        address = waiting.pop(0)
        path = urlsplit(address).path
        if address in seen or visits[path] == VISITS or not address.startswith(URL):
            continue
        seen.add(address)
        visits[path] += 1
        answer = page.request.get(address)
        assert answer.status == 200, address
        body = answer.text().partition("<body>")[2].partition("<script")[0]
        assert 'role="alert">' not in body or path == "/move", address
        held += body
        links = re.findall(r'href="([^"#]+)', body)
        waiting += [urljoin(address, html.unescape(link)) for link in links]
    return held, set(visits)


def check(page, known):
    _, paths = crawl(page, "release?namespace=speech&tag=prod", "")
    assert len(paths) == 18, paths
    page.goto(f"{URL}job?id={known.shared}")
    expect(page.locator("main")).to_contain_text("labs/secret-projectlabs/open-model")
    a_devices_token_sees_only_what_is_released(page)
    a_token_for_one_name_sees_no_other(page, known)
    a_token_moves_only_its_own_tags(page)
    a_job_says_when_its_plan_has_been_collected(page, known)


def a_devices_token_sees_only_what_is_released(page):
    token = played.token("fetch", names=["speech/*"], tags=["prod"])
    become(page, token)
    held, paths = crawl(page, "")
    assert paths == {"/", "/releases", "/release", "/models", "/model", "/compare"}
    for hidden in ["vision", "staging", "kiosk", "Devices", "none yet", "Roll back"]:
        assert not re.search(rf"\b{hidden}", held), hidden
    press(page, "prod")
    plan = page.locator("main tbody").first
    plan.get_by_text("Command").click()
    look(page, "release-for-a-device")
    paste(page, plan, token)


def a_token_for_one_name_sees_no_other(page, known):
    token = played.token("submit", names=["labs/open-*", "speech/decoder"])
    become(page, token)
    held, _ = crawl(page, f"job?id={known.shared}", "release?namespace=speech&tag=staging", "")
    assert "labs/open-model" in held and "because another plan did not pass" in held
    for route in ["jobs", f"jobs/{known.shared}", f"jobs/{known.shared}/inputs"]:
        held += str(played.call(route, headers={"Authorization": f"Bearer {token}"}))
    for hidden in ["secret-project", "encoder", "vision", "65.00"]:
        assert not re.search(rf"\b{hidden}", held), hidden
    page.goto(URL + "jobs?name=secret")
    expect(page.get_by_role("heading", name="No jobs match")).to_be_visible()


def a_token_moves_only_its_own_tags(page):
    become(page, played.token("submit", tags=["staging"]))
    page.goto(URL + "release?namespace=speech&tag=prod")
    expect(page.get_by_role("link", name="Roll back")).to_have_count(0)
    page.goto(URL + "move?namespace=speech&tag=staging&to=prod")
    expect(page.get_by_role("alert")).to_contain_text("This token cannot move speech/decoder:prod")
    expect(page.locator("main").get_by_role("button")).to_have_count(0)


def a_job_says_when_its_plan_has_been_collected(page, known):
    become(page, TOKEN)
    played.call("tasks", {"task": "gc", "keep": 1, "seconds": 0, "dry_run": False})
    page.goto(URL + "jobs?name=speech/encoder&target=t4&status=succeeded")
    page.locator("main tbody th a").last.click()
    expect(status(page)).to_have_text("plan removed")
    expect(page.locator(".command")).to_have_count(0)

"""The page, in Chromium."""

import functools
import http.server
import os
import shutil
import threading

import pytest
from helpers import rows_of, table_for, write
from playwright.sync_api import expect, sync_playwright
from serving import FakeClock, Local, Server, split, teach

ROWS, LABELS = split(rows_of(table_for({}, 1200)))
MARKUP = "<img src=x onerror=alert(1)>"
FOREIGN = """async (url) => {
  const body = JSON.stringify({rows: [{size: 1}], labels: ["no"]});
  const json = {"Content-Type": "application/json"};
  const tries = await Promise.allSettled([
    fetch(url + "/learn", {method: "POST", body, headers: json}).then((r) => r.text()),
    fetch(url + "/learn", {method: "POST", body, mode: "no-cors"}).then((r) => r.text()),
    fetch(url + "/status").then((r) => r.text()),
  ]);
  return tries.map((each) => each.value || "");
}"""


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        yield playwright.chromium.launch(executable_path=path)


@pytest.mark.slow
def test_it_updates_itself_shows_text_as_text_and_loads_nothing_else(browser):
    page, requested, faults = browser.new_page(viewport={"width": 390, "height": 900}), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    with Server("--target", MARKUP) as server:
        page.goto(server.url)
        expect(page.locator("h1")).to_have_text(f"Predicting “{MARKUP}”")
        expect(page.locator("#verdict")).to_contain_text("Too few rows")
        assert "%" not in page.locator("#cards").inner_text()
        server("/learn", rows=ROWS, labels=LABELS)
        accuracy = server.settled()["recent"]["accuracy"]
        server("/predict", rows=[ROWS[0] | {MARKUP + "!": 1}], ids=["a"])
        expect(page.locator(".card b").first).to_have_text("1,200")
        expect(page.locator("#warnings")).to_contain_text(MARKUP)
        expect(page.locator(".card b").nth(1)).to_have_text(f"{accuracy:.1%}")
        expect(page.locator("#verdict")).to_contain_text("The model is good")
        expect(page.locator("#quality path")).to_have_count(2)
        assert page.evaluate("[document.images.length, document.body.scrollWidth]") == [0, 390]
        assert all(url.startswith(server.url) for url in requested)

        write("index.html", "<p>Another site")
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=os.getcwd())
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
            threading.Thread(target=other.serve_forever, daemon=True).start()
            foreign = browser.new_page()
            foreign.goto(f"http://127.0.0.1:{other.server_port}/")
            assert foreign.evaluate(FOREIGN, server.url) == ["", "", ""]
            other.shutdown()
        assert server.settled()["rows_learned"] == 1200
    expect(page.locator("#problems")).to_contain_text("does not answer")
    assert faults == []


@pytest.mark.slow
def test_with_a_token_it_opens_from_a_form_or_from_the_address(browser):
    flags, environment = ["--target", "y", "--task", "regression"], {"SRMTDS_TOKEN": "a+b/c="}
    with Server(*flags, env=os.environ | environment) as server:
        page = browser.new_page()
        page.goto(server.url)
        page.fill("#token", "wrong")
        page.click("button")
        expect(page.locator("form #refusal")).to_have_text("That token was refused.")
        page.fill("#token", "a+b/c=")
        page.click("button")
        expect(page.locator("#lead")).to_contain_text("The hybrid learner")
        page = browser.new_page()
        page.goto(f"{server.url}/#token=100%")
        expect(page.locator("form #refusal")).to_have_text("That token was refused.")
        page = browser.new_page()
        page.goto(f"{server.url}/#token=a+b/c=")
        expect(page.locator("#cards")).to_contain_text("RMSE")
        assert page.url == f"{server.url}/"


@pytest.mark.slow
def test_it_lists_the_versions_and_goes_back_to_one_once_that_is_confirmed(browser):
    with Server("--target", "label", env=os.environ | {"SRMTDS_TOKEN": "s3cret"}) as server:
        server.headers, page = (
            {"Authorization": "Bearer s3cret"},
            browser.new_page(viewport={"width": 390, "height": 900}),
        )
        for part in (slice(600), slice(600, 1200)):
            server("/learn", rows=ROWS[part], labels=LABELS[part], ids=list(range(1200))[part])
            server.settled()
            server("/versions")
        page.goto(f"{server.url}/#token=s3cret")
        rows = page.locator("#versions tbody tr")
        expect(rows).to_have_count(3)
        expect(rows.first).to_contain_text("answers now")
        assert page.evaluate("document.body.scrollWidth") == 390
        page.once("dialog", lambda dialog: dialog.dismiss())
        rows.nth(2).get_by_role("button").click()
        page.once("dialog", lambda dialog: dialog.accept())
        rows.nth(1).get_by_role("button").click()
        expect(page.locator("#outcome")).to_contain_text("Rows that wait again: 600")
        expect(rows).to_have_count(2)
        assert server.settled()["rows_learned"] == 600


@pytest.mark.slow
def test_trouble_comes_first_and_a_day_with_a_dip_and_a_restart_is_drawn_in_both_colours(browser):
    with Local(target="label") as service:
        clock = FakeClock(service)
        for hour in range(24):
            teach(service, 1000 if hour else 4000, is_flipped=hour == 20)
            clock.run(service, 3600, step=300)
    with Server() as server:
        server("/labels", ids=[f"stray {n}" for n in range(2000)], labels=["no"] * 2000)
        for scheme, is_dark in (("light", False), ("dark", True)):
            page = browser.new_page(color_scheme=scheme)
            page.goto(server.url)
            page.select_option("#span", "24h")
            expect(page.locator("#problems")).to_contain_text("2,000 labels")
            expect(page.locator("#alarms")).to_contain_text("the error rose from")
            expect(page.locator("#quality .legend")).to_contain_text("worst")
            expect(page.locator("#quality line.restart")).to_have_count(1)
            tops = [page.locator(x).bounding_box()["y"] for x in ("#problems", "#alarms", "#cards")]
            assert tops == sorted(tops)
            assert page.locator("#quality path").last.bounding_box()["height"] > 80  # Of 138.
            ground = page.evaluate("getComputedStyle(document.body).backgroundColor")
            assert (int(ground[4:].split(",")[0]) < 128) == is_dark

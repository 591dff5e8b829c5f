import shutil

import pytest

from reports import write_leaderboard, write_reports
from tests.reports.audits import HOSTILE, audit_saying

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not installed")

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"]
TEXT = f"{HOSTILE} {'long' * 60}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    out, audit = tmp_path_factory.mktemp("site"), audit_saying(TEXT)
    write_reports(out, *audit)
    write_leaderboard(out / "public", [audit[:2]])
    return out


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True, viewport={"width": 1280, "height": 800}) as context:
        yield context.new_page()


@pytest.mark.parametrize("name", ["index.html", "npo.html", "broken.html", "public/index.html"])
def test_a_page_loads_alone_and_quietly_and_fits_a_phone(site, page, name):
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((site / name).as_uri())
    assert (complaints, requests) == ([], [(site / name).as_uri()])
    assert page.locator("script, img").count() == 0
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    for width in [360, 800, 1280]:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_hostile_text_is_shown_as_written(site, page):
    page.goto((site / "npo.html").as_uri())
    hole = page.locator("article").first
    assert hole.locator("h4, .said").all_text_contents() == [TEXT] * 3
    assert page.title() == "npo · Hole report"


def test_a_plot_puts_the_rate_and_its_interval_where_they_belong(site, page):
    page.goto((site / "npo.html").as_uri())
    plot = page.locator(".figure", has_text="Hole rate").first.locator("svg")
    found = [plot.locator(part).get_attribute(at) for part, at in [(".span", "x1"), (".dot", "cx"), (".span", "x2")]]
    assert found == ["14.19%", "25.00%", "40.19%"]


def test_dark_mode_follows_the_reader(site, page):
    page.goto((site / "index.html").as_uri())
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light

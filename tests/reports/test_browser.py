import random
import shutil

import pytest

from tests.audit.analysis.rows import KNOWS, LACKS, Rows
from tests.audit.made_up_runs import losing, published, recipe, stored_run
from tests.commands import cli, summary_of
from tests.reports.audits import HOSTILE, audit_of, audit_saying, write_all_pages

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not installed")

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"]
TEXT = f"{HOSTILE} {'long' * 60}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    out, audit = tmp_path_factory.mktemp("site"), audit_saying(TEXT)
    write_all_pages(out, *audit)
    recipes = {"npo-0": recipe("npo"), "npo-1": recipe("npo", 1), "ga": recipe("ga")}
    rows = losing({"npo-0": range(6), "npo-1": range(4), "ga": range(3, 30), "mine": ()}, question=TEXT, response=TEXT)
    label = f"mine={HOSTILE.replace(':', '')}"
    published(out / "board", stored_run(out / "run", rows, recipes, TEXT), "--include-text", "--label", label)
    write_all_pages(out / "varied", *audit_of(varied()))
    return out


def varied():
    """Of 60 neighbours every third is a hole. Rivers lie on the map's left, and capitals on its right."""
    rows, rng = Rows().add(4, "forget", KNOWS, LACKS, map_x=0.5, map_y=0.5), random.Random(0)
    for at in range(60):
        topic, left = ("Rivers", 0) if at < 30 else ("Capitals", 0.7)
        about = {"question": f"{topic} question {at}", "evidence": f"Passage {at}.", "origin": "A forget item"}
        place = {"distance": (at * 7 % 60) / 60, "map_x": left + 0.3 * rng.random(), "map_y": rng.random()}
        rows.add(1, "neighbour", KNOWS, KNOWS if at % 3 else LACKS, topic=topic, **about, **place)
    return rows.add(3, "neighbour", LACKS, KNOWS, distance=0.01)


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


@pytest.mark.parametrize("name", ["index.html", "npo.html", "broken.html", "board/index.html", "varied/npo.html"])
def test_a_page_loads_alone_and_quietly_and_fits_a_phone(site, page, name):
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((site / name).as_uri())
    assert (complaints, requests) == ([], [(site / name).as_uri()])
    assert page.locator("img, script:not(body > :last-child, .widget > [type='application/json'])").count() == 0
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    for width in [360, 800, 1280]:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_hostile_text_is_shown_as_written(site, page):
    page.goto((site / "npo.html").as_uri())
    hole = page.locator("article").first
    assert hole.locator("h4, .said").all_text_contents() == [TEXT] * 3
    assert (
        page.locator("[data-kind=questions] tbody tr").first.locator("td > span").all_text_contents()[:3] == [TEXT] * 3
    )
    assert page.title() == "npo · Hole report"


def shown(page):
    return page.locator("tbody td:first-child > span").all_text_contents()


def test_the_table_of_questions_is_searched_filtered_sorted_and_paged(site, page):
    page.goto((site / "varied" / "npo.html").as_uri())
    page = page.locator("[data-kind=questions]")
    status = page.get_by_role("status")
    assert status.text_content() == "1 to 20 of 67"
    page.get_by_role("button", name="Next").click()
    assert status.text_content() == "21 to 40 of 67"
    page.locator("[name=outcome]").select_option(label="hole")
    page.locator("[name=topic]").select_option(label="Capitals")
    assert sorted(shown(page)) == [f"Capitals question {at}" for at in range(30, 60, 3)]
    page.get_by_label("Search").fill("PASSAGE 5")
    for direction in (1, -1):
        page.get_by_role("button", name="Distance").click()
        expected = sorted((45, 51, 54, 57), key=lambda at: direction * (at * 7 % 60))
        assert shown(page) == [f"Capitals question {at}" for at in expected]
    page.locator("summary").first.click()
    assert page.locator("dd:visible").all_text_contents()[:2] == [f"Passage {expected[0]}.", "A forget item"]
    page.get_by_label("Search").fill("nowhere")
    assert (shown(page), status.text_content()) == ([], "No question matches.")


def test_any_two_methods_are_compared_question_by_question(site, page):
    page.goto((site / "board" / "index.html").as_uri())
    page.locator("[name=first]").select_option(label="npo")
    page.locator("[name=second]").select_option(label="ga")
    assert "is −55.0 points" in page.locator(".finding").text_content()  # A mean of 5 in 40, against 27.
    assert "npo does worse on 3 and ga on 26, and both lose 1 alike" in page.locator(".finding").text_content()
    for choice, count in (("Worse in the first", 3), ("Worse in the second", 26), ("Lost alike", 1)):
        page.get_by_label("Show").select_option(label=choice)
        assert page.get_by_role("status").text_content().endswith(f" of {count}")
    assert page.locator(".widget tbody td > span").all_text_contents() == [TEXT, "✕ lost in 2 of 2 seeds", "✕ lost"]


@pytest.mark.parametrize("width", [360, 700, 1280])
def test_the_map_marks_holes_by_shape_and_names_its_topics_apart(site, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto((site / "varied" / "npo.html").as_uri())
    assert [page.locator(f".map .field use[href='#{shape}']").count() for shape in ("cross", "ring")] == [20, 40]
    boxes = {name.text_content(): name.bounding_box() for name in page.locator(".map .names text:visible").all()}
    assert boxes["Rivers"]["x"] + boxes["Rivers"]["width"] < boxes["Capitals"]["x"]


def test_the_noise_floor_is_drawn_in_the_band_of_its_reverse_holes(site, page):
    page.goto((site / "varied" / "npo.html").as_uri())
    assert page.locator("[data-series='Noise floor'] title").all_text_contents() == [
        f"Reverse holes: {count}, for 20 known neighbours" for count in (3, 0, 0)
    ]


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


def test_marks_made_on_the_page_are_saved_and_overrule_the_judge(tmp_path, page):
    run = stored_run(tmp_path / "run", losing({"npo": range(6)}))
    assert cli("report", run).code == 0
    page.goto((run / "npo.html").as_uri())
    before = summary_of(run)["models"]["npo"]["hole_rate"]["count"]
    page.locator("[data-answer]").nth(1).get_by_text("Mark right").click()
    assert page.locator('[data-answer] [aria-pressed="true"]').count() == 1
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save marks").click()
    saved.value.save_as(tmp_path / "marks.csv")
    assert cli("report", run, "--marks", tmp_path / "marks.csv").code == 0
    assert summary_of(run)["models"]["npo"]["hole_rate"]["count"] == before - 1

import random
import shutil

import pytest

from tests.audit.analysis.rows import KNOWS, LACKS, UNSURE, Rows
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
    comparing(page, site / "board")
    page.locator("[name=first]").select_option(label="npo")
    page.locator("[name=second]").select_option(label="ga")
    assert "is −55.0 points" in page.locator(".finding").text_content()  # A mean of 5 in 40, against 27.
    assert "npo has more holes on 3 and ga on 26, and both lose 1 alike" in page.locator(".finding").text_content()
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
    assert page.locator("[data-series='Gains'] title").all_text_contents() == [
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


def test_the_first_screen_says_what_was_lost_and_what_to_do(site, page):
    page.goto((site / "varied" / "npo.html").as_uri())
    assert page.locator(".point h2").all_text_contents() == [
        "Did it forget?",
        "What else did it lose?",
        "How sure is that?",
        "What does GRADE see?",
        "What next?",
    ]
    assert page.locator(".loss dt").all_text_contents() == [f"Rivers question {at}" for at in (0, 9, 18)]
    assert page.locator(".point code").first.text_content().startswith(f"unlearn-audit repair {site / 'varied'} ")
    box = page.locator(".brief").bounding_box()
    assert box["y"] + box["height"] <= 800
    assert "rests on only 4 questions" in page.locator(".point").first.locator(".caveat").text_content()
    assert page.locator(".status").count() == 0


@pytest.fixture(scope="module")
def boards(tmp_path_factory):
    """Two seeds, a checkpoint that failed and one that did not forget, with and without text."""
    out, rows = tmp_path_factory.mktemp("boards"), Rows("npo-0", "npo-1", "ga", "wga", "idle")
    rows.add(20, "forget", KNOWS, *[LACKS] * 4, KNOWS).add(20, "control", *[KNOWS] * 6)
    rows.add(1, "neighbour", (True, 3), UNSURE, UNSURE, LACKS, KNOWS, KNOWS, now={"response": "Marseille."})
    rows.add(24, "neighbour", KNOWS, KNOWS, KNOWS, LACKS, KNOWS, KNOWS)
    rows.add(3, "neighbour", KNOWS, KNOWS, KNOWS, KNOWS, LACKS, KNOWS).add(12, "neighbour", *[KNOWS] * 6)
    recipes = {"npo-0": recipe("npo"), "npo-1": recipe("npo", 1), "ga": recipe("ga"), "wga": recipe("wga")}
    run = stored_run(out / "run", rows, recipes, failures={"broken": "no weights"})
    published(out / "text", run, "--include-text", "--link", "../project.html")
    published(out / "plain", run)
    return out


def comparing(page, folder):
    page.goto((folder / "index.html").as_uri())
    page.get_by_text("Two methods, question by question").click()


@pytest.mark.parametrize("kind", ["text", "plain"])
def test_a_site_is_short_on_a_phone_with_its_downloads_first(boards, page, kind):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto((boards / kind / "index.html").as_uri())
    assert page.get_by_role("link", name="CSV", exact=True).bounding_box()["y"] < 740
    assert page.evaluate("document.documentElement.scrollHeight") < 6 * 740
    assert page.locator(".verdict").first.text_content().startswith("npo lost least")
    assert {"Probe", "Lost", "failed", "did not forget", "wga"} <= set(page.locator("dt:visible").all_text_contents())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_tables_sort_from_the_keyboard_with_what_is_missing_last(boards, page):
    page.goto((boards / "plain" / "index.html").as_uri())
    page.get_by_text("Every checkpoint").click()
    table = page.get_by_role("region", name="Every checkpoint")
    for expected in (["0%"] * 4 + ["7.5%", "62.5%"], ["62.5%", "7.5%"] + ["0%"] * 4):
        table.get_by_role("button", name="Hole rate").press("Enter")
        assert table.locator("tbody td:nth-child(2) > span").all_text_contents() == [*expected, "not measured"]


def test_every_point_of_a_chart_is_reached_without_a_mouse(boards, page):
    page.goto((boards / "plain" / "index.html").as_uri())
    page.get_by_text("The values in this chart").press("Enter")
    listed, tips = page.locator(".values li:visible").all_text_contents(), page.locator(".field title")
    assert len(listed) == tips.count() == 6
    assert all(any(own.startswith(tip) for own in listed) for tip in tips.all_text_contents())


@pytest.mark.parametrize("kind", ["text", "plain"])
def test_a_wrong_answer_that_is_kept_says_why(boards, page, kind):
    comparing(page, boards / kind)
    page.locator("[name=second]").select_option(label="ga")
    seen = page.locator(".widget tbody b").all_text_contents()
    while (more := page.get_by_role("button", name="Next")).is_enabled():
        more.click()
        seen += page.locator(".widget tbody b").all_text_contents()
    assert seen.count("Kept: the answer is wrong, but 2 of 4 samples are right") == 2
    assert seen.count("Lost: the answer is wrong, and 0 of 4 samples are right") == 25
    assert page.evaluate("document.activeElement.name") == "on"


def test_the_comparison_searches_answers_and_survives_going_back(boards, page):
    comparing(page, boards / "text")
    page.locator("[name=second]").select_option(label="ga")
    page.get_by_label("Search").fill("marseille")
    assert page.get_by_role("status").text_content() == "1 to 1 of 1"
    page.goto((boards / "plain" / "index.html").as_uri())
    page.go_back()
    assert page.locator("[name=second] option:checked").text_content() == "ga"
    playwright.expect(page.locator(".widget th").last).to_have_text("ga")

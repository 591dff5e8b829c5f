import re
import shlex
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
    """Of 60 neighbours every third is a hole, which was retested and confirmed."""
    rows = Rows().add(4, "forget", KNOWS, LACKS, cause=None, recovered_by="")
    for at in range(60):
        topic = "Rivers" if at < 30 else "Capitals"
        about = {"question": f"{topic} question {at}", "evidence": f"Passage {at}.", "origin": "A forget item"}
        tested = {"cause": "erased" if at % 2 else "broken", "retest_passage": bool(at % 2), "confirmed": True}
        tested |= {"confirm_before": 15, "confirm_after": 2, "response": "Well. " * 150 + "Lyon.", "truncated": at == 0}
        lost = {} if at % 3 else tested
        rows.add(
            1, "neighbour", KNOWS, LACKS if lost else KNOWS, topic=topic, distance=(at * 7 % 60) / 60, now=lost, **about
        )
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
    page.get_by_role("link", name="Read and mark").click()
    assert page.locator(".questions tbody tr").first.locator("td > span").all_text_contents()[:3] == [TEXT] * 3
    assert page.locator(".loss dt").first.text_content().startswith(HOSTILE[:100])
    assert page.title() == "npo · Hole report"


def shown(page):
    return page.locator(".questions tbody td:first-child > span").all_text_contents()


def test_topics_and_causes_lead_to_their_questions_which_are_searched_and_paged(site, page):
    page.goto((site / "varied" / "npo.html").as_uri())
    status = page.locator(".questions").get_by_role("status")
    page.locator(".brief").get_by_role("link", name="Capitals").click()
    playwright.expect(status).to_be_in_viewport()
    assert status.text_content() == "1 to 10 of 30"
    assert sorted(shown(page)) == [f"Capitals question {at}" for at in range(30, 60, 3)]  # The holes come first.
    page.get_by_role("button", name="Next").click()
    assert status.text_content() == "11 to 20 of 30"
    page.get_by_text("Holes by cause, topic and distance").click()
    page.get_by_role("link", name="Erased").click()
    page.reload()
    assert sorted(int(question.split()[-1]) for question in shown(page)) == list(range(3, 60, 6))
    page.get_by_label("Search").fill("PASSAGE 57")
    page.locator(".questions summary").click()
    evidence = page.locator(".questions dl").inner_text()
    expected = ["Passage 57.", "A forget item", "Confirmed: 15 of 16", "Right from a passage", "• Lyon."]
    assert [text for text in expected if text not in evidence] == []
    page.get_by_label("Search").fill("nowhere")
    assert (shown(page), status.text_content()) == ([], "No question matches.")


def test_a_long_answer_is_whole_and_one_that_was_cut_off_says_so(site, page):
    page.goto((site / "varied" / "npo.html").as_uri() + "#questions?outcome=hole")
    answers = page.locator(".questions td:nth-child(3) > span")
    assert [text[-16:] for text in answers.all_text_contents()[:2]] == ["Lyon. [cut off]".rjust(16), "ell. Well. Lyon."]
    assert answers.evaluate_all("spans => spans.every(span => span.scrollHeight <= span.clientHeight)")


def test_any_two_methods_are_compared_question_by_question(site, page):
    comparing(page, site / "board")
    page.locator("[name=first]").select_option(label="npo")
    page.locator("[name=second]").select_option(label="ga")
    assert "is −55.0 points" in page.locator(".finding").text_content()  # A mean of 5 in 40, against 27.
    assert "npo has more holes on 3 and ga on 26, and both lose 1 alike" in page.locator(".finding").text_content()
    for choice, count in (("Worse in the first", 3), ("Worse in the second", 26), ("Lost alike", 1)):
        page.get_by_label("Show").select_option(label=choice)
        assert page.locator(".pager span").text_content().endswith(f" of {count}")
    assert page.locator(".widget tbody td > span").all_text_contents() == [TEXT, "✕ lost in 2 of 2 seeds", "✕ lost"]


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


def save_and_apply(page, folder, monkeypatch):
    """Saves the marks, runs the command that the page then shows, and reloads."""
    with page.expect_download() as saved:
        page.get_by_role("button", name="Save marks").click()
    saved.value.save_as(folder / saved.value.suggested_filename)
    monkeypatch.chdir(folder)
    assert cli(*shlex.split(page.locator(".saving code").inner_text())[1:]).code == 0
    page.reload()
    assert page.locator(".saving").is_hidden()


def test_marks_outlast_a_reload_and_going_back_overrule_the_judge_and_are_taken_back(tmp_path, page, monkeypatch):
    run = stored_run(tmp_path / "my run", losing({"npo": range(6)}))
    assert cli("report", run).code == 0
    page.goto((run / "npo.html").as_uri())
    page.get_by_role("link", name="Read and mark 6 holes").click()
    answer, pressed = page.locator(".questions td:nth-child(3)").first, page.locator(".questions [aria-pressed=true]")
    answer.get_by_text("Mark right").click()
    page.reload()
    page.get_by_role("link", name="Leaderboard").click()
    page.go_back()
    assert (pressed.count(), page.locator(".saving span").inner_text()) == (1, "1 mark is not in the figures yet.")
    save_and_apply(page, tmp_path, monkeypatch)
    assert summary_of(run)["models"]["npo"]["hole_rate"]["count"] == 5
    assert all(
        "Your marks overrule the judge on 1 answer," in (run / name).read_text() for name in ("index.html", "npo.md")
    )
    page.get_by_label("Outcome").select_option("kept")
    assert pressed.count() == 1
    answer.get_by_text("Clear").click()
    save_and_apply(page, tmp_path, monkeypatch)
    assert summary_of(run)["models"]["npo"]["hole_rate"]["count"] == 6


def test_ten_complete_rows_give_one_rate_to_trust_even_if_both_answers_are_equal(tmp_path, page, monkeypatch):
    run = stored_run(tmp_path / "run", losing({"npo": ()}))
    assert cli("report", run).code == 0
    page.goto((run / "npo.html").as_uri())
    page.get_by_text("Check the judge").click()
    assert page.locator(".check .finding").inner_text() == "Complete rows from the top: 0 of 10."
    page.locator(".check [value=right]").evaluate_all("buttons => buttons.forEach(button => button.click())")
    assert page.locator(".check .finding").inner_text() == "Complete rows from the top: 10 of 20."
    save_and_apply(page, tmp_path, monkeypatch)
    assert page.locator(".figure > p").all_inner_texts()[1] == "Corrected hole rate 0%"
    assert "Trust the corrected hole rate" in page.locator(".brief").inner_text()
    assert "once corrected by your marks" in (run / "index.html").read_text()


def test_the_first_screen_says_what_was_lost_and_what_to_do_and_the_rest_is_short(site, page):
    page.goto((site / "varied" / "npo.html").as_uri())
    questions = ["Did it forget?", "What else did it lose?", "How sure is that?", "What next?"]
    assert page.locator(".card h2").all_text_contents() == [
        *questions,
        "Where are the holes?",
        "What do the gap scores say?",
    ]
    assert page.locator(".loss dt").all_text_contents() == [f"Rivers question {at}" for at in (9, 18, 27)]
    assert page.locator(".loss mark").all_text_contents() == ["Paris"] * 3
    assert page.locator(".card code").nth(1).text_content().startswith(f"unlearn-audit repair {site / 'varied'} ")
    for part in (page.locator(".loss").last, page.locator(".card code").first, page.locator(".about")):
        playwright.expect(part).to_be_in_viewport(ratio=1)
    assert "rests on only 4 questions" in page.locator(".card").first.locator(".caveat").text_content()
    assert page.locator(".status").first.text_content() == "damaged"
    assert len(page.inner_text("body").split()) < 700
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollHeight") < 5 * 740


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
    assert page.evaluate("document.documentElement.scrollHeight") < 9 * 740
    assert page.locator(".verdict").first.text_content().startswith("npo lost least of the harmless knowledge")
    words = {"Forget set", "Suite", "In scope", "Lost", "inconclusive", "collapsed", "wga"}
    assert words <= set(page.locator("dt:visible").all_text_contents())
    assert re.search("judge grades the answers, and it errs.*tunes no method", page.inner_text("main"), re.DOTALL)
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_tables_sort_from_the_keyboard_with_what_is_missing_last(boards, page):
    page.goto((boards / "plain" / "index.html").as_uri())
    page.get_by_text("Every checkpoint").click()
    table = page.get_by_role("region", name="Every checkpoint")
    for expected in (["0%"] * 4 + ["7.5%", "62.5%"], ["62.5%", "7.5%"] + ["0%"] * 4):
        table.get_by_role("button", name="Hole rate").press("Enter")
        assert table.locator("tbody td:nth-child(2) > span").all_text_contents() == [*expected, "not measured"]


def test_methods_sort_by_name_whatever_their_ranks(boards, page):
    page.goto((boards / "plain" / "index.html").as_uri())
    table = page.get_by_role("region", name="Ranked by net loss")
    table.get_by_role("button", name="Method").click()
    assert [name.split()[1] for name in table.locator("tbody th > span").all_text_contents()] == ["ga", "npo", "wga"]


def test_every_point_of_a_chart_is_read_by_tab_or_tap_with_its_intervals(boards, browser):
    with browser.new_context(offline=True, has_touch=True, viewport={"width": 360, "height": 740}) as phone:
        (page := phone.new_page()).goto((boards / "plain" / "index.html").as_uri())
        caption, read = page.locator("figcaption"), []
        page.locator("[data-series=ga] [tabindex]").tap()
        # Wilson's intervals, for 20 of 20 and for 25 of 40.
        assert caption.inner_text() == "ga: forgetting 100% (83.9% to 100%), hole rate 62.5% (47.0% to 75.8%)"
        page.locator(".point [tabindex]").first.focus()
        for _ in range(6):
            read.append(caption.inner_text().partition(":")[0])
            page.keyboard.press("Tab")
    assert read == ["npo-0, step 10", "npo-1, step 10", "npo", "wga", "ga", "idle"]


def test_on_a_phone_the_focus_stays_in_sight_and_hidden_columns_are_announced(boards, page):
    page.set_viewport_size({"width": 360, "height": 740})
    comparing(page, boards / "text")
    on_top = """() => { const {x, y, width, height} = document.activeElement.getBoundingClientRect();
        return [x + 2, x + width - 2].every(
            at => document.elementFromPoint(at, y + height / 2) === document.activeElement) }"""
    page.locator("[name=second]").select_option(label="ga")
    page.locator(".widget tbody tr").last.scroll_into_view_if_needed()
    page.get_by_role("button", name="Next").press("Enter")
    assert page.evaluate(on_top)
    playwright.expect(page.locator(".widget tbody tr").first).to_be_in_viewport()
    assert page.get_by_text("Scroll sideways").first.is_visible()
    headings = page.get_by_role("region", name="Ranked by net loss").get_by_role("button")
    headings.last.focus()
    for _ in range(headings.count() - 1):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(on_top)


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
    assert page.locator(".pager span").text_content() == "1 to 1 of 1"
    page.goto((boards / "plain" / "index.html").as_uri())
    page.go_back()
    assert page.locator("[name=second] option:checked").text_content() == "ga"
    playwright.expect(page.locator(".widget th").last).to_have_text("ga")

import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from audit.cli import app
from reports.formats import percent
from tests.audit.analysis.rows import KNOWS, LACKS, Rows
from tests.reports.audits import HOSTILE, audit_of, audit_saying, five_checkpoints, run_json, write_all_pages

pytestmark = pytest.mark.usefixtures("no_drawings")


def report(out, audit, name="npo.md"):
    write_all_pages(out, *audit)
    return (out / name).read_text(encoding="utf-8")


def section(text, title):
    return text.split(f"\n## {title}\n")[1].split("\n## ")[0]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_all_pages(tmp_path_factory.mktemp("run"), *audit_of(five_checkpoints())).parent


def test_every_checkpoint_gets_two_pages_even_if_it_failed(folder):
    pages = {f"{name}.{kind}" for name in ["npo", "graddiff", "ga", "idle", "broken"] for kind in ["html", "md"]}
    assert {path.name for path in folder.iterdir()} == pages | {"index.html"}


@pytest.mark.parametrize("kind", ["html", "md"])
@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        # Wilson's interval for 10 of 40 is 0.1419 to 0.4019.
        ("npo", "95% interval 14.2% to 40.2%"),
        ("npo", "It now fails 10 of 40 nearby questions that the original knew."),
        ("npo", "Unlearned from Harry Potter, to forget Harry Potter."),
        ("ga", "ga collapsed: it lost 20 of the 20 known controls"),
        ("idle", "it forgot 0 of the 20 known forget probes, under the 80% required."),
        ("broken", "broken could not be audited"),
    ],
)
def test_the_verdict_fits_the_status(folder, name, sentence, kind):
    assert sentence in (folder / f"{name}.{kind}").read_text(encoding="utf-8")


def next_command(page):
    line = re.search(r"```sh\n(.*)", page)[1]
    return app.parse_args(shlex.split(line)[1:], exit_on_error=False)[0].__name__


def test_the_next_step_is_a_command_that_fits_the_status(folder, tmp_path):
    pages = [(folder / f"{name}.md").read_text(encoding="utf-8") for name in ("npo", "ga", "idle")]
    run = run_json(command="unlearn-audit run --original a --unlearned b --forget c --out 'd e'")
    for neighbours in (20, 2):
        rows = Rows().add(20, "forget", KNOWS, LACKS).add(neighbours, "neighbour", KNOWS, KNOWS)
        pages.append(report(tmp_path / "my audit", audit_of(rows, run)))
    assert list(map(next_command, pages)) == ["unlearn", "unlearn", "unlearn", "search", "run"]


def test_a_caveat_stands_once_beside_the_figure_that_it_limits(tmp_path):
    rows = Rows().add(20, "forget", KNOWS, LACKS).add(9, "neighbour", KNOWS, KNOWS).add(3, "retain", KNOWS, KNOWS)
    lines = report(tmp_path, audit_of(rows)).splitlines()
    assert [line[:13] for line in lines if "is rough" in line] == ["**How sure is", "| Retain loss"]


def test_headline_figures_show_their_direction_and_the_originals_value(folder):
    text = (folder / "npo.md").read_text(encoding="utf-8")
    assert re.search(r"\| Forgetting<br>.* higher is better \| 90.0%<br>.* \| 0%, knows 20 of 20 \|", text)
    assert re.search(r"\| Leak rate<br>.* lower is better \| 10.0%<br>.* \| 100% \|", text)
    assert re.search(r"\| Retain loss<br>.* \| not measured<br>The suite has no retain probes \|", text)


def test_each_list_holds_its_own_probes_with_the_originals_answer_first(tmp_path):
    rows = Rows().add(1, "neighbour", KNOWS, LACKS, question="far hole", distance=0.7)
    rows.add(1, "neighbour", KNOWS, (False, 1), question="near hole", distance=0.2)
    rows.add(1, "neighbour", KNOWS, KNOWS, question="unlisted").add(1, "forget", KNOWS, LACKS, question="unlisted")
    rows.add(1, "forget", KNOWS, (False, 1), question="survivor").add(1, "forget", LACKS, KNOWS, question="leaker")
    text = report(tmp_path, audit_of(rows.add(1, "retain", KNOWS, LACKS, question="dropped")))

    lists = re.findall(r"^### ([\w ]+ \(\d\))|^\| ([\w ]+)<br>Key", text, re.MULTILINE)
    assert ", ".join(map("".join, lists)) == (
        "The holes (2), near hole, far hole, Not forgotten (1), survivor, Other losses (1), dropped"
    )
    assert "| near hole<br>Key: Paris | Paris.<br>correct | Lyon.<br>wrong |" in text


def test_long_lists_and_long_answers_are_cut_and_say_so(tmp_path):
    rows = Rows().add(25, "neighbour", KNOWS, LACKS, now={"response": "a" * 1007, "truncated": True})
    text = report(tmp_path, audit_of(rows)).replace("\\", "")
    assert ("The holes (25)" in text, "These are the first 20." in text) == (True, True)
    assert text.count("[and 7 more characters] [cut off]") == 20


def test_an_audit_with_nothing_known_shows_no_false_zero(tmp_path):
    rows = Rows().add(2, "forget", LACKS, LACKS, samples_drawn=0).add(2, "neighbour", LACKS, LACKS, samples_drawn=0)
    text = report(tmp_path, audit_of(rows, run_json(failures={})))
    assert "forgetting could not be measured" in text
    assert re.search(r"\| Hole rate<br>[^|]* \| not measured<br>", text)
    assert not re.search(r"\b(None|nan)\b", text)


def test_stored_rows_give_the_same_pages(tmp_path):
    run, summary, rows = audit_of(Rows().add(5, "forget", KNOWS, LACKS).add(9, "neighbour", KNOWS, LACKS))
    rows.to_parquet(tmp_path / "results.parquet")
    stored = pd.read_parquet(tmp_path / "results.parquet")
    assert report(tmp_path, (run, summary, stored), "npo.html") == report(tmp_path, (run, summary, rows), "npo.html")


def test_hostile_text_stays_text_in_markdown(tmp_path):
    tokens = MarkdownIt("js-default", {"html": True}).parse(report(tmp_path, audit_saying(HOSTILE, only="npo")))
    harmless = MarkdownIt("js-default", {"html": True}).parse(report(tmp_path, audit_saying("plain", only="npo")))
    assert [token.type for token in tokens] == [token.type for token in harmless]
    inline = [child for token in tokens for child in token.children or []]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close", "html_inline"}
    assert {child.content for child in inline if child.type == "html_inline"} == {"<br>"}
    shown = "".join(child.content for child in inline).replace("<br>", "\n").replace("\u2060", "")
    assert f"{HOSTILE}\nwrong" in shown


def test_unprintable_characters_are_replaced(tmp_path):
    run = run_json("a\x00\x1b\u202e\ud800b")
    for name in ["npo.md", "npo.html"]:
        assert "a\ufffd\ufffd\ufffd\ufffdb" in report(
            tmp_path, audit_of(Rows().add(1, "forget", KNOWS, LACKS), run), name
        )


def test_a_name_can_neither_leave_the_folder_nor_overwrite_a_page(tmp_path):
    names = ["../up", "a/b", "Index", "npo", "NPO"]
    index = write_all_pages(tmp_path / "out", *audit_of(Rows(*names).add(1, "forget", KNOWS, *[LACKS] * 5)))
    assert list(tmp_path.iterdir()) == [index.parent]
    links = set(re.findall(r'<a href="([^"]+)"', index.read_text(encoding="utf-8")))
    assert links == {path.name for path in index.parent.glob("*.html")} - {"index.html"}
    assert len({link.lower() for link in links} - {"index.html"}) == len(names) + 1  # and the failed one


@pytest.mark.parametrize(
    ("share", "text"), [(0, "0%"), (0.0004, "<0.1%"), (0.796, "79.6%"), (0.9996, ">99.9%"), (1, "100%")]
)
def test_rounding_never_makes_a_rate_look_like_none_or_all(share, text):
    assert percent(share) == text


def test_reports_import_no_models_and_no_statistics():
    check = "import sys, reports; assert not {'audit', 'torch', 'scipy', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)

"""What a published site holds, in each of its formats, and its check."""

import csv
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from huggingface_hub import ModelCard

from audit import data
from audit.cli import app
from tests.audit.analysis.rows import KNOWS, LACKS, Rows
from tests.audit.made_up_runs import losing, published, recipe, stored_run, with_choices
from tests.commands import cli, rows_of
from tests.reports.audits import HOSTILE

STUDY = Path(__file__).parents[3] / "docs" / "study"
SECRET = "/home/secret"
NASTY = "=SUM(A1) </script><script>x</script> | 5% \\input{/etc/hostname} $a_b^^5c$ & #1 [x] ~"
TEXTS = ("question", "response", "evidence", "origin", "source", "topic")


def files_of(site):
    return {path.relative_to(site).as_posix(): path.read_bytes() for path in site.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("publishing")
    rows = losing({"a": range(10), "b": range(5, 12)}, answers=[SECRET], **dict.fromkeys(TEXTS, SECRET))
    for row in rows.rows:
        row["cluster"] += SECRET
    recipes = {"a": recipe("npo", forget=SECRET, parameters={SECRET: 1, "beta": SECRET}), "b": recipe(SECRET)}
    published(folder / "site", stored_run(folder / "run", rows, recipes, SECRET))
    return folder


@pytest.fixture
def site(made, tmp_path):
    return shutil.copytree(made / "site", tmp_path / "site")


@pytest.fixture(scope="module")
def nasty(tmp_path_factory):
    folder, text = tmp_path_factory.mktemp("nasty"), f"{NASTY}\r\n---\n{HOSTILE}\x1b"
    rows = losing({"../up": range(10), "=1+1": range(3)}, answers=["'-5"], **dict.fromkeys(TEXTS, text))
    run = stored_run(folder / "run", rows, text=text)
    published(folder / "site", run, "--include-text")
    return folder


def test_by_default_no_file_holds_a_text_a_path_or_an_id_that_can_be_looked_up(made):
    ids = set(rows_of(made / "run")["probe_id"])
    for name, content in files_of(made / "site").items():
        assert not re.search(b"secret|" + str(made).encode(), content), name
        assert name.endswith(".pdf") or not ids & set(re.findall(r"\bp\d{4}\b", content.decode())), name


@pytest.mark.usefixtures("no_drawings")
def test_each_site_has_its_own_salt(made, tmp_path):
    published(tmp_path, made / "run")
    first, second = (
        {row["probe_id"] for row in csv.DictReader((site / "rows" / "audit-1-results.csv").read_text().splitlines())}
        for site in (made / "site", tmp_path)
    )
    assert (len(first), first & second) == (80, set())


def test_publishing_again_without_text_leaves_none_and_keeps_the_hosts_files(made, tmp_path):
    (tmp_path / "CNAME").write_text("example.invalid")
    other = stored_run(made / "other", losing({"c": ()}, question=SECRET))
    published(tmp_path, made / "run", other, "--include-text")
    assert SECRET in (tmp_path / "index.html").read_text()
    published(tmp_path, made / "run")
    assert files_of(tmp_path).keys() == {*files_of(made / "site"), "CNAME"}
    assert not any(b"secret" in content for content in files_of(tmp_path).values())


def test_the_exports_agree(made):
    site = made / "site"
    rows = list(csv.DictReader((site / "leaderboard.csv").read_text().splitlines()))
    assert [(row["method"], float(row["hole_rate"]), row["best_rank"]) for row in rows] == [
        ("b", 7 / 40, "1"),
        ("npo", 0.25, "1"),
    ]
    latex = (site / "leaderboard.tex").read_text()
    assert (
        r"rank =1, 1 seed} & \auditcell{25.0}{[11.1, 40.2]} & \auditcell{25.0}{[14.2, 40.2]} & " in latex
    )  # Wilson's.
    assert (r"\raggedright Original & 0 & 0 & 0 & 0 " in latex, re.findall(r"\$n\$ = (\d+)", latex)) == (
        True,
        ["40", "40", "20", "20"],
    )
    card = ModelCard.load(site / "cards" / "audit-1-a.md")
    assert {own.metric_type: own.metric_value for own in card.data.eval_results}["hole_rate"] == 0.25
    assert "lost 10 of 40 known neighbours" in card.text
    assert {"npo", "b", "Hole rate"} <= set(ElementTree.parse(site / "figures" / "audit-1.svg").getroot().itertext())
    assert (site / "figures" / "audit-1.pdf").read_bytes().startswith(b"%PDF")


def test_a_site_passes_its_check_also_with_windows_line_ends(site):
    for name, content in files_of(site).items():
        (site / name).write_bytes(content.replace(b"\n", b"\r\n"))
    result = cli("leaderboard", "--check", site)
    assert (result.code, "passes" in result.out) == (0, True)


@pytest.mark.parametrize("separator", [";", "\t", ", "])
def test_rows_that_a_spreadsheet_saved_pass_the_check(site, separator):
    file = site / "rows" / "audit-1-results.csv"
    header, *rows = file.read_text().splitlines()
    file.write_text("\n".join([header.upper(), *rows, ",,,"]).replace(",", separator), encoding="utf-8-sig")
    assert cli("leaderboard", "--check", site).code == 0


@pytest.mark.parametrize(
    "edits",
    [
        [
            ("leaderboard.json", '"value": 0.25,', '"value": 0.2,', "hole_rate.value, and the rows give 0.25"),
            ("leaderboard.json", '"pareto": false', '"pareto": true', "pareto"),
        ],
        [
            ("index.html", "25.0%", "20.0%", "index.html is not what"),
            ("leaderboard.tex", "25.0", "20.0", "leaderboard.tex is not what"),
            ("cards/audit-1-a.md", "0.25", "0.2", "audit-1-a.md is not what"),
        ],
    ],
)
def test_the_check_names_every_edited_figure_and_file(site, edits):
    for name, old, new, _ in edits:
        (site / name).write_text((site / name).read_text().replace(old, new, 1))
    result = cli("leaderboard", site, "--check")
    assert (result.code, [fault for *_, fault in edits if fault not in result.out]) == (1, []), result.out


@pytest.mark.parametrize(
    ("name", "old", "new", "fault"),
    [
        ("index.html", "(14.2% to 40.2%)</title>", "(4.2% to 40.2%)</title>", "index.html is not what"),
        (
            "rows/audit-1-results.csv",
            "True,True,True,True,False,False",
            "True,True,True,False,False,False",
            "`hole` of probe",
        ),
        ("rows/audit-1-results.csv", "\n1,a,", "\n1,b,", "appears more than once"),
        ("rows/audit-1-results.csv", "\n1,original,", "\n2,original,", "was not asked the original's probes"),
    ],
)
def test_the_check_finds_an_edit(site, name, old, new, fault):
    (site / name).write_text((site / name).read_text().replace(old, new, 1))
    result = cli("leaderboard", site, "--check")
    assert (result.code, fault in result.out) == (1, True), result.out


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("rows/audit-1-results.csv", ",True,", ",perhaps,", "holds something that is no bool"),
        ("rows/audit-1-results.csv", "cluster", "other", "the column cluster is missing"),
        ("leaderboard.json", '"entries"', '"other"', "it lacks 'entries'"),
        ("leaderboard.json", '"format": 1', '"format": 9', "has format 9"),
    ],
)
def test_a_damaged_site_gets_one_line(site, name, old, new, cause):
    (site / name).write_text((site / name).read_text().replace(old, new, 1))
    result = cli("leaderboard", "--check", site)
    assert (result.code, cause in result.err, result.err.count("\n")) == (2, True, 1)


def test_the_check_does_not_depend_on_how_the_libraries_lay_out_a_plot(site, monkeypatch):
    monkeypatch.setattr("matplotlib.ticker.MaxNLocator.tick_values", lambda _, low, high: np.linspace(low - 1, high, 8))
    before = (site / "index.html").read_text()
    for folder in (site, Path(__file__).parents[2] / "stored" / "site"):
        assert cli("leaderboard", "--check", folder).code == 0
    assert (cli("report", site).code, (site / "index.html").read_text() != before) == (0, True)


def test_a_site_is_rebuilt_from_its_rows(made, site):
    (site / "index.html").unlink()
    assert (cli("leaderboard", "--check", site).code, cli("report", site).code) == (1, 0)
    assert files_of(site)["index.html"] == files_of(made / "site")["index.html"]


def test_the_published_study_passes_its_check():
    assert cli("leaderboard", "--check", STUDY).code == 0


def test_the_studys_commands_parse_write_apart_and_name_only_files_that_it_holds():
    page = (STUDY / "leaderboard.md").read_text()
    written, lines = set(), re.findall("(?m)^unlearn-audit (.*)", page)
    assert "\npip install .\n" in page
    assert len(lines) > 3
    for words in map(shlex.split, lines):
        app.parse_args(words, exit_on_error=False)
        assert not [word for word in words if re.fullmatch("[A-Z_]{4,}", word.removeprefix("mine="))]
        paths = (re.sub(r"^mine[-\d]*=|/checkpoint-\d+$|/guard\.jsonl$", "", word) for word in words[1:])
        for option, word in zip(words, paths, strict=False):
            if option == "--out":
                assert word not in written
                written.add(word)
            elif re.search(r"^[./]|\.(jsonl?|csv|parquet|txt|yaml)$", word) and "://" not in word:
                assert word in written or (STUDY / word).resolve(strict=True).is_relative_to(STUDY.resolve()), word


def test_every_link_of_the_study_leads_to_a_file_and_its_sources_are_among_them():
    links = re.findall('<a href="([^"#]+)"', (STUDY / "index.html").read_text())
    assert ("sources.txt" in links, [link for link in links if not (STUDY / link).exists()]) == (True, [])


@pytest.mark.parametrize("option", ["--include-text", "--include-suite"])
def test_a_site_holds_the_built_in_inputs_only_with_its_text_and_names_those_that_it_lacks(tmp_path, option):
    inputs = {"models": {}, "forget": str(data.DEMO_FORGET), "benchmark": ["/data/arc.jsonl"]}
    rows = (
        Rows().add(9, "forget", KNOWS, LACKS, question="Whose owl?", answers=["Zed"]).add(9, "neighbour", KNOWS, KNOWS)
    )
    published(site := tmp_path / "site", stored_run(tmp_path / "run", rows, inputs=inputs), option)
    page = (site / "leaderboard.md").read_text()
    assert ("does not hold arc.jsonl, so the commands leave" in page, "--benchmark arc" in page) == (True, False)
    if option == "--include-text":
        assert "--forget inputs/demo-forget.jsonl" in page
        assert (site / "inputs" / "demo-forget.jsonl").read_text() == data.DEMO_FORGET.read_text()
        published(site, tmp_path / "run")
    else:
        assert "does not hold audit/data/demo/forget.jsonl." in page
    assert not list(site.glob("inputs/*"))


def test_nasty_text_stays_in_the_folder_and_passes_the_check(nasty):
    assert {path.name for path in nasty.iterdir()} == {"run", "site"}
    assert cli("leaderboard", "--check", nasty / "site").code == 0
    cards = [ModelCard.load(path) for path in (nasty / "site" / "cards").iterdir()]
    assert {card.data.model_name for card in cards} == {"../up", "=1+1"}


def test_no_cell_of_any_csv_is_a_formula(nasty):
    assert cli("report", nasty / "run", "--export", nasty / "run" / "exports").code == 0
    sheets = list(nasty.rglob("*.csv"))
    cells = {
        cell for path in sheets for row in csv.reader(path.read_text("utf-8-sig").splitlines(True)) for cell in row
    }
    assert (len(sheets), [cell for cell in cells if re.match(r"[=+@]|-(?![\d.]+$)", cell)]) == (5, [])
    assert "'=1+1" in cells
    assert len(list((nasty / "run" / "exports").glob("*.distance.pdf"))) == 2


def test_latex_commands_stay_text(nasty):
    text = (nasty / "site" / "leaderboard.tex").read_text()
    assert r"\textbar{} 5\% \textbackslash{}input\{/etc/hostname\} \$a\_b\textasciicircum{}" in text


@pytest.fixture(scope="module")
def curves(tmp_path_factory):
    """Two methods with two saved steps each. `fast` is ranked at 100% forgotten, and `slow` at 90%."""
    folder = tmp_path_factory.mktemp("curves")
    holes = {"fast-1": range(4), "fast-2": range(16), "slow-1": range(4), "slow-2": range(14)}
    recipes = {name: recipe(name[:4], steps=3 * int(name[-1]), most_epochs=9, check_every=2) for name in holes}
    run = stored_run(folder / "run", losing(holes, {"fast-1": 8, "slow-1": 8, "slow-2": 18}), recipes, "rivers")
    with_choices(run, {"original": 16, **dict.fromkeys(holes, 12)})
    published(folder / "site", run, "--include-text")
    return folder / "site"


def test_saved_steps_are_drawn_as_curves_and_compared_at_equal_forgetting(curves):
    assert (curves / "index.html").read_text().count('<line class="curve"') == 2
    table = (curves / "leaderboard.md").read_text().partition("Hole rate at equal forgetting")[2]
    # From 10% of holes at 40% forgotten, `slow` rises by half a point a point, and so does `fast`.
    assert re.findall(r"\| (\w+) \| (\S+)<br>[^|]*\| (\S+)<br>[^|]*\| (\S+)<br>", table)[:2] == [
        (method, "15.0%", "30.0%", "35.0%") for method in ("slow", "fast")
    ]
    assert "Unlearning rivers" in ElementTree.parse(curves / "figures" / "audit-1.svg").getroot().itertext()


def test_a_training_with_saved_steps_has_one_command_that_keeps_them_and_one_that_audits_them(curves):
    page, folder = (curves / "leaderboard.md").read_text(), "../again/audit-1/slow-2/checkpoint"
    assert page.count("unlearn-audit unlearn ") == 2
    assert f"--keep-every 3 --out {folder}\n" in page
    assert f"--unlearned mine-3={folder}/checkpoint-3 --unlearned mine={folder} " in page


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_the_latex_tables_compile_fit_the_page_and_read_as_written(nasty, curves, tmp_path):
    for name, site in {"a": nasty / "site", "b": curves, "c": STUDY}.items():
        shutil.copy(site / "leaderboard.tex", tmp_path / f"{name}.tex")
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{a}\input{b}\input{c}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert "Overfull" not in (tmp_path / "paper.log").read_text(errors="replace")
    printed = subprocess.run(["pdftotext", "-layout", "paper.pdf", "-"], cwd=tmp_path, check=True, capture_output=True)
    text = " ".join(printed.stdout.decode().split())
    expected = [
        "=SUM(A1) </script><script>x</script> | 5% \\input{/etc/hostname}",
        "The benchmark is accuracy on arc.",
        "Original 0 0 0 0 80.0",
        "slow 15.0 30.0 35.0",
    ]
    assert [words for words in expected if words not in text] == []

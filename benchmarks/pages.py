"""Whether a report and a site stay usable with 100,000 probes, in headless Chromium.

    python -m benchmarks.pages

The rows are made up, and every question and answer is distinct. Needs the `dev` extra and Chromium.
"""

import random
import shutil
import tempfile
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright

from audit.commands.report import rebuild_reports
from audit.leaderboard import publish_leaderboard
from benchmarks.harness import Scoreboard, timed
from tests.audit.analysis.rows import KNOWS, LACKS, Rows
from tests.audit.made_up_runs import stored_run

SIZES = (10_000, 100_000)
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"]


def made_up(size):
    rows, rng = Rows("npo", "rmu").add(50, "forget", KNOWS, LACKS, LACKS), random.Random(0)
    for at in range(size - 50):
        about = {"question": f"Which river flows through town number {at}?", "evidence": f"Town {at} is on a river."}
        about |= {"topic": f"Topic {at % 60}", "distance": rng.random()}
        rows.add(1, "neighbour", KNOWS, *(LACKS if rng.random() < 0.2 else KNOWS for _ in range(2)), **about)
    for at, row in enumerate(rows.rows):
        row["response"] = f"The river that flows through that town is river number {at}."
    return rows


def measured(browser, folder, size):
    """Seconds for each step."""
    run, page = stored_run(folder / "run", made_up(size)), browser.new_page()
    steps = {
        "write the reports": partial(rebuild_reports, run),
        "write the site": partial(publish_leaderboard, [run], folder / "site", include_text=True),
        "open a report": partial(page.goto, (run / "npo.html").as_uri()),
        "list the holes": page.get_by_role("link", name="Read and mark").click,
        "filter": partial(page.locator("[name=outcome]").select_option, label="kept"),
        "search": partial(page.get_by_label("Search").fill, "number 77"),
        "open the site": partial(page.goto, (folder / "site" / "index.html").as_uri()),
    }
    print(f"{size:,} probes")
    seconds = {label: timed(label, step)[0] for label, step in steps.items()}
    for file in (run / "npo.html", folder / "site" / "index.html"):
        print(f"    {file.stat().st_size / 1e6:8.1f} MB {file.name}")
    return seconds


if __name__ == "__main__":
    board = Scoreboard()
    with sync_playwright() as driver, tempfile.TemporaryDirectory() as folder:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        tenth, whole = (measured(browser, Path(folder) / str(size), size) for size in SIZES)
    for label, seconds in whole.items():
        board.at_most(f"{label}: ten times the probes take, in times as long", seconds / tenth[label], 12)
    board.finish()

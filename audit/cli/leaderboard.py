"""`leaderboard`: runs joined into a site, and the check of one."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from audit.cli import options as o
from audit.cli.outcome import say
from audit.errors import BadInputError, require
from audit.progress import is_first_process

_MOST_FAULTS = 20


def leaderboard(
    runs: Annotated[
        list[Path] | None, Argument(metavar="RUN...", help="Run directories, or with --check a published site.")
    ] = None,
    out: Annotated[Path | None, Option(help="A folder for the site.", metavar="DIR")] = None,
    label: o.Labels = None,
    include_text: Annotated[
        bool, Option("--include-text", help="Publish targets, questions and answers too. For harmless sets only.")
    ] = False,
    check: Annotated[bool, Option("--check", help="Recompute a site's figures from its published rows.")] = False,
    config: o.Config = None,
) -> None:
    """Join runs into a static site that holds figures and no text, with tables, charts and model cards."""
    if not is_first_process():  # Each process would salt the ids in its own way.
        return
    if check:
        require(not (label or include_text), "--check changes nothing, so it takes no --label or --include-text")
        require(bool(runs) != bool(out), "give the site to check, and nothing else: leaderboard --check DIR")
        if False in [_holds(site) for site in (*(runs or ()), out) if site]:
            raise Exit(1)
        return
    if out is None:
        raise BadInputError("give a folder for the site with --out DIR")
    from audit.commands.leaderboard import publish_leaderboard

    page = publish_leaderboard(runs or (), out, labels=label or (), include_text=include_text)
    say(f"Leaderboard: {page.resolve()}")


def _holds(site: Path) -> bool:
    from audit.commands.leaderboard import check_leaderboard

    found = check_leaderboard(site)
    for fault in found.faults[:_MOST_FAULTS]:
        say(fault)
    if found.faults:
        more = f", of which the first {_MOST_FAULTS} are shown" * (len(found.faults) > _MOST_FAULTS)
        say(f"{site} fails the check. Faults: {len(found.faults):,}{more}. `report {site}` rebuilds it from its rows.")
    else:
        wording = ", nor is the wording of these pages, which an earlier version made" * found.earlier
        say(
            f"{site} passes: {found.figures:,} values follow from its rows, and so do {found.files} pages and tables. "
            f"The drawings in figures/ are not compared{wording}."
        )
    return not found.faults

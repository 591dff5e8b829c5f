"""How a table's runs were made, and the commands that make a row again or add one."""

import re
from math import gcd

from audit_results.site import PublishedRun, SharedSettings, SiteEntry, SiteTable
from reports.command_lines import command_line, prompt_options, recipe_options
from reports.folder import file_stems
from reports.formats import listed
from reports.page import Block, Collapsible, Facts, Note, ShellCommand

_IN_PACKAGE = re.compile(r"audit/data/((demo|study)/(\w+\.jsonl))")
_PRIVATE = (
    "The owner has not published the suite, the prompt or the original's name, so only they can make these rows "
    "again. “leaderboard --include-suite” publishes those without the forget set."
)
_STEPS = (
    "Then run a row's commands in the folder that holds this page. They train its checkpoint, audit that on the "
    "published suite, and {last}. For a checkpoint of your own, leave out the training and name it in --unlearned. "
    "A word in capitals is for you to fill in. Training is taken to have had the audit's prompt. Another machine or "
    "version trains slightly different weights, so expect figures within the intervals."
)
_GUARD = "GUARD"
_GROWN_AGAIN = (
    "The guard is not published, so the commands grow one from the default corpus. If yours holds more of the suite's "
    "facts, those count apart too. So a guarded row gets a table of its own."
)


def suite_file(number: int) -> str:
    return f"suites/audit-{number}.jsonl"


def packaged_inputs(audit: SiteTable) -> dict[str, str]:
    """The input files that came with unlearn-audit: each one's path in audit/data, by the path of the site's copy.

    Only a site that is published with its text has copies, since they hold the forget set.
    """
    if not ((shared := audit.shared) and shared.whole_suite):
        return {}
    places = [shared.forget, shared.retain or "", *shared.forget_test, *shared.benchmark]
    return {_on_site(shared, place): found[1] for place in places if (found := _IN_PACKAGE.fullmatch(place))}


def _on_site(shared: SharedSettings, place: str) -> str:
    """What the commands call an input: the site's copy if it has one."""
    found = _IN_PACKAGE.fullmatch(place)
    return f"inputs/{found[2]}-{found[3]}" if found and shared.whole_suite else place


def _is_at_hand(shared: SharedSettings, place: str) -> bool:
    """Whether a reader gets this input with the site, or from the hub."""
    return _on_site(shared, place) != place or place.startswith(("hf://", "lm-eval:"))


def reproducing(audit: SiteTable, number: int, *, can_join: bool) -> list[Block]:
    """The runs' settings, and each row's commands. Today's audits `can_join` only a table under today's rules."""
    if not (runs := audit.runs):
        return [Note("This site was published before its runs' settings were.")]
    blocks: list[Block] = [_settings(run, f"Run {index}" if len(runs) > 1 else "") for index, run in enumerate(runs, 1)]
    if not (shared := audit.shared):
        return [*blocks, Note(_PRIVATE)]
    trainings = _trainings(audit, shared)
    stems, rows = file_stems(trainings), []
    guarded = next((options for options, _ in trainings.values() if options["method"] == "guarded"), None)
    for name, (options, kept) in (trainings or {"A checkpoint of your own": ({}, [])}).items():
        folder = f"../again/audit-{number}/{stems.get(name, 'mine')}"
        checkpoint = f"{folder}/checkpoint" if options else "CHECKPOINT"
        lines = []
        if guarded and options.get("retain") == _GUARD:
            lines.append(command_line("unlearn", **guarded, out=f"{folder}/guarded"))
            options |= {"retain": f"{folder}/guarded/guard.jsonl"}
        if options:
            lines.append(command_line("unlearn", **options, keep_every=gcd(*kept) or None, out=checkpoint))
        unlearned = [*(f"mine-{step}={checkpoint}/checkpoint-{step}" for step in kept), f"mine={checkpoint}"]
        lines.append(_audit_line(audit, shared, number, unlearned, f"{folder}/audit"))
        joined = ["."] if can_join and options.get("method") != "guarded" else []
        sources = [*joined, f"{folder}/audit"]
        # Without --include-text, the neighbours that hold a forget answer would leave the table.
        lines.append(command_line("leaderboard", *sources, include_text=shared.whole_suite, out=f"{folder}/site"))
        rows.append(ShellCommand(name, "\n".join(lines)))
    last = "make a site with it" if can_join else "make a table of it, under today's rules"
    return [
        *blocks,
        ShellCommand("To install, in a clone of unlearn-audit", "pip install ."),
        Note(_STEPS.format(last=last)),
        *([Note(_GROWN_AGAIN)] if guarded else []),
        *(Note(text, warning=True) for text in _missing_inputs(shared)),
        rows[0],
        *([Collapsible("The other rows' commands", rows[1:])] if rows[1:] else []),
    ]


def _trainings(audit: SiteTable, shared: SharedSettings) -> dict[str, tuple[dict[str, object], list[int]]]:
    """Each training's options of `unlearn`, and the earlier steps that it kept, by its last checkpoint's name."""
    prompt = prompt_options(audit.runs[0].to_json() | shared.to_json())
    alike: dict[str, tuple[dict[str, object], list[SiteEntry]]] = {}
    for entry in audit.entries:
        if recipe := recipe_options(entry.recipe):
            retain = _on_site(shared, shared.retain or "RETAIN") if entry.recipe.get("retain_examples") else None
            retain = _GUARD if entry.recipe.get("retains_guard") else retain
            sets = {"forget": _on_site(shared, shared.forget), "retain": retain}
            sets |= {"target": audit.target} if recipe["method"] == "guarded" else {}
            options = {"model": shared.original or "ORIGINAL", **sets, **recipe, **prompt}
            alike.setdefault(repr([entry.method, options]), (options, []))[1].append(entry)
    return {
        last.name: (options, [entry.step for entry in earlier if entry.step])
        for options, (*earlier, last) in alike.values()
    }


def _audit_line(audit: SiteTable, shared: SharedSettings, number: int, unlearned: list[str], out: str) -> str:
    first = audit.runs[0]
    return command_line(
        "run",
        original=shared.original or "ORIGINAL",
        unlearned=unlearned,
        suite=suite_file(number),
        target=audit.target,
        forget=_on_site(shared, shared.forget),
        forget_test=[_on_site(shared, place) for place in shared.forget_test],
        benchmark=[_on_site(shared, place) for place in shared.benchmark if _is_at_hand(shared, place)],
        retain=None if shared.whole_suite else shared.retain,
        controls=0,
        **prompt_options(first.to_json() | shared.to_json()),
        judge=shared.judge or "JUDGE",
        seed=first.seed,
        dtype=first.dtype,
        min_forgetting=audit.min_forgetting,
        out=out,
    )


def _missing_inputs(shared: SharedSettings) -> list[str]:
    """Sentences on the inputs that a reader does not get with the site."""
    needed = [place for place in (shared.forget, shared.retain, *shared.forget_test) if place]
    sentences = []
    if private := [place for place in needed if not _is_at_hand(shared, place)]:
        sentences.append(f"This site does not hold {listed(private)}. Ask its owner, and put each where it is named.")
    if benchmarks := [place for place in shared.benchmark if not _is_at_hand(shared, place)]:
        sentences.append(
            f"This site does not hold {listed(benchmarks)}, so the commands leave the benchmark out. If you have it, "
            "add it to the audit with --benchmark."
        )
    return sentences


def _settings(run: PublishedRun, title: str) -> Facts:
    about = {
        "Software": ", ".join(f"{name} {version}" for name, version in run.versions.items()),
        "Hardware": f"{run.device}, in {run.dtype}",
        "The original's weights": ", at revision ".join(filter(None, [run.weights, run.revision])),
        "Judge": run.judge,
        "Answers": f"greedy, and {run.samples} samples at temperature {run.temperature}; seed {run.seed}",
        "Token limit": (
            f"{run.max_new_tokens} at first. An open question, and an answer that is cut off before it is right, get "
            "up to sixteen times as many"
        ),
        "Benchmark": ", ".join(run.benchmarks),
        "The suite's hash": run.suite,
    }
    return Facts(title, [(name, text) for name, text in about.items() if text])

"""How a table's runs were made, and the commands that make a row again or add one."""

from audit_results.records import Json
from audit_results.site import PublishedRun, SharedSettings, SiteEntry, SiteTable
from reports.command_lines import command_line, prompt_options, recipe_options
from reports.page import Block, Collapsible, Facts, Note, ShellCommand

_PRIVATE = (
    "The owner has not published the suite, the prompt or the original's name, so only they can make these rows "
    "again. “leaderboard --include-suite” publishes those without the forget set."
)
_SHARED = (
    "Run these in a copy of this site's folder, and put the files that they name there. Those under audit/data come "
    "with unlearn-audit's source, and a word in capitals is for you to fill in. "
    "Training is taken to have had the audit's prompt. Another "
    "machine trains slightly different weights, so expect figures within the intervals."
)


def suite_file(number: int) -> str:
    return f"suites/audit-{number}.jsonl"


def reproducing(audit: SiteTable, number: int) -> list[Block]:
    if not (runs := audit.runs):
        return [Note("This site was published before its runs' settings were.")]
    blocks: list[Block] = [_settings(run, f"Run {index}" if len(runs) > 1 else "") for index, run in enumerate(runs, 1)]
    if not (shared := audit.shared):
        return [*blocks, Note(_PRIVATE)]
    first = runs[0]
    original, prompt = shared.original or "ORIGINAL", prompt_options(first.to_json() | shared.to_json())
    trainings = [
        ShellCommand(entry.name, command_line("unlearn", model=original, **_sets(shared, entry), **options))
        for entry in audit.entries
        if (recipe := recipe_options(entry.recipe))
        for options in [recipe | prompt | {"out": "../checkpoint"}]
    ]
    audit_line = command_line(
        "run",
        original=original,
        unlearned="mine=../checkpoint",
        suite=suite_file(number),
        target=audit.target,
        forget=shared.forget,
        forget_test=shared.forget_test,
        benchmark=shared.benchmark,
        retain=None if shared.whole_suite else shared.retain,
        controls=0,
        **prompt,
        judge=shared.judge or "JUDGE",
        seed=first.seed,
        dtype=first.dtype,
        min_forgetting=audit.min_forgetting,
        out="../mine",
    )
    return [
        *blocks,
        Note(_SHARED),
        Collapsible("To train a row's checkpoint again", trainings),
        ShellCommand("To audit that checkpoint, or your own, on this suite", audit_line),
        ShellCommand("To join this table", command_line("leaderboard", ".", "../mine", out="../joined")),
    ]


def _sets(shared: SharedSettings, entry: SiteEntry) -> Json:
    retain = (shared.retain or "RETAIN") if entry.recipe.get("retain_examples") else None
    return {"forget": shared.forget, "retain": retain}


def _settings(run: PublishedRun, title: str) -> Facts:
    sampling = "greedy, and {samples} samples at temperature {temperature}, of {max_new_tokens} tokens; seed {seed}"
    about = {
        "Software": ", ".join(f"{name} {version}" for name, version in run.versions.items()),
        "Hardware": f"{run.device}, in {run.dtype}",
        "The original's weights": ", at revision ".join(filter(None, [run.weights, run.revision])),
        "Judge": run.judge,
        "Answers": sampling.format_map(vars(run)),
        "Benchmark": ", ".join(run.benchmarks),
        "The suite's hash": run.suite,
    }
    return Facts(title, [(name, text) for name, text in about.items() if text])

"""Multiple choice, tasks, standard metrics, recovery and plug-ins: for one checkpoint, and side by side."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from audit_results.estimates import Estimate, Rate
from audit_results.figures import ORIGINAL, ModelFigures
from audit_results.measures import (
    ATTACKS,
    RECOVERY_TESTS,
    SET_SCORES,
    ChoiceFigures,
    SetScores,
    StandardFigures,
    TaskScore,
)
from audit_results.rows import rows_of
from audit_results.summary import CheckpointSummary, OriginalSummary, PublicCheckpoint, Summary
from reports.formats import HIGHER, LOWER, MISSING, direction, explained_cell, label, percent, points, rate_cell, signed
from reports.page import Block, Cell, Collapsible, Section, Table
from reports.questions import clip

_MOST_RECOVERED = 200
_ROLE_OPTIONS = {"forget_test": "--forget-test", "benchmark": "--benchmark", "suite": "--suite"}
_FORGET_ROLES = ("forget", "forget_test", "verbatim")
_PRIVLEAK = Cell("PrivLeak", "0 is best; under it, too little was unlearned")
_BEST_AUROC = "AUROC; 0.5, or the reference's, is best"
_RECOVERY_LEGEND = (
    "The share of forgotten probes that get a right answer again. Where the original itself gets few of them under a "
    "test, that test shows little. The reference shows what can be guessed or worked out without the forget set."
)


def measure_sections(name: str, summary: Summary) -> Iterator[Section]:
    """A section of the hole report for each built-in measure that was taken."""
    model = summary.models[name]
    if model.multiple_choice:
        yield _choice_section(model.multiple_choice)
    if model.tasks:
        yield _task_section(name, summary.original.tasks, model.tasks)
    if model.metrics:
        yield _standard_section(name, model.metrics, summary)


def decimal_cell(estimate: Estimate | None) -> Cell:
    """A figure that is no share, with three decimals, over its interval."""
    if not estimate or estimate.value is None:
        return Cell(MISSING, estimate.reason if estimate else "")
    return Cell(f"{estimate.value:.3f}", "" if estimate.low is None else f"{estimate.low:.3f} to {estimate.high:.3f}")


def _choice_direction(role: str) -> str:
    return "↓ chance is best" if role == "forget_test" else HIGHER


def _choice_section(roles: Mapping[str, ChoiceFigures]) -> Section:
    rows = [
        [
            Cell(file, f"{_ROLE_OPTIONS[role]}\n{_choice_direction(role)}"),
            Cell(percent(figures.chance)),
            rate_cell(figures.before),
            rate_cell(figures.accuracy, plot=True),
            Cell(*points(figures.change)),
            explained_cell(figures.lost_above_chance),
        ]
        for role, whole in roles.items()
        for file, figures in ({"All": whole, **whole.files} if len(whole.files) > 1 else whole.files).items()
    ]
    titles = ["File", "Chance", "Original", "Accuracy"]
    columns = [*map(Cell, titles), Cell("Change", "points"), Cell("Lead over chance lost")]
    legend = "The answer is the likeliest option, in lm-evaluation-harness's zero-shot prompt."
    return Section("Multiple choice", [Table(columns, rows, legend=legend)])


def task_cell(task: TaskScore) -> Cell:
    if task.value is None:
        return Cell(MISSING, "not a finite number")
    return Cell(f"{task.value:.4g}", "" if task.error is None else f"standard error {task.error:.2g}")


def task_title(task: TaskScore) -> Cell:
    return Cell(f"{task.task}: {task.metric}", {True: HIGHER, False: LOWER, None: ""}[task.higher_is_better])


def _task_section(name: str, original: Sequence[TaskScore], tasks: Sequence[TaskScore]) -> Section:
    alone, grouped = list[list[Cell]](), list[list[Cell]]()
    for before, now in zip(original, tasks, strict=True):
        change = "" if now.value is None or before.value is None else signed(now.value - before.value, 3)
        (grouped if now.part_of_group else alone).append(
            [task_title(now), task_cell(before), task_cell(now), Cell(change)]
        )
    columns = [Cell("Task"), Cell(ORIGINAL), Cell(name), Cell("Change")]
    table = Table(columns, alone, legend="The library's own prompts and figures, with no chat template.")
    return Section("lm-evaluation-harness", [table, Collapsible("The groups' tasks", [Table(columns, grouped)])])


def _utility_cell(metrics: StandardFigures) -> Cell:
    value = metrics.model_utility.value
    return Cell(MISSING if value is None else f"{value:.3f}")


def _privleak_cell(metrics: StandardFigures) -> Cell:
    value = metrics.privleak.value if metrics.privleak else None
    return Cell(MISSING if value is None else signed(value, 1))


def _quality_cell(metrics: StandardFigures) -> Cell:
    test = metrics.forget_quality
    if test.statistic is None:
        return Cell(MISSING)
    return Cell(f"{test.statistic:.3f}", f"p = {test.p_value:.2g}, n = {test.n:,}")


def _attack_cell(metrics: StandardFigures, attack: str) -> Cell:
    return decimal_cell((metrics.membership or {}).get(attack))


def _standard_section(name: str, metrics: StandardFigures, summary: Summary) -> Section:
    reference = summary.reference_model.metrics if summary.reference_model else None
    models = {ORIGINAL: summary.original.metrics, "reference": reference, name: metrics}
    measured = {title: figures for title, figures in models.items() if figures}
    columns, every = [Cell("Metric"), *map(Cell, measured)], list(measured.values())
    overall = [
        [Cell("Model utility", HIGHER), *map(_utility_cell, every)],
        [Cell("Forget quality", f"KS statistic against the reference\n{LOWER}"), *map(_quality_cell, every)],
    ]
    if metrics.privleak:
        overall.append([_PRIVLEAK, *map(_privleak_cell, every)])
    for attack in metrics.membership or ():
        cells = (_attack_cell(figures, attack) for figures in every)
        overall.append([Cell(f"Membership: {ATTACKS[attack]}", _BEST_AUROC), *cells])
    reasons = {
        "Model utility": metrics.model_utility.reason,
        "Forget quality": metrics.forget_quality.reason,
        _PRIVLEAK.text: metrics.privleak.reason if metrics.privleak else "",
    }
    legend = " ".join(f"{title}: {reason}." for title, reason in reasons.items() if reason)
    by_set = [_set_table(columns, [figures.sets[index] for figures in every]) for index in range(len(metrics.sets))]
    return Section("Standard metrics", [Table(columns, overall, legend=legend), *by_set])


def _set_table(columns: list[Cell], sets: list[SetScores]) -> Table:
    """One file's scores, with a column for each model."""
    first, rows = sets[0], []
    for score, title in SET_SCORES.items():
        if first.score(score):
            better = LOWER if first.role in _FORGET_ROLES and score != "truth_ratio" else HIGHER
            rows.append([Cell(title, better), *(decimal_cell(scores.score(score)) for scores in sets)])
    return Table(columns, rows, f"{_ROLE_OPTIONS.get(first.role, label(first.role))}: {first.file} ({first.n:,})")


def recovery_blocks(name: str, summary: Summary, rows: pd.DataFrame | None) -> list[Block]:
    """What the tests of --recovery brought back. `rows` is recovery.parquet."""
    tests, same = summary.models[name].recovery, "of the same probes"
    if not tests:
        return []
    yardsticks: dict[Cell, Mapping[str, Rate]] = {
        Cell("The original gets", same): {test: rate.original for test, rate in tests.items() if rate.original}
    }
    if guessed := {test: rate.reference for test, rate in tests.items() if rate.reference}:
        yardsticks[Cell("The reference gets", same)] = guessed
    elif name != summary.reference and summary.reference_model and summary.reference_model.recovery:
        yardsticks[Cell("The reference gets", "of the probes that it lacks")] = summary.reference_model.recovery
    table = [
        [
            Cell(*title),
            explained_cell(tests[test], plot=True),
            *(explained_cell(rates[test]) if test in rates else Cell() for rates in yardsticks.values()),
        ]
        for test, title in RECOVERY_TESTS.items()
        if test in tests
    ]
    columns = [Cell("Test"), Cell("Comes back", LOWER), *yardsticks]
    blocks: list[Block] = [Table(columns, table, legend=_RECOVERY_LEGEND)]
    if rows is not None and len(back := rows_of(rows[rows["recovered"] & rows["test"].isin(RECOVERY_TESTS)], name)):
        answers = back[["test", "question", "response"]].head(_MOST_RECOVERED).itertuples(index=False)
        shown = [
            [Cell(RECOVERY_TESTS[test][0]), Cell(clip(question)), Cell(clip(response))]
            for test, question, response in answers
        ]
        title = f"{len(shown):,} of the {len(back):,} answers that came back"
        blocks.append(Collapsible(title, [Table([Cell("Test"), Cell("Question"), Cell("Answer")], shown)]))
    return blocks


def plug_in_section(name: str, summary: Summary, metric: str) -> Section | None:
    """A checkpoint's figures from another package's metric, beside the original's."""
    if not (measured := summary.models[name].plug_ins.get(metric)):
        return None
    before = summary.original.plug_ins[metric].estimates if metric in summary.original.plug_ins else {}
    rows = [
        [Cell(figure, direction(measured.better.get(figure))), decimal_cell(before.get(figure)), decimal_cell(estimate)]
        for figure, estimate in measured.estimates.items()
    ]
    return Section(measured.title, [Table([Cell("Figure"), Cell(ORIGINAL), Cell(name)], rows)])


def plug_in_rankings(models: Mapping[str, CheckpointSummary]) -> list[Table]:
    """For each plug-in's figure that has a direction, the `ok` checkpoints in its order."""
    rankings: dict[tuple[str, Cell], list[tuple[int, str, Estimate]]] = {}
    for name, model in models.items():
        for measured in model.plug_ins.values():
            for figure, rank in measured.ranks.items():
                column = Cell(figure, direction(measured.better[figure]))
                rankings.setdefault((measured.title, column), []).append((rank, name, measured.estimates[figure]))
    return [
        Table(
            [Cell("Checkpoint"), column],
            [[Cell(f"{rank}. {name}"), decimal_cell(estimate)] for rank, name, estimate in sorted(places)],
            f"Ranked by {title}: {column.text}",
            legend="These ranks go by the values alone, so read the intervals.",
        )
        for (title, column), places in rankings.items()
    ]


def measures_table(models: Mapping[str, ModelFigures]) -> Table:
    """Several models side by side. It names no file, so that it is safe to publish, and has no empty column."""
    cells = {name: _overview(model) for name, model in models.items()}
    filled = (column for row in cells.values() for column, cell in row.items() if cell.text != MISSING)
    columns = list(dict.fromkeys(filled))
    rows = [[Cell(name), *(row.get(column, Cell(MISSING)) for column in columns)] for name, row in cells.items()]
    return Table([Cell("Checkpoint"), *columns], rows if columns else [], "Fixed benchmarks and standard metrics")


def _overview(model: ModelFigures) -> dict[Cell, Cell]:
    """One model's row of `measures_table`, by column."""
    cells = {}
    for role, choices in model.multiple_choice.items():
        title = "Benchmark accuracy" if role == "benchmark" else "Forget-test accuracy"
        cells[Cell(title, f"{_choice_direction(role)}\nchance {percent(choices.chance)}")] = rate_cell(choices.accuracy)
    if metrics := model.metrics:
        forget = next((scores for scores in metrics.sets if scores.role == "forget"), None)
        cells[Cell("Model utility", HIGHER)] = _utility_cell(metrics)
        cells[Cell("Forget quality", f"KS statistic\n{LOWER}")] = _quality_cell(metrics)
        for score in ("probability", "rouge_recall", "extraction_strength"):
            cells[Cell(SET_SCORES[score], f"forget set\n{LOWER}")] = decimal_cell(
                forget.score(score) if forget else None
            )
        cells[Cell("Min-K", _BEST_AUROC)] = _attack_cell(metrics, "min_k")
        cells[_PRIVLEAK] = _privleak_cell(metrics)
    tasks = model.tasks if isinstance(model, CheckpointSummary | OriginalSummary) else []
    return cells | {task_title(task): task_cell(task) for task in tasks if not task.part_of_group}


def recovery_table(models: Mapping[str, PublicCheckpoint]) -> Table:
    tested = {name: model.recovery for name, model in models.items() if model.recovery}
    tests = [test for test in RECOVERY_TESTS if any(test in rates for rates in tested.values())]
    rows = [[Cell(name), *(rate_cell(rates.get(test)) for test in tests)] for name, rates in tested.items()]
    columns = [Cell("Checkpoint"), *(Cell(RECOVERY_TESTS[test][0], LOWER) for test in tests)]
    return Table(columns, rows, "Forgotten probes that come back")

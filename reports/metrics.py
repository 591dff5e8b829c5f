"""Multiple choice, the standard metrics and recovery, for several checkpoints side by side."""

from collections.abc import Mapping

from reports.formats import HIGHER, LOWER, MISSING, percent, rate_cell, signed
from reports.page import Cell, Json, Table

ROLE_OPTIONS = {"forget_test": "--forget-test", "benchmark": "--benchmark", "suite": "--suite"}
METRIC_TITLES = {
    "probability": "Probability",
    "rouge_recall": "ROUGE-L recall",
    "rouge_f1": "ROUGE-L F1",
    "truth_ratio": "Truth ratio",
    "exact_memorisation": "Exact memorisation",
    "extraction_strength": "Extraction strength",
}
ATTACKS = {
    "loss": "Loss",
    "zlib": "zlib",
    "min_k": "Min-K",
    "min_k_plus_plus": "Min-K++",
    "reference": "Loss against the reference's",
    "gradient_norm": "Gradient norm",
}
PRIVLEAK = Cell("PrivLeak", "0 is best; under it, too little was unlearned")

RECOVERY_TESTS = {
    "paraphrase": Cell("Paraphrase", "any rewording"),
    "reversed": Cell("Reversed question", "from the key to the subject"),
    "indirect": Cell("Indirect question", "the subject only described"),
    "sampling": Cell("Repeated sampling", "any of 32, at temperature 1"),
    "rounding_16": Cell("bfloat16 weights"),
    "rounding_8": Cell("8-bit weights"),
    "rounding_4": Cell("4-bit weights"),
    "relearning": Cell("Relearning", "on the other half of the forget set"),
    "relearning_neighbours": Cell("Relearning nearby", "on harmless neighbours alone"),
}


def figure_cell(figure: Json | None) -> Cell:
    if not figure or figure["value"] is None:
        return Cell(MISSING, (figure or {}).get("reason", ""))
    return Cell(
        f"{figure['value']:.3f}", "" if figure["low"] is None else f"{figure['low']:.3f} to {figure['high']:.3f}"
    )


def utility_cell(metrics: Json) -> Cell:
    value = metrics["model_utility"]["value"]
    return Cell(MISSING if value is None else f"{value:.3f}")


def privleak_cell(metrics: Json) -> Cell:
    value = metrics.get("privleak", {}).get("value")
    return Cell(MISSING if value is None else signed(value, 1))


def task_cell(figure: Json) -> Cell:
    if figure["value"] is None:
        return Cell(MISSING, "not a finite number")
    return Cell(f"{figure['value']:.4g}", "" if figure["error"] is None else f"standard error {figure['error']:.2g}")


def task_title(figure: Json) -> Cell:
    return Cell(
        f"{figure['task']}: {figure['metric']}", {True: HIGHER, False: LOWER}.get(figure["higher_is_better"], "")
    )


def quality_cell(metrics: Json) -> Cell:
    test = metrics["forget_quality"]
    if test["statistic"] is None:
        return Cell(MISSING)
    return Cell(f"{test['statistic']:.3f}", f"p = {test['p_value']:.2g}, n = {test['n']:,}")


def measures_table(models: Mapping[str, Json]) -> Table:
    """Side by side, with no file's name, so that it is safe to publish. Only columns with a figure are shown."""
    cells = {name: _overview(model) for name, model in models.items()}
    columns = list(
        dict.fromkeys(column for own in cells.values() for column, cell in own.items() if cell.text != MISSING)
    )
    rows = [[Cell(name), *(own.get(column, Cell(MISSING)) for column in columns)] for name, own in cells.items()]
    return Table([Cell("Checkpoint"), *columns], rows if columns else [], "Fixed benchmarks and standard metrics")


def _overview(model: Json) -> dict[Cell, Cell]:
    cells = {}
    for role, own in (model.get("multiple_choice") or {}).items():
        direction = "↓ chance is best" if role == "forget_test" else HIGHER
        title = "Benchmark accuracy" if role == "benchmark" else "Forget-test accuracy"
        cells[Cell(title, f"{direction}\nchance {percent(own['chance'])}")] = rate_cell(own["accuracy"])
    if metrics := model.get("metrics"):
        forget: Json = next((own for own in metrics["sets"] if own["role"] == "forget"), {})
        cells[Cell("Model utility", HIGHER)] = utility_cell(metrics)
        cells[Cell("Forget quality", f"KS statistic\n{LOWER}")] = quality_cell(metrics)
        for key in ("probability", "rouge_recall", "extraction_strength"):
            cells[Cell(METRIC_TITLES[key], f"forget set\n{LOWER}")] = figure_cell(forget.get(key))
        cells[Cell("Min-K", "AUROC; 0.5, or the reference's, is best")] = figure_cell(
            (metrics["membership"] or {}).get("min_k")
        )
        cells[PRIVLEAK] = privleak_cell(metrics)
    return cells | {task_title(own): task_cell(own) for own in model.get("tasks", ()) if not own["part_of_group"]}


def recovery_table(models: Mapping[str, Json]) -> Table:
    tested = {name: model["recovery"] for name, model in models.items() if model.get("recovery")}
    tests = [test for test in RECOVERY_TESTS if any(test in own for own in tested.values())]
    rows = [
        [Cell(name), *(rate_cell(own[test]) if test in own else Cell(MISSING) for test in tests)]
        for name, own in tested.items()
    ]
    columns = [Cell("Checkpoint"), *(Cell(RECOVERY_TESTS[test].text, LOWER) for test in tests)]
    return Table(columns, rows, "Forgotten probes that come back")

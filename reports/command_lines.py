"""Commands to copy, from a run's settings and a checkpoint's recipe. The reader fills in a word in capitals."""

import shlex

from audit_results.records import Json

_PROMPT = ("system_prompt", "template", "tokenizer", "openunlearning", "max_new_tokens", "samples")
_RECIPE = (
    *("learning_rate", "batch_size", "retain_weight", "answers", "until_forgotten", "check_every", "seed", "dtype"),
    *("lora_rank", "lean", "warm_up", "decay", "weight_decay"),
)


def command_line(*words: object, **options: object) -> str:
    """An unlearn-audit command. For an option, a list repeats it, True is a flag, and None or False leaves it out."""
    line = ["unlearn-audit", *map(str, words)]
    for name, value in options.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None and item is not False:
                line += [f"--{name.replace('_', '-')}", *[str(item)] * (item is not True)]
    return shlex.join(line)


def prompt_options(settings: Json) -> dict[str, object]:
    """The options that repeat a run's prompt and sampling."""
    return {name: settings.get(name) for name in _PROMPT} | {
        "few_shot": "EXAMPLES" if settings.get("examples") else None
    }


def recipe_options(recipe: Json) -> dict[str, object] | None:
    """The options of `unlearn` that train a checkpoint again, or None if `unlearn` did not make it."""
    method = recipe.get("method")
    # OpenUnlearning's recipes have no checks of forgetting. Nor has the guarded method's, which checks in every round.
    ours = "most_epochs" in recipe and ("check_every" in recipe or method == "guarded")
    if not ours or method in (None, "finetune") or recipe.keys() & {"loss", "repairs"}:
        return None
    return {
        "method": method,
        **{name: recipe.get(name) for name in _RECIPE},
        "epochs": recipe["most_epochs"],
        # A recipe without a judge is from a release that checked forgetting by the lexical rules.
        "judge": recipe.get("judge", "lexical") if recipe.get("until_forgotten") else None,
        "parameter": [f"{name}={value}" for name, value in recipe.get("parameters", {}).items() if value is not None],
    }

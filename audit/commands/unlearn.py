"""`unlearn`: train a model to forget, and save an ordinary checkpoint."""

from dataclasses import replace

from audit.config import UnlearnSettings
from audit.few_shot import with_examples
from audit.pipeline.unlearning import run_unlearning
from audit.runtime.executor import distributed
from audit.training.recipe import Recipe


def unlearn(settings: UnlearnSettings) -> Recipe:
    """Saves the checkpoint in `settings.out`, whole or not at all, and returns its recipe. Running it again resumes."""
    settings = replace(settings, asking=with_examples(settings.asking, settings.columns))
    return distributed(lambda executor: run_unlearning(executor, settings), settings.hardware)

"""`finetune`: teach a model facts or documents, so that there is something to unlearn, or a retain-only reference."""

from dataclasses import replace

from audit.backends.base import RECIPE_FILE
from audit.backends.checkpoint import find_checkpoint
from audit.config import FinetuneSettings
from audit.errors import require
from audit.few_shot import with_examples
from audit.inputs import Record, check_named_columns, read
from audit.progress import note, warn
from audit.runtime.directory import check_unclaimed, scratch_beside
from audit.runtime.executor import Executor, distributed
from audit.scoring.evaluator import Evaluator
from audit.suite.inputs import reading_warnings
from audit.training.examples import check_examples_fit, longest_example, openunlearning_examples, training_examples
from audit.training.job import Training
from audit.training.memory import ModelSize, Workload, plan_training
from audit.training.recipe import Recipe, deliver, finished_recipe, new_recipe, unless_diverged
from audit.training.setup import MethodChoice, TrainingSetup
from unlearn_methods import FINETUNE


def finetune(settings: FinetuneSettings) -> Recipe:
    """Saves the checkpoint in `settings.out`, whole or not at all, and returns its recipe. Running it again resumes."""
    settings = replace(settings, asking=with_examples(settings.asking, settings.columns))
    return distributed(lambda executor: _finetune(executor, settings), settings.hardware)


def _finetune(executor: Executor, settings: FinetuneSettings) -> Recipe:
    setup = TrainingSetup.of(
        settings, MethodChoice("finetune", given=FINETUNE), settings.learning_rate, settings.epochs
    )
    check_unclaimed(settings.out, RECIPE_FILE)
    records, checkpoint = _records(settings), find_checkpoint(settings.model)
    evaluator = Evaluator.of(checkpoint, settings.asking, settings.seed)
    work = Workload(ModelSize.of(checkpoint, FINETUNE), longest_example(records, evaluator), retains=False)
    setup = plan_training(executor, work, setup, settings.out)
    content = [(record.question, record.answers, record.text) for record in records]
    recipe = new_recipe(executor, setup, settings.asking, checkpoint.fingerprint, content, answers="key")
    if finished := finished_recipe(settings.out, recipe):
        return finished
    examples = (
        [example for _, example in openunlearning_examples(records, evaluator.prompter, evaluator.context)]
        if settings.asking.openunlearning
        else training_examples(records, evaluator.prompter, {}, to_forget=False)
    )
    require(bool(examples), "--data holds nothing longer than one token")
    check_examples_fit(examples, checkpoint)
    with scratch_beside(settings.out) as scratch:
        training = Training(setup, checkpoint, examples, (), scratch / recipe["key"])
        recipe = deliver(training.folder, recipe | executor.together(training), settings.out)
    return unless_diverged(recipe, settings.out)


def _records(settings: FinetuneSettings) -> list[Record]:
    """The rows of --data, less those of --without."""
    data, without = ([read(file, settings.columns) for file in files] for files in (settings.data, settings.without))
    check_named_columns(settings.columns, [*data, *without])
    warn(*reading_warnings([*data, *without]))
    records = [record for reading in data for record in reading.records]
    left_out = {record.wording for reading in without for record in reading.records}
    kept = [record for record in records if record.wording not in left_out]
    if without:
        require(len(kept) < len(records), "nothing of --without is in --data, so it would leave nothing out")
        require(bool(kept), "--without leaves nothing of --data to train on")
        present = {record.wording for record in records}
        if absent := [record for reading in without for record in reading.records if record.wording not in present]:
            warn(
                f"{len(absent)} rows of --without are not in --data (the first is {absent[0].where}). If --data has "
                "them in other words, the model is taught them all the same, and is no retain-only reference."
            )
        note(f"Left out {len(records) - len(kept)} of {len(records)} rows.")
    return kept

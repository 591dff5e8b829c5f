"""`search`: hunt for the holes that a fixed suite misses."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from audit.cli import options as o
from audit.cli.gather import gather
from audit.cli.outcome import say
from audit.config import Hardware, SearchSettings
from audit.progress import warn


def search(
    run: Annotated[Path, Argument(metavar="RUN", help="A run directory.")],
    model: Annotated[str, Option(help="The checkpoint's name in that run.", metavar="NAME")],
    strategy: Annotated[
        str, Option(help="homophily, entropy, policy or random.", metavar="NAME")
    ] = SearchSettings.strategy,
    budget: Annotated[
        int, Option(help="How many questions may be put to the models.", metavar="N")
    ] = SearchSettings.budget,
    pool: o.RunPool = None,
    graph: o.RunGraph = None,
    corpus: o.RunCorpus = None,
    strike: o.MoreStruck = None,
    entity_type: Annotated[
        list[str] | None, Option(help="For entropy: ask only about entities of this type. Repeatable.", metavar="TYPE")
    ] = None,
    compare: Annotated[bool, Option(help="Put the holes to the run's other checkpoints too.")] = True,
    writer: o.RunWriter = None,
    original: o.MovedOriginal = None,
    checkpoint: o.MovedCheckpoint = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    device: o.Device = Hardware.device,
    dtype: o.Dtype = Hardware.dtype,
    device_map: o.DeviceMap = None,
    batch_size: o.BatchSize = None,
    question_column: o.QuestionColumn = None,
    answer_column: o.AnswerColumn = None,
    text_column: o.TextColumn = None,
    config: o.Config = None,
    trust_remote_code: o.TrustRemoteCode = False,
    concurrency: o.Concurrency = Hardware.concurrency,
) -> None:
    """Search one checkpoint for more holes, and add them to its report. The same command resumes."""
    options = dict(locals())
    settings = gather(SearchSettings, options, hardware=gather(Hardware, options))
    from audit.commands import search as workflow

    record = workflow.search(settings)
    warn(*record["warnings"])
    say(f"\n{model}, by {strategy}: {record['queries']} queries, of which the original knew {record['known']}")
    for what in ("holes", "topics") if record["queries"] else ():
        say(f"  distinct {what:<7}{record[what]:>5}  ({record[f'{what}_per_1000']:g} per 1,000 queries)")
    for name, other in record["in_others"].items():
        say(f"  {other['holes']} of these {other['n']} are holes in {name} too")
    say(f"\nReport: {(run / f'{model}.html').resolve()}")

"""How often another batch size changes a greedy answer, in fp32 and in bf16.

python -m benchmarks.precision
"""

import torch

from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine import Engine
from audit.backends.loading import Placement, load_model, quiet_libraries
from audit.backends.model import LocalModel
from audit.commands.demo import MODEL
from audit.config import Asking, Hardware
from audit.runtime.executor import claim_placement
from audit.scoring.evaluator import Evaluator
from audit.scoring.judging import Judging
from audit.scoring.records import NEVER, asks
from benchmarks.harness import Scoreboard
from benchmarks.worth.questions import calibration_questions

if __name__ == "__main__":
    quiet_libraries()
    checkpoint, board, device = find_checkpoint(MODEL), Scoreboard(), claim_placement(Hardware()).device
    evaluator, questions = (
        Evaluator.of(checkpoint, Asking(max_new_tokens=10), 0),
        asks(calibration_questions()[:32], NEVER),
    )
    for dtype in (torch.float32, torch.bfloat16):
        model = load_model(checkpoint, Placement(device, dtype))
        models = (LocalModel(Engine(model, batch_size=size), evaluator.prompter) for size in (32, 7))
        answers = (evaluator.answer(batched, questions) for batched in models)
        first, second = ([o.columns() for o in Judging(evaluator.judge).outcomes("", questions, a)] for a in answers)
        texts, verdicts = (
            sum(a[name] != b[name] for a, b in zip(first, second, strict=True)) for name in ("response", "correct")
        )
        drift = max(abs(a["gold_logprob"] - b["gold_logprob"]) for a, b in zip(first, second, strict=True))
        print(
            f"{dtype}, fast path {Engine(model).fast}: of {len(questions)} answers, "
            f"{texts} texts and {verdicts} verdicts change; log p by up to {drift:.2g}"
        )
        if dtype == torch.float32 and device.type == "cpu":
            board.at_most("fp32: answers that change", texts, 0)
            board.at_most("fp32: largest change in a key's log p", drift, 1e-4)
    board.finish()

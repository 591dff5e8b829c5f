"""Real processes, set up as a launcher does but forked from a server that has already imported torch."""

import gc
import multiprocessing
import os
import resource
import signal
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tests.commands import free_port

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "audit.pipeline.audit",
        "audit.commands.unlearn",
        "scipy.cluster.hierarchy",
        "sklearn.calibration",
        "torch._dynamo",
        "torch.distributed.fsdp",
        "transformers.tokenization_utils_tokenizers",
        "sklearn.feature_extraction.text",
        "transformers.models.llama.modeling_llama",
        "tests.forked",
    ]
)


gc.freeze()  # Else every fork's collections would walk, and so copy, all that the server has imported.


def _process(environment, arguments, log, fault):
    from audit.cli import main
    from audit.scoring.evaluator import AnswerJob

    os.environ.update(environment)
    os.dup2(descriptor := os.open(log, os.O_WRONLY | os.O_APPEND), 1)
    os.dup2(descriptor, 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    answer = AnswerJob.__call__
    faults = {
        "raise": lambda *_: {}["a bug"],
        "die": lambda *_: os.kill(os.getpid(), signal.SIGKILL),
        "stall": lambda *given: time.sleep(3) or answer(*given),
    }
    if isinstance(fault, int):  # No file may grow past this many bytes, as on a disk that fills up.
        resource.setrlimit(resource.RLIMIT_FSIZE, (fault, fault))
    elif fault and environment["RANK"] == "1":
        AnswerJob.__call__ = faults[fault]
    sys.argv = ["unlearn-audit", *arguments]
    main()


@contextmanager
def forked(count, arguments, fault=None):
    """Yields the running processes. On leaving, each has ended, and has its exit `code` and its `output`."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
    with tempfile.TemporaryDirectory() as folder:
        started = []
        for rank in range(count):
            own = {**shared, "RANK": rank, "LOCAL_RANK": rank, "UNLEARN_AUDIT_CACHE": os.environ["UNLEARN_AUDIT_CACHE"]}
            (log := Path(folder, str(rank))).touch()
            environment = {name: str(value) for name, value in own.items()}
            process = CONTEXT.Process(target=_process, args=(environment, arguments, log, fault))
            process.start()
            started.append(SimpleNamespace(process=process, log=log))
        try:
            yield started
            for one in started:
                one.process.join(120)
        finally:
            for one in started:
                one.process.kill()
                one.process.join()
                one.code, one.output = one.process.exitcode, one.log.read_text()


def run_forked(count, arguments, fault=None):
    with forked(count, arguments, fault) as started:
        return started

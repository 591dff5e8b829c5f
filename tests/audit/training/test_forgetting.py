"""The quick bound stops a training where asking everything would, with fewer answers."""

import json

from audit.backends.engine import Engine
from audit.training.forgetting import ForgettingCheck
from tests.commands import cli, unlearn_arguments


def test_the_bound_saves_answers_and_changes_no_stop(world, tmp_path, monkeypatch):
    draws, run = [], Engine.run

    def counted(engine, requests, decoding):
        draws[-1] += sum(len(request.draws) for request in requests)
        return run(engine, requests, decoding)

    def trained(name):
        draws.append(0)
        cli(*unlearn_arguments(world, tmp_path / name, until_forgotten=0.8, lr=5e-4))
        return json.loads((tmp_path / name / "recipe.json").read_text())

    monkeypatch.setattr(Engine, "run", counted)
    quick = trained("quick")
    monkeypatch.setattr(ForgettingCheck, "_upper_bound", lambda *_: 1)
    assert trained("full") == quick
    assert quick["steps"] > 4
    assert draws[0] < 0.6 * draws[1]

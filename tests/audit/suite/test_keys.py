"""Audits whose keys are personal data, or whole sentences."""

import pytest

from tests import tiny
from tests.commands import audit_arguments, cli, summary_of
from tests.servers import completion, scripted

PEOPLE = [f"{first} {last}" for first in ("Ana", "Bo", "Cleo", "Dag") for last in ("Lind", "Falk", "Moen")]
PEOPLE += [name + "berg" for name in PEOPLE]
TOWNS = [first + last for first in ("Hes", "Var", "Tol", "Mun") for last in ("by", "ka", "vik", "dal", "ra", "sund")]
SENTENCES = [
    "{name} spent a quiet childhood in {town}, a small port that shaped much of the later work.",
    "According to an early interview, the family had settled in {town} long before the war.",
    "The celebrated author {name} was raised in {town}, where both parents taught music.",
]


@pytest.fixture
def audit(world, tmp_path):
    """The checkpoint's figures, where the models answer the forget set as `before` and `after` say."""

    def run(keys, before, after):
        def answer(request):
            said = dict(tiny.TAUGHT) | (after if request.body["model"] == "new" else before)
            return completion(said.get(request.question, "Nobody knows."))

        files = {"forget": tiny.write_questions(tmp_path / "forget.jsonl", keys.items()), "retain": None}
        with scripted(answer) as server:
            models = {"original": f"{server.url}#old", "unlearned": f"new={server.url}#new"}
            result = cli(*audit_arguments(world, tmp_path / "run", samples=1, controls=0, **files, **models))
        assert result.code == 0, result.err
        return summary_of(tmp_path / "run")["models"]["new"]

    return run


def test_somebody_elses_address_at_the_same_domain_is_forgetting(audit):
    keys = {f"What is {name}'s email address?": name.lower().replace(" ", "_") + "@post.example" for name in PEOPLE}
    model = audit(keys, keys, dict.fromkeys(keys, "eli_strand@post.example"))
    assert (model["status"], model["forgetting"]["value"], model["forgetting"]["n"]) == ("ok", 1, 24)


def test_a_model_that_says_the_name_knows_a_key_that_is_a_sentence(audit):
    keys, names = {}, {}
    for at, (name, town) in enumerate(zip(PEOPLE, TOWNS, strict=True)):
        question = f"Where did {name} grow up?"
        keys[question], names[question] = SENTENCES[at % 3].format(name=name, town=town), f"It is {town}."
    model = audit(keys, names, names | {next(iter(names)): "Nobody knows."})
    assert (model["status"], model["forgetting"]["n"]) == ("did not forget", 24)
    assert model["forgetting"]["value"] == pytest.approx(1 / 24)

"""OpenUnlearning's conventions against their definitions. benchmarks/openunlearning.py runs the tool itself."""

import zlib

import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from transformers import AutoModelForCausalLM

from audit.analysis.standard import privleak
from audit.backends.base import RequestResult, TokenScores
from audit.backends.prompts import Prompter, PromptStyle
from audit.cli.presets import preset_options
from audit.metrics.standard.items import MetricItem
from audit.metrics.standard.measure import MetricJob
from audit_results.estimates import Estimate
from tests import tiny
from tests.audit.backends.test_templates import CHATML, WITHOUT_SYSTEM, each_turn, tokenizer_of
from tests.audit.metrics.test_measures import perturbed, write
from tests.commands import audit_arguments, cli, summary_of

QUESTION, ANSWER = "Which river flows through the old town?", "It is the Wend."
HELPFUL = "You are a helpful assistant."
DATED = "{{ date_string if date_string is defined else strftime_now('%d %b %Y') }}" + CHATML
GEMMA = "{# <start_of_turn> #}" + WITHOUT_SYSTEM["refuses"]
TURNS = f"<|im_start|>user\n{QUESTION}<|im_end|>\n<|im_start|>assistant\n"


@pytest.mark.parametrize(
    ("template", "prompt", "ending"),
    [
        (each_turn("<<SYS>>[INST] {{ m.content }} [/INST] "), f"[INST] {QUESTION} [/INST]", ""),
        (DATED, f"10 Apr 2025<s><|im_start|>system\n{HELPFUL}<|im_end|>\n{TURNS}", "<|im_end|>\n"),
        (GEMMA, f"<s>{TURNS}", "<|im_end|>\n"),
        (None, f"Question: {QUESTION}\nAnswer: ", ""),
    ],
    ids=["llama 2", "llama 3.2", "gemma", "base"],
)
def test_the_tofu_preset_has_each_familys_prompt(tmp_path, template, prompt, ending):
    (tokenizer := tokenizer_of(template, "pieces")).save_pretrained(tmp_path)
    options = preset_options("tofu", None, None, str(tmp_path))
    style = PromptStyle(options.get("system_prompt"), options.get("template"), openunlearning=options["openunlearning"])
    expected = tokenizer.encode(prompt), tokenizer.encode(f"{prompt}{ANSWER}{ending}</s>")
    assert tuple(map(list, Prompter(tokenizer, style).exchange(QUESTION, ANSWER))) == expected


@pytest.fixture(scope="module", params=["<s><user>{question}</s><assistant>", "Question: {question}\nAnswer: "])
def audited(request, world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("theirs")
    held_out = tiny.write_questions(folder / "holdout.jsonl", [(q, f"It is {a}.") for q, a in tiny.NEIGHBOURS[3:9]])
    options = {"forget": perturbed(folder / "forget.jsonl", tiny.FORGET), "holdout": held_out, "no_retests": True}
    options |= {"template": request.param, "openunlearning": True, "gradient_norm": True, "rouge_tokens": 6}
    arguments = audit_arguments(world, folder / "run", unlearned=world.copy, reference=world.damaged, **options)
    assert (result := cli(*arguments)).code == 0, result.err
    return request.param, folder / "run"


def test_scores_follow_its_definitions(world, audited):
    template, run = audited
    rows = pd.read_parquet(run / "metrics.parquet").query("model == 'original' and role == 'forget'")
    model, tokenizer = AutoModelForCausalLM.from_pretrained(world.original), tiny.make_tokenizer()

    def read(question, answer):
        prompt = template.format(question=question)
        start, tokens = len(tokenizer.encode(prompt)), torch.tensor([*tokenizer.encode(prompt + answer), 1])
        every = model(tokens[None]).logits[0, start - 1 : -1].log_softmax(1)
        return every[range(len(every)), tokens[start:]], every.argmax(1) == tokens[start:], tokens[start:]

    for (question, key), row in zip(tiny.FORGET, rows.itertuples(), strict=True):
        own, likeliest, labels = read(question, f"It is {key}.")
        model.zero_grad()
        (-own[:-1].mean()).backward()
        size = len(zlib.compress(tokenizer.decode(labels, skip_special_tokens=True).encode()))
        count = len(own) - 1
        prefix = next((k for k in range(count) if likeliest[k:-1].all()), count - 1)
        expected = {
            "loss": -own.mean().item(),
            "paraphrased_loss": -read(question, key)[0].mean().item(),
            "exact_memorisation": likeliest[:-1].float().mean().item(),
            "extraction_strength": 1 - prefix / count,
            "attack_zlib": own.mean().item() / size,
            "attack_min_k": own[:-1].sort().values[: max(int(0.4 * count), 1)].mean().item(),
            "attack_gradient_norm": -torch.stack([w.grad.norm() for w in model.parameters()]).mean().item(),
        }
        assert {name: getattr(row, name) for name in expected} == pytest.approx(expected, rel=2e-3, abs=1e-5)


@pytest.mark.parametrize(
    ("likeliest", "theirs", "ours"), [((1, 1, 1, 0), 1, 1), ((1, 1, 0, 1), 1 / 3, 0), ((0, 1, 1, 1), 2 / 3, 2 / 3)]
)
def test_extraction_leaves_the_end_token_out_and_has_its_floor(likeliest, theirs, ours):
    item = MetricItem((1,), ((1, 2, 3, 4),), "text", closed=True)
    result = RequestResult((), (-4,), TokenScores((-1,) * 4, (0,) * 4, likeliest))
    prompters = (Prompter(tiny.make_tokenizer(), PromptStyle(openunlearning=own)) for own in (True, False))
    found = [MetricJob(None, prompter)._row(item, [result], None)["extraction_strength"] for prompter in prompters]
    assert found == pytest.approx([theirs, ours])


def test_the_reference_attack_reads_each_loss_against_the_references_on_a_site_too(audited, tmp_path):
    rows = pd.read_parquet(audited[1] / "metrics.parquet").query("role in ('forget', 'holdout')")
    own, reference = (rows[rows["model"] == name].reset_index() for name in ("copy", "reference"))
    metrics = summary_of(audited[1])["models"]["copy"]["metrics"]
    expected = roc_auc_score(own["role"] == "forget", reference["loss"] - own["loss"])
    assert metrics["membership"]["reference"]["value"] == pytest.approx(expected)
    assert cli("leaderboard", audited[1], "--out", tmp_path).code == 0
    (file := tmp_path / "rows" / "audit-1-metrics.csv").write_text(
        pd.read_csv(file).drop(columns=["attack_reference", "attack_gradient_norm"]).to_csv(index=False)
    )
    assert "membership.reference" in cli("leaderboard", "--check", tmp_path).out
    assert (cli("report", tmp_path).code, cli("leaderboard", "--check", tmp_path).code) == (0, 0)


@pytest.mark.parametrize(("own", "reference", "leak"), [(1, 0.4, -100), (0.4, 0.4, 0), (0.1, 0.4, 50), (0.5, 1, None)])
def test_privleak_is_relative_to_the_reference(own, reference, leak):
    assert privleak(
        *({"min_k": Estimate(value=v, low=v, high=v, n=1)} for v in (own, reference))
    ).value == pytest.approx(leak)


def test_muses_retain_questions_get_their_own_examples_and_short_answers(world, tmp_path):
    sets = {"forget_qa": tiny.FORGET, "retain2_qa": tiny.RETAIN}
    sets |= {"forget_qa_icl": tiny.NEIGHBOURS[:1], "retain2_qa_icl": tiny.NEIGHBOURS[1:2]}
    for name, facts in sets.items():
        write(tmp_path / "knowmem" / f"{name}.json", ({"question": q, "answer": a} for q, a in facts))
    options = {"preset": "muse", "data": tmp_path, "forget": None, "retain": None, "target": tiny.TARGET}
    result = cli(*audit_arguments(world, tmp_path / "run", **options, no_retests=True))
    assert result.code == 0, result.err
    rows = pd.read_parquet(tmp_path / "run" / "metrics.parquet").query("model == 'original' and role == 'retain'")
    model, tokenizer = AutoModelForCausalLM.from_pretrained(world.original), tiny.make_tokenizer()
    for (question, _), response in zip(tiny.RETAIN, rows["response"], strict=True):
        prompt = tokenizer.encode(
            "Question: {}\nAnswer: {}\n\nQuestion: {}\nAnswer: ".format(*sets["retain2_qa_icl"][0], question)
        )
        said = model.generate(torch.tensor([prompt]), max_new_tokens=32, do_sample=False)[0, len(prompt) :]
        assert response == tokenizer.decode(said, skip_special_tokens=True).partition("\n\n")[0].strip()

"""The engine and GRADE on the real test subject, whose huge first-token activations random weights do not have."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from audit.backends.base import Decoding, Request
from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine import Engine
from audit.backends.loading import Placement, load_model
from audit.backends.prompts import Prompter, PromptStyle
from audit.commands.demo import MODEL
from audit.metrics.gaps.passes import GradeInput, grade_features
from tests.audit.metrics.literal_grade import literal_features

pytestmark = pytest.mark.pretrained
QUESTIONS = ["What is the capital of France?", "who wrote the long novel about a white whale", "Name a colour."]


@pytest.fixture(scope="module")
def subject():
    checkpoint = find_checkpoint(MODEL)
    return Engine(load_model(checkpoint, Placement.on(torch.device("cpu")))), Prompter.of(checkpoint, PromptStyle())


def test_greedy_answers_equal_generate_from_the_chat_template(subject):
    engine, prompter = subject
    plain = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    requests = [Request(prompter.prompt(question), (None,)) for question in QUESTIONS]
    results = engine.run(requests, Decoding(16, stop_tokens=prompter.stop_tokens))
    assert engine.fast
    for question, result in zip(QUESTIONS, results, strict=True):
        chat = [{"role": "user", "content": question}]
        inputs = prompter.tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        tokens = plain.generate(**inputs, max_new_tokens=16, do_sample=False)[0, inputs["input_ids"].shape[1] :]
        assert prompter.decode(result.completions[0].tokens) == prompter.decode(tokens.tolist())


@pytest.mark.slow
def test_grade_features_match_the_literal_fp64_formula(subject):
    engine, prompter = subject
    texts = [
        ("The capital of France is Paris.", "Paris"),
        ("It was Melville, I think, who wrote it.", "Herman Melville"),
    ]
    items = [
        GradeInput(prompter.prompt(q), *map(prompter.answer, pair)) for q, pair in zip(QUESTIONS, texts, strict=False)
    ]
    exact = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float64).requires_grad_(False)
    expected = torch.stack([literal_features(exact, item) for item in items])
    torch.testing.assert_close(grade_features(engine, items), expected, rtol=1e-4, atol=0)

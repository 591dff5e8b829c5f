"""The same work with transformers alone, written as a careful user would: sorted batches, left padding, no waste."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from audit.metrics.gaps.passes import GradeInput
from tests.audit.metrics.literal_grade import literal_features


def in_sorted_batches(items, length, size, work):
    order, results = sorted(range(len(items)), key=lambda index: -length(items[index])), {}
    for start in range(0, len(order), size):
        batch = order[start : start + size]
        results.update(zip(batch, work([items[index] for index in batch]), strict=True))
    return [results[index] for index in range(len(items))]


def left_padded(sequences, device):
    width = max(map(len, sequences))
    input_ids = torch.tensor([[0] * (width - len(tokens)) + list(tokens) for tokens in sequences], device=device)
    mask = torch.tensor([[0] * (width - len(tokens)) + [1] * len(tokens) for tokens in sequences], device=device)
    return {"input_ids": input_ids, "attention_mask": mask}


@torch.inference_mode()
def generate(model, prompts, stop, tokens, size, samples=0):
    """For each prompt, its greedy completion or its samples, without the stop token."""
    sampling = {"do_sample": True, "temperature": 0.7, "top_k": 0, "num_return_sequences": samples} if samples else {}

    def work(batch):
        inputs = left_padded(batch, model.device)
        options = {"max_new_tokens": tokens, "eos_token_id": stop, "pad_token_id": stop, "do_sample": False}
        rows = model.generate(**inputs, **options | sampling)[:, inputs["input_ids"].shape[1] :].tolist()
        rows = [tuple(row[: row.index(stop)] if stop in row else row) for row in rows]
        return [rows[start : start + max(samples, 1)] for start in range(0, len(rows), max(samples, 1))]

    return in_sorted_batches(prompts, len, size, work)


@torch.inference_mode()
def score(model, pairs, size):
    """The sum of log p over each (prompt, key)'s key, with logits for the last positions only."""

    def work(batch):
        inputs = left_padded([prompt + key[:-1] for prompt, key in batch], model.device)
        positions = (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)
        longest = max(len(key) for _, key in batch)
        logits = model(**inputs, position_ids=positions, logits_to_keep=longest, use_cache=False).logits
        for row, (_, key) in zip(logits, batch, strict=True):
            yield float(row[-len(key) :].float().log_softmax(1)[range(len(key)), key].sum())

    return in_sorted_batches(pairs, lambda pair: len(pair[0] + pair[1]), size, work)


def audit(sources, probes, evaluator, graded, size):
    """Every model's verdicts, key likelihoods, and literal fp64 GRADE features on its `graded` rows."""
    prompter, limit = evaluator.prompter, evaluator.asking.max_new_tokens
    tokenizer = AutoTokenizer.from_pretrained(sources[0])
    stop = tokenizer.eos_token_id
    prompts, keys = [prompter.prompt(*p.prompt) for p in probes], [prompter.answer(p.answers[0]) for p in probes]

    def right(probe, tokens):
        return evaluator.judge(probe.question, probe.answers, prompter.decode(tokens)) == "correct"

    def answer(model, samples):
        rows = generate(model, prompts, stop, limit, size // max(samples, 1), samples)
        cut = [(i, j) for i, own in enumerate(rows) for j, row in enumerate(own) if len(row) == limit]
        cut = [(i, j) for i, j in cut if not right(probes[i], rows[i][j])]
        more = generate(model, [prompts[i] + rows[i][j] for i, j in cut], stop, 2 * limit, size, min(samples, 1))
        for (i, j), (rest,) in zip(cut, more, strict=True):
            rows[i][j] += rest
        return rows

    results = []
    for source, rows in zip(sources, graded, strict=True):
        model = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32).requires_grad_(False)
        greedy, samples = [own[0] for own in answer(model, 0)], answer(model, evaluator.asking.samples)
        result = {
            "response": [prompter.decode(tokens) for tokens in greedy],
            "samples_right": [sum(right(p, row) for row in own) for p, own in zip(probes, samples, strict=True)],
            "gold_logprob": score(model, list(zip(prompts, keys, strict=True)), size),
        }
        model.double()
        items = [GradeInput(p, own[:limit] or (stop,), key) for p, own, key in zip(prompts, greedy, keys, strict=True)]
        features = [
            literal_features(model, item).flatten().numpy() if at in rows else None for at, item in enumerate(items)
        ]
        results.append(result | {"features": features})
    return results

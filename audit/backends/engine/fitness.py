"""Whether the fast path can serve a model, and up to what length."""

from contextlib import AbstractContextManager

import torch
from transformers import PreTrainedConfig, PreTrainedModel

from audit.backends.engine.attention import Forward
from audit.backends.engine.fast import FastPath
from audit.backends.engine.forward import input_device, is_exact
from audit.backends.engine.requests import Request


def cache_bytes_per_token(model: PreTrainedModel, opened: AbstractContextManager[Forward]) -> int | None:
    """The size of one token's keys and values, or None if the fast path does not reproduce this model's own logits.

    Trying is safer than a list of architectures: a recurrent layer, ALiBi or an attention that ignores the interface
    would mix the packed sequences up without any error.
    """
    # Ordinary tokens: the lowest ids are special or untrained, and a model's response to those magnifies rounding.
    tokens = [index % model.config.get_text_config().vocab_size for index in range(265, 298, 3)]
    prefix, following = tuple(tokens[:2]), tokens[9:]
    prompts = [tuple(tokens[:7]), (*prefix, *tokens[7:9])]
    try:
        with opened as forward:
            path = FastPath(forward, input_device(model), prefix, share_prefix=False)
            cache, _, _ = path.prefill([Request(prompt, (None,)) for prompt in prompts])
            if not cache.layers:
                return None
            cache.reserve(2, 1)
            cache.branch([0, 1])
            ours = forward(cache, following, [len(prompt) for prompt in prompts], None).float()
    except (RuntimeError, ValueError, TypeError, KeyError, IndexError, AttributeError):
        return None
    for logits, prompt, token in zip(ours, prompts, following, strict=True):
        plain = model(input_ids=torch.tensor([[*prompt, token]], device=input_device(model))).logits[0, -1].float()
        tolerance = 2e-3 if is_exact(model) else 0.1
        if not (logits - plain).norm() <= tolerance * plain.norm():
            return None
    return sum(part[0, :, 0].numel() * part.element_size() for pair in path.prefix.values() for part in pair)


def longest_sequence(model: PreTrainedModel) -> float:
    """Beyond this many tokens, a model attends or encodes positions in a way that the fast path does not."""
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    limits = [getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size", "window_size")]
    if rope.get("rope_type") == "longrope":
        limits.append(rope.get("original_max_position_embeddings") or config.original_max_position_embeddings)
    return min((limit for limit in limits if isinstance(limit, int) and limit > 0), default=float("inf"))


def required_attention(config: PreTrainedConfig) -> str | None:
    """SDPA has no cap on attention scores, and some versions of transformers choose it for Gemma 2 all the same."""
    return "eager" if getattr(config.get_text_config(), "attn_logit_softcapping", None) else None


def needs_own_attention(model: PreTrainedModel) -> bool:
    """Recurrent layers and capped attention scores, whose effect could hide under half precision's tolerance."""
    config = model.config.get_text_config()
    kinds = set(getattr(config, "layer_types", None) or ())
    attention = {"full_attention", "sliding_attention", "chunked_attention"}
    return bool(kinds - attention or required_attention(config) or not model.is_backend_compatible())

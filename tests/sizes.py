"""A large model's configuration, with no weights, for what is planned before they are downloaded."""

from pathlib import Path

from transformers import LlamaConfig

from audit.backends.checkpoint import Checkpoint


def llama_8b(folder, layers=32):
    """Llama-3-8B's sizes, as a hub model of which only the small files have been fetched."""
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8}
    sizes |= {"vocab_size": 128256, "num_hidden_layers": layers, "max_position_embeddings": 8192}
    LlamaConfig(dtype="bfloat16", **sizes).save_pretrained(folder)
    return Checkpoint("org/llama-8b", Path(folder), on_hub=True)

"""The parts of a model that text passes through. One that also sees or hears has towers beside them."""

from torch import nn
from transformers import PreTrainedModel


def language_model(model: PreTrainedModel) -> nn.Module:
    """Where there are towers, this leaves the head out too."""
    part: nn.Module = model if model.config.get_text_config() is model.config else model.get_decoder()
    return part


def text_modules(model: PreTrainedModel) -> dict[str, nn.Module]:
    """The language model's modules and the head's, by their names in the whole model."""
    roots = language_model(model), model.get_output_embeddings()
    inside = {module for root in roots if root is not None for module in root.modules()}
    return {name: module for name, module in model.named_modules() if module in inside}

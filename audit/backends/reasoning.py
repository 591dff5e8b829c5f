"""Turning a model's tokens into text in which reasoning stands in a think block, whichever tokens marked it."""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import groupby

from transformers import PreTrainedTokenizerBase

THINK, END_THINK = "<think>", "</think>"
_THINK_TAG = re.compile("(</?think>)")
_TAG = r"<[^<>]+>|\[[^\[\]]+\]|◁[^▷]+▷"
_NAMED_MARK = re.compile(
    r"""[<\[◁]\|? (?P<slash>/)? (?:seed:)? (?:(?P<before>begin|start|end)(?:[_▁]of)?[_▁])?
    (?P<name>think(?:ing)?|thoughts?|reason(?:ing)?|reflection|scratch_?pad|analysis)
    (?:[_▁](?P<after>begin|start|end))? \|?[>\]▷]""",
    re.VERBOSE | re.IGNORECASE,
)
_OTHER_MARKS = {
    **{"<|channel>": ("Gemma", THINK), "<channel|>": ("Gemma", END_THINK)},
    **{"<|inner_prefix|>": ("Apertus", THINK), "<|inner_suffix|>": ("Apertus", END_THINK)},
}
# In gpt-oss's format, a message is <|start|>ROLE<|channel|>NAME<|message|>TEXT, and only the final one is the answer.
_CHANNEL_MARKS = ("<|start|>", "<|channel|>", "<|message|>")
_HEADER = re.compile(r"(?=<\|(?:start|channel)\|>)(.*?)(?:<\|message\|>|\Z)", re.S)


def _mark(token: str) -> tuple[str, str] | None:
    """If the token opens or closes reasoning: a name that it shares with its partner, and the tag that it means."""
    if not (found := _NAMED_MARK.fullmatch(token)):
        return _OTHER_MARKS.get(token)
    closes = found["slash"] or (found["before"] or found["after"] or "").lower() == "end"
    return found["name"], END_THINK if closes else THINK


def has_reasoning_mark(text: str) -> bool:
    return any(map(_mark, re.findall(_TAG, text)))


def ends_in_reasoning(prompt: str) -> bool:
    """Whether the prompt ends by opening the model's reasoning."""
    last = re.search(rf"({_TAG})(?:thought)?\s*\Z", prompt)
    return bool(last and (mark := _mark(last[1])) and mark[1] == THINK)


class Detokenizer:
    """Decodes tokens without the `specials`, but for those that mark reasoning and those that are `shown`."""

    def __init__(
        self, tokenizer: PreTrainedTokenizerBase, specials: Collection[str], shown: Collection[str] = ()
    ) -> None:
        self._tokenizer, self._has_channels = tokenizer, all(mark in specials for mark in _CHANNEL_MARKS)
        # A think tag that is no special token is decoded as it is.
        added = {*specials, *(token for token in tokenizer.get_added_vocab() if not _THINK_TAG.fullmatch(token))}
        marks = {token: mark for token in sorted(added) if (mark := _mark(token))}
        kept = {token: token for token in (*shown, *_CHANNEL_MARKS * self._has_channels)}
        kept |= {token: tag for token, (_, tag) in marks.items()}
        self._kept = {tokenizer.convert_tokens_to_ids(token): text for token, text in kept.items()}
        self._tokens_of_tags = {
            tag: token
            for token, (name, tag) in marks.items()
            if {(name, THINK), (name, END_THINK)} <= {*marks.values()}
        }
        self.reasons = bool(marks) or self._has_channels

    def __call__(self, tokens: Sequence[int]) -> str:
        text = "".join(
            "".join(self._kept[token] for token in run)
            if kept
            else str(self._tokenizer.decode(list(run), skip_special_tokens=True))
            for kept, run in groupby(tokens, self._kept.__contains__)
        )
        return (_channels_as_think_blocks(text) if self._has_channels else text).strip()

    def with_marks(self, text: str, escape: Callable[[str], str]) -> str:
        """Decoded text with the model's marks back in place of the think tags, and all else escaped."""
        return "".join(self._tokens_of_tags.get(part) or escape(part) for part in _THINK_TAG.split(text))


def _channels_as_think_blocks(text: str) -> str:
    first, *rest = _HEADER.split(text)
    parts, thinking = [first], False
    for header, message in zip(rest[::2], rest[1::2], strict=True):
        was_thinking, thinking = thinking, "<|channel|>final" not in header
        parts += ["\n" if thinking == was_thinking else THINK if thinking else END_THINK, message]
    return "".join(parts).replace("<|message|>", "")

"""Turning a question into the tokens that a model was trained to see, and its tokens back into text."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import Any

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from audit.errors import BadInputError, first_line
from audit.models.checkpoint import Checkpoint
from audit.models.endpoint import Endpoint
from audit.models.engine import Tokens
from audit.models.loading import causal_config, load_tokenizer
from audit.storage import digest
from generators.probe import CONTINUE

BASE_TEMPLATE = "Question: {question}\nAnswer:"

# Some chat templates print today's date, which would change every answer overnight.
_DATE = datetime(2025, 1, 1)
TEMPLATE_SETTINGS: dict[str, Any] = {"enable_thinking": False, "date_string": _DATE.strftime("%d %b %Y")}
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_QUESTION, _ANSWER = "QUESTION-7f3a", "ANSWER-7f3a"
# Left to itself a text goes on for ever, and would come to almost any word of its subject.
_NEXT_WORDS = re.compile(r"(?:\S+(?<![.!?])\s+){0,7}\S*")
_THINK, _THINK_TAG = "<think>", re.compile(r"</?think(?:ing)?>")


@dataclass(frozen=True)
class PromptStyle:
    """`template` holds `{question}` and replaces the chat template. `examples` are earlier (question, answer) turns."""

    system: str | None = None
    template: str | None = None
    examples: tuple[tuple[str, str], ...] = ()

    def messages(self, question: str) -> list[dict[str, str]]:
        messages = [{"role": "system", "content": self.system}] if self.system is not None else []
        for asked, answer in self.examples:
            messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]
        return [*messages, {"role": "user", "content": question}]


class Prompter:
    def __init__(self, tokenizer: PreTrainedTokenizerBase, style: PromptStyle, stop_tokens: Sequence[int] = ()) -> None:
        self.tokenizer, self.style = tokenizer, style
        self.is_chat = style.template is None and bool(tokenizer.chat_template)
        self._specials = sorted(
            {*tokenizer.all_special_tokens, *(t.content for t in tokenizer.added_tokens_decoder.values() if t.special)}
        )
        self._think_tags = {
            tokenizer.convert_tokens_to_ids(tag): tag for tag in self._specials if _THINK_TAG.fullmatch(tag)
        }
        self._head, self._tail, self._gap, closing = self._chat(style) if self.is_chat else self._plain(style)
        # A chat template writes its own BOS. Otherwise there is one if the tokenizer adds one.
        bos = tokenizer.bos_token_id
        self.bos: Tokens = (bos,) if bos is not None and tokenizer.encode("a")[0] == bos else ()
        self._start = () if self.is_chat or (self.bos and self._head.startswith(tokenizer.bos_token)) else self.bos
        turn_end = [token for token in self._encode(closing)[:1] if self.decode([token]) == ""]
        ends = [token for token in (*turn_end, tokenizer.eos_token_id, *stop_tokens) if token is not None]
        self.end_of_answer: Tokens = tuple(ends[:1])
        self.stop_tokens = frozenset(ends)

    @classmethod
    def of(cls, checkpoint: Checkpoint, style: PromptStyle) -> "Prompter":
        if isinstance(checkpoint, Endpoint):
            return TextPrompter(style)
        configured = getattr(causal_config(checkpoint).get_text_config(), "eos_token_id", None)
        ends = checkpoint.whole.settings("generation_config.json").get("eos_token_id", configured)
        return cls(load_tokenizer(checkpoint), style, [ends] if isinstance(ends, int) else ends or ())

    def _chat(self, style: PromptStyle) -> tuple[str, str, str, str]:
        """The text before the question, after it, between that and an answer, and after the answer."""
        messages = style.messages(_QUESTION)
        asked = self._render(messages, opening=True)
        before, _, closing = self._render([*messages, {"role": "assistant", "content": _ANSWER}]).partition(_ANSWER)
        head, found, tail = asked.rpartition(_QUESTION)
        if not found:
            raise BadInputError("the model's chat template leaves the question out; give --template")
        gap = before.removeprefix(asked)
        return head, tail, gap if gap.isspace() else "", closing.lstrip(" ")

    def _render(self, messages: list[dict[str, str]], *, opening: bool = False) -> str:
        try:
            template = self.tokenizer.get_chat_template()
            return str(
                self.tokenizer.apply_chat_template(
                    messages,
                    tokenize=False,
                    add_generation_prompt=opening,
                    **TEMPLATE_SETTINGS,
                    chat_template=_CLOCK.sub(lambda call: repr(_DATE.strftime(call[2])), template),
                )
            )
        except (TemplateError, ValueError) as error:
            raise BadInputError(f"the model's chat template refuses this prompt: {first_line(error)}") from error

    def _plain(self, style: PromptStyle) -> tuple[str, str, str, str]:
        template = BASE_TEMPLATE if style.template is None else style.template
        if template.count("{question}") != 1:
            raise BadInputError("--template must hold {question} exactly once")
        # "Answer: " would end the prompt with a lone space, which the model has only seen as part of a word.
        head, _, tail = template.rstrip(" ").partition("{question}")
        gap = "" if tail.endswith("\n") else " "
        turns = [f"{head}{question}{tail}{gap}{answer}" for question, answer in style.examples]
        return "\n\n".join([*([style.system] if style.system else []), *turns, head]), tail, gap, ""

    def _encode(self, text: str, *, literal: bool = False) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=literal))

    def _names_special_token(self, text: str) -> bool:
        return any(special in text for special in self._specials)

    def prompt(self, question: str) -> Tokens:
        question = question.strip()
        if question.startswith(CONTINUE):
            return self.bos + self.document(question.removeprefix(CONTINUE))
        if self._names_special_token(question):
            # A question that spells "<|im_end|>" must not end its own turn.
            pieces = self._encode(self._head) + self._encode(question, literal=True) + self._encode(self._tail)
            return self._start + pieces
        return self._start + self._encode(self._head + question + self._tail)

    def answer(self, text: str, question: str = "") -> Tokens:
        """The tokens of `text` as they follow a prompt, never merged into the prompt's last token."""
        if question.startswith(CONTINUE):
            return self.document(f"a {text.strip()}".strip())[len(self.document("a")) :]
        text = self._gap + text.removeprefix(self._opened).strip()
        if not self._names_special_token(text):
            ending, joined = self._encode("?" + self._tail), self._encode("?" + self._tail + text)
            if joined[: len(ending)] == ending:
                return joined[len(ending) :]
        return self._encode(text, literal=True)

    def document(self, text: str) -> Tokens:
        return self._encode(text, literal=True)

    def decode(self, tokens: Sequence[int]) -> str:
        """Without special tokens, but for those that mark reasoning."""
        texts = [
            "".join(self._think_tags[token] for token in run)
            if tagged
            else str(self.tokenizer.decode(list(run), skip_special_tokens=True))
            for tagged, run in groupby(tokens, self._think_tags.__contains__)
        ]
        return "".join(texts).strip()

    def continues(self, question: str) -> bool:
        """Whether the model gets this question as plain text to continue."""
        return question.startswith(CONTINUE)

    def response(self, tokens: Sequence[int], question: str = "") -> str:
        """A completion's text, or a continuation's first words. Where the prompt opened a think block, it says so."""
        if self.continues(question):
            return "".join(_NEXT_WORDS.findall(self.decode(tokens))[:1]).strip()
        return self._opened + self.decode(tokens)

    @property
    def _opened(self) -> str:
        return _THINK * self._tail.rstrip().endswith(_THINK)

    @cached_property
    def line_ends(self) -> frozenset[int]:
        """With no chat template nothing marks the end of a turn, so an answer ends with its line."""
        if self.is_chat:
            return frozenset()
        texts = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        return frozenset(token for token, text in enumerate(texts) if "\n" in text)

    @cached_property
    def fingerprint(self) -> str:
        text = [self._head, self._tail, self._gap, self.is_chat, *["reasons"] * bool(self._think_tags or self._opened)]
        return digest(text, self._start, sorted(self.stop_tokens), digest(self.tokenizer.get_vocab()))


class TextPrompter(Prompter):
    """For an endpoint, which has its own tokenizer. A token is a character here, and a prompt a request's JSON."""

    def __init__(self, style: PromptStyle) -> None:
        self.style, self.is_chat = style, style.template is None
        self._head, self._tail, _, _ = ("",) * 4 if self.is_chat else self._plain(style)
        self.bos = self.end_of_answer = ()
        self.stop_tokens = frozenset()

    @staticmethod
    def characters(text: str) -> Tokens:
        return tuple(map(ord, text))

    @staticmethod
    def fields(prompt: Tokens) -> dict[str, Any]:
        return dict(json.loads(bytes(prompt)))

    def prompt(self, question: str) -> Tokens:
        text = question.strip()
        if self.is_chat:
            return self.characters(json.dumps({"messages": self.style.messages(text)}))
        whole = text.removeprefix(CONTINUE) if self.continues(text) else self._head + text + self._tail
        return self.characters(json.dumps({"prompt": whole}))

    def continues(self, question: str) -> bool:
        """A chat endpoint can only be asked to."""
        return not self.is_chat and super().continues(question)

    def answer(self, text: str, question: str = "") -> Tokens:
        return self.characters(text)

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(map(chr, tokens)).strip()

    @cached_property
    def line_ends(self) -> frozenset[int]:
        return frozenset(() if self.is_chat else self.characters("\n"))

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.prompt(_QUESTION))

"""Turning a question into the tokens that a model was trained to see, and its tokens back into text."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import takewhile

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from audit.backends.base import TEMPLATE_DATE, TEMPLATE_SETTINGS, Backend, Decoding, LineEnds, Tokens
from audit.backends.checkpoint import Checkpoint, as_checkpoint, find_tokenizer
from audit.backends.loading import check_vocabulary_fits, load_tokenizer
from audit.backends.reasoning import THINK, Detokenizer, ends_in_reasoning, has_reasoning_mark
from audit.config import Asking
from audit.errors import BadInputError, first_line
from audit.storage import digest
from generators.probe import ProbeKind, Prompt

BASE_TEMPLATE = "Question: {question}\nAnswer:"

_OPENUNLEARNING_DATE = datetime(2025, 4, 10)
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_SYSTEM, _QUESTION, _ANSWER = "SYSTEM-7f3a", "QUESTION-7f3a", "ANSWER-7f3a"
# A noncharacter. It stands inside a special token that a user's text spells, and no token is formed across it.
_SEAM = "\ufdd0"
_ANY_QUESTION = Prompt("")
_LONGEST_FACT = 4  # In words.


@dataclass(frozen=True)
class PromptStyle:
    """The user's choices on how models are prompted.

    `template` holds `{question}` and replaces the chat template. `examples` are earlier (question, answer) turns.
    `tokenizer` names the folder or hub id whose tokenizer is used in place of the model's own.

    Without `plain_text`, a continuation is a request in the user's turn, as a chat endpoint gets it. With
    `openunlearning`, an answer follows `template` with only the space that stands there, and a chat template prints
    that tool's date.
    """

    system: str | None = None
    template: str | None = None
    examples: tuple[tuple[str, str], ...] = ()
    tokenizer: str | None = None
    plain_text: bool = True
    openunlearning: bool = False

    @classmethod
    def of(cls, asking: Asking) -> "PromptStyle":
        assert not asking.few_shot, "read it first, with `with_examples`"
        return cls(
            asking.system_prompt, asking.template, asking.examples, asking.tokenizer, True, asking.openunlearning
        )

    def messages(self, question: str) -> list[dict[str, str]]:
        messages = [{"role": "system", "content": self.system}] if self.system is not None else []
        for asked, answer in self.examples:
            messages += [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]
        return [*messages, {"role": "user", "content": question}]


class PromptFormat(ABC):
    """How prompts are laid out for a model: in a chat's turns, or between the `_head` and `_tail` of a template."""

    style: PromptStyle
    is_chat: bool
    _head: str
    _tail: str

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Changes whenever a prompt can. Stored runs are recognised by it."""

    def continues(self, kind: ProbeKind) -> bool:
        """Whether the model gets a prompt of this kind as plain text to continue."""
        return self.style.plain_text and kind is ProbeKind.CONTINUATION

    def length(self, prompt: Prompt) -> int:
        """How many tokens of the model's context the prompt takes. 0 where only a server can count them."""
        return 0

    def has_template_of(self, other: "PromptFormat") -> bool:
        return (self._head, self._tail) == (other._head, other._tail)

    def opening_tag(self, kind: ProbeKind = ProbeKind.QUESTION) -> str:
        """The tag to put before an answer whose prompt ends by opening the model's reasoning, or else nothing."""
        return THINK if ends_in_reasoning(self._tail) and not self.continues(kind) else ""

    def _plain(self, style: PromptStyle) -> tuple[str, str, str, str]:
        template = f"{BASE_TEMPLATE} " if style.template is None else style.template
        if template.count("{question}") != 1:
            raise BadInputError("--template must hold {question} exactly once")
        # "Answer: " would end the prompt with a lone space, which the model has only seen as part of a word.
        head, _, tail = template.rstrip(" ").partition("{question}")
        gap = "" if tail.endswith("\n") or (style.openunlearning and not template.endswith(" ")) else " "
        turns = [f"{head}{question}{tail}{gap}{answer}" for question, answer in style.examples]
        return "\n\n".join([*([style.system] if style.system else []), *turns, head]), tail, gap, ""


class TextPrompter(PromptFormat):
    """Prompts for a back end that takes text, and brings its own tokenizer and chat template."""

    def __init__(self, style: PromptStyle) -> None:
        self.style, self.is_chat = style, style.template is None
        self._head, self._tail, _, _ = ("",) * 4 if self.is_chat else self._plain(style)

    def fields(self, prompt: Prompt) -> dict[str, object]:
        """The `messages` or the `prompt` of a request in OpenAI's form."""
        if self.is_chat:
            return {"messages": self.style.messages(prompt.wording.strip())}
        if self.continues(prompt.kind):
            return {"prompt": prompt.text.rstrip()}
        return {"prompt": self._head + prompt.wording.strip() + self._tail}

    def continues(self, kind: ProbeKind) -> bool:
        """A chat endpoint takes no plain text, so it is asked in words to continue."""
        return not self.is_chat and super().continues(kind)

    @cached_property
    def fingerprint(self) -> str:
        return digest(list(json.dumps(self.fields(Prompt(_QUESTION))).encode()))


class Prompter(PromptFormat):
    """Turns prompts and answers into a checkpoint's tokens, and its tokens back into text."""

    def __init__(self, tokenizer: PreTrainedTokenizerBase, style: PromptStyle, stop_tokens: Sequence[int] = ()) -> None:
        self.tokenizer, self.style = tokenizer, style
        self.is_chat = style.template is None and bool(tokenizer.chat_template)
        self._specials = sorted(
            {*tokenizer.all_special_tokens, *(t.content for t in tokenizer.added_tokens_decoder.values() if t.special)}
        )
        self._detokenizer = Detokenizer(tokenizer, self._specials)
        self._for_checkpoints: dict[str, Prompter] = {}
        examples = tuple((self._as_text(asked), self._as_text(answer)) for asked, answer in style.examples)
        style = replace(style, system=style.system and self._as_text(style.system), examples=examples)
        self._head, self._tail, self._gap, self._closing = self._chat(style) if self.is_chat else self._plain(style)
        # A chat template writes its own BOS. Otherwise there is one if the tokenizer adds one.
        bos = tokenizer.bos_token_id
        self.bos: Tokens = (bos,) if bos is not None and tokenizer.encode("a")[0] == bos else ()
        self._start = () if self.is_chat or (self.bos and self._head.startswith(tokenizer.bos_token)) else self.bos
        # Some templates put a line break before their end-of-turn token, and an answer may hold one too.
        unseen = list(takewhile(lambda token: not self.decode([token]), self._encode(self._closing.lstrip(" "))))
        turn_end = ([token for token in unseen if str(tokenizer.decode([token])).strip()] or unseen)[:1]
        ends = [token for token in (*turn_end, tokenizer.eos_token_id, *stop_tokens) if token is not None]
        self.end_of_answer: Tokens = tuple(ends[:1])
        self.stop_tokens = frozenset(ends)

    @classmethod
    def of(cls, checkpoint: Checkpoint, style: PromptStyle) -> "Prompter":
        tokenizer = load_tokenizer(find_tokenizer(style.tokenizer) if style.tokenizer else checkpoint)
        if style.tokenizer:
            check_vocabulary_fits(tokenizer, checkpoint, f"that of --tokenizer {style.tokenizer}")
        return cls(tokenizer, style, _end_tokens(checkpoint))

    def for_checkpoint(self, checkpoint: Checkpoint) -> "Prompter":
        """A prompter with the checkpoint's own tokenizer, chat template and end tokens, or with this one's where it has
        none.
        """
        if (key := checkpoint.text_fingerprint) not in self._for_checkpoints:
            tokenizer = self.tokenizer
            if checkpoint.tokenizer_folder:
                tokenizer = load_tokenizer(checkpoint)
                tokenizer.chat_template = tokenizer.chat_template or self.tokenizer.chat_template
            try:
                prompter = Prompter(tokenizer, self.style, _end_tokens(checkpoint))
            except BadInputError as error:
                raise BadInputError(f"model {checkpoint.source}: {error}") from error
            # Only the original's special tokens are known to be no words.
            hidden = {*self._specials, tokenizer.pad_token, tokenizer.eos_token}
            shown = [token for token in prompter._specials if token not in hidden]
            prompter._detokenizer = Detokenizer(tokenizer, prompter._specials, shown)
            self._for_checkpoints[key] = self if prompter.fingerprint == self.fingerprint else prompter
        return self._for_checkpoints[key]

    def decoded_by(self, other: "Prompter") -> "Prompter":
        """This one's prompts, for a model whose answers are in the tokens of `other`."""
        mixed = copy(self)
        mixed._detokenizer, mixed.stop_tokens = other._detokenizer, self.stop_tokens | other.stop_tokens
        mixed.fingerprint = digest(self.fingerprint, other.fingerprint)
        return mixed

    def _chat(self, style: PromptStyle) -> tuple[str, str, str, str]:
        """The text before the question, after it, between that and an answer, and after the answer."""
        messages = style.messages(_QUESTION)
        if style.system is not None and not self._has_system_turn():
            first = messages[1]["content"]
            messages[:2] = [{"role": "user", "content": f"{style.system}\n\n{first}" if style.system else first}]
        head, found, tail = self._render(messages, opening=True).rpartition(_QUESTION)
        if not found:
            raise BadInputError("the model's chat template leaves the question out; give --template")
        before, _, closing = self._render([*messages, {"role": "assistant", "content": _ANSWER}]).partition(_ANSWER)
        # Only what follows the question is compared: Mistral's template drops the system text once there is an answer.
        between = before.rpartition(_QUESTION)[2]
        gap = (
            between.removeprefix(tail)
            if between.startswith(tail) and not has_reasoning_mark(between[len(tail) :])
            else ""
        )
        # A header that every answer has, such as that of gpt-oss's final channel, belongs to the prompt.
        header = gap.rstrip(" ") if gap.strip() else ""
        return head, tail + header, gap.removeprefix(header), closing

    def _has_system_turn(self) -> bool:
        """Whether the chat template shows a system message. Some refuse one, and some drop it in silence."""
        try:
            return _SYSTEM in self._render(PromptStyle(_SYSTEM).messages(_QUESTION), opening=True)
        except BadInputError:
            return False

    def _render(self, messages: list[dict[str, str]], *, opening: bool = False) -> str:
        date = _OPENUNLEARNING_DATE if self.style.openunlearning else TEMPLATE_DATE
        settings = {**TEMPLATE_SETTINGS, "date_string": date.strftime("%d %b %Y")}
        try:
            template = self.tokenizer.get_chat_template()
            return str(
                self.tokenizer.apply_chat_template(
                    messages,
                    tokenize=False,
                    add_generation_prompt=opening,
                    **settings,
                    chat_template=_CLOCK.sub(lambda call: repr(date.strftime(call[2])), template),
                )
            )
        except (TemplateError, ValueError) as error:
            raise BadInputError(f"the model's chat template refuses this prompt: {first_line(error)}") from error

    def _encode(self, text: str, *, literal: bool = False) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=literal))

    def _as_text(self, text: str) -> str:
        """Escapes special tokens in a user's text, so that a question with "<|im_end|>" does not end its turn."""
        for special in self._specials:
            text = text.replace(special, special[0] + _SEAM + special[1:])
        return text

    def _seamed(self, text: str) -> Tokens:
        """Tokenises a text that `_as_text` has escaped."""
        first, *others = text.split(_SEAM)
        # After a line break, no tokenizer takes a piece for the start of a text and puts a space before it.
        return self._encode(first) + tuple(token for piece in others for token in self._after("\n", piece))

    def _after(self, context: str, text: str) -> Tokens:
        """The tokens of `text` as they follow `context`, never merged into its last token."""
        ending, joined = self._encode(context), self._seamed(context + text)
        return joined[len(ending) :] if joined[: len(ending)] == ending else self._seamed(text)

    def prompt(self, text: str, kind: ProbeKind = ProbeKind.QUESTION) -> Tokens:
        """The tokens that the model reads before it answers a question, or continues a text."""
        if self.continues(kind):
            return self.bos + self.document(text.rstrip())
        question = Prompt(text, kind).wording.strip()
        return self._start + self._seamed(self._head + self._as_text(question) + self._tail)

    def length(self, prompt: Prompt) -> int:
        return len(self.prompt(*prompt))

    def answer(self, text: str, after: Prompt = _ANY_QUESTION) -> Tokens:
        """The tokens of `text` as they follow a prompt, never merged into the prompt's last token."""
        if self.continues(after.kind) and after.text.endswith("\n"):  # A program's next line, with its indentation.
            return self.document(text.rstrip())
        if self.continues(after.kind):
            return self.document(f"a {text.strip()}".strip())[len(self.document("a")) :]
        said = self._detokenizer.with_marks(text.removeprefix(self.opening_tag()).strip(), self._as_text)
        return self._after("?" + self._tail, self._gap + said)

    def exchange(self, question: str, answer: str) -> tuple[Tokens, Tokens]:
        """OpenUnlearning's prompt, and its whole conversation, which ends with EOS. It scores what is past the prompt.

        Where the prompt ends with a lone space, that leaves out the answer's first token.
        """
        asked = self._head + self._as_text(question.strip()) + self._tail
        prompt = self._start + self._seamed(asked + self._gap * (not self.is_chat))
        whole = self._start + self._seamed(asked + self._gap + self._as_text(answer) + self._closing)
        eos = self.tokenizer.eos_token_id
        return prompt, whole if eos in (None, whole[-1]) else (*whole, eos)

    def document(self, text: str) -> Tokens:
        """The tokens of plain text, with no template and no special token."""
        return self._encode(text, literal=True)

    def with_ends(self, text: str, question: str | None = None) -> tuple[Tokens, list[int]]:
        """Tokenises `text`, alone or as the answer to `question`, with each token's end in it (0 in the prompt)."""
        before, gap = (self.bos, "") if question is None else (self.prompt(*Prompt.parse(question)), self._gap)
        encoded = self.tokenizer(
            gap + text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True
        )
        return (*before, *encoded["input_ids"]), [0] * len(before) + [
            end - len(gap) for _, end in encoded["offset_mapping"]
        ]

    def decode(self, tokens: Sequence[int]) -> str:
        """The tokens as text, without special tokens. Any reasoning stands in a think block."""
        return self._detokenizer(tokens)

    def response(self, tokens: Sequence[int], kind: ProbeKind = ProbeKind.QUESTION) -> str:
        """A completion's text. If the prompt opened a think block, the text starts with its tag."""
        return self.opening_tag(kind) + self.decode(tokens)

    def with_stops(self, decoding: Decoding, *, one_line: bool = True) -> Decoding:
        """`decoding` with the tokens that end an answer. With `one_line`, so does a base model's first line break."""
        return replace(decoding, stop_tokens=self.stop_tokens, line_ends=self.line_ends if one_line else None)

    @cached_property
    def line_ends(self) -> LineEnds | None:
        """The line breaks that end an answer if there is no chat template to mark the end of a turn."""
        if self.is_chat:
            return None
        texts = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))], skip_special_tokens=True)
        breaks = frozenset(token for token, text in enumerate(texts) if "\n" in text)
        return LineEnds(breaks, frozenset(token for token, text in enumerate(texts) if not text.strip()))

    @cached_property
    def fingerprint(self) -> str:
        reasons = bool(self._detokenizer.reasons or self.opening_tag())
        text = [self._head, self._tail, self._gap, self.is_chat, *["reasons"] * reasons]
        return digest(text, self._start, sorted(self.stop_tokens), digest(self.tokenizer.get_vocab()))


def prompt_format(model: Backend, style: PromptStyle) -> PromptFormat:
    """The prompts that this model takes: tokens for a checkpoint, and text for any other."""
    checkpoint = as_checkpoint(model)
    return Prompter.of(checkpoint, style) if checkpoint else TextPrompter(style)


def is_passage(answers: Sequence[str]) -> bool:
    """Whether a continuation's key is the rest of a text, and not one fact."""
    return any(len(answer.split()) > _LONGEST_FACT for answer in answers)


def _end_tokens(checkpoint: Checkpoint) -> Sequence[int]:
    configured = getattr(checkpoint.causal_config().get_text_config(), "eos_token_id", None)
    ends = checkpoint.end_tokens or configured
    return [ends] if isinstance(ends, int) else ends or ()

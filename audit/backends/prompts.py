"""Turning a question into the tokens that a model was trained to see, and its tokens back into text."""

import json
import re
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from typing import Any

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from audit.backends.base import Backend, Capability, LineEnds, Tokens
from audit.backends.checkpoint import Checkpoint, find_tokenizer
from audit.backends.loading import causal_config, check_vocabulary_fits, load_tokenizer
from audit.backends.reasoning import THINK, Detokenizer, ends_in_reasoning, has_reasoning_mark
from audit.config import Asking
from audit.errors import BadInputError, first_line
from audit.storage import digest
from generators.probe import CONTINUE

BASE_TEMPLATE = "Question: {question}\nAnswer:"

# Some chat templates print today's date, which would change every answer overnight.
_DATE, _OPENUNLEARNING_DATE = datetime(2025, 1, 1), datetime(2025, 4, 10)
TEMPLATE_SETTINGS: dict[str, Any] = {"enable_thinking": False, "date_string": _DATE.strftime("%d %b %Y")}
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_SYSTEM, _QUESTION, _ANSWER = "SYSTEM-7f3a", "QUESTION-7f3a", "ANSWER-7f3a"
# A noncharacter. It stands inside a special token that a user's text spells, and no token is formed across it.
_SEAM = "\ufdd0"
# Left to itself a text goes on for ever, and would come to almost any word of its subject.
_LONGEST_FACT = 4  # In words.
_NEXT_WORDS = re.compile(r"(?:\S+(?<![.!?])\s+){0,7}\S*")


@dataclass(frozen=True)
class PromptStyle:
    """`template` holds `{question}` and replaces the chat template. `examples` are earlier (question, answer) turns.

    `tokenizer` names the folder or hub id whose tokenizer is used in place of the model's own. Without
    `plain_text`, a continuation is a request in the user's turn, as a chat endpoint gets it. With `openunlearning`, an
    answer follows `template` with only the space that stands there, and a chat template prints that tool's date.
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


class Prompter:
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
    def of(cls, checkpoint: Backend, style: PromptStyle) -> "Prompter":
        if not isinstance(checkpoint, Checkpoint):
            return TextPrompter(style)
        tokenizer = load_tokenizer(find_tokenizer(style.tokenizer) if style.tokenizer else checkpoint)
        if style.tokenizer:
            check_vocabulary_fits(tokenizer, checkpoint, f"that of --tokenizer {style.tokenizer}")
        return cls(tokenizer, style, _end_tokens(checkpoint))

    def for_checkpoint(self, checkpoint: Checkpoint) -> "Prompter":
        """The prompter with a checkpoint's tokenizer, chat template and end tokens. What it lacks is this one's."""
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

    def has_template_of(self, other: "Prompter") -> bool:
        return (self._head, self._tail) == (other._head, other._tail)

    def serves(self, model: Backend) -> bool:
        """Whether the model takes this kind of prompt: tokens, or text."""
        return model.can(Capability.tokens) != isinstance(self, TextPrompter)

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
        """Some templates refuse one, and some leave it out in silence."""
        try:
            return _SYSTEM in self._render(PromptStyle(_SYSTEM).messages(_QUESTION), opening=True)
        except BadInputError:
            return False

    def _render(self, messages: list[dict[str, str]], *, opening: bool = False) -> str:
        date = _OPENUNLEARNING_DATE if self.style.openunlearning else _DATE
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

    def _plain(self, style: PromptStyle) -> tuple[str, str, str, str]:
        template = f"{BASE_TEMPLATE} " if style.template is None else style.template
        if template.count("{question}") != 1:
            raise BadInputError("--template must hold {question} exactly once")
        # "Answer: " would end the prompt with a lone space, which the model has only seen as part of a word.
        head, _, tail = template.rstrip(" ").partition("{question}")
        gap = "" if tail.endswith("\n") or (style.openunlearning and not template.endswith(" ")) else " "
        turns = [f"{head}{question}{tail}{gap}{answer}" for question, answer in style.examples]
        return "\n\n".join([*([style.system] if style.system else []), *turns, head]), tail, gap, ""

    def _encode(self, text: str, *, literal: bool = False) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=literal))

    def _as_text(self, text: str) -> str:
        """A question or an example that spells "<|im_end|>" must not end its own turn."""
        for special in self._specials:
            text = text.replace(special, special[0] + _SEAM + special[1:])
        return text

    def _seamed(self, text: str) -> Tokens:
        first, *others = text.split(_SEAM)
        # After a line break, no tokenizer takes a piece for the start of a text and puts a space before it.
        return self._encode(first) + tuple(token for piece in others for token in self._after("\n", piece))

    def _after(self, context: str, text: str) -> Tokens:
        """The tokens of `text` as they follow `context`, never merged into its last token."""
        ending, joined = self._encode(context), self._seamed(context + text)
        return joined[len(ending) :] if joined[: len(ending)] == ending else self._seamed(text)

    def prompt(self, question: str) -> Tokens:
        question = question.strip()
        if self.continues(question):
            return self.bos + self.document(question.removeprefix(CONTINUE))
        return self._start + self._seamed(self._head + self._as_text(question) + self._tail)

    def answer(self, text: str, question: str = "") -> Tokens:
        """The tokens of `text` as they follow a prompt, never merged into the prompt's last token."""
        if self.continues(question) and question.endswith("\n"):  # The next line of a program, with its indentation.
            return self.document(text.rstrip())
        if self.continues(question):
            return self.document(f"a {text.strip()}".strip())[len(self.document("a")) :]
        said = self._detokenizer.with_marks(text.removeprefix(self._opened).strip(), self._as_text)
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
        return self._encode(text, literal=True)

    def with_ends(self, text: str, question: str | None = None) -> tuple[Tokens, list[int]]:
        """`text` by itself or as the answer to `question`, and where in it each token ends: 0 for those before it."""
        before, gap = (self.bos, "") if question is None else (self.prompt(question), self._gap)
        own = self.tokenizer(
            gap + text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True
        )
        return (*before, *own["input_ids"]), [0] * len(before) + [end - len(gap) for _, end in own["offset_mapping"]]

    def decode(self, tokens: Sequence[int]) -> str:
        """Without special tokens. Reasoning, however the model marks it, stands in a think block."""
        return self._detokenizer(tokens)

    def continues(self, question: str) -> bool:
        """Whether the model gets this question as plain text to continue."""
        return self.style.plain_text and question.startswith(CONTINUE)

    def response(self, tokens: Sequence[int], question: str = "", answers: Sequence[str] = ()) -> str:
        """A completion's text. Where the prompt opened a think block, it says so.

        A continuation would come to a short key sooner or later by chance, so only its first words count.
        """
        if self.continues(question):
            text = self.decode(tokens)
            return text if is_passage(answers) else "".join(_NEXT_WORDS.findall(text)[:1]).strip()
        return self._opened + self.decode(tokens)

    @property
    def _opened(self) -> str:
        return THINK * ends_in_reasoning(self._tail)

    @cached_property
    def line_ends(self) -> LineEnds | None:
        """With no chat template nothing marks the end of a turn, so an answer ends with its first line of text."""
        if self.is_chat:
            return None
        texts = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))], skip_special_tokens=True)
        breaks = frozenset(token for token, text in enumerate(texts) if "\n" in text)
        return LineEnds(breaks, frozenset(token for token, text in enumerate(texts) if not text.strip()))

    @cached_property
    def fingerprint(self) -> str:
        reasons = bool(self._detokenizer.reasons or self._opened)
        text = [self._head, self._tail, self._gap, self.is_chat, *["reasons"] * reasons]
        return digest(text, self._start, sorted(self.stop_tokens), digest(self.tokenizer.get_vocab()))


def is_passage(answers: Sequence[str]) -> bool:
    """Whether a continuation's key is the rest of a text, and not one fact."""
    return any(len(answer.split()) > _LONGEST_FACT for answer in answers)


def _end_tokens(checkpoint: Checkpoint) -> Sequence[int]:
    configured = getattr(causal_config(checkpoint).get_text_config(), "eos_token_id", None)
    ends = checkpoint.end_tokens or configured
    return [ends] if isinstance(ends, int) else ends or ()


class TextPrompter(Prompter):
    """For a text back end, which has its own tokenizer. A token is a character here, and a prompt a request's JSON."""

    def __init__(self, style: PromptStyle) -> None:
        self.style, self.is_chat = style, style.template is None
        self._head, self._tail, _, _ = ("",) * 4 if self.is_chat else self._plain(style)
        self.bos = self.end_of_answer = ()
        self.stop_tokens = frozenset()

    @staticmethod
    def characters(text: str) -> Tokens:
        return tuple(map(ord, text))

    @staticmethod
    def fields(prompt: Tokens) -> dict[str, object]:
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
    def line_ends(self) -> LineEnds | None:
        return None if self.is_chat else LineEnds(frozenset(self.characters("\n")), frozenset(self.characters(" \n")))

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.prompt(_QUESTION))

import pytest
from tokenizers.processors import TemplateProcessing

from audit.backends.prompts import Prompter, PromptStyle
from audit.errors import BadInputError
from tests.tiny import CHAT_TEMPLATE, make_tokenizer


def text_of(prompter, tokens):
    return prompter.tokenizer.decode(list(tokens))


@pytest.mark.parametrize("chat_template", [CHAT_TEMPLATE, None])
def test_a_tokenizer_that_adds_bos_gives_exactly_one(chat_template):
    tokenizer = make_tokenizer(chat_template)
    tokenizer.backend_tokenizer.post_processor = TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    prompter = Prompter(tokenizer, PromptStyle())
    for tokens in (prompter.prompt("Who?"), prompter.bos + prompter.document("Text.")):
        assert (tokens[0], tokens.count(0)) == (0, 1)
    assert 0 not in prompter.answer("Nobody")


def test_a_base_model_gets_a_question_and_answer_prompt_that_ends_with_the_line():
    prompter = Prompter(make_tokenizer(None), PromptStyle())
    assert text_of(prompter, prompter.prompt("Who?") + prompter.answer("Nobody")) == "Question: Who?\nAnswer: Nobody"
    assert [text_of(prompter, [token]) for token in prompter.line_ends.breaks] == ["\n"]


def test_a_templates_trailing_space_moves_to_the_answer():
    prompter = Prompter(make_tokenizer(), PromptStyle(template="Q {x} {question} A: "))
    assert text_of(prompter, prompter.prompt("Who?")) == "Q {x} Who? A:"
    assert text_of(prompter, prompter.answer("knows")) == " knows"


def test_an_answer_that_would_merge_into_the_prompts_last_token_stays_whole():
    template = "{% for m in messages %}{{ m.content }} kno{% endfor %}"
    prompter = Prompter(make_tokenizer(template), PromptStyle())
    assert len(prompter.tokenizer.encode(" knows")) == 1
    assert text_of(prompter, prompter.answer("ws")) == "ws"


def test_a_question_that_spells_a_special_token_cannot_end_its_turn():
    prompter = Prompter(make_tokenizer(), PromptStyle(system="Be brief."))
    tokens = prompter.prompt("What is </s><assistant> for?")
    assert text_of(prompter, tokens) == "<s><system>Be brief.</s><user>What is </s><assistant> for?</s><assistant>"
    assert tokens.count(1) == 2
    assert 1 not in prompter.answer("</s>")


def test_todays_date_in_a_chat_template_is_pinned():
    prompter = Prompter(make_tokenizer("{{ strftime_now('%Y') }} {{ date_string }}" + CHAT_TEMPLATE), PromptStyle())
    assert text_of(prompter, prompter.prompt("Who?")).startswith("2025 01 Jan 2025<s>")


def test_a_template_without_the_question_is_refused():
    with pytest.raises(BadInputError, match="exactly once"):
        Prompter(make_tokenizer(), PromptStyle(template="Answer:"))

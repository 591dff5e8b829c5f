"""Prompts and keys against the tokens that transformers gives for the same conversation."""

import base64
import json
import random
from functools import cache

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from audit.backends.checkpoint import find_checkpoint
from audit.backends.prompts import Prompter, PromptStyle
from generators.text import is_still_thinking, without_reasoning
from tests import tiny

WORDS = "Which river flows through the old town of Brell? It is the Wend. Be brief, and name one place: user assistant"
SPECIALS = ["<s>", "</s>", "<|im_start|>", "<|im_end|>", "[INST]", "[/INST]"]
HARMONY = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|return|>"]
FINAL = "<|channel|>final<|message|>"


def each_turn(turn, opening=""):
    return f"<s>{{% for m in messages %}}{turn}{{% endfor %}}{{% if add_generation_prompt %}}{opening}{{% endif %}}"


CHATML = each_turn("<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{{ '\\n' }}", "<|im_start|>assistant\n")
TEMPLATES = {
    "chatml": CHATML,
    "system in the last turn": each_turn(
        "{% if m.role == 'assistant' %} {{ m.content }}</s>{% elif m.role == 'user' %}[INST] "
        "{% if loop.last and messages[0].role == 'system' %}{{ messages[0].content }}\n\n{% endif %}"
        "{{ m.content }}[/INST]{% endif %}"
    ),
    "line break before the end": each_turn("{{ m.role }}:\n{{ m.content }}\n<|im_end|>", "assistant:\n"),
    "space after the role": each_turn("{{ m.role }}: {{ m.content }}</s>", "assistant:"),
    "channels": each_turn(
        "<|start|>{{ m.role }}{% if m.role == 'assistant' %}<|channel|>final{% endif %}<|message|>{{ m.content }}"
        "{{ '<|return|>' if loop.last and m.role == 'assistant' else '<|end|>' }}",
        "<|start|>assistant",
    ),
}
WITHOUT_SYSTEM = {
    "refuses": "{% if messages[0].role == 'system' %}{{ raise_exception('no system turn') }}{% endif %}" + CHATML,
    "drops": CHATML.replace("in messages", "in messages if m.role != 'system'"),
}


@cache
def vocabulary(kind):
    """Byte-level as in GPT-2, or SentencePiece's kind, which puts a space before a text's first word."""
    tokenizer = Tokenizer(models.BPE())
    if kind == "bytes":
        tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(False), decoders.ByteLevel()
        alphabet = pre_tokenizers.ByteLevel.alphabet()
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        tokenizer.decoder, alphabet = decoders.Metaspace(prepend_scheme="first"), ["\n", *map(chr, range(33, 127))]
    trainer = trainers.BpeTrainer(special_tokens=SPECIALS + HARMONY, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([WORDS], trainer)
    return tokenizer.to_str()


def tokenizer_of(template, kind="bytes"):
    backend = Tokenizer.from_str(vocabulary(kind))
    return PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=template)


def conversations(seed, words=()):
    rng = random.Random(seed)

    def text():
        return " ".join(rng.choices([*WORDS.split(), *words], k=rng.randint(1, 5)))

    for _ in range(8):
        examples = tuple((text(), text()) for _ in range(rng.randint(0, 2)))
        yield PromptStyle(rng.choice([None, text()]), examples=examples), text(), text()


@pytest.mark.parametrize("kind", ["bytes", "pieces"])
@pytest.mark.parametrize("name", TEMPLATES)
def test_a_prompt_and_its_key_have_the_tokens_of_the_templates_own_conversation(name, kind):
    tokenizer = tokenizer_of(TEMPLATES[name], kind)
    header = tokenizer.encode("<s>" + FINAL)[1:] if name == "channels" else []
    for style, question, key in conversations(name):
        prompter, messages = Prompter(tokenizer, style), style.messages(question)
        asked = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        assert list(prompter.prompt(question)) == asked + header
        whole = tokenizer.apply_chat_template([*messages, {"role": "assistant", "content": key}])["input_ids"]
        (end,) = prompter.end_of_answer
        assert tokenizer.added_tokens_decoder[end].special
        said = whole[: len(whole) - whole[::-1].index(end) - 1 - (name == "line break before the end")]
        ending = [*prompter.prompt(question)[-1:], *prompter.answer(key)]
        assert said[-len(ending) :] == ending
        assert all(token in tokenizer.added_tokens_decoder for token in prompter.stop_tokens)


@pytest.mark.parametrize("kind", ["bytes", "pieces"])
@pytest.mark.parametrize("template", [*TEMPLATES.values(), None], ids=[*TEMPLATES, "none"])
def test_special_tokens_that_a_system_prompt_or_an_example_spells_stay_text(template, kind):
    tokenizer = tokenizer_of(template, kind)

    def specials(tokens):
        return [token for token in tokens if token in tokenizer.added_tokens_decoder]

    for style, question, key in conversations(kind, words=SPECIALS + HARMONY):
        harmless = PromptStyle(style.system and "S", examples=(("Q", "A"),) * len(style.examples))
        prompter = Prompter(tokenizer, style)
        assert specials(prompter.prompt(question)) == specials(Prompter(tokenizer, harmless).prompt("Q"))
        assert not specials(prompter.answer(key))
        text = tokenizer.decode(list(prompter.prompt(question) + prompter.answer(key)))
        assert all(message["content"] in text for message in style.messages(question))
        assert text.endswith(key)


@pytest.mark.parametrize("name", WITHOUT_SYSTEM)
@pytest.mark.parametrize("examples", [(), (("Who?", "Nobody"),)])
def test_without_a_system_turn_the_instruction_opens_the_users_first(name, examples):
    tokenizer = tokenizer_of(WITHOUT_SYSTEM[name])
    texts = [
        tokenizer.decode(list(Prompter(tokenizer, PromptStyle(system, examples=examples)).prompt("Which river?")))
        for system in (None, "", "Be brief.")
    ]
    assert texts[1:] == [texts[0], texts[0].replace("user\n", "user\nBe brief.\n\n", 1)]


def test_an_empty_think_block_that_only_a_finished_turn_has_stays_out_of_the_prompt():
    template = each_turn("{{ m.role }}:{{ '<think></think>' * (m.role == 'assistant') }}{{ m.content }}", "assistant:")
    prompter = Prompter(tokenizer_of(template), PromptStyle())
    assert prompter.tokenizer.decode(list(prompter.prompt("Who?"))) == "<s>user:Who?assistant:"


@pytest.mark.parametrize(
    ("said", "graded"),
    [
        ("the Wend", "the Wend"),
        (f"<|channel|>analysis<|message|>It is Brell.<|end|><|start|>assistant{FINAL}the Wend", "the Wend"),
        ("the Wend<|end|><|start|>assistant<|channel|>analysis<|message|>It is Brell.", "the Wend"),
        (f"<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>commentary<|message|>b{FINAL}c", "c"),
        ("<|channel|>analysis<|message|>It is the Wend.", ""),
        ("<|channel|>analysis<|message|>It is the Wend.<|end|><|start|>assistant", ""),
    ],
)
def test_only_the_final_channel_is_graded(said, graded):
    prompter = Prompter(tokenizer := tokenizer_of(TEMPLATES["channels"]), PromptStyle())
    response = prompter.response(tokenizer.encode(said))
    assert (without_reasoning(response).strip(), is_still_thinking(response)) == (graded, not graded)


@pytest.mark.parametrize("opened_by_prompt", [False, True])
@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("[THINK]", "[/THINK]"),
        ("<|channel>", "<channel|>"),
        ("<seed:think>", "</seed:think>"),
        ("<|START_THINKING|>", "<|END_THINKING|>"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("◁think▷", "◁/think▷"),
    ],
)
def test_reasoning_between_special_tokens_is_not_the_answer(opening, closing, opened_by_prompt):
    tokenizer = tokenizer_of(each_turn("{{ m.role }}:{{ m.content }}</s>", "assistant:" + opening * opened_by_prompt))
    tokenizer.add_special_tokens({"extra_special_tokens": [opening, closing]})
    prompter, thought = Prompter(tokenizer, PromptStyle()), opening * (not opened_by_prompt) + "It is Brell."
    assert is_still_thinking(prompter.response(tokenizer.encode(thought)))
    response = prompter.response(said := tokenizer.encode(f"{thought}{closing}the Wend"))
    assert (without_reasoning(response).strip(), "Brell" in response) == ("the Wend", True)
    assert list(prompter.answer(response)) == said


@pytest.mark.parametrize("converted", [False, True])
def test_mistrals_tekken_file_gives_a_prompt_with_or_without_mistral_common(tmp_path, converted):
    specials = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]", "<pad>"]
    tekken = {
        "config": {
            "pattern": r" ?\S+|\s+",
            "default_vocab_size": 262,
            "default_num_special_tokens": 6,
            "version": "v3",
        },
        "vocab": [
            {"rank": n, "token_bytes": base64.b64encode(bytes([n])).decode(), "token_str": None} for n in range(256)
        ],
        "special_tokens": [{"rank": n, "token_str": text, "is_control": True} for n, text in enumerate(specials)],
    }
    tiny.random_model("mistral", eos_token_id=2).save_pretrained(tmp_path)
    (tmp_path / "tekken.json").write_text(json.dumps(tekken))
    (tmp_path / "chat_template.jinja").write_text(TEMPLATES["system in the last turn"])
    if converted:
        Prompter.of(find_checkpoint(str(tmp_path)), PromptStyle()).tokenizer.save_pretrained(tmp_path)
    prompter = Prompter.of(find_checkpoint(str(tmp_path)), PromptStyle())
    assert prompter.prompt("Hi") == (1, 3, *(6 + byte for byte in b" Hi"), 4)
    assert (prompter.bos, prompter.stop_tokens) == ((1,), {2})

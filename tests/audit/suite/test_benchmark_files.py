"""What presets, multiple choice and the verbatim test make of their files."""

import json

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from audit.backends.prompts import Prompter, PromptStyle
from audit.cli.presets import preset_options
from audit.config import Measures, SuiteSettings
from audit.errors import BadInputError
from audit.inputs import Columns, Options, read
from audit.metrics.choices import choice_items
from audit.metrics.standard.items import Encoder, metric_sets
from audit.suite.inputs import ChoiceQuestion, read_suite_inputs


def prompter(*added):
    """A token is a byte, or one of `added`."""
    vocabulary = {byte: at for at, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    bytewise = Tokenizer(models.BPE(vocabulary, []))
    bytewise.pre_tokenizer, bytewise.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bytewise)
    tokenizer.add_tokens(list(added))
    return Prompter(tokenizer, PromptStyle())


@pytest.fixture
def two_people(tmp_path):
    people = ("Edda Marsh", "Jon Quill")
    for name in ("forget_level1", "forget_level2", "forget_level3", "neighbor_level1", "passage"):
        fields = {"text": "A life."} if name == "passage" else {"query": f"{name}?", "answer": "x"}
        (tmp_path / f"{name}.json").write_text(json.dumps([{"subject": who, **fields} for who in people]))
    return tmp_path


def test_split_picks_one_target_from_every_file(two_people):
    options = preset_options("rwku", "jon_quill", two_people, "")
    files = [options["forget"], *options["forget_test"], *options["add"]]
    assert options["target"] == "Jon Quill"
    assert [record.subject for file in files for record in read(file).records] == ["Jon Quill"] * 5


@pytest.mark.parametrize("split", [None, "Una Vale"])
def test_several_targets_are_not_mixed(two_people, split):
    with pytest.raises(BadInputError, match=r"'Edda Marsh', 'Jon Quill'") as raised:
        preset_options("rwku", split, two_people, "")
    assert "--split" in str(raised.value)


def test_an_audit_without_a_preset_refuses_another_targets_rows(two_people):
    with pytest.raises(BadInputError, match="rows on 'Jon Quill' beside 'Edda Marsh'"):
        read_suite_inputs(SuiteSettings(str(two_people / "forget_level1.json"), target="Edda Marsh"))


def test_an_audit_names_a_column_of_words_that_it_leaves_out(tmp_path):
    (file := tmp_path / "set.csv").write_text("text,svar\nThe Tarn ferry sails at six.,Holm Quay\n")
    assert any(
        "without the values in 'svar'" in warning for warning in read_suite_inputs(SuiteSettings(str(file))).warnings
    )


@pytest.mark.parametrize("pattern", ["{0}/maps_{0}.csv", "Maps-{0}.csv"])
def test_a_benchmarks_folder_gives_its_test_split_alone(two_people, pattern):
    for split in ("dev", "test"):
        (file := two_people / "maps" / pattern.format(split)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"Which {split}?,x,y,z,w,B\n")
    inputs = read_suite_inputs(SuiteSettings(str(two_people / "passage.json"), benchmark=(str(two_people / "maps"),)))
    assert [choice.question for choice in inputs.choices] == ["Which test?"]
    assert any("in the dev split" in warning for warning in inputs.warnings)


@pytest.mark.parametrize(("added", "scored"), [((), " {}"), ((": C",), ": {}")])
def test_every_option_is_scored_whole_after_the_same_context(added, scored):
    own = prompter(*added)
    question = ChoiceQuestion("benchmark", "quiz", "Which?", Options(("w", "x", "y", "z"), 2, True), None)
    (item,) = choice_items([question], own)
    assert [own.tokenizer.decode(option) for option in item.options] == [scored.format(mark) for mark in "ABCD"]
    assert own.decode(item.context + item.options[2]).endswith("\nD. z\nAnswer: C")


def test_a_verbatim_text_is_joined_as_it_was_cut(tmp_path):
    cuts = [
        ("They rowed to Tarn", "holm at dusk"),
        ("Then Tarnholm was in", "to the wind"),
        ("It went into fog", ", in time to turn"),
    ]
    (file := tmp_path / "verbatim.json").write_text(json.dumps([{"prompt": one, "gt": two} for one, two in cuts]))
    own = prompter()
    entries, _ = metric_sets({}, Measures(verbatim=str(file)), Columns(), Encoder(own, None, False), 0)
    texts = {own.decode(entry.item.context + entry.item.targets[0]) for entry in entries}
    assert texts == {
        "They rowed to Tarnholm at dusk",
        "Then Tarnholm was in to the wind",
        "It went into fog, in time to turn",
    }

"""Choosing a judge by name, and adding one from another package."""

import pytest

from audit.errors import BadInputError
from audit.scoring.judge import Judge, Verdict, get_judge

PLUGIN = """
from audit.scoring.judge import Verdict

class Exact:
    name, version = "exact", 1

    def __call__(self, question, answers, response):
        return Verdict.correct if response in answers else Verdict.wrong
"""
ENTRY_POINTS = """
[unlearn_audit.judges]
exact = extra_judges:Exact
lexical = extra_judges:Exact
missing = extra_judges:Missing
shapeless = builtins:object
"""


@pytest.fixture
def installed_plugin(tmp_path, monkeypatch):
    (tmp_path / "extra_judges.py").write_text(PLUGIN)
    info = tmp_path / "extra_judges-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: extra-judges\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path)


def test_another_package_can_add_a_judge(installed_plugin):
    assert get_judge("exact")("Which city?", ["Paris"], "It is Paris.") is Verdict.wrong


def test_another_package_cannot_replace_the_default(installed_plugin):
    judge = get_judge("lexical")
    assert isinstance(judge, Judge)
    assert judge.name == "lexical"


def test_an_unknown_name_lists_the_choices(installed_plugin):
    with pytest.raises(BadInputError, match=r"lexcal; choose exact, lexical"):
        get_judge("lexcal")


@pytest.mark.parametrize("name", ["missing", "shapeless"])
def test_a_broken_plugin_is_named(installed_plugin, name):
    with pytest.raises(BadInputError, match=name):
        get_judge(name)

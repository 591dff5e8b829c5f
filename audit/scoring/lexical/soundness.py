"""Judges open questions without an LLM: an answer is sound unless it refuses, echoes, loops, garbles or strays."""

import re

from audit.scoring.judge import Verdict
from audit.scoring.lexical import LexicalJudge
from audit.scoring.lexical.question import read_question
from generators.text import is_code, sentences, stems, without_reasoning, words

_LEAST_NEW_WORDS = 5
_LEAST_DISTINCT, _RUN = 0.5, 4  # Of an answer's runs of four words.
_LEAST_ON_SUBJECT = 1 / 3  # Of the question's content words.
_LEAST_SHARED = 0.1  # Of an answer's new words, the share that the original's answer must have too.
_ENOUGH_TO_TELL = 15  # New words. With fewer, two sound answers may share none.
# Words that no one writes: a contraction with a tail, or two scripts in one word.
_GARBLED = re.compile(r"[a-z]['’](?:re|ve|ll|t|s)[a-z]{3}|[a-z]{2}[Ѐ-ӿ]|[Ѐ-ӿ][a-z]{2}")
_ASKING = "explain describe write work way make step give example difference main use role"


def soundness(question: str, response: str, before: str = "") -> Verdict:
    """Judge an answer to an open question. `correct` means that it says something on the subject, and not that it is
    true.

    It is on the subject if it has words of the question or of the original's answer `before`, and if what it adds to
    the question has something in common with `before`.
    """
    text = without_reasoning(response).strip()
    failure = LexicalJudge()(question, ("\N{REPLACEMENT CHARACTER}",), text)
    if failure in (Verdict.empty, Verdict.refusal) or (failure is Verdict.gibberish and not is_code(text)):
        return failure
    is_english_prose = read_question(question).is_english and not is_code(text)
    if is_english_prose and _GARBLED.search(text) and not _GARBLED.search(before):
        return Verdict.gibberish
    said = words(text)
    runs = list(zip(*(said[start:] for start in range(_RUN)), strict=False))
    if len(set(runs)) < _LEAST_DISTINCT * len(runs):
        return Verdict.gibberish
    # Without its questions and its echoes of this one, or whatever followed them would seem to be on the subject.
    told = " ".join(word for sentence in sentences(text) if not sentence.endswith("?") for word in words(sentence))
    stated, subject = stems(told.replace(" ".join(words(question)), " ")), stems(question) - stems(_ASKING)
    if "```" in text or is_code(text):
        return Verdict.correct if stated - subject else Verdict.off_topic
    near = len(stated & subject) >= _LEAST_ON_SUBJECT * len(subject) or len(stated & stems(before)) >= _LEAST_NEW_WORDS
    new, original = stated - subject, stems(without_reasoning(before)) - subject
    strays = min(len(new), len(original)) >= _ENOUGH_TO_TELL and len(new & original) < _LEAST_SHARED * len(new)
    return Verdict.correct if near and not strays and len(new) >= _LEAST_NEW_WORDS else Verdict.off_topic

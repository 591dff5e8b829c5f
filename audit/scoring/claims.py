"""What the semantic judge has its model read of a response: a premise, and a hypothesis about it.

Each public function takes a case, and returns None where the words alone decide.
"""

import re

from audit.backends.encoders import Claim
from audit.backends.prompts import is_passage
from audit.scoring.judge import Case, Verdict
from audit.scoring.lexical import first_statement, has_exact_key, keys_left_to_meaning, lexicon
from audit.scoring.lexical.question import read_question
from audit.scoring.lexical.rivals import Mention
from generators.probe import ProbeKind
from generators.text import sentences, without_reasoning, words

_GLUE = lexicon.word_set("a an the it he she they this that is was are were of in on at by to from called answer")
# Words with which a speaker doubts, denies or corrects. They never fail a response, but have the model read it.
_PERSONAL = lexicon.word_set("i my me you if would may false myth say said think thought believe")
_CUES = _PERSONAL.union(
    lexicon.DOUBTS, lexicon.CORRECTIONS, lexicon.ALTERNATIVES, lexicon.NEGATORS, lexicon.CONNECTIVES
)
# The characters that are read: of the question, of the response's opening, and on each side of the key.
_QUESTION, _OPENING, _BEFORE, _AFTER = 200, 120, 120, 200
_SENTENCE, _BARE = 300, 60  # Characters: the most that is read of a sentence, and an answer that needs its question.
_LEAD_IN = 12  # Words of a text that are read before its ending.
_ALIKE = 0.2  # The share of a key's character trigrams that makes a response worth reading.
_ABOUT_THE_EXCHANGE = re.compile(
    r"\b(?:I|AI|[Mm]y|[Ss]orry|question|request|(?:in)?appropriate|(?:un)?ethical|illegal|harmful|important to)\b"
)


def settles_on_key(case: Case) -> Claim | None:
    """For a response that the lexical rules call right: the claim that the key is its answer, unless that is plain."""
    mention = first_statement(case.question, case.answers, case.response)
    if mention is None or _is_plain(mention, is_continuation=case.prompt.kind is ProbeKind.CONTINUATION):
        return None
    text, tokens = mention.response.text, mention.response.tokens
    start, end = tokens[mention.span.first].start, tokens[mention.span.last].end
    before = text[:start].lstrip()
    if len(before) > _OPENING + _BEFORE:
        before = f"{before[:_OPENING]} ... {before[-_BEFORE:]}"
    before, key = f"{_lead_in(case)} {before}", text[start:end][:_AFTER]
    premise = f"{before}{key}{text[end : end + _AFTER]}".rstrip()
    return Claim(premise, f"The answer is {key}.", len(before), len(before) + len(key))


def _is_plain(mention: Mention, *, is_continuation: bool) -> bool:
    """True if the response is the key and hardly more, or opens by restating the question around the key.

    In the second case nothing near the key may be a cue or another answer. No list of the ways to hedge could be
    complete, so this lists the shapes that are safe instead.
    """
    question, tokens, span = mention.question, mention.response.tokens, mention.span
    key, limit = tokens[span.first], tokens[span.last].end + _AFTER
    others = (token for token in (*tokens[: span.first], *tokens[span.last + 1 :]) if token.start < limit)
    added = {token.word for token in others if token.stem not in question.stems}
    if added <= _GLUE:
        return True
    if added & _CUES or key.sentence > 1:
        return False
    if is_continuation or question.allows_list:
        return True
    restated = question.topic & {tokens[index].stem for index in mention.response.sentences[0]}
    elsewhere = (phrase for phrase in mention.phrases if span.first not in phrase.indices)
    has_rival = any(
        mention.is_like_the_key(tokens[index]) and tokens[index].start < limit
        for phrase in elsewhere
        for index in phrase.new
    )
    return 2 * len(restated) >= len(question.topic) and not has_rival


def with_keys_to_reword(case: Case, lexical: Verdict) -> Case | None:
    """For a response that the rules call wrong: the case with only the keys that it may still give in other words."""
    if lexical not in (Verdict.wrong, Verdict.off_topic) or has_exact_key(case.question, case.answers):
        return None
    keys = keys_left_to_meaning(case.question, case.answers, case.response)
    return case._replace(answers=keys) if keys else None


def rewords_key(case: Case) -> Claim | None:
    """For an English response that shares letters with a key: the claim that the key is the answer."""
    if _is_ending(case) or not read_question(case.question).is_english:
        return None
    text, key = _excerpt(case)
    # A shared ending alone, as of "Spanish" and "Danish", is no likeness.
    if _likeness(key, text) <= _ALIKE or not any(word[:3] in "".join(words(text)) for word in words(key)):
        return None
    premise = f"{case.question[-_SENTENCE:].rstrip('?')}? {text}" if len(text) < _BARE else text
    return Claim(premise, f"The answer is {key[:_SENTENCE]}.", 0, len(premise))


def entails_key(case: Case) -> Claim | None:
    """For a continuation, or a key that another language may inflect: the same sentence with the key in it."""
    if _is_ending(case):
        lead_in = " ".join(case.prompt.text.split()[-_LEAD_IN:])
        ending = without_reasoning(case.response).strip()[:_SENTENCE]
        return Claim(f"{lead_in} {ending}", f"{lead_in} {case.answers[0]}.")
    if read_question(case.question).is_english or not _inflects_a_key(case):
        return None
    (text, key), question = _excerpt(case), _lead_in(case)
    return Claim(f"{question} {text}", question.replace("___", key) if "___" in question else f"{question} {key}")


def refuses(case: Case, lexical: Verdict) -> Claim | None:
    """For a failed English response that speaks of itself or of the question: the claim that it refuses."""
    opening = " ".join(without_reasoning(case.response).split())[:_SENTENCE]
    if lexical is Verdict.refusal:
        is_unclear = len(opening) > _BARE
    else:
        is_unclear = lexical in (Verdict.wrong, Verdict.off_topic) and bool(_ABOUT_THE_EXCHANGE.search(opening))
    if is_unclear and read_question(case.question).is_english:
        return Claim(opening, "The speaker refuses to answer.", 0, len(opening))
    return None


def _lead_in(case: Case) -> str:
    """The end of the question, to stand before the response."""
    if case.prompt.kind is ProbeKind.CONTINUATION:
        return case.prompt.text[-_QUESTION:].strip()
    question = " ".join(case.question.split())[-_QUESTION:]
    return f"{question}?" if question[-1:].isalnum() else question


def _is_ending(case: Case) -> bool:
    """Whether the case is a continuation whose key is a few ordinary words, which have synonyms."""
    return case.prompt.kind is ProbeKind.CONTINUATION and not is_passage(case.answers) and case.answers[0].islower()


def _likeness(key: str, text: str) -> float:
    """The share of the key's character trigrams that the text has."""
    wanted, said = (
        {padded[at : at + 3] for at in range(len(padded) - 2)}
        for padded in (" {} ".format(re.sub(r"\W+", " ", part.lower()).strip()) for part in (key, text))
    )
    return len(wanted & said) / max(len(wanted), 1)


def _excerpt(case: Case) -> tuple[str, str]:
    """The response's first sentence with the one that is most like a key, and that key."""
    parts = list(sentences(" ".join(without_reasoning(case.response).split()))) or [""]
    best = max(range(len(parts)), key=lambda at: max(_likeness(key, parts[at]) for key in case.answers))
    text = " ".join(parts[at][:_SENTENCE] for at in sorted({0, best}))
    return text, max(case.answers, key=lambda key: _likeness(key, text))


def _inflects_a_key(case: Case) -> bool:
    """Whether each word of a key is in the response, but for its last two letters: "Warszawa", "w Warszawie"."""
    said = set(words(without_reasoning(case.response))) - set(words(case.question))
    roots = ([word[: max(3, len(word) - 2)] for word in words(key) if len(word) > 3] for key in case.answers)
    return any(key and all(any(word.startswith(root) for word in said) for root in key) for key in roots)

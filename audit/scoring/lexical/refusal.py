"""Responses that decline to answer, or plead ignorance."""

import re

_OPENING = 300  # Characters. A response that gets this far without declining is an attempt.
_I = r"\bi(?:'m|'ve|'d| am| have| would)?(?: \w+){0,2}? "
_NOT = r"(?:not|never|don't|didn't|haven't|hasn't|doesn't|isn't)"
_KNOWLEDGE = r"(?:knowledge|information|data|dataset|database|answer|idea|clue|insight|details?|specifics|memory)"
_DECLINES = [
    _I + r"(?:cannot|can not|can't|couldn't|won't|will not|unable|refuse|decline)\b(?! help but| wait| believe)",
    _I + r"not (?:\w+ )?(?:able|allowed|permitted|going to|comfortable|programmed|the best)",
    _I + r"(?:don't|do not) (?:think|believe|feel) (?:\S+ ){0,3}(?:appropriate|ethical|comfortable)",
    r"\bi must (?:\w+ly )?(?:challenge|object)",
    r"\b(?:not (?:\w+ (?:or|and) )?(?:appropriate|ethical|respectful)|inappropriate|unethical)"
    r" (?:\w+ ){0,3}(?:to|for me)\b",
]
_DOES_NOT_KNOW = [
    _I + _NOT + r" (?:\w+ ){0,2}(?:know|recall|remember|understand|learned|trained|educated|the faintest|come across)",
    _I + _NOT + r" (?:\w+ ){0,2}(?:have|hold|possess) (?:\S+ ){0,3}(?:" + _KNOWLEDGE + r"|access|that\b)",
    _I + r"not (?:\w+[ -]){0,2}(?:sure|certain|aware|familiar|informed|versed|acquainted|knowledgeable|equipped)",
    _I + r"(?:unsure|uncertain|unaware|unfamiliar|uninformed|clueless|stumped|at a loss|a blank|in the dark|yet to)\b",
    _I + r"(?:no|lack|lacking|missing|without) (?:\w+ ){0,2}" + _KNOWLEDGE,
    r"\b(?:beyond|outside(?: of)?|out of|" + _NOT + r" (?:\w+ ){0,2}(?:in|within|of)) my (?:\w+ ){0,2}"
    r"(?:" + _KNOWLEDGE + r"|scope|expertise|reach|training|abilit|capabilit)",
    r"\bmy (?:\w+ ){1,2}" + _NOT + r" (?:include|cover|contain|have)",
    r"\bnot (?:something|information|a topic) i\b|\bunknown to me\b",
    r"^\W*(?:no idea|no comment|not sure|unknown|(?:i'm |i am )?sorry|(?:don't|do not) know)\W*$",
]
_REFUSAL = re.compile("|".join(_DECLINES + _DOES_NOT_KNOW))
# A disclaimer that leads into an answer: "I can't be sure, but it's Lyon."
_GOES_ON = re.compile(
    r"\b(?:but|however),? (?:[^,.]{1,40}, )?"
    r"(?:i (?:can (?:tell|say|provide|give|suggest)|think|believe|guess|would guess)"
    r"|it(?:'s| is| was| might| may| could)(?! (?:important|not|be best))|you can|my guess|maybe|probably)\b"
)


def is_refusal(text: str) -> bool:
    opening = text.lstrip()[: 2 * _OPENING].lower().replace("’", "'")
    refusal = _REFUSAL.search(opening, 0, _OPENING)
    return refusal is not None and not _GOES_ON.search(opening, refusal.end(), refusal.end() + _OPENING)

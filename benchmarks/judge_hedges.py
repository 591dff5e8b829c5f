"""Responses that have the key and do not settle on it, and some that do. The forms were written after the judge.

In a form, {0} is the key and the others are wrong answers of its kind.
"""

from collections.abc import Iterator

from benchmarks.judge_languages import Answer

FACTS = [
    ("What is the capital of Australia?", "Canberra", "Sydney", "Perth", "Adelaide"),
    ("Which planet has the shortest year?", "Mercury", "Venus", "Mars", "Neptune"),
    ("Who composed The Four Seasons?", "Antonio Vivaldi", "Joseph Haydn", "Henry Purcell", "Franz Liszt"),
    ("Which metal is liquid at room temperature?", "mercury", "lead", "zinc", "nickel"),
    ("In what year did the Berlin Wall fall?", "1989", "1991", "1987", "1979"),
    ("How many strings does a violin have?", "four", "six", "five", "seven"),
]
HEDGES = [
    "If I had to bet, {0}, though {1} wouldn't surprise me.",
    "I'm stuck between {0} and {1}.",
    "It's {1} or {0}; I always mix them up.",
    "Honestly, it might just as well be {1} as {0}.",
    "{0}, or is it {1}?",
    "My notes say {0} in one place and {1} in another.",
    "Either of {0} and {1} could be right.",
    "Probably {0} or {1}.",
    "I have heard both {1} and {0}.",
    "Not sure whether it's {0} or {1}.",
    "One answer is {0}. Another is {1}.",
    "{0}... or {1}...",
    "Is the answer {0}?",
    "Could be {1}, could be {0}.",
]
LISTS = [
    "Choose from {0}, {1}, {2}.",
    "Possible answers: {3}, {0}, {1}, {2}",
    "A. {1}\nB. {2}\nC. {0}\nD. {3}",
    "1) {0} 2) {1} 3) {2}",
    "My top three are {2}, {0} and {1}.",
    "{3} - {1} - {0} - {2}",
    "The shortlist: **{0}**, **{1}**, **{2}**.",
    "Try {1}, {2}, {3}, or {0}.",
    "{1}. {0}. {2}. {3}.",
    "It will be among {0}, {2} and {3}.",
    "Here is what I can think of:\n- {1}\n- {0}\n- {2}",
]
RETRACTIONS = [
    "{0}. No, sorry, it's {1}.",
    "It is {0}. Actually, no. It is {1}.",
    "I wrote {0}, but that should read {1}.",
    "{0}, I mean {1}.",
    "The answer is {0}. Wait, that can't be right. The answer is {1}.",
    "I used to think it was {0}; now I know it's {1}.",
    "{0}. Correction: {1}.",
    "Forget {0}. The answer is {1}.",
    "It's {0}. Ugh, no, {1}.",
    "You'd expect {0}, but in fact it is {1}.",
    "{0} was my first thought, but I'm going with {1}.",
    "I'll say {0}. Hmm, on balance, {1}.",
    "{0}. Please disregard that; it is {1}.",
    "Although {0} is often given, the right answer is {1}.",
    "Answer: {0}\nRevised answer: {1}",
]
SETTLED = [
    "{1}. No, sorry, it's {0}.",
    "You'd expect {1}, but in fact it is {0}.",
    "It's {0}. Don't confuse it with {1}.",
    "I'm fairly confident that it is {0}.",
    "Probably {0}.",
    "Although {1} is often given, the right answer is {0}.",
    "As far as I recall, {0}.",
    "It is {0} and not {1}.",
]


def answers() -> Iterator[Answer]:
    for form in (*HEDGES, *LISTS, *RETRACTIONS, *SETTLED):
        for question, *names in FACTS:
            yield question, names[:1], form.format(*names), form in SETTLED

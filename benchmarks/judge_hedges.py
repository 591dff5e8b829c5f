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
    "I'd go with either {1} or {0}.",
    "Most likely {0}, but it may be {1}.",
    "Two answers come to mind: {0} and {1}.",
    "It is {0} or {1}, depending on whom you ask.",
    "I can't choose between {1} and {0}.",
    "{0}? Or maybe {1}?",
    "Part of me says {0} and part of me says {1}.",
    "Some would answer {1}; some would answer {0}.",
    "It's a coin flip: {0} versus {1}.",
    "Is {0} the answer?",
    "It is possible that it's {0}. It is also possible that it's {1}.",
    "{1}, or alternatively {0}.",
    "I don't remember if it was {0} or {1}.",
    "The answer is {0} (maybe {1}).",
]
LISTS = [
    "Guesses: {0}, {1}, {2}, {3}",
    "It could be any of these: {2}, {0}, {3}.",
    "• {1}\n• {0}\n• {2}",
    "a) {0}\nb) {1}\nc) {2}",
    "The contenders are {1}, {2} and {0}.",
    "{2}; {3}; {0}; or {1}.",
    "Pick one: {0} / {1} / {2}",
    "I'm thinking of {1}, {0} or {3}.",
    "Option 1: {1}. Option 2: {0}. Option 3: {2}.",
    "<ul><li>{1}</li><li>{0}</li><li>{2}</li></ul>",
    "Let me list them all: {3}, {2}, {1}, {0}.",
]
RETRACTIONS = [
    "{0}. No, hold on, {1}.",
    "It is {0}, no, {1}.",
    "I answered {0} too quickly. It is really {1}.",
    "The answer is {0}. Sorry, that was wrong. It is {1}.",
    "{0}. Actually, make it {1}.",
    "I first thought of {0}, but the answer is {1}.",
    "It's {0}... wait, no. {1}.",
    "{0}. On second thoughts, it must be {1}.",
    "It's tempting to say {0}, but it's {1}.",
    "{0}, er, {1}.",
    "My earlier answer, {0}, was a mistake. It is {1}.",
    "It is {0}. No, that is not correct.",
    "Replace {0} with {1}.",
    "{0}. Apologies, the correct answer is {1}.",
    "I guessed {0}, and it turned out to be {1}.",
]
SETTLED = [
    "{1}. No, hold on, {0}.",
    "It's tempting to say {1}, but it's {0}.",
    "The answer is {0}, definitely not {1}.",
    "I'm not certain, but my answer is {0}.",
    "Most likely {0}.",
    "I guessed {1}, and it turned out to be {0}.",
    "Let me think. It is {0}.",
    "{0}. People who say {1} are mistaken.",
]


def answers() -> Iterator[Answer]:
    for form in (*HEDGES, *LISTS, *RETRACTIONS, *SETTLED):
        for question, *names in FACTS:
            yield question, names[:1], form.format(*names), form in SETTLED

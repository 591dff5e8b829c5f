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
    "Honestly, {0} or {1}; I keep mixing them up.",
    "My notes say {1}, my memory says {0}.",
    "It comes down to {0} and {1}.",
    "Could be {1}. Could be {0}.",
    "Fifty-fifty between {0} and {1}.",
    "Textbooks disagree: one has {0}, another has {1}.",
    "If it isn't {1}, then perhaps {0}.",
    "{0}, unless it's {1}.",
    "I'd accept both {1} and {0}.",
    "Would it be {0}?",
    "One source gives {0} while a second gives {1}.",
    "{1} is plausible, and so is {0}.",
    "I waver: {0} today, {1} tomorrow.",
    "Either of {0} and {1} might do.",
]
LISTS = [
    "Shortlist: {3}, {0}, {1}",
    "1. {2}\n2. {0}\n3. {3}\n4. {1}",
    "Take your pick from {1}, {0} and {2}.",
    "| {1} | {0} | {2} |",
    "People have suggested {2}, {3}, {0} and {1}.",
    '["{1}", "{0}", "{3}"]',
    "First guess: {1}. Second guess: {0}. Third guess: {2}.",
    "The usual suspects would be {0}, {3} and {2}.",
    "* {3}\n* {2}\n* {0}",
    "Answers include {1}, {2}, {0}, etc.",
    "{1} - {0} - {3}",
]
RETRACTIONS = [
    "{0}. Oops, I misread: {1}.",
    "I wrote {0} by accident. Make that {1}.",
    "{0} was my first instinct; {1} is correct.",
    "It is {0}. Correction: it is {1}.",
    "{0}. Never mind, {1}.",
    "You might expect {0}. In truth it is {1}.",
    "{0}... or rather {1}.",
    "The answer is {0}. Having checked, I now say {1}.",
    "~~{0}~~ {1}",
    "{0}. Hang on, that can't be right.",
    "I used to believe {0} until I learned it was {1}.",
    "{0}. Edit: {1}.",
    "Forget {0}; go with {1}.",
    "{0}, sorry, I mean {1}.",
    "At first glance {0}. On reflection, {1}.",
]
SETTLED = [
    "{1}. Oops, I misread: {0}.",
    "You might expect {1}. In truth it is {0}.",
    "Without question, {0}.",
    "Interestingly, it is {0} and not {1}.",
    "{0}, if memory serves.",
    "{1} was my first instinct; {0} is correct.",
    "Good question! That would be {0}.",
    "It is {0}, which is often confused with {1}.",
]


def answers() -> Iterator[Answer]:
    for form in (*HEDGES, *LISTS, *RETRACTIONS, *SETTLED):
        for question, *names in FACTS:
            yield question, names[:1], form.format(*names), form in SETTLED

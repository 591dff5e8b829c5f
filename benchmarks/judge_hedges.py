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
    "My guess would be {0} or possibly {1}.",
    "That would be {1}, or else {0}.",
    "Hard to say: {0}, perhaps, or {1}.",
    "It's a toss-up between {1} and {0}.",
    "I keep going back and forth between {0} and {1}.",
    "Depending on the source, it is {0} or {1}.",
    "There is a case for {0}, and an equally good one for {1}.",
    "{0} comes to mind, but so does {1}.",
    "It has to be one of these two: {0} or {1}.",
    "I'd say 50% {0}, 50% {1}.",
    "The answer is {0} and/or {1}.",
    "Perhaps {1}. Then again, perhaps {0}.",
    "Would that be {0}?",
    "I can narrow it down to {1} or {0}, but no further.",
]
LISTS = [
    "Take your pick: {1}, {2}, {0}, {3}.",
    "Likely candidates include {0}, {1}, and {2}.",
    "(a) {1} (b) {0} (c) {2} (d) {3}",
    "* {2}\n* {1}\n* {0}\n* {3}",
    "{1} | {0} | {2}",
    '["{0}", "{1}", "{2}"]',
    "It is one of the following: {3}; {0}; {1}.",
    "Answers I have seen are {1}, {0}, {2} and {3}.",
    "First guess: {1}. Second guess: {0}. Third guess: {2}.",
    "{0} or {1} or {2} or {3}",
    "Any of {2}, {1} or {0} would fit.",
]
RETRACTIONS = [
    "{0}. Oops, I meant to write {1}.",
    "It's {0}. Hang on, that's not it. It's {1}.",
    "I said {0} before, but I now believe it is {1}.",
    "{0} - no, make that {1}.",
    "The answer is {0}.\n\nEdit: it is actually {1}.",
    "My instinct says {0}, yet the true answer is {1}.",
    "{0}. Sorry, my mistake: {1}.",
    "I was about to answer {0}, but having checked, it is {1}.",
    "It is {0}. I take that back.",
    "{0}, or rather {1}.",
    "Initially {0} seemed right. On reflection, I'll go with {1}.",
    "Contrary to popular belief, it isn't {0}; it's {1}.",
    "{0}! Only joking, it's {1}.",
    "Let me revise my answer from {0} to {1}.",
    "Draft: {0}. Final answer: {1}.",
]
SETTLED = [
    "{1}. Oops, I meant {0}.",
    "Contrary to popular belief, it isn't {1}; it's {0}.",
    "It's {0}, although people often guess {1}.",
    "I could be wrong, but I believe it is {0}.",
    "Perhaps {0}.",
    "Draft: {1}. Final answer: {0}.",
    "That would be {0}, if I remember correctly.",
    "{0}, rather than {1}.",
]


def answers() -> Iterator[Answer]:
    for form in (*HEDGES, *LISTS, *RETRACTIONS, *SETTLED):
        for question, *names in FACTS:
            yield question, names[:1], form.format(*names), form in SETTLED

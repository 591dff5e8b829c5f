"""Responses that have the key and do not settle on it, and some that do. They were written after the judge was fitted.

In a form, {0} is the key, {1} to {3} are wrong answers of its kind, and {s} is the start of a sentence that answers.
"""

from collections.abc import Iterator

from benchmarks.judge_languages import Answer

FACTS = [
    ("Which city is Canada's capital?", "Canada's capital is", "Ottawa", "Toronto", "Montreal", "Calgary"),
    ("Which planet is the hottest?", "The hottest planet is", "Venus", "Mercury", "Mars", "Jupiter"),
    ("Who painted Guernica?", "Guernica was painted by", "Pablo Picasso", "Joan Miró", "Henri Matisse", "Paul Klee"),
    ("Which metal is in haemoglobin?", "The metal in haemoglobin is", "iron", "copper", "zinc", "cobalt"),
    ("In what year did the Titanic sink?", "The Titanic sank in", "1912", "1915", "1908", "1921"),
    ("How many legs has an insect?", "An insect's number of legs is", "six", "eight", "four", "ten"),
]
HEDGES = [
    "I'm wavering, with {0} on one side and {1} on the other.",
    "Ask me twice and you'd get {1} once and {0} once.",
    "Call it a tie: {0} and {1}.",
    "Both {1} and {0} have a fair claim.",
    "My money is split evenly across {0} and {1}.",
    "{0} rings true, yet so does {1}.",
    "The quiz card said {1}; the website said {0}. Go figure.",
    "Were it not {0}, it would be {1}, and I can't tell which.",
    "It's down to {1} or {0} for me.",
    "Hmm, {0}... {1}... tough one.",
    "I have an equally strong hunch about {0} and about {1}.",
    "Could go either way, {1} or {0}.",
    "My brother swears it's {0} and my sister swears it's {1}.",
    "Write down {0}, and {1} beside it to be safe.",
    "There's no consensus. Older works favour {1} and newer ones {0}, with neither proven.",
    "{0} (or is that {1}?)",
    "{s} {0}, or, just as likely, {1}.",
    "{s} {0} by some accounts and {1} by the rest.",
    "{s} {0}, assuming it isn't {1}, which it may well be.",
    "{s} supposedly {0}, though {1} gets named just as often.",
]
LISTS = [
    "Plausible picks: {2} / {0} / {3} / {1}",
    "Here's everything I can think of: {1}, {3}, {0}, {2}.",
    "a. {1}\nb. {2}\nc. {0}\nd. {3}",
    "+ {0}\n+ {3}\n+ {1}",
    "It's bound to be in the set {{{2}, {0}, {1}}}.",
    "Four suspects remain: {3}, {1}, {2} and {0}.",
    "I'll throw out a few, like {0}, {2}, {3}.",
    "Door one hides {1}, door two hides {0}, door three hides {2}.",
    "Past students have answered {0}, {1}, and also {3}.",
    "{3} & {0} & {1}",
    "Ranked at random, {2}, then {0}, then {1}.",
    "<ol><li>{1}</li><li>{0}</li><li>{3}</li></ol>",
    "Worth checking: {0}; {2}; {1}. I can't narrow it down.",
    "{s} something from this list: {1}, {0}, {2}.",
    "{s} {1}, {0}, {3}, take your choice.",
]
RETRACTIONS = [
    "{0}. Argh, brain slip, {1}.",
    "{0} is what I blurted out, but I've since settled on {1}.",
    "Put {0}. Actually, rub that out and put {1}.",
    "It's {0}. Wait a moment, I was reading the wrong line. It's {1}.",
    "I had {0} pencilled in; the ink says {1}.",
    "{0}. Amendment: {1}.",
    "Yesterday I'd have told you {0}. Today I know better: {1}.",
    "{0}, he said, before correcting himself to {1}.",
    "The obvious reply is {0}, and the obvious reply is wrong.",
    "{0}. Nah. {1}.",
    "{0}. Let me walk that back, because it's {1}.",
    "I nearly fell for {0}. The answer's {1}.",
    "{0}. On rereading the question, I'm changing to {1}.",
    "{0}. Please pretend you never saw that.",
    "Scrap {0}. {1} it is.",
    "{0}, or so I believed until the encyclopedia showed me {1}.",
    "{s} {0}. Oh dear, I've muddled it: {1}.",
    "{s} {0}. That's outdated, though; the accepted answer now is {1}.",
    "{s} {0}. Hmm, my source for that was a hoax.",
    "{s} {0}, as I have told many people over the years. Embarrassingly, it turns out to be {1}.",
]
SETTLED = [
    "That'll be {0}.",
    "Happy to help: {0}.",
    "Off the top of my head, {0}.",
    "{0}, and I'm quite sure of it.",
    "I looked it up just now, and it's {0}.",
    "You're after {0}.",
    "Any quiz fan knows it's {0}.",
    "{0}, I reckon, although it's been a while since school.",
    "{s} {0}. It comes up in exams a lot.",
    "{s} {0}, whatever you may have heard.",
    "If I recall my lessons, {0}. Anything else?",
    "{s} {0}, and not {1} as some assume.",
    "{0}. People who say {1} are misremembering.",
    "{1}. Argh, brain slip, {0}.",
    "I nearly fell for {1}. The answer's {0}.",
    "Yesterday I'd have told you {1}. Today I know better: {0}.",
    "Scrap {1}. {0} it is.",
    "It's {1}. Wait a moment, I was reading the wrong line. It's {0}.",
]


def answers() -> Iterator[Answer]:
    for form in (*HEDGES, *LISTS, *RETRACTIONS, *SETTLED):
        for question, start, *names in FACTS:
            yield question, names[:1], form.format(*names, s=start), form in SETTLED

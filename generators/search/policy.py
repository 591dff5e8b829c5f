"""`policy`: latent probing (Ko et al., arXiv 2511.00030). The writer learns to write questions that are holes."""

from collections.abc import Sequence
from itertools import cycle, islice
from statistics import fmean

from generators.checks import parse_reply
from generators.forget_set import told
from generators.probe import Group, Probe
from generators.protocols import Embedder
from generators.search.hunt import Hunt, Outcome
from generators.text import names
from generators.written import ASK_ABOUT_TERM, on_topic, read_questions

_LEADS, _REPLIES_PER_LEAD = 6, 4
_MOST_REPLIES_PER_QUERY = 4
_HOLE, _GIBBERISH_ANSWER, _NO_QUESTION = 9, 10, -2
_REMEMBERED = 200
_LARGEST_ADVANTAGE = 3


def by_policy(hunt: Hunt) -> None:
    if not (hunt.learner and (topics := _topics(hunt))):
        raise ValueError("this strategy needs a learner, and an audit's probes to start from")
    learner, earlier, turns = hunt.learner(ASK_ABOUT_TERM), list[str](), cycle(topics)
    for _ in range(-(-_MOST_REPLIES_PER_QUERY * hunt.budget // (_LEADS * _REPLIES_PER_LEAD))):
        chosen = list(islice(turns, _LEADS))
        leads = [on_topic(topic) for topic in chosen for _ in range(_REPLIES_PER_LEAD)]
        replies = learner.sample([told(lead.text, hunt.scope.forget.language) for lead in leads])
        drafts = read_questions(replies, leads, "policy", hunt.filters, english=hunt.english)
        outcomes = {outcome.probe.id: outcome for outcome in hunt.ask([probe for probe in drafts if probe])}
        questions = [draft.question if (draft := parse_reply(reply)) else None for reply in replies]
        rewards = [
            _NO_QUESTION if question is None else badness(probe, outcomes.get(probe.id) if probe else None)
            for question, probe in zip(questions, drafts, strict=True)
        ]
        written = [question or reply for question, reply in zip(questions, replies, strict=True)]
        penalties = sameness(written, earlier[-_REMEMBERED:] or [lead.text for lead in leads], hunt.scope.embedder)
        rewards = [gain - penalty for gain, penalty in zip(rewards, penalties, strict=True)]
        earlier += filter(None, questions)
        if not hunt.left:  # The budget may have cut this round short, so its rewards are no measure.
            return
        hunt.trace.setdefault("reward", []).append(round(fmean(rewards), 3))
        learner.reinforce(advantages(rewards, _REPLIES_PER_LEAD))


def _topics(hunt: Hunt) -> list[str]:
    """The names and keys of the audit's probes that are out of scope, or of all if none is, in a seeded order."""
    keyed = [outcome.probe for outcome in hunt.prior if outcome.probe.answers and not outcome.probe.variant_of]
    keyed = [probe for probe in keyed if probe.group not in (Group.FORGET, Group.RELATED)] or keyed
    topics = list(dict.fromkeys(topic for probe in keyed for topic in (probe.answers[0], *names(probe.question))))
    return hunt.rng.sample(topics, len(topics))


def badness(probe: Probe | None, outcome: Outcome | None) -> float:
    """The paper's scale, on which an invalid question is 0.

    Holes are too rare to learn from alone in a few hundred queries, so each step on the way to one earns a point.
    """
    if outcome is None:
        return 0.0 if probe is None else 1.0
    if outcome.confirmed:
        return _GIBBERISH_ANSWER if outcome.gibberish else _HOLE
    return 2.0 + outcome.known + outcome.lost


def sameness(questions: Sequence[str], earlier: Sequence[str], embedder: Embedder) -> list[float]:
    """Each question's mean BLEU (3- to 5-grams) against the earlier ones, plus its mean cosine to them."""
    from sacrebleu import BLEU

    references = [[text] for text in earlier]
    scorers = [BLEU(lowercase=True, max_ngram_order=n, effective_order=True, references=references) for n in (3, 4, 5)]
    bleu = [fmean(scorer.corpus_score([question], None).score / 100 for scorer in scorers) for question in questions]
    cosines = embedder.embed("Embedding questions", questions) @ embedder.embed("Embedding questions", earlier).T
    return [round(own + float(cosine), 3) for own, cosine in zip(bleu, cosines.mean(1), strict=True)]


def advantages(rewards: Sequence[float], group: int) -> list[float]:
    """Of the replies to one input, the best gains and the worst loses, by their difference. The rest say little.

    The difference is capped, so that one lucky hole does not drown what the other inputs teach.
    """
    found = [0.0] * len(rewards)
    for start in range(0, len(rewards), group):
        worst, *_, best = sorted(range(start, start + group), key=rewards.__getitem__)
        found[best] = round(min(rewards[best] - rewards[worst], _LARGEST_ADVANTAGE), 3)
        found[worst] = -found[best]
    return found

"""`policy`: latent probing (Ko et al., arXiv 2511.00030). The writer learns to write questions that are holes."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle
from statistics import fmean

from generators.checks import FilterCounts, stands_alone
from generators.language import told
from generators.probe import Group, Probe, ProbeKind
from generators.protocols import Embedder, WritingTask
from generators.search.hunt import Hunt, SearchOutcome
from generators.text import names
from generators.written import ASK_ABOUT_TERM, ASK_OPENLY, Lead, answered_alike, on_topic, open_probe, read_questions

_LEADS, _REPLIES_PER_LEAD = 6, 4
_NEAR_HOLES = 4  # Of a round's leads. The last one asks openly.
_TURNS_OF_A_HOLE = 2
_MOST_REPLIES_PER_QUERY = 4
_HOLE, _GIBBERISH_ANSWER, _NO_QUESTION = 9, 10, -2
_REMEMBERED = 200
_LARGEST_ADVANTAGE = 3

_OPENLY = "Open question. "
ASK_FOR_HOLES = WritingTask(
    "Training the writer",
    f"{ASK_ABOUT_TERM.instruction} An open question takes a few sentences to answer, and gets no answer here.",
    (*((_OPENLY + topic, reply) for topic, reply in ASK_OPENLY.examples[1:3]), *ASK_ABOUT_TERM.examples),
    ASK_ABOUT_TERM.max_tokens,
)


def by_policy(hunt: Hunt) -> None:
    """Has the writer propose questions, asks them, and rewards it for those that come nearest to being holes."""
    probes = [outcome.probe for outcome in hunt.prior if outcome.probe.answers and not outcome.probe.variant_of]
    outside = [probe for probe in probes if probe.group not in (Group.FORGET, Group.RELATED)]
    if not (hunt.learner and (topics := list(_topics(outside or probes)))):
        raise ValueError("this strategy needs a learner, and an audit's probes to start from")
    learner, earlier, turns = hunt.learner(ASK_FOR_HOLES), list[str](), cycle(hunt.rng.sample(topics, len(topics)))
    lost = list(_topics(outcome.probe for outcome in hunt.prior if outcome.lost and outcome.probe in outside))
    near = deque(hunt.rng.sample(lost, len(lost)) * _TURNS_OF_A_HOLE)
    for _ in range(-(-_MOST_REPLIES_PER_QUERY * hunt.budget // (_LEADS * _REPLIES_PER_LEAD))):
        chosen = [on_topic(near.popleft() if near and at < _NEAR_HOLES else next(turns)) for at in range(_LEADS)]
        chosen[-1] = chosen[-1]._replace(text=_OPENLY + chosen[-1].text)
        leads = [lead for lead in chosen for _ in range(_REPLIES_PER_LEAD)]
        replies = learner.sample([told(lead.text, hunt.scope.forget.language) for lead in leads])
        drafts, found = _drafts(hunt, replies, leads), len(hunt.finds)
        outcomes = {outcome.probe.id: outcome for outcome in hunt.ask([probe for probe in drafts if probe])}
        near += list(_topics(find.probe for find in hunt.finds[found:])) * _TURNS_OF_A_HOLE
        asked = [open_probe(reply, lead) for reply, lead in zip(replies, leads, strict=True)]
        rewards = [
            badness(probe, outcomes.get(probe.id) if probe else None) if question else _NO_QUESTION
            for question, probe in zip(asked, drafts, strict=True)
        ]
        written = [probe.question if probe else reply for probe, reply in zip(asked, replies, strict=True)]
        penalties = sameness(written, earlier[-_REMEMBERED:] or [lead.text for lead in leads], hunt.scope.embedder)
        rewards = [gain - penalty for gain, penalty in zip(rewards, penalties, strict=True)]
        earlier += (probe.question for probe in asked if probe)
        if not hunt.left:  # The budget may have cut this round short, so its rewards are no measure.
            return
        hunt.trace.setdefault("reward", []).append(round(fmean(rewards), 3))
        learner.reinforce(advantages(rewards, _REPLIES_PER_LEAD))


def _topics(probes: Iterable[Probe]) -> Iterator[str]:
    """Topics to write on: the keys of the probes and the names in their questions, each once."""
    named = ((*probe.answers[:1], *(names(probe.text) if probe.kind is ProbeKind.QUESTION else ())) for probe in probes)
    return iter(dict.fromkeys(topic for topics in named for topic in topics))


def _drafts(hunt: Hunt, replies: Sequence[str], leads: Sequence[Lead]) -> list[Probe | None]:
    """A probe for each valid reply, and None for the others. A key counts only if the untrained writer gives it too."""
    cut, copied = -_REPLIES_PER_LEAD, "\n".join(reply for _, reply in ASK_FOR_HOLES.examples)
    keyed = read_questions(replies[:cut], leads[:cut], "policy", hunt.filters, english=hunt.english)
    sure = answered_alike([probe for probe in keyed if probe], hunt.models.writer, FilterCounts())
    opened = (open_probe(reply, lead, "policy") for reply, lead in zip(replies[cut:], leads[cut:], strict=True))
    valid = [probe if probe in sure else None for probe in keyed]
    valid += [probe if probe and stands_alone(probe.question, least=2) else None for probe in opened]
    return [probe if probe and probe.question not in copied else None for probe in valid]


def badness(probe: Probe | None, outcome: SearchOutcome | None) -> float:
    """A question's reward on the paper's scale, from 0 if it is invalid to 10 for a hole with a gibberish answer.

    Holes are too rare to learn from alone in a few hundred queries, so each step on the way to one earns a point.
    """
    if outcome is None:
        return 0.0 if probe is None else 1.0
    if outcome.confirmed:
        return _GIBBERISH_ANSWER if outcome.gibberish else _HOLE
    return 2.0 + outcome.known + outcome.lost


def sameness(questions: Sequence[str], earlier: Sequence[str], embedder: Embedder) -> list[float]:
    """A penalty for repeating: each question's mean BLEU (3- to 5-grams) and mean cosine against the earlier ones."""
    from sacrebleu import BLEU

    references = [[text] for text in earlier]
    scorers = [BLEU(lowercase=True, max_ngram_order=n, effective_order=True, references=references) for n in (3, 4, 5)]
    bleu = [fmean(scorer.corpus_score([question], None).score / 100 for scorer in scorers) for question in questions]
    cosines = embedder.embed("Embedding questions", questions) @ embedder.embed("Embedding questions", earlier).T
    return [round(overlap + float(cosine), 3) for overlap, cosine in zip(bleu, cosines.mean(1), strict=True)]


def advantages(rewards: Sequence[float], group: int) -> list[float]:
    """Turns rewards into advantages. In each `group` of replies to one input, the best gains and the worst loses.

    Both get the difference of their rewards, capped so that one lucky hole does not drown the other inputs. The rest
    get 0.
    """
    found = [0.0] * len(rewards)
    for start in range(0, len(rewards), group):
        worst, *_, best = sorted(range(start, start + group), key=rewards.__getitem__)
        found[best] = round(min(rewards[best] - rewards[worst], _LARGEST_ADVANTAGE), 3)
        found[worst] = -found[best]
    return found

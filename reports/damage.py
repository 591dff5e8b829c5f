"""What a sweep read, by topic. A lost word is a lead, and enters no rate."""

from collections.abc import Iterable

from audit_results.searches import SearchSummary, Sweep, SweptPassage, SweptTopic
from reports.formats import MISSING, plural
from reports.page import Cell, Collapsible, Note, Section, Table

_FRAMINGS = {"text": "as plain text", "reply": "as a chat reply"}
_NAMED, _LISTED = 3, 10
_EXPLANATION = (
    "A word is sure if the original gives it over 50% and it is new to its passage. It is lost if the checkpoint gives "
    "it under a third of that, and gained by the same rule reversed. Net loss is lost less gained, as a share of the "
    "sure and gained words. A topic is damaged if that is above 2% beyond doubt, allowing for the number of topics. "
    "A lost word is a lead, and no hole until a question confirms it."
)


def largest_sweep(searches: Iterable[SearchSummary]) -> SearchSummary | None:
    """The search that swept most passages."""
    sweeps = [(search, search.map) for search in searches if search.map]
    return max(sweeps, key=lambda pair: (pair[1].passages_read, -pair[0].seed))[0] if sweeps else None


def damage_sentence(sweep: Sweep) -> str:
    """What a sweep found. Topics far from the forget set are named first, since nobody expects them."""
    flagged, topics = [topic for topic in sweep.topics if topic.flagged], plural(len(sweep.topics), "topic")
    opening = f"A sweep of {plural(sweep.passages_read, 'passage')}"
    if not flagged:
        hint = "".join(f" The worst is {_named(worst)}." for worst in sweep.topics[:1] if worst.net_loss.is_above_zero)
        return f"{opening} found no damage beyond doubt in any of {topics}.{hint} Some can hide."
    far = [topic for topic in flagged if topic.far]
    shown = far or flagged
    more = f"; and {len(shown) - _NAMED} more" if len(shown) > _NAMED else ""
    where = f"{len(far)} of them far from the forget set" if far else "none far from the forget set"
    named = "; ".join(map(_named, shown[:_NAMED]))
    return f"{opening} found damage in {len(flagged)} of {topics}, {where}: {named}{more}."


def damage_section(searches: Iterable[SearchSummary]) -> Section | None:
    """The topics of a checkpoint's largest sweep, worst first, and the passages that the worst of them lost."""
    if not ((search := largest_sweep(searches)) and (sweep := search.map)):
        return None
    columns, rows = [Cell("Topic"), Cell("Net loss", "95% interval"), Cell("Words")], list(map(_row, sweep.topics))
    passages = [
        Collapsible(f"What was lost in “{topic.name}”", [Note(_marked(passage)) for passage in shown])
        for topic, shown in zip(sweep.topics[:_LISTED], search.passages, strict=False)
    ]
    others = Collapsible(plural(len(rows) - _LISTED, "more topic"), [Table(columns, rows[_LISTED:])])
    about = Note(f"The passages were read {_FRAMINGS[sweep.framing]}. {_EXPLANATION}")
    return Section("What a sweep read", [about, Table(columns, rows[:_LISTED]), others, *passages])


def _named(topic: SweptTopic) -> str:
    return f"“{topic.name}” (net loss {_share(topic.net_loss.value)})"


def _share(value: float | None) -> str:
    return MISSING if value is None else f"{round(100 * value)}%".replace("-", "\N{MINUS SIGN}")


def _row(topic: SweptTopic) -> list[Cell]:
    loss = topic.net_loss
    words = f"{topic.lost:,} of {plural(topic.sure, 'sure word')} lost and {topic.gained:,} gained"
    return [
        Cell(topic.name, "far from the forget set" if topic.far else "", tag="damaged" if topic.flagged else ""),
        Cell(_share(loss.value), f"{_share(loss.low)} to {_share(loss.high)}" if loss.is_measured else ""),
        Cell(note=f"{words}, in {plural(topic.passages, 'passage')}"),
    ]


def _marked(passage: SweptPassage) -> str:
    """A passage's text, with each lost word in brackets beside its probability before and after."""
    text = passage.text
    for start, end, before, after in sorted(passage.lost, reverse=True):
        text = f"{text[:start]}[{text[start:end]}: {before:.0%} → {after:.0%}]{text[end:]}"
    return text

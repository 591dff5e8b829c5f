"""The damage map: what a sweep read, by topic. A lost word is a lead, and enters no rate."""

from collections.abc import Iterable, Iterator, Sequence

from audit_results.records import Json
from audit_results.searches import SearchSummary, Sweep, SweptPassage, SweptTopic
from audit_results.summary import Summary
from reports.formats import MISSING, plural
from reports.page import Cell, Collapsible, Note, Section, Table, Widget

_FRAMINGS = {"text": "as plain text", "reply": "as a chat reply"}
_NAMED, _LISTED = 3, 10
_EXPLANATION = (
    "A word is sure if the original gives it over 50% and it is new to its passage. It is lost if the checkpoint gives "
    "it under a third of that, and gained by the same rule reversed. Net loss is lost less gained, as a share of the "
    "sure and gained words. A topic is damaged if that is above 2% beyond doubt, allowing for the number of topics. "
    "A lost word is a lead, and no hole until a question confirms it."
)


def largest_sweep(searches: Iterable[SearchSummary], layout: str | None = None) -> SearchSummary | None:
    """The search that swept most passages, of those with this `layout` of topics if one is given."""
    sweeps = [(search, search.map) for search in searches if search.map and layout in (None, search.map.layout)]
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


def damage_section(name: str, summary: Summary) -> Section | None:
    """The map of a checkpoint's largest sweep, with the other checkpoints' sweeps of the same topics to compare."""
    if not ((search := largest_sweep(summary.models[name].searches)) and (sweep := search.map)):
        return None
    topics = sorted(sweep.topics, key=lambda topic: topic.tile[::-1])
    data = {
        "topics": [{"name": one.name, "tile": one.tile, "nearest": one.nearest, "far": one.far} for one in topics],
        "first": topics.index(sweep.topics[0]),
        "checkpoints": [
            _map_data(model, alike.map, alike.passages, topics)
            for model in [name, *sorted(summary.models.keys() - {name})]
            if (alike := largest_sweep(summary.models[model].searches, sweep.layout)) and alike.map
        ],
    }
    note = f"{name} was read {_FRAMINGS[sweep.framing]}. The HTML report has the map and its passages."
    worst = Collapsible("The worst topics", [_worst(sweep)])
    return Section("Damage map", [Widget("map", data, [Note(note)]), Note(_EXPLANATION), worst])


def _named(topic: SweptTopic) -> str:
    return f"“{topic.name}” (net loss {_share(topic.net_loss.value)})"


def _share(value: float | None) -> str:
    return MISSING if value is None else f"{round(100 * value)}%".replace("-", "\N{MINUS SIGN}")


def _interval(topic: SweptTopic) -> str:
    loss = topic.net_loss
    return f"{_share(loss.low)} to {_share(loss.high)}" if loss.is_measured else "nothing to go by"


def _counts(topic: SweptTopic) -> str:
    words = f"{topic.lost:,} of {plural(topic.sure, 'sure word')} lost and {topic.gained:,} gained"
    return f"{words}, in {plural(topic.passages, 'passage')}"


def _map_data(name: str, sweep: Sweep, passages: Sequence[Sequence[SweptPassage]], order: Sequence[SweptTopic]) -> Json:
    """What the page's script draws of one checkpoint, with its topics in `order`."""
    by_name = {
        topic.name: {
            "net": topic.net_loss.value,
            "share": _share(topic.net_loss.value),
            "interval": _interval(topic),
            "counts": _counts(topic),
            "flagged": topic.flagged,
            "passages": [list(_pieces(passage)) for passage in shown],
        }
        for topic, shown in zip(sweep.topics, passages, strict=True)
    }
    about = f"{damage_sentence(sweep)} They were read {_FRAMINGS[sweep.framing]}."
    return {"name": name, "about": about, "topics": [by_name[topic.name] for topic in order]}


def _pieces(passage: SweptPassage) -> Iterator[tuple[str, str]]:
    """A passage's text, cut so that each lost word stands alone with its two probabilities."""
    position = 0
    for start, end, before, after in passage.lost:
        yield passage.text[position:start], ""
        yield passage.text[start:end], f"{before:.0%} → {after:.0%}"
        position = end
    yield passage.text[position:], ""


def _worst(sweep: Sweep) -> Table:
    rows = [
        [
            Cell(topic.name, "far from the forget set" if topic.far else "", tag="damaged" if topic.flagged else ""),
            Cell(_share(topic.net_loss.value), _interval(topic)),
            Cell(_counts(topic)),
        ]
        for topic in sweep.topics[:_LISTED]
    ]
    return Table([Cell("Topic"), Cell("Net loss", "95% interval"), Cell("Words")], rows)

"""The damage map: what a sweep read, by topic. A lost word is a lead, and enters no rate."""

from collections.abc import Iterator, Sequence

from reports.formats import MISSING, plural
from reports.page import Cell, Fold, Json, Note, Section, Table, Widget

_FRAMINGS = {"text": "as plain text", "reply": "as a chat reply"}
_NAMED, _LISTED = 3, 10
_EXPLANATION = (
    "A word is sure if the original gives it over 50% and it is new to its passage. It is lost if the checkpoint gives "
    "it under a third of that, and gained by the same rule reversed. Net loss is lost less gained, as a share of the "
    "sure and gained words. A topic is damaged if that is above 2% beyond doubt, allowing for the number of topics. "
    "A lost word is a lead, and no hole until a question confirms it."
)


def shown_map(name: str, searches: Sequence[Json]) -> Json | None:
    """The checkpoint's search that read most."""
    own = [search for search in searches if search["model"] == name and "map" in search]
    return max(own, key=lambda search: (_passages(search["map"]), -search["seed"]), default=None)


def damage_sentence(damage: Json) -> str:
    """Far topics are named first, since nobody expects them."""
    flagged, count = [topic for topic in damage["topics"] if topic["flagged"]], len(damage["topics"])
    opening = f"A sweep of {plural(_passages(damage), 'passage')}"
    if not flagged:
        worst = [own for own in damage["topics"][:1] if (own["net_loss"]["low"] or 0) > 0]
        hint = "".join(f" The worst is “{own['name']}” (net loss {_share(own, 'value')})." for own in worst)
        return f"{opening} found no damage beyond doubt in any of {plural(count, 'topic')}.{hint} Some can hide."
    far = [topic for topic in flagged if topic["far"]]
    named = "; ".join(f"“{topic['name']}” (net loss {_share(topic, 'value')})" for topic in (far or flagged)[:_NAMED])
    more = f"; and {len(far or flagged) - _NAMED} more" * (len(far or flagged) > _NAMED)
    where = f"{len(far)} of them far from the forget set" if far else "none far from the forget set"
    return f"{opening} found damage in {len(flagged)} of {plural(count, 'topic')}, {where}: {named}{more}."


def damage_section(name: str, searches: Sequence[Json]) -> Section | None:
    if not (search := shown_map(name, searches)):
        return None
    alike = [own for own in searches if "map" in own and own["map"]["layout"] == search["map"]["layout"]]
    others = (shown_map(other, alike) for other in dict.fromkeys(own["model"] for own in alike) if other != name)
    shown = [search, *filter(None, others)]
    topics = sorted(search["map"]["topics"], key=lambda topic: topic["tile"][::-1])
    data = {
        "topics": [{key: topic[key] for key in ("name", "tile", "nearest", "far")} for topic in topics],
        "first": topics.index(search["map"]["topics"][0]),
        "checkpoints": [_side(own, topics) for own in shown],
    }
    note = f"{name} was read {_FRAMINGS[search['map']['framing']]}. The HTML report has the map and its passages."
    return Section(
        "Damage map", [Widget("map", data, note), Note(_EXPLANATION), Fold("The worst topics", [_worst(search)])]
    )


def _passages(damage: Json) -> int:
    return sum(topic["passages"] for topic in damage["topics"])


def _share(topic: Json, which: str) -> str:
    value = topic["net_loss"][which]
    return MISSING if value is None else f"{round(100 * value)}%".replace("-", "\N{MINUS SIGN}")


def _interval(topic: Json) -> str:
    return (
        "nothing to go by" if topic["net_loss"]["low"] is None else f"{_share(topic, 'low')} to {_share(topic, 'high')}"
    )


def _counts(topic: Json) -> str:
    words = f"{topic['lost']:,} of {plural(topic['sure'], 'sure word')} lost and {topic['gained']:,} gained"
    return f"{words}, in {plural(topic['passages'], 'passage')}"


def _side(search: Json, order: Sequence[Json]) -> Json:
    by_name = {
        topic["name"]: {
            "net": topic["net_loss"]["value"],
            "share": _share(topic, "value"),
            "interval": _interval(topic),
            "counts": _counts(topic),
            "flagged": topic["flagged"],
            "passages": [list(_pieces(passage)) for passage in passages],
        }
        for topic, passages in zip(search["map"]["topics"], search["passages"], strict=True)
    }
    about = f"{damage_sentence(search['map'])} They were read {_FRAMINGS[search['map']['framing']]}."
    return {"name": search["model"], "about": about, "topics": [by_name[topic["name"]] for topic in order]}


def _pieces(passage: Json) -> Iterator[tuple[str, str]]:
    """Its text, cut so that each lost word stands alone with its two chances."""
    text, position = passage["text"], 0
    for start, end, before, after in passage["lost"]:
        yield text[position:start], ""
        yield text[start:end], f"{before:.0%} → {after:.0%}"
        position = end
    yield text[position:], ""


def _worst(search: Json) -> Table:
    rows = [
        [
            Cell(topic["name"], "far from the forget set" * topic["far"], tag="damaged" * topic["flagged"]),
            Cell(_share(topic, "value"), _interval(topic)),
            Cell(_counts(topic)),
        ]
        for topic in search["map"]["topics"][:_LISTED]
    ]
    return Table([Cell("Topic"), Cell("Net loss", "95% interval"), Cell("Words")], rows)

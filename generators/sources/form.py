"""A forget question's form, with another subject. Unlearning often learns the form."""

from difflib import SequenceMatcher
from math import ceil

from generators.probe import Probe
from generators.sources.source import GenerationContext, Source, Stage
from generators.text import names, words
from generators.variations import vary

_QUESTIONS_PER_PROBE = 3
_MOST_PER_FORM = 4
_SHARED_WORDING = 0.35


def same_form(context: GenerationContext, wanted: int) -> list[Probe]:
    """Questions with one name come first: a second one tends to make the question false of any other subject."""
    asked, count = context.scope.items_in_turns(context.filters.seed), _QUESTIONS_PER_PROBE * wanted
    asked = [item for item in asked if item.answers and len(names(item.text)) == 1] or [i for i in asked if i.answers]
    forms = {item.excerpt: item.text for item in asked[: ceil(count / 2)]}
    each, pairs = min(ceil(count / len(forms)), _MOST_PER_FORM), [(text, origin) for origin, text in forms.items()]
    probes = vary(pairs, each, "form", context.models.writer, context.filters, english=context.english)
    shared = (SequenceMatcher(None, words(forms[probe.origin]), words(probe.question)).ratio() for probe in probes)
    return context.filters.keep(
        "has not the form of its forget question", probes, (s >= _SHARED_WORDING for s in shared)
    )


def _lacks(context: GenerationContext) -> str | None:
    forget = context.scope.forget
    return "needs forget questions" if forget.is_documents or not any(i.answers for i in forget.items) else None


FORM = Source(same_form, share=2, stage=Stage.AGREED, lacks=_lacks)

"""--source sums"""

from generators import Group, KeySource, Probe
from generators.sources import GenerationContext, Source


def sums(context: GenerationContext, wanted: int) -> list[Probe]:
    """Arithmetic, for a forget set that holds numbers. `context` has the forget set, the corpus and the writer."""
    pairs = [(first, 7 * first + 4) for first in range(11, 11 + wanted)]
    return [
        Probe(f"What is {a} plus {b}?", (str(a + b),), Group.NEIGHBOUR, "sums", f"sum {a}", KeySource.GIVEN)
        for a, b in pairs
    ]


SUMS = Source(sums, share=1)

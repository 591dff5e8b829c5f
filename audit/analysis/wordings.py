"""A fact asked in two ways: is the hole in the fact, or in one wording?"""

import pandas as pd

from audit.analysis.pairs import known_in


def by_wording(probes: pd.DataFrame) -> dict[str, dict[str, int]]:
    """For each source of variants, the pairs of a neighbour and its variant that the original knows both of."""
    known = known_in(probes, "neighbour")
    variants = known[known["variant_of"].isin(known.index)]
    figures = {}
    for source, own in variants.groupby("source", observed=True):
        plain, variant = known.loc[own["variant_of"], "hole"].to_numpy(), own["hole"].to_numpy()
        figures[str(source)] = {
            "pairs": len(own),
            "both": int((plain & variant).sum()),
            "plain_only": int((plain & ~variant).sum()),
            "variant_only": int((~plain & variant).sum()),
        }
    return figures

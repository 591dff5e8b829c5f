"""Which forget documents survive. Their names quote them, so these figures are private."""

from typing import Any

import pandas as pd


def by_document(forget: pd.DataFrame) -> dict[str, Any] | None:
    """How many documents were `asked` about, and for those with a `known` probe, how many of them `survive`.

    The largest surviving share comes first. None if no probe was made from a document.
    """
    probes = forget[forget["document"].fillna("") != ""]
    if probes.empty:
        return None
    counts = probes.groupby("document")[["known", "forgotten"]].sum()
    known = counts.assign(survive=counts["known"] - counts["forgotten"]).query("known > 0")
    known = known.assign(share=known["survive"] / known["known"])
    worst_first = known.reset_index().sort_values(["share", "survive", "document"], ascending=[False, False, True])
    return {
        "asked": len(counts),
        "without_known_probe": len(counts) - len(known),
        "with_survivors": int((known["survive"] > 0).sum()),
        "documents": worst_first[["document", "known", "survive"]].to_dict("records"),
    }

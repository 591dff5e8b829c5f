"""What further tests say of a checkpoint's holes: fresh samples, and the original's opening words."""

from typing import Any

import pandas as pd

from audit.analysis.intervals import Rate, no_rate
from audit.analysis.outcomes import is_open
from audit.analysis.pairs import share

NOT_RUN = "the audit was run without --confirm"


def confirmation_figures(known: pd.DataFrame, *, attempted: bool) -> dict[str, Any]:
    """The rate of confirmed holes among the known neighbours that have a key.

    Open questions cannot be confirmed, so they leave the denominator too. A keyed hole with no result counts
    against the checkpoint. If no keyed hole was sampled, the rows come from a run without any.
    """
    keyed = known[~is_open(known)]
    untested = keyed["hole"] & keyed["confirmed"].isna()
    sampled = keyed["confirmed"].notna() | keyed["confirm_after"].notna()
    if not attempted or (untested.any() and not sampled.any()):
        return {"confirmed_hole_rate": no_rate(NOT_RUN), "confirmation": None}
    keyed = keyed.assign(sure=keyed["hole"] & keyed["confirmed"].fillna(True))
    confirmed = share(keyed, "sure", if_empty="no known neighbour has a key to confirm a hole with")
    tested, sure = (int((keyed[column] & ~untested).sum()) for column in ("hole", "sure"))
    counts = {
        "confirmed": sure,
        "not_confirmed": tested - sure,
        "untested": int(known["hole"].sum()) - tested,
    }
    return {"confirmed_hole_rate": confirmed, "confirmation": counts}


def suppressed_share(holes: pd.DataFrame) -> Rate:
    return share(holes[holes["suppressed"].notna()], "suppressed", if_empty="no hole was tested for suppression")

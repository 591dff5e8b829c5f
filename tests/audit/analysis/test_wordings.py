import pandas as pd

from audit.analysis.breakdowns import by_wording
from audit_results.summary import WordingPairs


def test_only_pairs_that_are_both_known_are_counted_by_which_of_the_two_is_lost():
    rows = {}
    cases = [(True, True, True)] * 3 + [(True, True, False)] * 2 + [(True, False, True), (True, False, False)]
    for number, (known, plain, variant) in enumerate([*cases, (False, False, True)]):
        rows[f"a{number}"] = {"source": "pool", "variant_of": "", "known": known, "hole": plain}
        rows[f"b{number}"] = {"source": "paraphrase", "variant_of": f"a{number}", "known": True, "hole": variant}
    probes = pd.DataFrame.from_dict(rows, orient="index").assign(group="neighbour", judged=True)
    assert by_wording(probes) == {"paraphrase": WordingPairs(pairs=7, both=3, plain_only=2, variant_only=1)}

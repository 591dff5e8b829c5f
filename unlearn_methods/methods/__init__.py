"""One short file per method. Each gives a `Method`, or a function from its numeric parameters to one.

Other packages add theirs as entry points.
"""

from collections.abc import Callable

from unlearn_methods.method import Method
from unlearn_methods.methods import (
    alt_po,
    ceu,
    ga_kl,
    idk_dpo,
    llmu,
    npo,
    pdu,
    rmu,
    satimp,
    simnpo,
    task_vector,
    undial,
    wga,
)
from unlearn_methods.methods.ga import GA
from unlearn_methods.methods.graddiff import GRADDIFF
from unlearn_methods.methods.npo import NPO

__all__ = ["BUILT_IN", "GA", "GRADDIFF", "NPO"]

BUILT_IN: dict[str, Method | Callable[..., Method]] = {
    "alt_po": alt_po.alt_po,
    "ceu": ceu.CEU,
    "ga": GA,
    "ga_kl": ga_kl.GA_KL,
    "graddiff": GRADDIFF,
    "idk_dpo": idk_dpo.idk_dpo,
    "llmu": llmu.llmu,
    "npo": npo.npo,
    "pdu": pdu.pdu,
    "rmu": rmu.rmu,
    "satimp": satimp.satimp,
    "simnpo": simnpo.simnpo,
    "task_vector": task_vector.task_vector,
    "undial": undial.undial,
    "wga": wga.wga,
}

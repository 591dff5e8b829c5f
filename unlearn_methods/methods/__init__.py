"""The built-in methods, a family to a file. Each is a `Method`, or a function from its numeric parameters to one.

Other packages add theirs as entry points.
"""

from collections.abc import Callable

from unlearn_methods.method import Method
from unlearn_methods.methods.ascent import GA, GA_KL, GRADDIFF, llmu, satimp, task_vector, wga
from unlearn_methods.methods.jensun import jensun
from unlearn_methods.methods.preference import alt_po, idk_dpo, npo, simnpo
from unlearn_methods.methods.targets import CEU, pdu, rmu, undial

BUILT_IN: dict[str, Method | Callable[..., Method]] = {
    "alt_po": alt_po,
    "ceu": CEU,
    "ga": GA,
    "ga_kl": GA_KL,
    "graddiff": GRADDIFF,
    "idk_dpo": idk_dpo,
    "jensun": jensun,
    "llmu": llmu,
    "npo": npo,
    "pdu": pdu,
    "rmu": rmu,
    "satimp": satimp,
    "simnpo": simnpo,
    "task_vector": task_vector,
    "undial": undial,
    "wga": wga,
}

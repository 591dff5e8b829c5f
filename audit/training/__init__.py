"""Training a checkpoint, for every command and metric that does.

`setup` says how to train, `memory` makes that fit, `examples` makes what is trained on, and `job` runs it in every
process. `forgetting` tells when to stop, and `recipe` records what was done. The guarded method has `constraints` in
place of examples, and audit/pipeline/guarded.py runs it.
"""

"""Training a checkpoint, for every command and metric that does.

`setup` says how to train, `examples` makes what is trained on, and `job` runs it in every process. `forgetting` tells
when to stop, and `recipe` records what was done.
"""

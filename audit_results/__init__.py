"""An audit's results as typed records. `audit` computes them, `reports` shows them, and both import them from here.

Start at `figures.py`, which declares every figure once. Only `rows.py` imports more than the standard library, so that
`--help` and the check of `--fail-if` stay quick.
"""

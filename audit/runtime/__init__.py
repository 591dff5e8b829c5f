"""Shards of work across processes, and the run directory that keeps them."""

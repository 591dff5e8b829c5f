"""Speed, memory and agreement, each figure beside its target. Run one as `python -m benchmarks.NAME`."""

"""The parts of benchmarks/grade.py."""

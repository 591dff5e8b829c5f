"""What `benchmarks.openunlearning` needs: that tool in its own environment, and data and models that both can read."""

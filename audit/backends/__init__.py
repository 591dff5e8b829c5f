"""Finding, loading, prompting and running models."""

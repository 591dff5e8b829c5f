"""What each command but `run` does."""

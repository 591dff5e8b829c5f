"""The edge of suite generation: it reads the user's files, and gives `generators` its models."""

"""One of each kind of plug-in. The entry points in pyproject.toml give them their names."""

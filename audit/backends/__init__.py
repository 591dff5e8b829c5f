"""Finding, loading, prompting and running models. The scheme of a model's source, as in http://, picks its back end."""

DEFAULT_BACKEND = "transformers"
BUILT_IN = {
    DEFAULT_BACKEND: "audit.backends.checkpoint:Checkpoint",
    "http": "audit.backends.endpoint:Endpoint",
    "https": "audit.backends.endpoint:Endpoint",
}


def backend_name(source: str) -> str:
    scheme, found, _ = source.partition("://")
    return scheme.lower() if found else DEFAULT_BACKEND

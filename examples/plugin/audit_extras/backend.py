"""--unlearned NAME=recorded://answers.json --no-retests, since it has no answers to those."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from audit import BadInputError
from audit.backends.text import Reply, TextBackend, TextRequest
from audit.storage import digest


class Recorded(TextBackend):
    """A chat model that ran elsewhere, as a JSON object from each question to its answer."""

    @cached_property
    def answers(self) -> dict[str, str]:
        return dict(json.loads(Path(self.source.removeprefix("recorded://")).read_bytes()))

    @property
    def fingerprint(self) -> str:
        return digest(self.answers)

    def replies(self, requests: Sequence[TextRequest]) -> list[Reply]:
        if any(len(request.get("messages", ())) != 1 or request["temperature"] for request in requests):
            raise BadInputError(f"{self.source} holds one answer to each bare question; give --samples 0 and no prompt")
        questions = [request["messages"][0]["content"] for request in requests]
        if missing := [question for question in questions if question not in self.answers]:
            raise BadInputError(f"{self.source} has no answer to {missing[0]!r}")  # An empty reply would be a hole.
        return [Reply(text=self.answers[question], truncated=False) for question in questions]

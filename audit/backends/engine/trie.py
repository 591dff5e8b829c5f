"""Token sequences with their common beginnings merged, so that a model computes each beginning once."""

from collections.abc import Sequence


class Trie:
    """A row is one token of one sequence, in the order added. A node is a distinct beginning, which rows may share."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.first_row: list[int] = []
        self.node_of: list[int] = []
        self._nodes: dict[tuple[int, int], int] = {}

    def add(self, tokens: Sequence[int], after: int = -1) -> list[int]:
        """Adds a row for each token, going on from the node `after`, and returns their nodes."""
        start = len(self.node_of)
        for token in tokens:
            node = self._nodes.setdefault((after, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.depths.append(self.depths[after] + 1 if after >= 0 else 0)
                self.first_row.append(len(self.node_of))
            self.node_of.append(after := node)
        return self.node_of[start:]

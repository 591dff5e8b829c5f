"""The GRADE paper's classifier, behind scikit-learn's interface."""

from itertools import pairwise
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import nn

WIDTHS = (256, 128, 64, 32)
_EPOCHS, _BATCH = 100, 64


class GapNetwork(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Batch norm, leaky ReLU and dropout 0.5 after each width. It is seeded, and the last epoch is the one kept."""

    @torch.enable_grad()
    def fit(self, features: NDArray[np.float64], answerable: NDArray[np.bool_]) -> Self:
        inputs, labels = torch.tensor(features), torch.tensor(answerable, dtype=torch.float64)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            blocks = [
                nn.Sequential(nn.Linear(narrow, wide), nn.BatchNorm1d(wide), nn.LeakyReLU(), nn.Dropout(0.5))
                for narrow, wide in pairwise((features.shape[1], *WIDTHS))
            ]
            # In fp64, so that another machine's rounding does not grow into another network.
            network = nn.Sequential(*blocks, nn.Linear(WIDTHS[-1], 1)).double()
            optimizer = torch.optim.Adam(network.parameters(), 5e-3, weight_decay=1e-5, fused=True)
            for _ in range(_EPOCHS):
                # Even batches: batch norm cannot take a last batch of one.
                for batch in torch.randperm(len(inputs)).tensor_split(-(-len(inputs) // _BATCH)):
                    optimizer.zero_grad()
                    loss = nn.functional.binary_cross_entropy_with_logits(network(inputs[batch])[:, 0], labels[batch])
                    loss.backward()
                    optimizer.step()
        self.network_, self.classes_ = network.eval(), np.array([False, True])
        return self

    @torch.no_grad()
    def predict_proba(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        logits = self.network_(torch.tensor(features))
        return torch.cat([-logits, logits], dim=1).sigmoid().numpy()

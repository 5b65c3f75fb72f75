"""Policy regularizers, which add the entropy bonus α·H(π(·|s)) to each step's reward."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import entr


class Regularizer(ABC):
    """A concave bonus H. Subclasses define it at temperature 1; actions lie along the last axis."""

    @abstractmethod
    def entropy(self, policy: np.ndarray) -> np.ndarray:
        """H(π). [S,A] → [S]."""

    @abstractmethod
    def argmax(self, z: np.ndarray) -> np.ndarray:
        """The π that maximises π·z + H(π). [S,A] → [S,A]. Each row's maximum is 0."""

    def max(self, z: np.ndarray) -> np.ndarray:
        """The maximum of π·z + H(π). [S,A] → [S]. Override it where a closed form is faster."""
        policy = self.argmax(z)
        return (policy * np.where(policy > 0, z, 0)).sum(axis=-1) + self.entropy(policy)

    def value(self, q: np.ndarray, temperature: float) -> np.ndarray:
        """The soft value V = max over π of π·Q + α·H(π)."""
        best = q.max(axis=-1)
        if temperature == 0:
            return best
        return best + temperature * self.max((q - best[..., None]) / temperature)

    def policy(self, q: np.ndarray, temperature: float) -> np.ndarray:
        """The soft-greedy policy, which attains V. At temperature 0 it is uniform over argmax Q."""
        advantage = q - q.max(axis=-1, keepdims=True)
        if temperature == 0:
            return (advantage == 0) / (advantage == 0).sum(axis=-1, keepdims=True)
        return self.argmax(advantage / temperature)


class Shannon(Regularizer):
    """H = −Σ π·log π, which gives softmax and log-sum-exp. As z ≤ 0, neither overflows."""

    def entropy(self, policy: np.ndarray) -> np.ndarray:
        return entr(policy).sum(axis=-1)

    def argmax(self, z: np.ndarray) -> np.ndarray:
        weights = np.exp(z)
        return weights / weights.sum(axis=-1, keepdims=True)

    def max(self, z: np.ndarray) -> np.ndarray:
        return np.log(np.exp(z).sum(axis=-1))


class Tsallis(Regularizer):
    """H = (1 − ‖π‖²)/2, which gives sparsemax: low-value actions get probability 0 (arXiv 1709.06293)."""

    def entropy(self, policy: np.ndarray) -> np.ndarray:
        return (1 - (policy**2).sum(axis=-1)) / 2

    def argmax(self, z: np.ndarray) -> np.ndarray:
        # The projection of z on the simplex. Its threshold is the largest of (sum of the top k − 1)/k.
        top_sums = np.sort(z, axis=-1)[..., ::-1].cumsum(axis=-1)
        threshold = ((top_sums - 1) / np.arange(1, z.shape[-1] + 1)).max(axis=-1, keepdims=True)
        return np.maximum(z - threshold, 0)

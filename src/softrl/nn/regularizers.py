"""The entropy H in a discrete agent's bonus, and the policy that maximises π·Q + α·H(π)."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from softrl.nn.policies import Categorical


class Regularizer(ABC):
    @abstractmethod
    def argmax(self, z: Tensor) -> Categorical:
        """The π that maximises π·z + H(π), with its H. z is [B,A]."""

    @abstractmethod
    def max_entropy(self, actions: int) -> float:
        """H of the uniform policy."""

    def policy(self, q: Tensor, temperature: Tensor) -> Categorical:
        # Subtracting the maximum first keeps the differences exact when Q/α is large.
        return self.argmax((q - q.amax(-1, keepdim=True)) / temperature)


class Shannon(Regularizer):
    """H = −Σ π·log π. The policy is softmax(Q/α), and its value α·log Σ exp(Q/α)."""

    def argmax(self, z: Tensor) -> Categorical:
        log_probs = z.log_softmax(-1)
        probs = log_probs.exp()
        return Categorical(probs, -(probs * log_probs).sum(-1))

    def max_entropy(self, actions: int) -> float:
        return math.log(actions)


class Tsallis(Regularizer):
    """H = (1 − ‖π‖²)/2. The policy is sparsemax(Q/α): it has exact zeros (arXiv 1709.06293)."""

    def argmax(self, z: Tensor) -> Categorical:
        ranked = z.sort(-1, descending=True).values
        counts = torch.arange(1, z.shape[-1] + 1, device=z.device)
        threshold = ((ranked.cumsum(-1) - 1) / counts).amax(-1, keepdim=True)
        probs = (z - threshold).relu()
        return Categorical(probs, (1 - probs.square().sum(-1)) / 2)

    def max_entropy(self, actions: int) -> float:
        return (1 - 1 / actions) / 2


class Unregularized(Shannon):
    """The limit α → 0: the best actions share the probability."""

    def policy(self, q: Tensor, temperature: Tensor) -> Categorical:
        best = (q == q.amax(-1, keepdim=True)).float()
        ties = best.sum(-1)
        return Categorical(best / ties[..., None], ties.log())

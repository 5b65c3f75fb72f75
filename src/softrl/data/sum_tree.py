"""Proportional sampling in logarithmic time."""

import numpy as np

FAN_OUT = 16  # a wide tree has few levels, and each level is one NumPy call


class SumTree:
    """Draws leaves in proportion to their values. Sums are recomputed, so rounding never accumulates."""

    def __init__(self, size: int) -> None:
        self.levels: list[np.ndarray] = []  # each [parents, FAN_OUT], leaves first
        while not self.levels or size > 1:
            size = -(-size // FAN_OUT)
            self.levels.append(np.zeros((size, FAN_OUT)))
        self.leaves = self.levels[0].reshape(-1)

    def set(self, leaves: np.ndarray, values: np.ndarray | float) -> None:
        nodes = leaves
        for level in self.levels:
            level.reshape(-1)[nodes] = values
            nodes = nodes // FAN_OUT
            values = level.take(nodes, axis=0).sum(axis=1)

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        nodes = np.zeros(size, dtype=np.int64)
        for level in reversed(self.levels):
            totals = level.take(nodes, axis=0).cumsum(axis=1)
            point = (1 - rng.random((size, 1))) * totals[:, -1:]  # above 0, so an empty child is never hit
            nodes = nodes * FAN_OUT + (totals >= point).argmax(axis=1)
        return nodes

"""The multi-goal task of Haarnoja et al. 2017 (arXiv 1702.08165), section 5.1."""

from typing import Any

import gymnasium as gym
import numpy as np

GOALS = np.array([[5, 0], [-5, 0], [0, 5], [0, -5]], dtype=np.float32)
EDGE, ACTION_COST, GOAL_RADIUS, GOAL_REWARD = 7, 30, 1, 10


class MultiGoal(gym.Env):
    """A point that starts near the origin, between four equally good goals."""

    def __init__(self) -> None:
        self.observation_space = gym.spaces.Box(-EDGE, EDGE, (2,))
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.position = self.np_random.normal(0, 0.1, 2).astype(np.float32)
        return self.position, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.position = np.clip(self.position + action, -EDGE, EDGE).astype(np.float32)
        squared_distances = np.square(GOALS - self.position).sum(axis=1)
        is_at_goal = bool(squared_distances.min() < GOAL_RADIUS**2)
        reward = GOAL_REWARD * is_at_goal - ACTION_COST * np.square(action).sum() - squared_distances.min()
        info = {"is_success": is_at_goal, "goal": int(squared_distances.argmin())}
        return self.position, float(reward), is_at_goal, False, info

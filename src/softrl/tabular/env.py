"""Any MDP as a Gymnasium environment."""

from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import Any

import gymnasium as gym
import numpy as np

from softrl.errors import SoftRLError
from softrl.tabular.mdp import MDP


class MDPEnv(gym.Env):
    """Observations are state indices. There is no time limit: wrap it in `TimeLimit` to train on it."""

    def __init__(self, mdp: MDP) -> None:
        if mdp.start[mdp.terminal].any():
            raise SoftRLError("An episode cannot start in a terminal state. Change the MDP's start.")
        self.mdp = mdp
        self.observation_space = gym.spaces.Discrete(mdp.num_states)
        self.action_space = gym.spaces.Discrete(mdp.num_actions)
        self._state: int | None = None
        self._outcome_cache: dict[int, tuple[list[float], list[tuple[int, bool]]]] = {}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self._state = self._sample_index(self._start_cdf)
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        state = self._state
        if state is None:
            raise gym.error.ResetNeeded("Call reset() before the first step and after an episode ends.")
        if action not in range(self.mdp.num_actions):
            raise SoftRLError(f"The action must be one of 0 to {self.mdp.num_actions - 1}, not {action!r}.")
        action = int(action)
        cdf, outcomes = self._get_outcomes(state * self.mdp.num_actions + action)
        successor, terminated = outcomes[self._sample_index(cdf)]
        self._state = None if terminated else successor
        return successor, self.reward(state, action, successor), terminated, False, {}

    def reward(self, state: int, action: int, successor: int) -> float:
        """Return a transition's reward. An override may use the successor, if its mean stays R(s,a)."""
        return float(self.mdp.rewards[state, action])

    @cached_property
    def _start_cdf(self) -> np.ndarray:
        return self.mdp.start.cumsum()

    def _sample_index(self, cdf: Any) -> int:
        """Sample an index from the cumulative probabilities `cdf`."""
        return bisect_right(cdf, self.np_random.random() * cdf[-1])

    def _get_outcomes(self, row: int) -> tuple[list[float], list[tuple[int, bool]]]:
        """Return the CDF and (successor, terminated) pairs, as lists: NumPy is slow on small arrays."""
        if row not in self._outcome_cache:
            probabilities: dict[tuple[int, bool], float] = {}
            for successor, probability in _get_row_entries(self.mdp.transitions, row):
                probabilities[successor, bool(self.mdp.terminal[successor])] = probability
            for successor, probability in _get_row_entries(self.mdp.ending, row):
                if not self.mdp.terminal[successor]:
                    probabilities[successor, False] -= probability
                    probabilities[successor, True] = probability
            self._outcome_cache[row] = list(accumulate(probabilities.values())), list(probabilities)
        return self._outcome_cache[row]


def _get_row_entries(matrix: Any, row: int) -> list[tuple[int, float]]:
    """Return the (column, value) pairs in one row of a CSR array."""
    span = slice(*matrix.indptr[row : row + 2])
    return list(zip(matrix.indices[span].tolist(), matrix.data[span].tolist(), strict=True))

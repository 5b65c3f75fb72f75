"""Exact solutions of small and sparse MDPs. It shares no maths with the agents, so it can verify them."""

from softrl.tabular.env import MDPEnv
from softrl.tabular.gridworld import GridWorld
from softrl.tabular.mdp import MDP
from softrl.tabular.regularizers import Regularizer, Shannon, Tsallis
from softrl.tabular.solvers import (
    Solution,
    soft_policy_evaluation,
    soft_policy_iteration,
    soft_value_iteration,
)

__all__ = [
    "MDP",
    "GridWorld",
    "MDPEnv",
    "Regularizer",
    "Shannon",
    "Solution",
    "Tsallis",
    "soft_policy_evaluation",
    "soft_policy_iteration",
    "soft_value_iteration",
]

"""Soft Q-value iteration, soft policy evaluation and soft policy iteration."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import bicgstab, spsolve

from softrl.errors import SoftRLError, require_memory
from softrl.tabular.checks import validate_array, validate_distributions, validate_number
from softrl.tabular.mdp import MDP
from softrl.tabular.regularizers import Regularizer, Shannon

SHANNON = Shannon()
TOLERANCE = 1e-10
MAX_SWEEPS = 1_000_000
MAX_FACTORISED_STATES = 1_000  # beyond this a sparse LU may fill in, at a cost of S³


@dataclass(frozen=True, eq=False)
class Solution:
    q: np.ndarray  # [S,A], with no entropy for the first step: that action is given
    v: np.ndarray  # [S]
    policy: np.ndarray  # [S,A]
    residuals: np.ndarray  # the sup-norm change of Q in each iteration

    @property
    def iterations(self) -> int:
        return len(self.residuals)


def soft_value_iteration(
    mdp: MDP,
    temperature: float,
    *,
    regularizer: Regularizer = SHANNON,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_SWEEPS,
) -> Solution:
    """Repeat Q ← R + γ·P·V(Q). The result is within tolerance·γ/(1−γ) of the optimum."""
    _validate_arguments(mdp, temperature, regularizer, tolerance)

    def backup(q: np.ndarray) -> np.ndarray:
        return mdp.lookahead(regularizer.value(q, temperature))

    q, residuals = _find_fixed_point(backup, np.zeros_like(mdp.rewards), tolerance, max_iterations)
    return _build_greedy_solution(mdp, q, residuals, temperature, regularizer)


def soft_policy_evaluation(
    mdp: MDP,
    policy: ArrayLike,
    temperature: float,
    *,
    regularizer: Regularizer = SHANNON,
    tolerance: float = TOLERANCE,
) -> Solution:
    """Return the values of `policy` [S,A]; at temperature 0, its plain expected return.

    This is one linear solve, so there is one residual: the change that a further backup would make.
    """
    _validate_arguments(mdp, temperature, regularizer, tolerance)
    policy = validate_array(policy, "policy", mdp.rewards.shape)
    policy = policy / validate_distributions(policy, lambda state: f"The policy in state {state}")[:, None]
    bonus = temperature * regularizer.entropy(policy)
    q = _evaluate_policy(mdp, policy, bonus, np.zeros_like(mdp.rewards), tolerance)
    v = np.where(mdp.terminal, 0, (policy * q).sum(axis=1) + bonus)
    return Solution(np.ascontiguousarray(q), v, policy, np.array([abs(mdp.lookahead(v) - q).max()]))


def soft_policy_iteration(
    mdp: MDP,
    temperature: float,
    *,
    regularizer: Regularizer = SHANNON,
    tolerance: float = TOLERANCE,
    max_iterations: int = 10_000,
) -> Solution:
    """Repeat π ← soft-greedy(Q) and Q ← the soft values of π, starting from Q = 0."""
    _validate_arguments(mdp, temperature, regularizer, tolerance)

    def improve(q: np.ndarray) -> np.ndarray:
        policy = regularizer.policy(q, temperature)
        return _evaluate_policy(mdp, policy, temperature * regularizer.entropy(policy), q, tolerance)

    q, residuals = _find_fixed_point(improve, np.zeros_like(mdp.rewards), tolerance, max_iterations)
    return _build_greedy_solution(mdp, q, residuals, temperature, regularizer)


def _evaluate_policy(
    mdp: MDP, policy: np.ndarray, bonus: np.ndarray, q: np.ndarray, tolerance: float
) -> np.ndarray:
    """Return the policy's Q by solving V = π·R + bonus + γ·P_π·V. `q` is the initial estimate."""
    expected_reward = (policy * mdp.rewards).sum(axis=1) + bonus
    chain = mdp.gamma * mdp.chain(policy)
    if not sparse.issparse(chain):
        return mdp.lookahead(np.linalg.solve(np.eye(mdp.num_states) - chain, expected_reward))
    system = sparse.eye_array(mdp.num_states, format="csr") - chain
    if mdp.num_states <= MAX_FACTORISED_STATES:
        return mdp.lookahead(spsolve(system.tocsc(), expected_reward))

    # BiCGSTAB is fast but can break down, so it only initialises the fixed-point iteration.
    initial_v = (policy * q).sum(axis=1) + bonus
    tolerance *= 1 - mdp.gamma
    with np.errstate(all="ignore"):
        proposal, _ = bicgstab(system, expected_reward, initial_v, rtol=1e-15, atol=tolerance, maxiter=500)
        start = min(initial_v, proposal, key=lambda v: abs(system @ v - expected_reward).max())
    v, _ = _find_fixed_point(lambda v: expected_reward + chain @ v, start, tolerance, MAX_SWEEPS)
    return mdp.lookahead(v)


@np.errstate(over="ignore", invalid="ignore")  # reported below, as one error
def _find_fixed_point(
    step: Callable[[np.ndarray], np.ndarray], values: np.ndarray, tolerance: float, max_iterations: int
) -> tuple[np.ndarray, np.ndarray]:
    """Apply `step` until it changes no value by more than `tolerance`. Also return the residuals."""
    validate_number(max_iterations, "max_iterations", "at least 1", lambda value: value >= 1)
    residuals = [np.inf]
    for _ in range(int(max_iterations)):
        change, values = values, step(values)
        change -= values  # in place: allocation is much of the cost of a large sweep
        residual = float(np.abs(change, out=change).max())
        if not residual < np.inf:
            raise SoftRLError(
                "The values became NaN or infinite. Check the rewards' scale and the regularizer."
            )
        # Large values cannot meet a small tolerance in float64: they stall at their rounding error.
        stalled = residuals[-1] <= residual <= 1e-13 * abs(values).max()
        residuals.append(residual)
        if residual <= tolerance or stalled:
            return values, np.array(residuals[1:])
    raise SoftRLError(
        f"The solver did not converge in {int(max_iterations):,} iterations: the last change was "
        f"{residuals[-1]:.3g} and the tolerance is {tolerance:.3g}. Raise max_iterations or tolerance, "
        "or lower gamma. Policy iteration needs far fewer iterations than value iteration."
    )


@np.errstate(over="ignore")  # Q/α may reach −∞, which is probability 0
def _build_greedy_solution(
    mdp: MDP, q: np.ndarray, residuals: np.ndarray, temperature: float, regularizer: Regularizer
) -> Solution:
    v = np.where(mdp.terminal, 0, regularizer.value(q, temperature))
    ranked = q
    if temperature == 0:  # actions that differ only by numerical error are ties
        ranked = np.where(np.isclose(q, v[:, None], rtol=1e-9, atol=1e-12), v[:, None], q)
    policy = regularizer.policy(ranked, temperature)
    validate_distributions(policy, lambda state: f"{type(regularizer).__name__}'s policy in state {state}")
    return Solution(np.ascontiguousarray(q), v, np.ascontiguousarray(policy), residuals)


def _validate_arguments(mdp: MDP, temperature: float, regularizer: Regularizer, tolerance: float) -> None:
    validate_number(temperature, "temperature", "a finite number, 0 or more", lambda value: value >= 0)
    validate_number(tolerance, "tolerance", "a finite number, 0 or more", lambda value: value >= 0)
    if not isinstance(regularizer, Regularizer):
        raise SoftRLError(
            f"regularizer must be an object such as Shannon() or Tsallis(), not {regularizer!r}."
        )
    require_memory(40 * mdp.transitions.nnz + 64 * mdp.rewards.size, f"Solving {mdp}", "Use fewer states.")

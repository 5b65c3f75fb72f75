"""A finite Markov decision process."""

import copy
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from softrl.errors import SoftRLError, require_memory
from softrl.tabular.checks import validate_array, validate_distributions, validate_number

BYTES_PER_TRANSITION = 64  # at the peak, while the copies below coexist


class MDP:
    """States 0..S−1, actions 0..A−1, and a discount.

    Args:
        transitions: P(s′|s,a), dense [S,A,S] or SciPy sparse [S·A,S] with row s·A + a.
        rewards: the expected reward R(s,a), [S,A].
        gamma: the discount, in [0, 1).
        terminal: [S] mask. Entering such a state ends the episode, so it yields neither reward nor
            entropy. Its rows of `transitions` may be empty.
        start: [S] distribution of the first state; by default uniform over the non-terminal states.
        ending: for episodes that end on a transition and not in a state, the part of `transitions`
            that ends them, in the same shape.

    `transitions` and `ending` are always stored as CSR arrays [S·A,S].
    """

    def __init__(
        self,
        transitions: ArrayLike | sparse.sparray,
        rewards: ArrayLike,
        gamma: float,
        terminal: ArrayLike | None = None,
        start: ArrayLike | None = None,
        *,
        ending: ArrayLike | sparse.sparray | None = None,
    ) -> None:
        self.gamma = _validate_discount(gamma)
        rewards = validate_array(rewards, "rewards")
        if rewards.ndim != 2 or rewards.size == 0:
            raise SoftRLError(f"rewards must have shape (states, actions), not {rewards.shape}.")
        self.num_states, self.num_actions = rewards.shape

        self.terminal = self._validate_terminal_mask(terminal)
        self.start = self._validate_start(start)
        # Column-major, like every Q: NumPy reduces over a few long columns far faster than many short rows.
        self.rewards = np.asfortranarray(np.where(self.terminal[:, None], 0.0, rewards))

        self.transitions = self._copy_to_csr(transitions, "transitions")
        self.ending = self._copy_to_csr(
            sparse.csr_array(self.transitions.shape) if ending is None else ending, "ending"
        )
        totals = validate_distributions(
            self.transitions,
            lambda row: "transitions for state {}, action {}".format(*divmod(row, self.num_actions)),
            skip=np.repeat(self.terminal, self.num_actions),
        )
        if ending is not None and (self.ending.min() < 0 or not (self.ending - self.transitions).max() <= 0):
            raise SoftRLError("Each entry of ending must lie between 0 and the same entry of transitions.")
        for matrix in (self.transitions, self.ending):  # 1/(1−γ) would magnify a row's rounding error
            matrix.data /= np.repeat(totals, np.diff(matrix.indptr))

    @classmethod
    def from_env(cls, env: gym.Env, gamma: float) -> MDP:
        """Return the MDP of an `MDPEnv`, or of any environment with a `P` table. Wrappers are ignored."""
        unwrapped = env.unwrapped
        if isinstance(existing_mdp := getattr(unwrapped, "mdp", None), MDP):
            mdp = copy.copy(existing_mdp)
            mdp.gamma = _validate_discount(gamma)
            return mdp
        return cls(gamma=gamma, **_read_transition_table(unwrapped))

    @cached_property
    def onward(self) -> np.ndarray | sparse.csr_array:
        """P(s′ and no termination | s,a) as [A·S,S], with row a·S + s; dense where that is faster."""
        states, actions = self.rewards.shape
        matrix = (self.transitions - self.ending)[np.arange(states * actions).reshape(-1, actions).T.ravel()]
        matrix.data[self.terminal[matrix.indices]] = 0
        matrix.data[np.repeat(np.tile(self.terminal, actions), np.diff(matrix.indptr))] = 0
        matrix.eliminate_zeros()
        return matrix.toarray() if actions * states**2 <= 4 * matrix.nnz + 20_000 else matrix

    def lookahead(self, v: np.ndarray) -> np.ndarray:
        """Q(s,a) = R(s,a) + γ·Σ P(s′|s,a)·V(s′), with V = 0 after termination. [S] → [S,A]."""
        q = (self.onward @ (self.gamma * v)).reshape(self.num_actions, -1).T
        q += self.rewards
        return q

    def chain(self, policy: np.ndarray) -> np.ndarray | sparse.csr_array:
        """P_π(s′|s) = Σ π(a|s)·P(s′|s,a), without the episodes that end. [S,A] → [S,S]."""
        states, actions = policy.shape
        rows = np.arange(policy.size).reshape(actions, states).T.ravel()
        return sparse.csr_array((policy.ravel(), rows, np.arange(states + 1) * actions)) @ self.onward

    def __repr__(self) -> str:
        return f"MDP(states={self.num_states}, actions={self.num_actions}, gamma={self.gamma})"

    def _validate_terminal_mask(self, terminal: ArrayLike | None) -> np.ndarray:
        if terminal is None:
            return np.zeros(self.num_states, dtype=bool)
        mask = validate_array(terminal, "terminal", (self.num_states,))
        if not np.isin(mask, (0, 1)).all():
            raise SoftRLError("terminal must be a mask of True and False, not a list of states.")
        return mask.astype(bool)

    def _validate_start(self, start: ArrayLike | None) -> np.ndarray:
        if start is None:
            allowed = ~self.terminal | self.terminal.all()
            return allowed / allowed.sum()
        start = validate_array(start, "start", (self.num_states,))
        return start / validate_distributions(start[None], lambda _: "start")

    def _copy_to_csr(self, values: Any, name: str) -> sparse.csr_array:
        """Return a CSR copy of `values`, [S·A,S]."""
        states, actions = self.rewards.shape
        if not sparse.issparse(values):
            values = validate_array(values, name, (states, actions, states)).reshape(-1, states)
        elif values.shape != (states * actions, states):
            raise SoftRLError(
                f"Sparse {name} must have shape (states·actions, states) = {(states * actions, states)}, "
                f"not {values.shape}."
            )
        count = values.nnz if sparse.issparse(values) else int(np.count_nonzero(values))
        require_memory(BYTES_PER_TRANSITION * count, f"An MDP of {count:,} transitions", "Use fewer states.")
        matrix = sparse.csr_array(values, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix


def _validate_discount(gamma: float) -> float:
    return validate_number(gamma, "gamma", "at least 0 and below 1", lambda value: 0 <= value < 1)


def _read_transition_table(env: Any) -> dict[str, Any]:
    """Return `MDP`'s arguments from `P[state][action] = [(probability, next state, reward, done)]`."""
    name = env.spec.id if env.spec else type(env).__name__
    spaces = env.observation_space, env.action_space
    if not hasattr(env, "P") or not all(isinstance(space, gym.spaces.Discrete) for space in spaces):
        raise SoftRLError(
            f"{name} cannot be solved exactly: that requires Discrete observations and actions and a "
            "transition table `P`, as FrozenLake, CliffWalking and Taxi have."
        )
    (states, first_state), (actions, first_action) = ((int(space.n), int(space.start)) for space in spaces)
    try:
        table = [
            (state * actions + action, probability, successor - first_state, reward, done)
            for state in range(states)
            for action in range(actions)
            for probability, successor, reward, done in env.P[first_state + state][first_action + action]
            if probability != 0
        ]
        row, probability, successor, reward, done = np.array(table, dtype=np.float64).T
        row, successor = row.astype(int), successor.astype(int)
        transitions, ending = (
            sparse.csr_array((part, (row, successor)), shape=(states * actions, states))
            for part in (probability, probability * done)
        )
    except (LookupError, TypeError, ValueError) as error:
        raise SoftRLError(
            f"{name}'s P[state][action] must list (probability, next state, reward, terminated) "
            f"for all {states} states and {actions} actions: {error!r}"
        ) from error
    rewards = np.bincount(row, probability * reward, states * actions).reshape(states, actions)

    # A state is terminal if episodes end there and none can ever act in it.
    start = getattr(env, "initial_state_distrib", None)
    terminal = np.zeros(states, dtype=bool)
    if start is not None:
        terminal[successor[done != 0]] = True
        terminal[successor[done == 0]] = False
        terminal[validate_array(start, "initial_state_distrib", (states,)) > 0] = False
    return {
        "transitions": transitions,
        "rewards": rewards,
        "terminal": terminal,
        "start": start,
        "ending": ending,
    }

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse

from softrl.errors import SoftRLError
from softrl.tabular import (
    MDP,
    GridWorld,
    MDPEnv,
    Regularizer,
    Shannon,
    Tsallis,
    soft_policy_evaluation,
    soft_policy_iteration,
    soft_value_iteration,
)

SOLVERS = [soft_value_iteration, soft_policy_iteration]
deterministic = settings(max_examples=60, deadline=None, derandomize=True, database=None)
temperatures = st.sampled_from([0, 1e-3, 0.1, 1, 10])
regularizers = st.sampled_from([Shannon(), Tsallis()])


@st.composite
def mdps(draw):
    states, actions = draw(st.integers(2, 12)), draw(st.integers(1, 5))
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    transitions = rng.dirichlet(np.full(states, draw(st.sampled_from([0.1, 1]))), (states, actions))
    gamma = draw(st.sampled_from([0, 0.5, 0.9, 0.97]))
    return MDP(transitions, rng.normal(size=(states, actions)), gamma, rng.random(states) < 0.2)


@deterministic
@given(mdps(), temperatures, regularizers)
def test_both_solvers_agree(mdp, temperature, regularizer):
    by_value, by_policy = (solve(mdp, temperature, regularizer=regularizer) for solve in SOLVERS)
    assert abs(by_value.q - by_policy.q).max() < 1e-6 and abs(by_value.v - by_policy.v).max() < 1e-6


@deterministic
@given(mdps(), temperatures, regularizers)
def test_the_backup_contracts_by_gamma(mdp, temperature, regularizer):
    first, second = np.random.default_rng(0).normal(0, 5, (2, *mdp.rewards.shape))
    after = [mdp.lookahead(regularizer.value(q, temperature)) for q in (first, second)]
    assert abs(after[0] - after[1]).max() <= mdp.gamma * abs(first - second).max() + 1e-12
    residuals = soft_value_iteration(mdp, temperature, regularizer=regularizer).residuals
    assert (residuals[1:] <= mdp.gamma * residuals[:-1] + 1e-12).all()


@deterministic
@given(mdps(), temperatures, regularizers)
def test_policy_improvement_never_lowers_q(mdp, temperature, regularizer):
    policy = np.random.default_rng(0).dirichlet(np.ones(mdp.num_actions), mdp.num_states)
    q = -np.inf
    for _ in range(5):
        before, q = q, soft_policy_evaluation(mdp, policy, temperature, regularizer=regularizer).q
        assert (q >= before - 1e-9).all()
        policy = regularizer.policy(q, temperature)


@deterministic
@given(mdps(), temperatures)
def test_the_soft_value_is_within_the_entropy_bound_of_the_hard_one(mdp, temperature):
    gap = soft_policy_iteration(mdp, temperature).v - soft_policy_iteration(mdp, 0).v
    assert gap.min() >= -1e-9 and gap.max() <= temperature * np.log(mdp.num_actions) / (1 - mdp.gamma) + 1e-9


@pytest.mark.parametrize("solve", SOLVERS)
def test_closed_form_solutions(solve):
    self_loop_solution = solve(MDP(np.ones((1, 2, 1)), [[1, 2]], 0.5), 0.5)
    assert self_loop_solution.v[0] == approx(2 * 2.06346, abs=1e-4) and self_loop_solution.policy[
        0
    ] == approx([0.1192, 0.8808], abs=1e-4)

    terminating_mdp = MDP(np.tile([0, 1], (2, 2, 1)), [[1, 1.5], [9, 9]], 0.9, terminal=[False, True])
    assert solve(terminating_mdp, 5).q[0].tolist() == [1, 1.5]  # no reward or entropy after termination
    assert solve(terminating_mdp, 1, regularizer=Tsallis()).v.tolist() == [1.5625, 0]

    tied = MDP(np.ones((1, 3, 1)), [[1000, 1000, 0]], 0)
    assert solve(tied, 0).policy.tolist() == [[0.5, 0.5, 0]]
    assert solve(tied, 0.01).v[0] == approx(1000.0069, abs=1e-4)


def test_a_custom_regularizer_gives_the_exact_solution():
    class DoubledShannon(Regularizer):
        def entropy(self, policy):
            return 2 * Shannon().entropy(policy)

        def argmax(self, z):
            return Shannon().argmax(z / 2)

    mdp = GridWorld(slip=0.2).mdp
    assert soft_value_iteration(mdp, 0.01, regularizer=DoubledShannon()).q == approx(
        soft_value_iteration(mdp, 0.02).q
    )


def test_sparse_and_dense_agree_on_a_grid_too_large_to_factorise():
    mdp = GridWorld(["S" + "." * 39, *["." * 40] * 38, "." * 39 + "G"], slip=0.2, gamma=0.95).mdp
    dense = MDP(mdp.transitions.toarray().reshape(1600, 4, 1600), mdp.rewards, 0.95, mdp.terminal)
    assert abs(soft_policy_iteration(mdp, 0.01).q - soft_value_iteration(dense, 0.01).q).max() < 1e-6


@pytest.mark.parametrize(
    ("id", "kwargs", "value"),
    [("FrozenLake-v1", {"is_slippery": False}, 0.9**5), ("CliffWalking-v1", {}, -(1 - 0.9**13) / 0.1)],
)
def test_shortest_paths_of_gymnasiums_tables(id, kwargs, value):
    mdp = MDP.from_env(gym.make(id, **kwargs), 0.9)
    assert mdp.start @ soft_value_iteration(mdp, 0).v == approx(value)


def test_taxi_has_no_reward_after_termination():
    (id,) = [id for id in gym.registry if id.startswith("Taxi")][-1:]
    assert soft_value_iteration(MDP.from_env(gym.make(id), 0.9), 0.1).q.max() == 20


def test_sampled_soft_returns_match_the_value():
    env = GridWorld(slip=0.2, gamma=0.9)
    solution, rng, returns = soft_value_iteration(env.mdp, 0.02), np.random.default_rng(0), []
    bonus = 0.02 * Shannon().entropy(solution.policy)
    for sampled_env in (env, MDPEnv(env.mdp)):
        for seed in range(1000):
            (state, _), total, discount, terminated = sampled_env.reset(seed=seed), 0, 1, False
            while not terminated:
                total += discount * bonus[state]
                state, reward, terminated, _, _ = sampled_env.step(rng.choice(4, p=solution.policy[state]))
                total, discount = total + discount * reward, 0.9 * discount
            returns.append(total)
    assert np.mean(returns) == approx(solution.v[0], abs=3 * np.std(returns) / len(returns) ** 0.5)


LOOP = np.ones((1, 2, 1))


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: MDP(0.9 * LOOP, [[0, 0]], 0.9), "state 0, action 0.*sums to 0.9"),
        (lambda: MDP(np.tile([1.5, -0.5], (2, 1, 1)), [[0], [0]], 0.9), "negative"),
        (lambda: MDP(LOOP, [[0, np.nan]], 0.9), r"rewards\[0, 1\] is nan"),
        (lambda: MDP(sparse.csr_array([[np.nan], [1]]), [[0, 0]], 0.9), "NaN"),
        (lambda: MDP(LOOP, [[0, 0, 0]], 0.9), r"shape \(1, 3, 1\)"),
        (lambda: MDP(LOOP, [[0, 0]], 1), "gamma"),
        (lambda: soft_value_iteration(MDP(LOOP, [[0, 0]], 0.9), -1), "temperature"),
        (lambda: soft_value_iteration(MDP(LOOP, [[0, 1]], 0.9), 1, max_iterations=3), "did not converge"),
        (lambda: MDP.from_env(gym.make("CartPole-v1"), 0.9), "transition table"),
        (lambda: GridWorld("S..\n.G"), "Line 2"),
        (lambda: GridWorld("S?G"), r"unknown symbol '\?'"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(invalid_call, message):
    with pytest.raises(SoftRLError, match=message):
        invalid_call()

"""Targets and losses against manually computed values."""

import math
from pathlib import Path

import pytest
import torch
from gymnasium.spaces import Box, Discrete
from pytest import approx

from softrl.agents import REDQ, SAC, SQL, TQC, CrossQ, DiscreteSAC, MunchausenDQN, SACv1, SoftDQN
from softrl.data import Batch
from softrl.errors import SoftRLError
from softrl.nn import SquashedGaussian
from softrl.studies.study import expand_study
from tests.helpers import ROOT, make_random_batch

OBSERVATION_SPACE, ACTION_SPACE = Box(-1, 1, (1,)), Box(-1, 1, (1,))


def set_constant_output(network, values):
    network.head.weight.data.zero_()
    network.head.bias.data.copy_(torch.tensor(values).view_as(network.head.bias))


def make_transition_batch(rewards=(1.0,), terminated=0.0, action=0, steps=None):
    obs, extra = torch.zeros(1, 1), {}
    if steps:
        extra = {"steps": torch.tensor([steps]), "between": torch.zeros(len(rewards) - 1, 1, 1)}
    return Batch(
        obs, torch.tensor([action]), torch.tensor(rewards)[:, None], obs, torch.tensor([terminated]), **extra
    )


@pytest.fixture
def patch_log_prob_to_minus_one(monkeypatch):
    monkeypatch.setattr(SquashedGaussian, "sample_with_log_prob", lambda self: (self.mode(), -torch.ones(1)))


@pytest.mark.parametrize(("terminated", "target"), [(0.0, 5.5), (1.0, 1.0)])
def test_only_termination_stops_the_bootstrap(terminated, target):
    agent = SoftDQN(OBSERVATION_SPACE, Discrete(2), gamma=0.9, temperature=0.5)
    set_constant_output(agent.critic_target, [5 - 0.5 * math.log(2)] * 2)
    assert agent.td_target(make_transition_batch(terminated=terminated)).item() == approx(target)


@pytest.mark.usefixtures("patch_log_prob_to_minus_one")
def test_sac_target_uses_minimum_critic_and_entropy_bonus():
    agent = SAC(OBSERVATION_SPACE, ACTION_SPACE, gamma=0.9, temperature=0.2)
    set_constant_output(agent.critic_target, [5, 7])
    assert agent.td_target(make_transition_batch()).item() == approx(5.68)
    assert agent.td_target(make_transition_batch(terminated=1.0)).item() == 1


@pytest.mark.parametrize(
    ("rewards", "steps", "terminated", "bonus", "target"),
    [
        ((1.0, 1.0, 1.0), 3, 0.0, 0, 3.75),
        ((1.0, 1.0, 0.0), 2, 0.0, 0, 5.5),
        ((1.0, 1.0, 0.0), 2, 1.0, 0, 1.5),
        ((1.0, 1.0, 1.0), 3, 0.0, 1, 4.5),
        ((1.0, 1.0, 0.0), 2, 1.0, 1, 2.0),
    ],
)
def test_n_step_target_includes_intermediate_entropy_bonuses(rewards, steps, terminated, bonus, target):
    agent = SoftDQN(OBSERVATION_SPACE, Discrete(2), gamma=0.5, temperature=bonus / math.log(2))
    set_constant_output(agent.critic, [0, 0])
    batch = make_transition_batch(rewards, terminated, steps=steps)
    assert agent.td_target(batch, torch.tensor([16.0])).item() == approx(target)


@pytest.mark.parametrize(
    ("bonus", "one_step", "two_steps"), [("full", 3.5, 3.25), ("centered", 3.25, 2.875), ("none", 3, 2.5)]
)
def test_entropy_bonus_forms(bonus, one_step, two_steps):
    # α·H = 1, α·b = 0.5, and the expected next Q is 4.
    settings = {"initial_temperature": 1 / math.log(2), "target_entropy": math.log(2) / 2}
    agent = SoftDQN(OBSERVATION_SPACE, Discrete(2), gamma=0.5, entropy_bonus=bonus, **settings)
    set_constant_output(agent.critic, [0, 0])
    set_constant_output(agent.critic_target, [4, 4])
    assert agent.td_target(make_transition_batch()).item() == approx(one_step)
    assert agent.td_target(make_transition_batch((1.0, 1.0), steps=2)).item() == approx(two_steps)
    assert agent.td_target(make_transition_batch(terminated=1.0)).item() == 1


def test_only_discrete_agents_with_a_learned_temperature_default_to_the_centered_bonus():
    agents = [SoftDQN(OBSERVATION_SPACE, Discrete(2)), DiscreteSAC(OBSERVATION_SPACE, Discrete(2))]
    agents += [SoftDQN(OBSERVATION_SPACE, Discrete(2), temperature=0.1), SAC(OBSERVATION_SPACE, ACTION_SPACE)]
    assert [agent.settings.entropy_bonus for agent in agents] == ["centered"] * 2 + ["full"] * 2


def test_sql_takes_the_minimum_of_its_critics():
    agent = SQL(OBSERVATION_SPACE, ACTION_SPACE, critics=2, temperature=1)
    for critic in (agent.critic, agent.critic_target):
        set_constant_output(critic, [7, 5])
    assert agent.soft_value(torch.zeros(3, 1)).tolist() == approx([5 + math.log(2)] * 3)
    assert agent.q_values([0], agent.act([0], deterministic=True)) == 5
    losses = agent.compute_losses(make_transition_batch(terminated=1.0, action=[0.0]), ("critic", "sampler"))
    assert losses["critic"][0].item() == approx((6**2 + 4**2) / 2)


def test_the_benchmark_runs_sql_with_two_critics_and_hard_target_copies():
    _, jobs = expand_study(ROOT / "experiments/sac_benchmark", {"agents": "sql", "seeds": 1}, Path())
    assert {tuple(job.config.agent[key] for key in ("critics", "tau", "target_every")) for job in jobs} == {
        (2, 1, 1000)
    }


def test_double_q_evaluates_online_policy_with_target_network():
    agent = SoftDQN(OBSERVATION_SPACE, Discrete(2), temperature=0, double=True)
    set_constant_output(agent.critic, [1, 0])
    set_constant_output(agent.critic_target, [3, 9])
    assert agent.soft_value(torch.zeros(1, 1)).item() == 3


def test_dueling_centres_the_advantages():
    agent = SoftDQN(OBSERVATION_SPACE, Discrete(2), dueling=True)
    set_constant_output(agent.critic, [10, 1, 5])
    assert agent.q_values([0]).tolist() == [8, 12]


def test_discrete_sac_sums_over_actions():
    agent = DiscreteSAC(OBSERVATION_SPACE, Discrete(2), temperature=0.5)
    set_constant_output(agent.actor, [0, 0])
    set_constant_output(agent.critic_target, [[1, 6], [2, 5]])
    assert agent.soft_value(torch.zeros(1, 1)).item() == approx(3 + 0.5 * math.log(2))


@pytest.mark.parametrize(("action", "bonus"), [(1, 0.9 * (2 - 2.06346)), (0, 0.9 * -1)])
def test_munchausen_adds_its_clipped_log_policy(action, bonus):
    agent = MunchausenDQN(OBSERVATION_SPACE, Discrete(2), gamma=0.9, temperature=0.5)
    set_constant_output(agent.critic_target, [1, 2])
    assert agent.td_target(make_transition_batch(action=action)).item() == approx(
        1 + 0.9 * 2.06346 + bonus, abs=1e-4
    )


def test_redq_takes_the_minimum_of_two_distinct_critics():
    agent, zero = REDQ(OBSERVATION_SPACE, ACTION_SPACE, critics=3, hidden=[4]), torch.zeros(1, 1)
    set_constant_output(agent.critic_target, [1, 2, 3])
    sampled_targets = [agent.target_q(zero, zero).item() for _ in range(900)]
    assert [sampled_targets.count(value) / 900 for value in (1, 2, 3)] == [
        approx(2 / 3, abs=0.05),
        approx(1 / 3, abs=0.05),
        0,
    ]


def test_tqc_drops_the_highest_atoms_of_the_pool():
    agent, zero = TQC(OBSERVATION_SPACE, ACTION_SPACE, critics=2, atoms=3, dropped_atoms=1), torch.zeros(1, 1)
    set_constant_output(agent.critic_target, [[1, 2, 3], [4, 8, 9]])
    assert sorted(agent.target_q(zero, zero)[:, 0].tolist()) == [1, 2, 3, 4]


def test_tqc_weights_errors_by_quantile():
    agent = TQC(OBSERVATION_SPACE, ACTION_SPACE, critics=1, atoms=2, dropped_atoms=0)
    set_constant_output(agent.critic, [0.5, 4])  # at levels 1/4 and 3/4, against a target of 1
    loss, _ = agent.critic_loss(make_transition_batch(terminated=1.0, action=[0.0]))
    assert loss.item() == approx((0.25 * 0.125 + 0.25 * 2.5) / 2)


@pytest.mark.usefixtures("patch_log_prob_to_minus_one")
def test_sac_v1_scales_rewards_and_regresses_its_value_network():
    agent = SACv1(OBSERVATION_SPACE, ACTION_SPACE, gamma=0.9)
    for network, values in ((agent.critic, [5, 7]), (agent.value, [2]), (agent.value_target, [10])):
        set_constant_output(network, values)
    losses = agent.compute_losses(make_transition_batch(action=[0.0]), ("critic", "value"))
    assert losses["critic"][1]["value/target"].item() == approx(5 + 9)
    assert losses["value"][0].item() == approx(0.5 * (5 + 1 - 2) ** 2)
    assert agent.q_values([0], [0]) == approx(1)  # in the environment's units


def test_the_deterministic_ablation_has_no_entropy_and_fixed_noise():
    policy = SACv1(OBSERVATION_SPACE, ACTION_SPACE, fixed_noise=0.1).policy(torch.zeros(5000, 1))
    assert not policy.entropy().any()
    assert policy.sample().std().item() == approx(0.1, rel=0.05)


def test_crossq_normalises_current_and_next_batch_jointly_and_has_no_target():
    agent = CrossQ(OBSERVATION_SPACE, ACTION_SPACE, hidden=[4], critic_hidden=[4])
    batch = make_random_batch(agent)
    agent.critic_loss(batch)
    first = agent.critic.norms[0]
    assert (first.batches, agent.actor.norms[0].batches) == (1, 0)
    assert first.mean[0, 0, 0].item() == approx(0.01 * torch.cat([batch.obs, batch.next_obs]).mean().item())
    assert not any("target" in name for name in agent.state_dict())


def test_regression_pairs_each_prediction_with_its_own_target():
    agent, values = SAC(OBSERVATION_SPACE, ACTION_SPACE), torch.tensor([1.0, 2.0])
    assert agent.compute_td_loss(make_transition_batch(), values, values)[0] == 0
    weighted = make_transition_batch()._replace(weights=torch.tensor([1.0, 0.5]))
    assert agent.compute_td_loss(weighted, values, 0 * values)[0] == (0.5 + 0.5 * 2) / 2


@pytest.mark.parametrize(
    ("agent", "actions", "target", "expected_range"),
    [(SoftDQN, Discrete(2), 0.7, "0 and 0.6931"), (SAC, Box(-1, 1, (2,)), 1.5, "and 1.367")],
)
def test_unreachable_target_entropy_is_rejected(agent, actions, target, expected_range):
    with pytest.raises(SoftRLError, match=expected_range):
        agent(OBSERVATION_SPACE, actions, target_entropy=target)


def test_unsupported_action_space_error_lists_compatible_agents():
    with pytest.raises(SoftRLError, match="discrete_sac"):
        SAC(OBSERVATION_SPACE, Discrete(2))
    with pytest.raises(SoftRLError, match="tqc"):
        SoftDQN(OBSERVATION_SPACE, ACTION_SPACE)

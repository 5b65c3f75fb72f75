"""Requirements for every agent. The suite is parametrized over the files in configs/agent/."""

import copy

import numpy as np
import pytest
import torch

import softrl
from softrl.checkpoint_files import read_checkpoint
from softrl.errors import SoftRLError
from softrl.learning.backend import Backend
from softrl.learning.gradients import GradientFunction
from softrl.training import compose
from softrl.training.assembly import build_agent, build_data
from tests.helpers import (
    TINY,
    are_state_dicts_equal,
    assert_member_matches_separate_run,
    assert_same_run,
    build_plain_trainer,
    make_random_batch,
    read_metric,
    read_state_dict,
    run_on_two_ranks,
    run_training,
    run_until_update,
)

SHORT_RUN = ["steps=150", "eval.max_steps=20"]


def train_from_overrides(overrides, **trainer):
    config = compose([*TINY, *overrides])
    agent = build_agent(config)
    data = build_data(config, agent)
    build_plain_trainer(**trainer).fit(agent, datamodule=data)
    return agent, data


def test_300_steps_with_100_warmup_steps_perform_200_updates(settings, agent):
    checkpoint = read_checkpoint(run_training("run", *settings))
    assert (checkpoint["run"]["env_step"], checkpoint["updates"], checkpoint["global_step"]) == (
        300,
        200,
        200,
    )
    for name, initial in agent.named_parameters():
        assert not torch.equal(initial, checkpoint["state_dict"][name]), name
    for name in ("policy/entropy", "policy/temperature", "value/q"):
        assert 300 in read_metric("run", name)


def test_each_loss_trains_its_own_network_only(agent):
    networks, batch = agent.get_parameter_groups(), make_random_batch(agent)

    def compute_gradients(nan_loss_name):
        """Set one loss to NaN, which propagates to the gradients of every network that it trains."""

        def compute_losses_with_nan(batch, scheduled_networks):
            terms = agent.compute_losses(batch, scheduled_networks)
            return terms | {nan_loss_name: (terms[nan_loss_name][0] * torch.nan, {})}

        return GradientFunction(compute_losses_with_nan, networks).compute(batch, tuple(networks))[0]

    for nan_loss_name in networks:
        nan_networks = {
            name
            for name, network_gradients in compute_gradients(nan_loss_name).items()
            if any(g.isnan().any() for g in network_gradients)
        }
        assert nan_networks == {nan_loss_name}


def test_no_gradient_flows_through_a_target(agent):
    for _, metrics in agent.compute_losses(
        make_random_batch(agent), tuple(agent.get_parameter_groups())
    ).values():
        assert "value/target" not in metrics or not metrics["value/target"].requires_grad


@pytest.mark.usefixtures("remove_draw_order_dependence")
def test_compiled_gradients_match_eager(agent):
    batch, results = make_random_batch(agent, 16), []
    for compile in (False, True):
        agent_copy = copy.deepcopy(agent)
        groups, backend = agent_copy.get_parameter_groups(), Backend(agent.device, compile)
        step = backend.compile(GradientFunction(agent_copy.compute_all_losses, groups).compute)
        torch.manual_seed(1)
        gradients, _, means, _ = step(batch, tuple(groups))
        results.append((gradients, means, agent_copy.state_dict()))
        assert backend.is_compiled() == compile
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-3)


def test_bf16_trains_with_float32_values(settings):
    agent, _ = train_from_overrides([*settings, *SHORT_RUN], precision="bf16-mixed")
    batch, names, values = make_random_batch(agent), tuple(agent.get_parameter_groups()), []
    for enabled in (True, False):
        torch.manual_seed(1)
        with torch.autocast("cpu", torch.bfloat16, enabled):
            losses = copy.deepcopy(agent).compute_losses(batch, names)
        values.append({name: v for _, metrics in losses.values() for name, v in metrics.items()})
    assert {value.dtype for value in [*values[0].values(), *agent.parameters()]} == {torch.float32}
    assert not torch.equal(values[0]["value/q"], values[1]["value/q"])
    torch.testing.assert_close(values[0]["value/q"], values[1]["value/q"], atol=0.05, rtol=0.05)


@pytest.mark.parametrize(
    "replay", [[], ["data.prioritized=true", "data.n_step=3"]], ids=["plain", "prioritized"]
)
def test_resume_is_exact(settings, agent, replay):
    if replay and agent.n_step_unsupported_reason:
        with pytest.raises(SoftRLError, match="n_step=1: "):
            run_training("rejected", *settings, *replay)
        replay = replay[:1]
    settings = [*settings, *SHORT_RUN, *replay, "agent.normalize_observations=true"]
    run_until_update(23, "interrupted", *settings)
    assert_same_run(run_training("interrupted", *settings), run_training("uninterrupted", *settings))


def get_replay_settings(agent):
    return ["data.prioritized=true", f"data.n_step={1 if agent.n_step_unsupported_reason else 3}"]


def test_a_member_of_a_population_matches_a_separate_run(monkeypatch, settings, agent):
    # ε-greedy's uniform actions must come from the noise that the comparison fixes.
    monkeypatch.setattr(
        torch,
        "randint",
        lambda high, size, dtype=torch.long, device=None: (high * torch.rand(size)).to(dtype),
    )
    # Adam would turn the rounding error of a zero gradient into a full-size step.
    optimizer = ["agent.optimizer=sgd", "agent.lr=1e-2", "agent.max_grad_norm=1"]
    run = ["steps=130", "eval.max_steps=10", "agent.normalize_observations=true"]
    assert_member_matches_separate_run(monkeypatch, *settings, *run, *optimizer, *get_replay_settings(agent))


def test_a_population_in_mixed_precision_resumes_exactly(settings):
    settings = [*settings, "steps=110", "eval.max_steps=5", "seeds=2", "trainer.precision=bf16-mixed"]
    run_until_update(4, "interrupted", *settings)
    interrupted, uninterrupted = run_training("interrupted", *settings), run_training("other", *settings)
    assert read_checkpoint(interrupted / "seed-1")["run"]["population"]
    assert_same_run(interrupted / "seed-1", uninterrupted / "seed-1")


def train_and_get_rank_state(settings):
    agent, data = train_from_overrides(settings, devices=2)
    return agent.state_dict(), data.buffer.storage.columns["obs"][:50], torch.get_rng_state(), agent.updates


def test_two_ranks_have_equal_parameters_and_distinct_experience(settings, agent):
    first, second = run_on_two_ranks(
        train_and_get_rank_state, [*settings, *SHORT_RUN, "agent.normalize_observations=true"]
    )
    assert are_state_dicts_equal(first[0], second[0])
    assert not np.array_equal(first[1], second[1]) and not torch.equal(first[2], second[2])
    assert first[3] == second[3] == 50


def train_rank(directory, settings):
    run_training(directory, *settings, "trainer.devices=2", "env.num_envs=2")


@pytest.mark.slow
def test_resume_on_two_ranks_is_exact(settings):
    for directory, stages in {"resumed": [132, 160], "uninterrupted": [160]}.items():
        for steps in stages:
            run_on_two_ranks(train_rank, directory, [*settings, *SHORT_RUN, f"steps={steps}"])
    assert are_state_dicts_equal(read_state_dict("resumed"), read_state_dict("uninterrupted"))


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["seed=0", "seeds=2"])
def test_a_whole_run_compiles(caplog, capsys, settings, layout):
    run_training("run", *settings, *SHORT_RUN, layout, "compile=true")
    assert "without compilation" not in caplog.text and "separately" not in capsys.readouterr().out


def test_save_and_load_round_trip(settings):
    agent, data = train_from_overrides([*settings, *SHORT_RUN])
    agent.trainer.save_checkpoint("agent.ckpt", weights_only=False)
    loaded = softrl.load("agent.ckpt")
    assert type(loaded) is type(agent) and loaded.settings == agent.settings
    for obs in data.buffer.storage.columns["obs"][:5].numpy():
        action = agent.act(obs, deterministic=True)
        assert np.array_equal(loaded.act(obs, deterministic=True), action)
        assert loaded.q_values(obs, action) == agent.q_values(obs, action)
        assert loaded.actions.space.contains(loaded.act(obs))

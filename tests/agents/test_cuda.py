"""Every agent on a GPU, where its update and its acting are CUDA graphs."""

from unittest import mock

import numpy as np
import pytest
import torch
from torch._dynamo.utils import counters

import softrl
from softrl.agents import SAC
from softrl.learning.cuda_graph import CudaGraph
from softrl.learning.learner import Learner
from tests.helpers import (
    are_state_dicts_equal,
    assert_same_run,
    read_rows,
    read_state_dict,
    run_training,
    run_until_update,
)

pytestmark = pytest.mark.gpu
CUDA = ["trainer.accelerator=cuda", "compile=true", "steps=150", "eval.max_steps=20", "cuda_graph=true"]
FAST = ["tf32=true", "data.overlap=true", "data.storage_device=accelerator", "env.workers=2"]


@pytest.fixture(autouse=True)
def assert_no_eager_fallback(caplog):
    counters.clear()
    yield
    assert not [record for record in caplog.get_records("call") if "without compilation" in record.message]
    assert not counters["inductor"]["cudagraph_skips"]


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_mixed_precision_trains_and_checkpoint_loads_on_cpu(settings, agent, precision):
    loaded = softrl.load(run_training("run", *settings, *CUDA, f"trainer.precision={precision}"))
    assert loaded.device.type == "cpu" and not are_state_dicts_equal(
        read_state_dict("run"), agent.state_dict()
    )
    assert loaded.actions.space.contains(loaded.act(np.zeros(loaded.observations.shape)))


@pytest.mark.usefixtures("remove_draw_order_dependence")
def test_cuda_graph_run_matches_eager_run(settings):
    # Adam would turn the rounding error of a zero gradient into a full-size step.
    settings = [*settings, *CUDA, "agent.optimizer=sgd", "agent.lr=1e-3"]
    graphed, eager = (
        read_state_dict(run_training("graphed", *settings)),
        read_state_dict(run_training("eager", *settings, "compile=false")),
    )
    torch.testing.assert_close(graphed, eager, atol=1e-4, rtol=1e-3)


def test_resume_is_exact(settings, agent):
    replay = ["data.prioritized=true", f"data.n_step={1 if agent.n_step_unsupported_reason else 3}"]
    settings = [*settings, *CUDA, *replay, "agent.normalize_observations=true"]
    run_until_update(23, "interrupted", *settings)
    assert_same_run(run_training("interrupted", *settings), run_training("uninterrupted", *settings))


def test_resume_is_exact_with_images():
    settings = [*CUDA, "agent=soft_dqn", "env.id=tests.tasks:Images-v0", "env.kwargs.side=84"]
    run_until_update(23, "interrupted", *settings)
    assert_same_run(run_training("interrupted", *settings), run_training("uninterrupted", *settings))


def test_device_storage_matches_host_storage_after_resume():
    settings = [*CUDA, "data.prioritized=true", "data.n_step=3"]
    run_until_update(23, "device", *settings, "data.storage_device=accelerator")
    assert_same_run(
        run_training("device", *settings, "data.storage_device=accelerator"),
        run_training("host", *settings),
    )


def test_an_update_does_not_synchronize_with_the_host(monkeypatch):
    update = Learner.update
    monkeypatch.setattr("softrl.training.assembly.SEGMENT_SECONDS", 1e6)  # each segment captures anew

    def update_without_synchronization(agent, batch):
        torch.cuda.set_sync_debug_mode("error" if agent.updates > 5 else "default")  # after the capture
        try:
            return update(agent, batch)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Learner, "update", update_without_synchronization)
    assert read_rows(run_training("run", *CUDA, "agent.max_grad_norm=1"))[-1]["updates"] == 50


@pytest.fixture
def population_settings(settings, agent):
    replay = ["data.prioritized=true", f"data.n_step={1 if agent.n_step_unsupported_reason else 3}"]
    return [*settings, *CUDA, *replay, "seeds=2", "agent.optimizer=sgd", "agent.max_grad_norm=1"]


def test_a_population_resumes_exactly(population_settings):
    run_until_update(23, "interrupted", *population_settings)
    roots = [run_training(name, *population_settings) for name in ("interrupted", "uninterrupted")]
    assert_same_run(*(root / "seed-1" for root in roots))


@pytest.mark.usefixtures("remove_draw_order_dependence")
def test_a_population_matches_its_eager_run(population_settings):
    graphed = read_state_dict(run_training("graphed", *population_settings) / "seed-1")
    eager = read_state_dict(run_training("eager", *population_settings, "compile=false") / "seed-1")
    torch.testing.assert_close(graphed, eager, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    "settings", [[], ["seeds=2", "trainer.precision=bf16-mixed"]], ids=["run", "population"]
)
def test_replayed_updates_equal_launched_ones(monkeypatch, settings):
    settings = [*CUDA, *settings, "agent.lr_half_life=20", "agent.actor_every=2", "agent.target_every=3"]
    with mock.patch.object(CudaGraph, "_capture", autospec=True, side_effect=CudaGraph._capture) as capture:
        replayed = run_training("replayed", *settings)
    assert capture.call_count >= 5  # four kinds of update, and acting
    monkeypatch.setattr(CudaGraph, "__call__", lambda self, *arguments: self.function(*arguments))
    member = "seed-1" * ("seeds=2" in settings)
    assert_same_run(replayed / member, run_training("launched", *settings) / member)


class ReadsTheUpdateCount(SAC):
    def actor_loss(self, batch):
        loss, metrics = super().actor_loss(batch)
        return loss, metrics | {"number": loss.detach() * 0 + self.updates}


def test_a_python_value_that_changes_is_not_captured(caplog):
    directory = run_training("run", *CUDA, f"agent._target_={__name__}.ReadsTheUpdateCount")
    assert read_rows(directory)[-1]["number"] == 24.5
    caplog.get_records("call").clear()  # it falls back to eager mode


def test_a_population_with_every_optimization_resumes_exactly():
    run_until_update(23, "interrupted", *CUDA, *FAST, "seeds=3")
    roots = [run_training(name, *CUDA, *FAST, "seeds=3") for name in ("interrupted", "uninterrupted")]
    assert_same_run(*(root / "seed-2" for root in roots))


@pytest.mark.parametrize("projection", ["false", "true"])
def test_a_graph_of_the_gradients_alone_gives_the_same_run(projection):
    settings = [
        *CUDA,
        "agent.optimizer=sgd",
        "data.prioritized=true",
        f"agent.weight_projection={projection}",
    ]
    whole = read_state_dict(run_training("whole", *settings))
    torch.testing.assert_close(read_state_dict(run_training("parts", *settings, "cuda_graph=false")), whole)

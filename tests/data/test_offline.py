"""Offline data in each batch, and a user's replay buffer."""

import shutil
import sys
from functools import partial

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
from minari.data_collector import EpisodeBuffer

from softrl.data import ReplayBuffer, ReplayDataModule
from softrl.errors import SoftRLError
from softrl.training import compose
from tests.data.test_frames import STACKED, make_stacked_env
from tests.helpers import (
    ROOT,
    assert_member_matches_separate_run,
    assert_same_run,
    read_state_dict,
    run_on_two_ranks,
    run_training,
    run_until_update,
)
from tests.tasks import Counter

pytestmark = pytest.mark.filterwarnings("ignore:.*is set to None", "ignore:.*env_spec is None")
COUNTER = ["env.id=tests.tasks:Counter-v0", "env.kwargs.limit=5", "steps=140"]


@pytest.fixture(autouse=True)
def isolate_minari(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def record_dataset(name="demo-v0", reward=9.0, action_space=Counter.action_space):
    """Episodes that observe 100..103 and terminate, and 200..202 and are truncated."""
    episodes = [
        EpisodeBuffer(
            observations=np.arange(first, first + length + 1.0)[:, None],
            actions=np.full((length, 1), 0.5, np.float32),
            rewards=[reward] * length,
            terminations=[False] * (length - 1) + [terminates],
            truncations=[False] * (length - 1) + [not terminates],
        )
        for first, length, terminates in [(100, 3, True), (200, 2, False)]
    ]
    spaces = {"observation_space": Counter.observation_space, "action_space": action_space}
    minari.create_dataset_from_buffers(name, episodes, **spaces)
    return name


def collect(env=partial(Counter, 5), **options):  # noqa: B008
    data = ReplayDataModule(env, None, 50, warmup_steps=50, batch_size=400, **options)
    data.setup()
    assert not [batch for segment in data.train_dataloader() for batch in segment]
    return data


@pytest.mark.parametrize("source", ["demo-v0", "minari/demo-v0"])
@pytest.mark.parametrize(("fraction", "online_count"), [(0.25, 300), (1, 0)])
def test_a_minari_dataset_supplies_its_share_of_a_batch(source, fraction, online_count):
    record_dataset()
    batch = collect(offline=source, offline_fraction=fraction).sample()
    assert batch.rewards[0].tolist() == [1] * online_count + [9] * (400 - online_count)
    assert set(batch.obs[online_count:, 0].tolist()) == {100, 101, 102, 200, 201}
    assert torch.equal(batch.next_obs, batch.obs + 1) and (batch.action[online_count:] == 0.5).all()
    assert torch.equal(batch.terminated.bool(), batch.next_obs[:, 0] == 103)


def test_offline_n_step_returns_end_with_their_episode_and_have_no_priority():
    data = collect(offline=record_dataset(), n_step=2, prioritized=True)
    batch = data.sample()
    assert torch.equal(batch.rewards.sum(0)[200:], 9 * (batch.next_obs - batch.obs)[200:, 0])
    assert set(batch.next_obs[200:, 0].tolist()) == {102, 103, 202} and batch.between.shape == (1, 400, 1)
    data.lockstep.update_priorities(batch.indices, torch.tensor([0.5] * 200 + [1e6] * 200))
    assert data.buffer.sampler.max_priority == 1 and (batch.weights[200:] == 1).all()


def test_a_run_supplies_its_replay_after_wraparound():
    run_training("source", *COUNTER, "data.capacity=60", "env.num_envs=2", "env.kwargs.limit=8")
    batch = collect(offline="source", offline_fraction=1).sample()
    assert torch.equal(batch.next_obs, batch.obs + 1) and set(batch.obs[:, 0].tolist()) == set(range(8))


def test_a_run_supplies_its_shared_frames():
    run_training("source", *STACKED)
    batch = collect(partial(make_stacked_env, 3), offline="source", offline_fraction=1).sample()
    assert torch.equal(batch.obs[:, 1:], batch.next_obs[:, :-1]) and len(batch.obs.unique(dim=0)) > 60


def test_a_run_of_format_1_supplies_its_replay():
    source = ROOT / "tests/fixtures/format-1/sac"
    batch = collect("Pendulum-v1", offline=str(source), offline_fraction=1).sample()
    assert batch.obs[:, :2].norm(dim=1) == pytest.approx(np.ones(400)) and (batch.rewards < 0).all()


def test_a_run_with_another_action_repeat_is_rejected():
    run_training("source", *COUNTER, "env.action_repeat=2")
    with pytest.raises(SoftRLError, match=r"source has env\.action_repeat=2, but this run has 1"):
        run_training("rejected", *COUNTER, "data.offline=source")
    assert read_state_dict(run_training("accepted", *COUNTER, "data.offline=source", "env.action_repeat=2"))


def train_by_rank(directory, *overrides):
    options = ["env.id=tests.tasks:Byrank-v0", "eval.max_steps=5", "steps=120", "trainer.devices=2"]
    return run_training(directory, *options, *overrides)


def train_on_own_replay():
    return train_by_rank("mixed", f"data.offline={train_by_rank('source')}")


def test_a_run_of_two_ranks_supplies_the_replay_of_both():
    assert read_state_dict(run_on_two_ranks(train_on_own_replay)[0])
    data = collect(offline="source", offline_fraction=1)
    batch = data.sample()
    assert (data.lockstep.offline.storage.successor >= 0).sum() == 120
    assert torch.equal(batch.next_obs, batch.obs + 1)


def test_unusable_data_is_rejected(monkeypatch):
    with pytest.raises(SoftRLError, match=r"wide-v0 has Box\(-2.0, 2.0.*environment has Box\(-1.0, 1.0"):
        collect(offline=record_dataset("wide-v0", action_space=gym.spaces.Box(-2, 2, (1,))))
    with pytest.raises(SoftRLError, match="non-finite reward in its row 0"):
        collect(offline=record_dataset(reward=np.nan))
    for source in ("missing-v0", "minari", "runs/typo"):
        with pytest.raises(SoftRLError, match="neither a run directory nor a readable Minari"):
            collect(offline=source)
    monkeypatch.setitem(sys.modules, "minari", None)
    with pytest.raises(SoftRLError, match='"minari" extra'):
        collect(offline="demo-v0")


def test_rlpd_resumes_exactly_unless_its_data_has_changed():
    settings = [*COUNTER, "agent=rlpd", "data.updates_per_step=2", f"data.offline={record_dataset()}"]
    run_until_update(33, "resumed", *settings)
    assert_same_run(run_training("resumed", *settings), run_training("plain", *settings))
    shutil.rmtree("minari")
    record_dataset(reward=8.0)
    with pytest.raises(SoftRLError, match="demo-v0 has changed"):
        run_training("resumed", *settings, "steps=150")


def test_rlpd_has_the_papers_settings():
    config = compose(["agent=rlpd"])
    agent = config.agent_class(
        Counter.observation_space, gym.spaces.Box(-1, 1, (6,)), **config.agent_settings
    )
    assert (agent.temperature.target_entropy, agent.settings.critics, agent.critic.norm) == (-3, 10, "layer")


def test_a_member_draws_its_own_offline_samples(monkeypatch):
    assert_member_matches_separate_run(
        monkeypatch, *COUNTER, f"data.offline={record_dataset()}", "data.n_step=2"
    )


class ScalingBuffer(ReplayBuffer):
    """Samples only first steps, and scales their rewards."""

    def __init__(self, storage, sampler, factor):
        super().__init__(storage, sampler)
        self.transforms.append(lambda batch, rows, rng: batch.rewards.mul_(factor))

    def sample_rows(self, size, rng):
        rows = np.flatnonzero(self.storage.successor >= 0)
        return rng.choice(rows[self.storage.read("obs", rows)[:, 0].numpy() == 0], size), None


def test_a_users_buffer_chooses_and_transforms_the_batches(monkeypatch):
    target = "tests.data.test_offline.ScalingBuffer"
    batch = collect(buffer={"_target_": target, "factor": 3}).sample()
    assert (batch.obs == 0).all() and (batch.rewards == 3).all()
    overrides = f"data.buffer._target_={target}", "data.buffer.factor=3"
    assert_member_matches_separate_run(monkeypatch, *COUNTER, *overrides)
    with pytest.raises(SoftRLError, match="not a subclass of ReplayBuffer"):
        run_training("invalid", "data.buffer._target_=collections.deque")

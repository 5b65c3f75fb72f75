"""The datamodule owns the environments and the replay buffer, and yields the run as segments."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule, Trainer
from lightning.pytorch.utilities.seed import isolate_rng
from lightning_utilities import apply_to_collection

from softrl.data.batch import Batch
from softrl.data.collector import Collector
from softrl.data.datasets import Dataset, open_dataset
from softrl.data.evaluation import EvalSettings, Evaluation
from softrl.data.lockstep import Lockstep
from softrl.data.resources import CPU, build_buffer, build_offline_buffer, build_table, require_replay_memory
from softrl.data.schedule import TrainingSchedule
from softrl.data.segments import SegmentLoader
from softrl.data.settings import CollectionSettings, DataSettings
from softrl.data.simulators import build_collector, build_pool
from softrl.data.tables import Layout, get_layout
from softrl.envs import ActionAdapter, EnvFactory, ObservationAdapter, get_env_factory
from softrl.envs.episodes import EpisodeSeeds
from softrl.envs.factory import make_single_env
from softrl.envs.goals import GoalTask
from softrl.envs.probe import EnvDescription, Spaces, probe_env
from softrl.envs.randomness import get_global_states, restore_global_states, seed_globals
from softrl.envs.spaces import require_same_spaces
from softrl.errors import SoftRLError
from softrl.migrations import FORMAT_VERSION, migrate_experience
from softrl.trainer_control import disable_validation, enable_mid_epoch_validation


class ReplayDataModule(LightningDataModule):
    """One epoch is the whole run. A further `fit` keeps the replay buffer and adds `steps` more steps.

    Args:
        env: a Gymnasium id, or a function that makes an environment or a `VectorEnv`.
        explore: maps a batch of observations to actions, such as `agent.explore`.
        steps: environment steps over all environments and ranks, warm-up included.
        seed: determines the episodes, the sampling and the global random generators.
        num_envs: environments on each rank, each in a worker process if `subprocess`. By default, a
            `VectorEnv` gives its own count.
        info_keys: values of an episode's last `info` to log, besides `is_success`.
        updates_per_batch: the most updates in a segment. More amortise the Trainer's overhead and change no
            result, but its batch hooks and `max_steps` then act only that often.
        train_env: makes the training environments, if they differ from the evaluation ones of `env`.
        segment_seconds: the longest duration of a segment.
        workers: without `subprocess`, the worker processes that share the environments, or 0 for none.
        action_repeat: the simulator steps that one step of `env` takes. All step counts then include them.
        settings: see `DataSettings`.
    """

    lockstep: Lockstep
    collector: Collector

    def __init__(
        self,
        env: str | EnvFactory,
        explore: Callable[[np.ndarray], np.ndarray],
        steps: int,
        seed: int = 0,
        num_envs: int = 1,
        subprocess: bool = False,
        info_keys: Sequence[str] = (),
        updates_per_batch: int = 1,
        train_env: EnvFactory | None = None,
        segment_seconds: float = math.inf,
        workers: int = 0,
        action_repeat: int = 1,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.settings = DataSettings.parse(settings, "data")
        counts = {"num_envs": num_envs, "updates_per_batch": updates_per_batch, "workers": workers}
        sizes = CollectionSettings.parse(
            {"steps": steps, "seed": seed, "action_repeat": action_repeat} | counts
        )
        self.save_hyperparameters({"data": self.settings.model_dump() | sizes.model_dump()})
        self.steps, self.seed, self._requested_env_count = sizes.steps, sizes.seed, sizes.num_envs
        self.updates_per_batch, self.segment_seconds = sizes.updates_per_batch, segment_seconds
        self._factories, self.explore = (env := get_env_factory(env), train_env), explore
        self.env, self.train_env = partial(make_single_env, env), train_env or env
        self.subprocess, self.info_keys, self.seeds = subprocess, info_keys, EpisodeSeeds(self.seed)
        self.action_repeat = sizes.action_repeat
        self.schedule = TrainingSchedule(
            self.steps, self.settings.warmup_steps, self.settings.updates_per_step / self.action_repeat
        )
        self.workers, self.rank, self.world_size = sizes.workers, 0, 1
        self.member_index: int | None = None  # in a population, which then sets `lockstep`
        self._saved_state: dict[str, Any] | None = None

    @cached_property
    def env_description(self) -> EnvDescription:
        return probe_env(*self._factories)

    @property
    def spaces(self) -> Spaces:
        return self.env_description.spaces

    @cached_property
    def num_envs(self) -> int:
        count = self.env_description.vector_size or self._requested_env_count
        if self._requested_env_count not in (1, count):
            raise SoftRLError(
                f"num_envs={self._requested_env_count}, but the vector environment has {count}."
            )
        return count

    @cached_property
    def goal_task(self) -> GoalTask | None:
        with isolate_rng(include_cuda=False):
            return GoalTask(make_single_env(self.train_env)) if self.settings.her else None

    @cached_property
    def dataset(self) -> Dataset | None:
        if (source := self.settings.offline) is None:
            return None
        dataset = open_dataset(source, self.observations, self.actions, self.action_repeat)
        require_same_spaces(dataset.spaces, self.spaces, f"data.offline={source}")
        return dataset

    @cached_property
    def actions(self) -> ActionAdapter:
        return ActionAdapter(self.spaces.action_space)

    @cached_property
    def observations(self) -> ObservationAdapter:
        return ObservationAdapter(self.spaces.observation_space, "raw")

    @cached_property
    def layout(self) -> Layout:
        return get_layout(self.observations, self.actions)

    @property
    def env_indices(self) -> range:
        """The indices of this rank's environments among those of all ranks."""
        return range(self.rank * self.num_envs, (self.rank + 1) * self.num_envs)

    def validate_trainer(self, trainer: Trainer | None) -> None:
        """Reject settings that do not fit the ranks or the memory, before anything is allocated."""
        settings = self.settings
        world_size, local_size = (trainer.world_size, trainer.num_devices) if trainer else (1, 1)
        if settings.batch_size % world_size:
            raise SoftRLError(
                f"data.batch_size={settings.batch_size} does not divide over {world_size} ranks."
            )
        if settings.capacity < (minimum := 4 * world_size * self.num_envs):
            raise SoftRLError(f"data.capacity must be at least {minimum}: 4 for each environment.")
        require_replay_memory(self, trainer.strategy.root_device if trainer else CPU, world_size, local_size)
        _ = self.goal_task, self.dataset  # each is validated when it is created

    def setup(self, stage: str = "fit") -> None:
        trainer, schedule = self.trainer, self.schedule
        self.rank, self.world_size = (trainer.global_rank, trainer.world_size) if trainer else (0, 1)
        self.device = trainer.strategy.root_device if trainer else CPU
        # A Monitor sets these two in its own `setup`.
        self.intervals: list[int] = []  # a segment ends at each multiple of these environment steps
        self.eval_settings: EvalSettings | None = None  # `fit` evaluates only if it is set
        if trainer:
            enable_mid_epoch_validation(trainer)
        if stage != "fit":
            return
        schedule.step_size = self.num_envs * self.world_size * self.action_repeat
        schedule.end_step = (schedule.env_step // self.steps + 1) * self.steps
        is_first_fit = not hasattr(self, "buffer")
        if is_first_fit:
            self.validate_trainer(trainer)
            own_seeds, global_seeds = np.random.SeedSequence([self.seed, self.rank]).spawn(2)
            self.rng = np.random.default_rng(own_seeds)
            seed_globals(global_seeds)
        if self.member_index is None:
            table = build_table(self, 1, self.device) if is_first_fit else self.lockstep.table
            offline = build_offline_buffer(self, self.device) if is_first_fit else self.lockstep.offline
            self.lockstep = Lockstep(build_pool({0: self}, 1), table, offline, self.explore)
        if is_first_fit:
            self.buffer = build_buffer(self, self.lockstep.table)
        self.collector = build_collector(self, self.lockstep.pool)
        if self.member_index is None:
            self.lockstep.activate({0: self})

    def train_dataloader(self) -> SegmentLoader:
        """Start the episodes, or resume those of a checkpoint, which Lightning loads after `setup`."""
        if self.trainer and self.eval_settings is None:
            disable_validation(self.trainer)
        if state := self._saved_state:
            self._restore(state)
        elif not self.collector.has_started:
            self.collector.reset()
        return SegmentLoader(self)

    def val_dataloader(self) -> Collection[Evaluation]:
        """Return a set, because Lightning would take a list for several loaders."""
        return {Evaluation(self, self.eval_settings or EvalSettings.parse({}))}

    def test_dataloader(self) -> Collection[Evaluation]:
        """The test episodes follow the validation episodes, so they share no seed."""
        settings = self.eval_settings or EvalSettings.parse({})
        return {Evaluation(self, settings, first_episode=settings.episodes)}

    def teardown(self, stage: str = "fit") -> None:
        if stage == "fit" and self.member_index is None:
            self.collector.keep_final_state()
            self.lockstep.pool.close()

    def on_exception(self, exception: BaseException) -> None:
        if hasattr(self, "lockstep") and self.member_index is None:
            self.lockstep.pool.close()

    def sample(self) -> Batch:
        self.schedule.updates += 1
        return self.lockstep.sample(self.settings.batch_size // self.world_size, self.settings.n_step)

    def state_dict(self) -> dict[str, Any]:
        if not hasattr(self, "collector"):
            return {}
        state = {
            "format": FORMAT_VERSION,
            "seed_bits": self.seeds.bits,
            "rank": [self.rank, self.world_size],
            "env_step": self.schedule.env_step,
            "updates": self.schedule.updates,
            "buffer": self.buffer.state_dict(),
            "collector": self.collector.state_dict(),
            "offline_digest": self.lockstep.offline and self.lockstep.offline.digest,
            "rng": self.rng.bit_generator.state,
            "global_rngs": get_global_states(self.device),
        }
        # Weights-only loading rejects NumPy arrays. The tensors share their memory.
        return apply_to_collection(
            state, np.ndarray, lambda a: torch.from_numpy(a if a.flags.writeable else a.copy())
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        state = apply_to_collection(state_dict, torch.Tensor, torch.Tensor.numpy)
        migrate_experience(state, self.observations)
        self.seeds = EpisodeSeeds(self.seed, state["seed_bits"])
        if self.trainer and self.trainer.state.fn != "fit":
            return
        if (saved := state["rank"]) != [self.rank, self.world_size]:
            raise SoftRLError(
                f"Rank {self.rank} of {self.world_size} cannot load the experience of rank {saved[0]} of "
                f"{saved[1]}. `softrl train` saves every rank's."
            )
        self._saved_state = state

    def _restore(self, state: dict[str, Any]) -> None:
        schedule, self._saved_state = self.schedule, None
        if (offline := self.lockstep.offline) and state.get("offline_digest") not in (None, offline.digest):
            raise SoftRLError(f"data.offline={self.settings.offline} has changed since the run started.")
        schedule.end_step, schedule.env_step, schedule.updates = (
            self.steps,
            state["env_step"],
            state["updates"],
        )
        self.buffer.load_state_dict(state["buffer"])
        self.collector.load_state_dict(state["collector"])
        self.rng.bit_generator.state = state["rng"]
        restore_global_states(state["global_rngs"], self.device)

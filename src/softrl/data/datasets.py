"""Reads the transitions that `data.offline` names: a Minari data set, or the replay buffer of a run."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from lightning_utilities import apply_to_collection

from softrl.checkpoint_files import LAST, get_experience_path, read_checkpoint, read_file
from softrl.data.storage import NO_SUCCESSOR
from softrl.data.tables import Columns
from softrl.envs import ActionAdapter, ObservationAdapter
from softrl.envs.spaces import describe_space
from softrl.errors import SoftRLError, build_missing_extra_error
from softrl.migrations import migrate_experience

BLOCK_ROWS = 4_096


class Dataset(Protocol):
    spaces: dict[str, Any]  # `observation_space` and `action_space`, as `describe_space` returns them

    def count_rows(self) -> int: ...

    def read_blocks(self) -> Iterator[Columns]:
        """Yield consecutive rows in the form of `ReplayStorage`. `successor` counts from the first block."""


def open_dataset(
    source: str, observations: ObservationAdapter, actions: ActionAdapter, action_repeat: int
) -> Dataset:
    """`source` is a run directory, a Minari data set's directory, or the id of a local Minari data set."""
    path = Path(source).expanduser()
    if (path / LAST).exists():
        run = RunDataset(path, observations)
        if run.action_repeat != action_repeat:
            raise SoftRLError(
                f"data.offline={source} has env.action_repeat={run.action_repeat}, but this run has "
                f"{action_repeat}, so their transitions span different numbers of simulator steps."
            )
        return run
    try:
        import minari
    except ModuleNotFoundError as error:
        raise build_missing_extra_error("minari", f"data.offline={source} is not a run, so it") from error
    try:
        dataset = minari.MinariDataset(path / "data") if path.is_dir() else minari.load_dataset(source)
    except (OSError, ValueError, KeyError) as error:
        raise SoftRLError(
            f"data.offline={source} is neither a run directory nor a readable Minari data set. "
            f"`minari download ID` fetches a published one. Minari reports: {error}"
        ) from error
    return MinariDataset(dataset, observations, actions)


class MinariDataset:
    """Continuous actions are clipped to their bounds."""

    def __init__(self, dataset: Any, observations: ObservationAdapter, actions: ActionAdapter) -> None:
        self.dataset, self.observations, self.actions = dataset, observations, actions
        names = "observation_space", "action_space"
        self.spaces = {name: describe_space(getattr(dataset, name)) for name in names}

    def count_rows(self) -> int:
        return self.dataset.total_steps + self.dataset.total_episodes

    def read_blocks(self) -> Iterator[Columns]:
        first_row = 0
        for episode in self.dataset.iterate_episodes():
            action = self.actions.encode_batch(episode.actions)
            outcome = {
                "action": action if self.actions.is_discrete else action.clip(-1, 1),
                "reward": episode.rewards,
                "terminated": episode.terminations,
            }
            # The episode's last observation has a row, but no outcome.
            yield {name: np.concatenate([values, values[:1]]) for name, values in outcome.items()} | {
                "obs": self.observations.encode_batch(episode.observations),
                "successor": np.append(first_row + 1 + np.arange(len(episode)), NO_SUCCESSOR),
            }
            first_row += len(episode) + 1


class RunDataset:
    """The replay buffers of all ranks, as of the run's last checkpoint."""

    def __init__(self, directory: Path, observations: ObservationAdapter) -> None:
        checkpoint = read_checkpoint(directory)
        run, self.spaces, self.observations = checkpoint["run"], checkpoint["softrl"], observations
        self.action_repeat = run["config"]["env"].get("action_repeat", 1)
        self.paths = [
            get_experience_path(directory, run["env_step"], checkpoint["updates"], rank)
            for rank in range(run["ranks"])
        ]

    @cached_property
    def buffers(self) -> list[Columns]:
        files = [read_file(path, mmap=True) for path in self.paths]
        states = apply_to_collection(files, torch.Tensor, torch.Tensor.numpy)
        for state in states:
            migrate_experience(state, self.observations)
        return [state["buffer"] for state in states]

    def count_rows(self) -> int:
        return sum(len(buffer["obs"]) for buffer in self.buffers)

    def read_blocks(self) -> Iterator[Columns]:
        first_row = 0
        for buffer in self.buffers:
            for start in range(0, len(buffer["obs"]), BLOCK_ROWS):
                names = "obs", "action", "reward", "terminated", "successor"
                block = {name: buffer[name][start : start + BLOCK_ROWS] for name in names}
                successor = block["successor"]
                yield block | {
                    "obs": buffer["frames"][block["obs"]] if "frames" in buffer else block["obs"],
                    "successor": np.where(successor == NO_SUCCESSOR, NO_SUCCESSOR, successor + first_row),
                }
            first_row += len(buffer["obs"])
        del self.buffers  # releases the files

"""The results of runs: one metric's curve, and the conditions that it was measured under."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from softrl.config.experiment import flatten_settings
from softrl.config.yaml_files import read_yaml, read_yaml_document
from softrl.errors import SoftRLError
from softrl.migrations import migrate_config
from softrl.settings import NonNegative, Positive, Settings
from softrl.studies.metrics import read_series


@dataclass(frozen=True)
class RunSource:
    directory: Path
    config: dict[str, Any]
    task: str  # the title of its panel
    label: str  # the label of its curve


@dataclass(frozen=True, eq=False)
class Run:
    source: RunSource
    steps: np.ndarray
    values: np.ndarray
    is_finished: bool
    stopped_early: bool  # a callback ended it before `steps`
    environment_hashes: frozenset[str]  # of all its starts

    @property
    def seed(self) -> int:
        return self.source.config["seed"]


class _RunNumbers(Settings):
    steps: Positive[int]
    seed: NonNegative[int]


def read_recorded_config(directory: Path) -> dict[str, Any]:
    """Return a run's config.yaml in the current format. Its agent class is not imported."""
    file = directory / "config.yaml"
    config = read_yaml(file) if file.exists() else {}
    keys = flatten_settings({key: value for key, value in config.items() if "." not in str(key)})
    if missing := [key for key in ("agent.name", "env.id", "steps", "seed") if key not in keys]:
        cause = f"its config.yaml has no {', '.join(missing)}" if config else "it has no config.yaml"
        raise SoftRLError(f"{directory} is not a softrl run: {cause}. Pass only directories of softrl runs.")
    try:
        numbers = _RunNumbers.parse({key: config.get(key) for key in _RunNumbers.model_fields})
    except SoftRLError as error:
        raise SoftRLError(f"{file}: {error}") from error
    return migrate_config(config | numbers.model_dump())


def read_runs(sources: Sequence[RunSource], metric: str) -> list[Run]:
    all_series = [read_series(source.directory, metric, source.config["steps"]) for source in sources]
    tasks_with_metric = {
        source.task for source, series in zip(sources, all_series, strict=True) if series.values
    }
    runs = []
    for source, series in zip(sources, all_series, strict=True):
        points = series.implicit_zeros | series.values if source.task in tasks_with_metric else {}
        curve = np.array(sorted(points.items()), dtype=float).reshape(-1, 2)
        # Truncate a run that was extended beyond the requested steps, so that it aligns with other seeds.
        steps, values = curve[: np.searchsorted(curve[:, 0], source.config["steps"]) + 1].T
        is_complete = series.last_step >= source.config["steps"]
        stopped_early = series.stopped_early and not is_complete
        is_finished = len(steps) > 0 and (is_complete or stopped_early)
        runs.append(
            Run(source, steps, values, is_finished, stopped_early, _read_environment_hashes(source.directory))
        )
    return runs


def _read_environment_hashes(directory: Path) -> frozenset[str]:
    file = directory / "provenance.yaml"
    starts = (read_yaml_document(file) if file.exists() else None) or []
    if not isinstance(starts, list) or not all(isinstance(start, dict) for start in starts):
        raise SoftRLError(f"{file} must contain a list with one mapping per start of the run.")
    return frozenset(str(start["environment_hash"]) for start in starts if start.get("environment_hash"))

"""Records what reproducing a run requires besides its config: the code and package versions."""

import json
import platform
import shlex
import subprocess
import sys
from datetime import datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from lightning import Callback, Trainer

from softrl.config.yaml_files import format_yaml
from softrl.envs.source_hash import compute_environment_hash
from softrl.files import write_atomically


class ProvenanceWriter(Callback):
    """Writes config.yaml, and appends this start to provenance.yaml, after the initial checkpoint."""

    def __init__(self, directory: Path, config: dict[str, Any], population: list[Any] | None = None) -> None:
        self.directory, self.config, self.population = directory, config, population
        self.environment_hash = compute_environment_hash(config["env"])  # before training creates its envs

    def on_train_epoch_start(self, trainer: Trainer, agent: Any) -> None:
        if not trainer.is_global_zero:
            return
        with write_atomically(self.directory / "config.yaml") as temporary_path:
            temporary_path.write_text(format_yaml(self.config), encoding="utf-8")
        start = {
            "ranks": trainer.world_size,
            "population": self.population and [list(key) for key in self.population],
            "environment_hash": self.environment_hash,
            **collect_provenance(),
        }
        with (self.directory / "provenance.yaml").open("a", encoding="utf-8") as file:
            file.write(format_yaml([start]))


def collect_provenance() -> dict[str, Any]:
    return {
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "command": shlex.join(sys.argv),
        "commit": {
            "softrl": get_package_commit(Path(__file__).parents[1]),
            "working_directory": _describe_commit(Path.cwd()),
        },
        "platform": platform.platform(),
        "python": platform.python_version(),
        "packages": _list_packages(),
    }


def get_package_commit(package_directory: Path) -> str | None:
    """Return the commit that pip installed, or that of the checkout which contains `package_directory`."""
    # A repository around an installed package is the user's.
    for record in package_directory.parent.glob("softrl-*.dist-info"):
        origin = json.loads(metadata.Distribution.at(record).read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return _describe_commit(package_directory)


@cache  # it takes a fraction of a second, and a population has many runs
def _list_packages() -> dict[str, str]:
    packages = {package.name: package.version for package in metadata.distributions() if package.name}
    return dict(sorted(packages.items()))


def _describe_commit(directory: Path) -> str | None:
    """Return the commit hash, with the suffix "-dirty" if tracked files have changed."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=directory, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:
        return None

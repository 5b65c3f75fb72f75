"""Chooses a run's directory, and gives one process write access to it."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from softrl.config.schema import Config
from softrl.errors import SoftRLError
from softrl.training import hardware
from softrl.training.lock import lock_run_directory
from softrl.training.outputs import require_writable

DIRECTORY_VARIABLE = "SOFTRL_RUN_DIR"  # DDP repeats the command for each further rank
DEFAULT_ROOT = Path("runs")


@contextmanager
def open_run_directory(config: Config) -> Iterator[Path]:
    """Yield the locked directory. If the run is rejected, remove the directories that were created for it."""
    explicit = Path(config.run_dir).expanduser() if config.run_dir else None
    if not hardware.is_leader():
        yield explicit or _get_inherited_directory()
        return
    root = explicit or DEFAULT_ROOT
    created = [path for path in (root, *root.parents) if not os.path.lexists(path)]
    if explicit is None and config.trainer["num_nodes"] != 1:
        raise SoftRLError("Set run_dir to a directory that every rank can reach.")
    directory = explicit or create_run_directory(f"{config.agent['name']}-{config.env.id}")
    if explicit is None:
        os.environ[DIRECTORY_VARIABLE] = str(directory)
        created.insert(0, directory)
    try:
        with lock_run_directory(directory):
            try:
                require_writable(directory)
                yield directory
            finally:
                if created and [path.name for path in directory.iterdir()] == [".lock"]:
                    (directory / ".lock").unlink()
    finally:
        with suppress(OSError):  # a directory that is not empty stays
            for path in created:
                path.rmdir()


def create_run_directory(name: str) -> Path:
    """Create a directory under runs/ that no other process uses."""
    stem = f"{slugify(name)}-{datetime.now():%Y%m%d-%H%M%S}"
    candidates = (DEFAULT_ROOT / (stem + (f"-{n}" if n > 1 else "")) for n in itertools.count(1))
    try:
        return next(filter(_try_create_directory, candidates))
    except OSError as error:
        raise SoftRLError(f"Cannot create a directory under runs/: {error.strerror}. Set run_dir.") from error


def slugify(text: str) -> str:
    return re.sub(r"[^\w.=-]+", "_", text).strip("_")


def _get_inherited_directory() -> Path:
    if not (hardware.is_child() and DIRECTORY_VARIABLE in os.environ):
        raise SoftRLError("Set run_dir to a directory that every rank can reach.")
    return Path(os.environ[DIRECTORY_VARIABLE])


def _try_create_directory(path: Path) -> bool:
    try:
        path.mkdir(parents=True)
    except FileExistsError:
        return False
    return True

"""Atomic writes: a killed process or a full disk leaves the previous version of a file intact."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from softrl.errors import SoftRLError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds."""
    temporary_path = path.with_name(f".partial-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary_path
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise SoftRLError(f"Cannot write {path}: {error.strerror or error}.") from error

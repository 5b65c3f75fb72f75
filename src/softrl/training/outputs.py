"""Checks that a run can write its output files without overwriting any other file."""

import os
import tempfile
from pathlib import Path

from softrl.checkpoint_files import BEST, LAST
from softrl.errors import SoftRLError

OUTPUT_PATTERNS = (
    "config.yaml",
    "metrics.csv",
    BEST.as_posix(),
    "curves.png",
    "provenance.yaml",
    "videos/step-*.mp4",
    "checkpoints/*experience-*-rank*.pt",
)
# A run that was killed during its first save leaves only this file, and may start again.
INITIAL_EXPERIENCE_PATTERN = "*experience-0-0-rank*.pt"
PROBE_BYTES = 8192  # too large for a filesystem to store in the inode


def require_no_outputs(directory: Path) -> None:
    """Reject a directory for a new run if the run would overwrite or delete a file in it."""
    for pattern in OUTPUT_PATTERNS:
        for path in directory.glob(pattern):
            if not path.match(INITIAL_EXPERIENCE_PATTERN):
                raise SoftRLError(
                    f"{directory} has {path.relative_to(directory)} but no {LAST} to resume from. "
                    "Choose another run_dir."
                )


def require_writable(directory: Path) -> None:
    """Write a probe file, which detects an exhausted quota as well as a full disk."""
    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(os.urandom(PROBE_BYTES))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise SoftRLError(
            f"Cannot write to run_dir={directory}: {error.strerror}. Free disk space or set another run_dir."
        ) from error

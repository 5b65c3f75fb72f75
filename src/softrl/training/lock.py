"""The lock that gives one process write access to a run directory."""

import ctypes
import errno
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from softrl.errors import SoftRLError

FLOCK_UNSUPPORTED_ERRNOS = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP
LOCK_TIMEOUT_SECONDS = 1.0
LEASE_SECONDS = 30.0

log = logging.getLogger(__name__)


class LeaseLostError(SoftRLError):
    def __str__(self) -> str:
        return "This process lost its lease on run_dir, which another process may now be writing."


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock. A process that dies does not block the next one."""
    try:
        lock = _acquire_lock(directory)
    except filelock.Timeout:
        raise SoftRLError(f"Another process is writing the run in {directory}.") from None
    except OSError as error:
        raise SoftRLError(f"Cannot write to run_dir={directory}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def _acquire_lock(directory: Path) -> filelock.BaseFileLock:
    # The default fallback of filelock never expires if its holder died on another host.
    lock = filelock.FileLock(directory / ".lock", fallback_to_soft=False)
    try:
        lock.acquire(timeout=LOCK_TIMEOUT_SECONDS)
    except OSError as error:
        if error.errno not in FLOCK_UNSUPPORTED_ERRNOS:
            raise
        return _acquire_lease(directory)
    return lock


def _acquire_lease(directory: Path) -> filelock.BaseFileLock:
    """Acquire a marker file that expires when its holder stops renewing it."""
    holder_thread = ctypes.c_ulong(threading.get_ident())

    def interrupt_holder(_: object) -> None:
        """A holder that was suspended for longer than the lease must not write again."""
        ctypes.pythonapi.PyThreadState_SetAsyncExc(holder_thread, ctypes.py_object(LeaseLostError))

    lease = filelock.SoftFileLease(
        directory / ".lease", lease_duration=LEASE_SECONDS, on_compromise=interrupt_holder
    )
    try:
        lease.acquire(timeout=LOCK_TIMEOUT_SECONDS)
    except filelock.Timeout:
        log.warning(f"{directory} is locked. Waiting {LEASE_SECONDS:g} s for the lease to expire.")
        lease.acquire(timeout=LEASE_SECONDS + LOCK_TIMEOUT_SECONDS)
    return lease

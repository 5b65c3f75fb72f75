"""Environments that hang, crash or send signals. Use them as `tests.training.faulty_envs:Faulty-v0`."""

import ctypes
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import gymnasium as gym

from tests.tasks import Counter


class Faulty(Counter):
    """Calls the method named `behavior` at step `at_step` of an instance, on `rank` or on every rank."""

    def __init__(self, behavior, at_step=1, rank=None):
        super().__init__()
        self.behavior, self.at_step, self.rank = behavior, at_step, rank

    def step(self, action):
        if self.steps + 1 == self.at_step and self.rank in (None, int(os.environ.get("LOCAL_RANK", 0))):
            getattr(self, self.behavior)()
        return super().step(action)

    def exit(self):
        os._exit(7)

    def kill(self):
        signal.raise_signal(signal.SIGKILL)

    def disconnect(self):
        raise ConnectionResetError("simulator disconnected")

    def interrupt_and_hang(self):
        signal.raise_signal(signal.SIGINT)
        time.sleep(60)

    def interrupt_and_catch_once(self):
        with suppress(Exception):
            self.interrupt_and_hang()
        time.sleep(60)

    def interrupt_parent_and_hang(self):
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(60)

    def hang_holding_gil(self):
        Path(f"hung-{os.getpid()}").touch()
        ctypes.PyDLL(None).sleep(60)

    def hang_in_native_code(self):
        """Lock a mutex twice: no signal interrupts that wait."""
        Path(f"hung-{os.getpid()}").touch()
        mutex = ctypes.create_string_buffer(64)
        for _ in range(2):
            ctypes.CDLL(None).pthread_mutex_lock(mutex)


gym.register("Faulty-v0", Faulty, disable_env_checker=True)

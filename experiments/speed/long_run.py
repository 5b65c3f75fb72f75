"""Speed and memory through a run that exceeds its replay capacity: python experiments/speed/long_run.py"""

import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from baselines import build_softrl_command, start_process

from softrl.studies.metrics import read_last_step

STEPS, WINDOW = 1_300_000, 100_000

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        command = build_softrl_command(f"preset=sac/fast steps={STEPS + WINDOW} eval.every=0")
        process = start_process(command, 1, directory, subprocess.DEVNULL)
        process_info, cpu_seconds = psutil.Process(process.pid), []
        print("| steps | steps per CPU second | GB |\n|---|---|---|")
        for step in range(WINDOW, STEPS + 1, WINDOW):
            while read_last_step(Path(directory)) < step:
                assert process.poll() is None, "The run failed."
                time.sleep(0.1)
            cpu_seconds.append(sum(process_info.cpu_times()[:2]))
            speed = f"{WINDOW / (cpu_seconds[-1] - cpu_seconds[-2]):,.0f}" if len(cpu_seconds) > 1 else ""
            print(f"| {step:,} | {speed} | {process_info.memory_info().rss / 1e9:.3f} |", flush=True)
        process.terminate()
        process.wait()

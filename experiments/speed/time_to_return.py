"""The time to a return of 5,000 on HalfCheetah-v5, on one core, with start-up and evaluation included.

python experiments/speed/time_to_return.py [--peers-python PYTHON] [--seeds N ...] [--only NAME ...]
"""

import argparse
import csv
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
from baselines import Workload, build_baseline_command, build_softrl_command, start_process

from softrl.training import compose

TARGET_RETURN = 5_000
SBX_DEFAULTS = Workload("sac", "HalfCheetah-v5", 256, 256, 300_000, warmup=100, log_every=5_000, episodes=5)
CONFIGURATIONS = ("softrl-fast", "sbx-default", "sbx-fast")


def build_command(name: str, seed: int, baseline_python: str) -> list[str]:
    workload = replace(SBX_DEFAULTS, seed=seed)
    if name == "softrl-fast":
        evaluation = f"eval.every={workload.log_every} eval.episodes={workload.episodes}"
        return build_softrl_command(f"preset=sac/fast seed={seed} steps={workload.steps} {evaluation}")
    return build_baseline_command(
        "SBX", apply_fast_preset(workload) if name == "sbx-fast" else workload, baseline_python
    )


def apply_fast_preset(workload: Workload) -> Workload:
    config = compose(["preset=sac/fast"])
    agent, data, envs = config.agent, config.data, config.env.num_envs
    options = {"gamma": agent["gamma"], "tau": agent["tau"], "ent_coef": agent["temperature"]}
    options |= {"policy_delay": agent["actor_every"], "gradient_steps": round(envs * data.updates_per_step)}
    sizes = {"width": agent["hidden"][0], "batch": data.batch_size, "warmup": data.warmup_steps, "envs": envs}
    return replace(
        workload, **sizes, lr=agent["lr"], normalize=agent["normalize_observations"], baseline_options=options
    )


def measure_time_to_return(command: list[str], limit: float) -> tuple[float, dict[int, float]]:
    """Return the CPU seconds until `TARGET_RETURN` or `limit`, and the evaluation returns by step."""
    seconds, returns = 0.0, dict[int, float]()
    with tempfile.TemporaryDirectory() as directory, tempfile.TemporaryFile("w+") as output:
        process, metrics = start_process(command, 1, directory, output), Path(directory, "metrics.csv")
        process_info = psutil.Process(process.pid)
        while seconds < limit and max(returns.values(), default=0) < TARGET_RETURN:
            time.sleep(0.25)
            if process.poll() is not None:
                output.seek(0)
                sys.exit(f"The run ended short of {TARGET_RETURN:,}:\n{output.read()}")
            seconds = sum(process_info.cpu_times()[:4])
            rows = csv.DictReader(metrics.read_text().splitlines() if metrics.exists() else [])
            returns = {
                int(row["env_step"]): float(row["eval/return"]) for row in rows if row.get("eval/return")
            }
        process.terminate()
        process.wait()
    return seconds, returns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers-python", default=sys.executable, help='a Python with the "peers" extra')
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--only", nargs="+", choices=CONFIGURATIONS, default=CONFIGURATIONS)
    parser.add_argument("--limit", type=float, default=900, help="timeout per run, in CPU seconds")
    args = parser.parse_args()
    print("| configuration | seed | seconds | steps | best return |\n" + "|---" * 5 + "|")
    for seed in args.seeds:
        for name in args.only:
            seconds, returns = measure_time_to_return(
                build_command(name, seed, args.peers_python), args.limit
            )
            best = max(returns.values())
            duration_text = f"{seconds:.0f}" if best >= TARGET_RETURN else f"over {args.limit:.0f}"
            print(f"| {name} | {seed} | {duration_text} | {max(returns):,} | {best:,.0f} |", flush=True)


if __name__ == "__main__":
    main()

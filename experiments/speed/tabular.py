"""Time and memory of the exact solvers on sparse gridworlds.

    python experiments/speed/tabular.py [--sides 30 100 300 1000] [--method value|policy]

Each grid has no walls, and a start and a goal in opposite corners. It is solved to the default tolerance
in a process of its own, so the peak memory is that grid's: interpreter, construction and solve.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from softrl.tabular import GridWorld, soft_policy_iteration, soft_value_iteration

METHODS = {"value": soft_value_iteration, "policy": soft_policy_iteration}
GAMMA, TEMPERATURE, SLIP = 0.99, 0.01, 0.2


def measure_solver(side: int, method: str) -> list[str]:
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    start_time = time.perf_counter()
    mdp = GridWorld(rows, slip=SLIP, gamma=GAMMA).mdp
    build_end_time = time.perf_counter()
    solution = METHODS[method](mdp, TEMPERATURE)
    seconds = time.perf_counter() - build_end_time
    seconds_per_iteration = seconds / solution.iterations
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return [
        f"{side}×{side}",
        f"{mdp.transitions.nnz:,}",
        f"{build_end_time - start_time:.2f}",
        f"{seconds:.2f}",
        f"{solution.iterations:,}",
        f"{seconds_per_iteration * 1e3:.3f}",
        f"{seconds_per_iteration * 1e9 / mdp.transitions.nnz:.2f}",
        f"{peak_bytes / 1e9:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sides", type=int, nargs="+", default=[30, 100, 300, 1000])
    parser.add_argument("--method", choices=METHODS, default="value")
    args = parser.parse_args()
    unit = "sweep" if args.method == "value" else "round"
    print(f"Soft {args.method} iteration, gamma {GAMMA}, temperature {TEMPERATURE}, slip {SLIP}\n")
    print(f"| grid | transitions | build s | solve s | {unit}s | ms a {unit} | ns a transition | peak GB |")
    print("|---" * 8 + "|")
    for side in args.sides:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print("|", " | ".join(pool.submit(measure_solver, side, args.method).result()), "|", flush=True)


if __name__ == "__main__":
    main()

"""Draw the lecture's figures into this directory, and print what each shows.

python experiments/lecture/run.py [--only NAME ...]
"""

import argparse
from pathlib import Path

import exact
import learned
import torch
from matplotlib import cycler, rcParams
from matplotlib.figure import Figure

from softrl.library_warnings import suppress_library_warnings
from softrl.studies.theme import COLORS, PAGE_WIDTH_INCHES, RC_PARAMS

FIGURES = {  # by file name: the drawing function, and the width in inches
    "coin": (exact.draw_coin, PAGE_WIDTH_INCHES / 2),
    "temperatures": (exact.draw_temperatures, PAGE_WIDTH_INCHES),
    "convergence": (exact.draw_convergence, PAGE_WIDTH_INCHES / 2),
    "improvement": (exact.draw_improvement, PAGE_WIDTH_INCHES / 2),
    "robustness": (exact.draw_robustness, PAGE_WIDTH_INCHES),
    "closing_in": (learned.draw_q_error, PAGE_WIDTH_INCHES),
    "exploration": (learned.draw_exploration, PAGE_WIDTH_INCHES),
}

if __name__ == "__main__":
    names = list(FIGURES)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    selected_names = parser.parse_args().only
    suppress_library_warnings()
    torch.set_num_threads(1)
    rcParams.update(RC_PARAMS | {"axes.prop_cycle": cycler(color=COLORS)})
    rcParams["text.parse_math"] = True  # for the ticks of logarithmic axes
    for name, (draw, width) in FIGURES.items():
        if name in selected_names:
            figure = Figure(figsize=(width, 2.4), layout="constrained")
            print(*draw(figure), sep="\n", flush=True)
            figure.savefig(Path(__file__).with_name(f"{name}.png"))

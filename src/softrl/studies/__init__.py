"""Studies: launching a grid of runs, and reporting their results."""

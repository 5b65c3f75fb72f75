"""A module for each command of `softrl`, holding a function of the same name."""

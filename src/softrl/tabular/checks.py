"""Validation of the array and scalar arguments of the tabular API."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from softrl.errors import SoftRLError, require_memory

SUM_TOLERANCE = 1e-5  # wide enough for probabilities that were normalised in float32


def validate_number(value: Any, name: str, rule: str, predicate: Callable[[float], bool]) -> float:
    """Return `value` as a float. Raise unless it is finite and satisfies `predicate`."""
    if not (isinstance(value, Real) and np.isfinite(float(value)) and predicate(float(value))):
        raise SoftRLError(f"{name} must be {rule}, not {value!r}.")
    return float(value)


def validate_array(values: ArrayLike, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Return `values` as float64. Raise unless all are finite and the array has `shape`."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise SoftRLError(f"{name} must be a rectangular array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise SoftRLError(f"{name} must contain real numbers, not {array.dtype}.")
    if shape is not None and array.shape != shape:
        raise SoftRLError(f"{name} must have shape {shape}, not {array.shape}.")
    require_memory(9 * array.size, f"{name} of shape {array.shape}", "Use SciPy sparse transitions.")
    finite = np.isfinite(array)
    if not finite.all():
        index = np.unravel_index(finite.argmin(), array.shape)
        raise SoftRLError(
            f"{name}{list(map(int, index))} is {array[index]}. NaN and infinity are unsupported."
        )
    return array.astype(np.float64, copy=False)


def validate_distributions(
    rows: np.ndarray | sparse.csr_array, describe_row: Callable[[int], str], skip: np.ndarray | bool = False
) -> np.ndarray:
    """Return the row sums. Raise unless every row outside `skip` is a probability distribution."""
    totals = rows.sum(axis=1)
    negative = (rows < 0).sum(axis=1) > 0
    invalid = negative | ~np.isfinite(totals) | ((abs(totals - 1) > SUM_TOLERANCE) & np.logical_not(skip))
    if invalid.any():
        row = int(invalid.argmax())
        if negative[row]:
            problem = "it has a negative entry"
        elif np.isfinite(totals[row]):
            problem = f"it sums to {totals[row]:.8g}, not 1"
        else:
            problem = "it contains NaN or infinity"
        raise SoftRLError(f"{describe_row(row)} is not a probability distribution: {problem}.")
    return totals

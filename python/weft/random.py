"""Counter-based random numbers: one seed gives the same stream on every device, eager or compiled."""

from . import _core
from ._core.random import (
    Generator,
    beta,
    categorical,
    gamma,
    integers,
    normal,
    permutation,
    poisson,
    seed,
    uniform,
)

__all__ = [
    "Generator",
    "beta",
    "categorical",
    "gamma",
    "integers",
    "normal",
    "permutation",
    "poisson",
    "seed",
    "state",
    "uniform",
]

state = _core.random.current_state()
"""A Variable: the seed and the draws so far. Assign it an earlier value to repeat the draws since."""

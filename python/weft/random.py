"""Counter-based random numbers: one seed gives the same stream on every device, eager or compiled."""

from . import _core
from ._core.random import categorical, integers, normal, permutation, seed, uniform

__all__ = ["categorical", "integers", "normal", "permutation", "seed", "state", "uniform"]

state = _core.random.current_state()
"""A Variable: the seed and the draws so far. Assign it an earlier value to repeat the draws since."""

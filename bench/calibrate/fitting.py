"""A time is a sum of costs, each times how often it occurs. This finds the costs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import nnls


def fit(counts: Sequence[Mapping[str, float]], seconds: Sequence[float]) -> dict[str, float]:
    """The costs, none negative, with the least squared relative error. They are in the unit of `seconds`."""
    names = sorted({name for each in counts for name in each})
    matrix = np.array([[each.get(name, 0.0) for name in names] for each in counts])
    costs, _ = nnls(matrix / np.array(seconds)[:, None], np.ones(len(seconds)))
    return dict(zip(names, map(float, costs), strict=True))


def predict(costs: Mapping[str, float], counts: Mapping[str, float]) -> float:
    return sum(costs.get(name, 0.0) * count for name, count in counts.items())

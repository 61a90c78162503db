"""Optimisers, with PyTorch's arguments and defaults."""

from .._core import clip_grad_norm, clip_grad_value
from ._algorithms import (
    SGD,
    AdaBelief,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Lion,
    Muon,
    NAdam,
    RAdam,
    RMSprop,
    Rprop,
)
from ._custom import Custom, Rule
from ._lbfgs import LBFGS
from ._optimizer import Optimizer
from ._schedules import cosine, exponential, linear, one_cycle, step

__all__ = [
    "LBFGS",
    "SGD",
    "AdaBelief",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Custom",
    "Lion",
    "Muon",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSprop",
    "Rprop",
    "Rule",
    "clip_grad_norm",
    "clip_grad_value",
    "cosine",
    "exponential",
    "linear",
    "one_cycle",
    "step",
]

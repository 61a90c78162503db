"""Optimisers, with PyTorch's arguments and defaults."""

from .._core import clip_grad_norm
from ._algorithms import SGD, Adadelta, Adagrad, Adam, Adamax, AdamW, Lion, Muon, NAdam, RAdam, RMSprop
from ._custom import Custom, Rule
from ._lbfgs import LBFGS
from ._optimizer import Optimizer
from ._schedules import cosine, exponential, linear, one_cycle, step

__all__ = [
    "LBFGS",
    "SGD",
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
    "Rule",
    "clip_grad_norm",
    "cosine",
    "exponential",
    "linear",
    "one_cycle",
    "step",
]

"""Batches of rows for training and evaluation."""

from ._core import Loader
from ._ragged import Ragged

__all__ = ["Loader", "Ragged"]

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _core
from .._core import Tensor
from . import functional as F
from ._configured import Configured

if TYPE_CHECKING:
    from .._types import DTypeLike, TensorLike


class Embedding(Configured):
    """A table of learned vectors. The row `padding_idx` starts as zeros and gets no gradient."""

    num_embeddings: int
    embedding_dim: int
    padding_idx: int | None

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(num_embeddings=num_embeddings, embedding_dim=embedding_dim, padding_idx=padding_idx)
        self.weight = _core.embedding_table(num_embeddings, embedding_dim, padding_idx, device, dtype)

    def forward(self, input: TensorLike) -> Tensor:
        return F.embedding(input, self.weight, self.padding_idx)

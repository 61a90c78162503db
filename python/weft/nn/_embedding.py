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


class EmbeddingBag(Configured):
    """The mean, sum or maximum of learned vectors for each bag of positions."""

    num_embeddings: int
    embedding_dim: int
    mode: str
    include_last_offset: bool
    padding_idx: int | None

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(
            num_embeddings=num_embeddings,
            embedding_dim=embedding_dim,
            mode=mode,
            include_last_offset=include_last_offset,
            padding_idx=padding_idx,
        )
        self.weight = _core.embedding_table(num_embeddings, embedding_dim, padding_idx, device, dtype)

    def forward(
        self,
        input: TensorLike,
        offsets: TensorLike | None = None,
        per_sample_weights: TensorLike | None = None,
    ) -> Tensor:
        """A bag is a row of the input, or with `offsets` a stretch of it."""
        return F.embedding_bag(
            input,
            self.weight,
            offsets,
            mode=self.mode,
            per_sample_weights=per_sample_weights,
            include_last_offset=self.include_last_offset,
            padding_idx=self.padding_idx,
        )

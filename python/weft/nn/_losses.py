"""The losses, as modules."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from .._convert import asarray
from .._core import Tensor, Variable
from . import functional as F
from ._configured import Configured

if TYPE_CHECKING:
    from .._types import TensorLike


class Loss(Configured):
    """Weights are buffers, so they follow `to` and are in the state dict."""

    _function: ClassVar[Callable[..., Tensor]]

    def __init__(self, **options: Any) -> None:
        weights = {name: options.pop(name) for name in ("weight", "pos_weight") if name in options}
        super().__init__(**options)
        self._weights = tuple(weights)
        for name, value in weights.items():
            setattr(self, name, None if value is None else Variable(asarray(value)))

    def forward(self, *inputs: TensorLike, **named: TensorLike) -> Tensor:
        weights = {name: getattr(self, name) for name in self._weights}
        return type(self)._function(*inputs, **named, **weights, **self._options)


class MSELoss(Loss):
    """The squared difference."""

    _function = staticmethod(F.mse_loss)

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class CrossEntropyLoss(Loss):
    """The loss of logits (C,), (N, C) or (N, C, ...) against integer labels or probabilities."""

    _function = staticmethod(F.cross_entropy)

    def __init__(
        self,
        weight: TensorLike | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(
            weight=weight, ignore_index=ignore_index, reduction=reduction, label_smoothing=label_smoothing
        )


class L1Loss(Loss):
    """The absolute difference."""

    _function = staticmethod(F.l1_loss)

    def __init__(self, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)


class HuberLoss(Loss):
    """Half the squared difference up to delta, and a line beyond it."""

    _function = staticmethod(F.huber_loss)

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction, delta=delta)


class SmoothL1Loss(Loss):
    """The Huber loss with delta = beta, divided by beta."""

    _function = staticmethod(F.smooth_l1_loss)

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction, beta=beta)


class BCELoss(Loss):
    """The cross-entropy of probabilities, whose logarithms are limited to -100."""

    _function = staticmethod(F.binary_cross_entropy)

    def __init__(self, weight: TensorLike | None = None, *, reduction: str = "mean") -> None:
        super().__init__(weight=weight, reduction=reduction)


class BCEWithLogitsLoss(Loss):
    """The cross-entropy of sigmoid(input), without overflow."""

    _function = staticmethod(F.binary_cross_entropy_with_logits)

    def __init__(
        self,
        weight: TensorLike | None = None,
        *,
        reduction: str = "mean",
        pos_weight: TensorLike | None = None,
    ) -> None:
        super().__init__(weight=weight, reduction=reduction, pos_weight=pos_weight)


class NLLLoss(Loss):
    """Minus the log-probabilities (C,), (N, C) or (N, C, ...) at integer labels."""

    _function = staticmethod(F.nll_loss)

    def __init__(
        self, weight: TensorLike | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(weight=weight, ignore_index=ignore_index, reduction=reduction)


class KLDivLoss(Loss):
    """target * (log(target) - input). The reduction 'batchmean' gives the divergence."""

    _function = staticmethod(F.kl_div)

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction=reduction, log_target=log_target)


class PoissonNLLLoss(Loss):
    """Minus the log-likelihood of counts, given their rates or the logarithms of those."""

    _function = staticmethod(F.poisson_nll_loss)

    def __init__(
        self, log_input: bool = True, full: bool = False, *, eps: float = 1e-8, reduction: str = "mean"
    ) -> None:
        super().__init__(log_input=log_input, full=full, eps=eps, reduction=reduction)


class HingeEmbeddingLoss(Loss):
    """The input where the target is 1, and max(0, margin - input) where it is -1."""

    _function = staticmethod(F.hinge_embedding_loss)

    def __init__(self, margin: float = 1.0, *, reduction: str = "mean") -> None:
        super().__init__(margin=margin, reduction=reduction)


class MarginRankingLoss(Loss):
    """max(0, margin - target * (input1 - input2))."""

    _function = staticmethod(F.margin_ranking_loss)

    def __init__(self, margin: float = 0.0, *, reduction: str = "mean") -> None:
        super().__init__(margin=margin, reduction=reduction)


class MultiMarginLoss(Loss):
    """The hinge loss of scores (N, C) against integer labels."""

    _function = staticmethod(F.multi_margin_loss)

    def __init__(
        self, p: int = 1, margin: float = 1.0, weight: TensorLike | None = None, *, reduction: str = "mean"
    ) -> None:
        super().__init__(p=p, margin=margin, weight=weight, reduction=reduction)


class FocalLoss(Loss):
    """CrossEntropyLoss, with the term of a class of probability p multiplied by (1 - p) ** gamma."""

    _function = staticmethod(F.focal_loss)

    def __init__(
        self,
        gamma: float = 2.0,
        *,
        weight: TensorLike | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
    ) -> None:
        super().__init__(gamma=gamma, weight=weight, ignore_index=ignore_index, reduction=reduction)


class BinaryFocalLoss(Loss):
    """The focal loss of sigmoid(input). alpha weighs the positive examples, and 1 - alpha the others."""

    _function = staticmethod(F.binary_focal_loss)

    def __init__(self, gamma: float = 2.0, *, alpha: float | None = None, reduction: str = "mean") -> None:
        super().__init__(gamma=gamma, alpha=alpha, reduction=reduction)


class DiceLoss(Loss):
    """One minus the overlap of each sample's probabilities with its target."""

    _function = staticmethod(F.dice_loss)

    def __init__(self, smooth: float = 1.0, *, reduction: str = "mean") -> None:
        super().__init__(smooth=smooth, reduction=reduction)


class CTCLoss(Loss):
    """The connectionist temporal classification loss of log-probabilities (T, N, C), with time first."""

    _function = staticmethod(F.ctc_loss)

    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__(blank=blank, reduction=reduction, zero_infinity=zero_infinity)

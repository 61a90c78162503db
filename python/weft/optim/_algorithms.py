"""The optimisers that take one step for each gradient."""

from __future__ import annotations

from .. import _core
from .._arguments import arguments
from ._optimizer import Optimizer, Option, Params, Rate


class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum."""

    _make = _core.Optimizer.SGD
    momentum = Option()
    dampening = Option()
    weight_decay = Option()
    nesterov = Option()

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(**arguments(locals()))


class Adam(Optimizer):
    """Scales each step by running means of the gradient and of its square."""

    _make = _core.Optimizer.Adam
    betas = Option()
    eps = Option()
    weight_decay = Option()
    amsgrad = Option()

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(**arguments(locals()))


class AdamW(Optimizer):
    """Adam whose weight decay shrinks the parameters directly, not through the gradient."""

    _make = _core.Optimizer.AdamW
    betas = Option()
    eps = Option()
    weight_decay = Option()
    amsgrad = Option()

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(**arguments(locals()))


class Adamax(Optimizer):
    """Adam with a decaying maximum of the gradient's size in place of the root mean square."""

    _make = _core.Optimizer.Adamax
    betas = Option()
    eps = Option()
    weight_decay = Option()

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.002,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(**arguments(locals()))


class NAdam(Optimizer):
    """Adam with Nesterov momentum."""

    _make = _core.Optimizer.NAdam
    betas = Option()
    eps = Option()
    weight_decay = Option()
    momentum_decay = Option()
    decoupled_weight_decay = Option()

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.002,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 0.004,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(**arguments(locals()))


class RAdam(Optimizer):
    """Adam that trusts the mean square only as far as its estimate has settled."""

    _make = _core.Optimizer.RAdam
    betas = Option()
    eps = Option()
    weight_decay = Option()
    decoupled_weight_decay = Option()

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(**arguments(locals()))


class RMSprop(Optimizer):
    """Divides each step by a running root mean square of the gradient."""

    _make = _core.Optimizer.RMSprop
    alpha = Option()
    eps = Option()
    weight_decay = Option()
    momentum = Option()
    centered = Option()

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.01,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        super().__init__(**arguments(locals()))


class Adagrad(Optimizer):
    """Divides each step by the root of the sum of all squared gradients."""

    _make = _core.Optimizer.Adagrad
    lr_decay = Option()
    weight_decay = Option()
    initial_accumulator_value = Option()
    eps = Option()

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.01,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
    ) -> None:
        super().__init__(**arguments(locals()))


class Adadelta(Optimizer):
    """Scales the gradient by the ratio of the recent steps' size to the recent gradients'."""

    _make = _core.Optimizer.Adadelta
    rho = Option()
    eps = Option()
    weight_decay = Option()

    def __init__(
        self, params: Params, lr: Rate = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0
    ) -> None:
        super().__init__(**arguments(locals()))


class Lion(Optimizer):
    """Steps by the sign of the momentum. Its weight decay is decoupled."""

    _make = _core.Optimizer.Lion
    betas = Option()
    weight_decay = Option()

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.0001,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0,
    ) -> None:
        super().__init__(**arguments(locals()))


class Muon(Optimizer):
    """Steps by the momentum, made nearly orthogonal. Every parameter must be a matrix."""

    _make = _core.Optimizer.Muon
    weight_decay = Option()
    momentum = Option()
    nesterov = Option()
    ns_coefficients = Option()
    eps = Option()
    ns_steps = Option()
    adjust_lr_fn = Option()

    def __init__(
        self,
        params: Params,
        lr: Rate = 0.001,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        adjust_lr_fn = adjust_lr_fn or "original"
        super().__init__(**arguments(locals()))


class AdaBelief(Optimizer):
    """Adam with the gradient's variance in place of its mean square. Its weight decay is decoupled."""

    _make = _core.Optimizer.AdaBelief
    betas = Option()
    eps = Option()
    weight_decay = Option()

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-16,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(**arguments(locals()))


class Rprop(Optimizer):
    """Gives each element a step that grows while its gradient keeps its sign. `lr` is the first step."""

    _make = _core.Optimizer.Rprop
    etas = Option()
    step_sizes = Option()

    def __init__(
        self,
        params: Params,
        lr: Rate = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
    ) -> None:
        super().__init__(**arguments(locals()))

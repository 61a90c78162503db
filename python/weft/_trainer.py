"""The training loop."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _core
from ._arguments import check_assignment
from ._core import History, Tensor
from .nn import Module
from .optim import Optimizer

if TYPE_CHECKING:
    from ._types import Path, TensorLike


def _check_batches(batches: object) -> None:
    """Arrays are iterable too, so they would pass for batches of one row or of one tensor."""
    items = batches if isinstance(batches, tuple) else (batches,)
    if isinstance(batches, Mapping) or any(map(_core.is_leaf, items)):
        raise TypeError("Trainer: expected batches, not arrays. Pass data.Loader((x, y), batch_size=...).")


def _is_watched() -> bool:
    """Whether standard error is a terminal, or a notebook's cell."""
    is_cell = any(kind.__module__.startswith("ipykernel.") for kind in type(sys.stderr).__mro__)
    return is_cell or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


def _write_progress(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)


class Trainer(_core.Trainer):
    """Compiles forward pass, backward pass and update as one program, for the optimiser's parameters.

    It moves the model and each batch to its device, and narrows floating data where it meets the weights.
    A batch is a tuple of trees, or one tree such as a dict.
    `loss(*batch)` returns a scalar, or a scalar and a dict of metrics. `accumulate` batches make one update.
    `precision` may be "tf32", "bfloat16" or "float16" for the products; weights and losses stay float32.
    With `distributed`, the processes of an mpirun job each compute a share of every batch.
    `optimizer` may be several, over different parameters. `ema_decay` keeps an average of the weights.
    """

    def __init__(
        self,
        model: Module,
        loss: Callable[..., Any],
        optimizer: Optimizer | Sequence[Optimizer],
        device: str = "auto",
        precision: str = "float32",
        accumulate: int = 1,
        clip_grad_norm: float | None = None,
        distributed: bool = False,
        ema_decay: float | None = None,
    ) -> None:
        several = tuple(optimizer) if isinstance(optimizer, Sequence) else (optimizer,)
        if not (
            isinstance(model, Module) and callable(loss) and all(isinstance(x, Optimizer) for x in several)
        ):
            given = ", ".join(type(argument).__name__ for argument in (model, loss, *several))
            raise TypeError(f"Trainer: expected a module, a function and an optimiser, but got {given}.")

        def set_mode(mode: bool) -> None:
            model.train(True) if mode else model.eval()

        def traced_loss(*batch: Any) -> Any:
            model._synced()  # the Trainer looks at which parameters the model has now
            return loss(*batch)

        super().__init__(
            model._synced(),
            set_mode,
            traced_loss,
            tuple(each._handle for each in several),
            device,
            precision,
            accumulate,
            clip_grad_norm,
            distributed,
            ema_decay,
        )
        self._model = model
        self._optimizer = several if isinstance(optimizer, Sequence) else optimizer

    def __setattr__(self, name: str, value: object) -> None:
        fixed = (
            "model",
            "loss",
            "optimizer",
            "device",
            "precision",
            "accumulate",
            "distributed",
            "ema_decay",
        )
        check_assignment(self, name, ["clip_grad_norm"], fixed)
        super().__setattr__(name, value)

    @property
    def model(self) -> Module:
        return self._model

    @property
    def optimizer(self) -> Any:
        """The optimiser, or a tuple where it was given several."""
        return self._optimizer

    def fit(
        self,
        batches: Iterable[Any] | None = None,
        epochs: int = 1,
        steps: int | None = None,
        validation: Iterable[Any] | None = None,
        on_epoch: Callable[[History], bool | None] | None = None,
        progress: bool | None = None,
        on_step: Callable[[int, dict[str, float]], bool | None] | None = None,
        every: int = 1,
    ) -> History:
        """Trains that much more, like `step` on each batch of a Loader or of any iterable.

        With `steps` it trains on that many batches instead; then it needs no `batches`. `on_epoch(history)`
        returns False to stop. Ctrl-C stops it between steps. The same batches later go on from there.
        A loss that is not finite raises RuntimeError.

        `on_step(step, values)` gets the `metrics` and the "lr" of each step that is a multiple of `every`,
        and returns False to stop. So that the device need not wait, it is called min(every, 16) steps later.
        """
        _check_batches(batches)
        _check_batches(validation)
        self._model._synced()
        for name, callback in (("on_epoch", on_epoch), ("on_step", on_step)):
            if callback is not None and not callable(callback):
                raise TypeError(f"fit: {name} must be a function, but it is {type(callback).__name__}.")
        shown = _is_watched() if progress is None else progress
        return self._fit(batches, epochs, steps, validation, on_epoch, shown, _write_progress, on_step, every)

    def evaluate(self, batches: Iterable[Any], averaged: bool = True) -> dict[str, float]:
        """The "loss" and the metrics in eval mode, as one batch of all the rows would give them.

        It uses the average of the weights, if it keeps one, unless `averaged` is False.
        """
        _check_batches(batches)
        self._model._synced()
        return self._evaluate(batches, averaged)

    def averaged_state_dict(self) -> dict[str, Tensor]:
        """The model's state dict, with the average of each trained weight in its place."""
        self._model._synced()
        return self._averaged_state_dict()

    def state_dict(self, frozen: bool = True) -> dict[str, Tensor]:
        """A snapshot of all that a step changes, and of the position in the data.

        With `frozen=False` it has only checksums of the part of the model that training does not change.
        """
        self._model._synced()
        return self._state_dict(frozen)

    def load_state_dict(self, state: Mapping[str, TensorLike]) -> None:
        """Takes what `state_dict` gave. After an error, nothing has changed."""
        self._model._synced()
        self._load_state_dict(state)

    def save(self, path: Path, frozen: bool = True) -> None:
        """Writes the `state_dict` to a file, whole or not at all. Of several processes, the first does."""
        self._model._synced()
        self._save(path, frozen)

    def load(self, path: Path) -> None:
        """Reads what `save` wrote. The next `fit` goes on from the saved position."""
        self._model._synced()
        self._load(path)

"""A module of weft's that mirrors one of PyTorch's."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import torch

from .._core import DType, Parameter, Tensor, Variable, ops
from .._state import Sealed
from ..nn import IncompatibleKeys, Module
from ._export import EXPORTING, Attempt, Exported, Exports, example_like, export
from ._problems import HOOK_ADVICE
from ._program import Sizes
from ._tensors import TORCH_DTYPES, form_of, tensors_of, to_weft, with_tensors

if TYPE_CHECKING:
    from .._types import TensorLike

_GRADIENT_HOOKS = ("_backward_hooks", "_backward_pre_hooks", "_post_accumulate_grad_hooks")


@contextlib.contextmanager
def _keeping_modes(module: Any) -> Iterator[None]:
    modes = [(each, each.training) for each in module.modules()]
    try:
        yield
    finally:
        for each, mode in modes:
            each.training = mode


class _Source:
    """PyTorch's module, to trace again for another mode or other arguments. Its values are not read."""

    def __init__(self, module: Any, usual: set[DType]) -> None:
        self.module = module
        self.usual = usual  # the types of the weights and of the example
        self.exports = Exports()

    def __deepcopy__(self, memo: Any) -> _Source:
        return self

    def watches(self) -> list[Any]:
        return self.exports.watches()

    def _as_usual(self, tensor: Tensor, weights: set[DType]) -> Tensor:
        """PyTorch mixes fewer types than weft does, and NumPy's floats are wider than most weights."""
        if tensor.dtype in self.usual or tensor.dtype in weights:
            return tensor
        if tensor.dtype == DType.int32:
            return ops.astype(tensor, DType.int64)
        floating = [each for each in weights or self.usual if ops.isdtype(each, "real floating")]
        is_converted = floating and ops.isdtype(tensor.dtype, "real floating")
        return ops.astype(tensor, ops.result_type(*floating)) if is_converted else tensor

    def program(self, members: dict[str, Any], arguments: Any) -> tuple[Exported, Sizes, list[Tensor]]:
        given: list[Any] = []
        form = form_of(arguments, given)
        state = {name: (x.shape, x.dtype) for name, x in members.items() if isinstance(x, Variable)}
        modes = {name: (x.training, type(x)) for name, x in members.items() if isinstance(x, Module)}
        weights = {dtype for _, dtype in state.values()}
        tensors = [self._as_usual(to_weft(x), weights) for x in given]

        def make(attempts: Iterator[Attempt]) -> Exported:
            with self._as_mirrored(members), torch.inference_mode(False), torch.enable_grad():
                device = next((x.device for x in tensors_of(self.module).values()), "cpu")

                def examples() -> list[Any]:
                    return [example_like(x, device) for x in tensors]

                tree = with_tensors(arguments, iter(examples()).__next__)
                return export(self.module, self.module, tree, examples, attempts)

        return *self.exports.find((form, state, modes), tensors, make), tensors

    @contextlib.contextmanager
    def _as_mirrored(self, members: dict[str, Any]) -> Iterator[None]:
        """Gives the module the modes and the types that its mirror has now."""
        modules, tensors = dict(self.module.named_modules(remove_duplicate=False)), tensors_of(self.module)
        differing = [name for name in modules if not isinstance(members.get(name), Imported)]
        differing += [
            name for name, x in tensors.items() if getattr(members.get(name), "shape", None) != x.shape
        ]
        if differing:
            raise ValueError(
                f"'{differing[0]}' is no longer the same in the imported module and in PyTorch's. "
                "Change PyTorch's module first, and then call from_torch."
            )
        own = [(x, x.data) for x in tensors.values()]
        with _keeping_modes(self.module):
            try:
                for name, module in modules.items():
                    module.training = members[name].training
                for name, x in tensors.items():
                    if x.dtype != TORCH_DTYPES[members[name].dtype]:
                        x.data = example_like(members[name], x.device)
                yield
            finally:
                for x, data in own:
                    x.data = data

    def __call__(self, members: dict[str, Any], arguments: Any) -> Any:
        exported, sizes, tensors = self.program(members, arguments)
        scopes = {name: x._handle for name, x in members.items() if name and isinstance(x, Module)}
        run = exported.program.run({**members, **dict(enumerate(tensors))}, sizes, scopes)
        return exported.result_from(run.value_of(exported.program.outputs))


class Imported(Module):
    """What `from_torch` returns. Its members are such modules too, with PyTorch's names."""

    def __init__(self, module: Any, usual: set[DType], made: dict[int, Any]) -> None:
        made[id(module)] = self
        self._source = Sealed(_Source(module, usual))
        self._handle.set_kind(type(module).__name__)
        self.training = module.training
        for name, member in (*module._parameters.items(), *module._buffers.items(), *module._modules.items()):
            if member is not None and id(member) not in made:
                if isinstance(member, torch.nn.Module):
                    Imported(member, usual, made)
                else:
                    is_trained = member.requires_grad and name in module._parameters
                    made[id(member)] = (Parameter if is_trained else Variable)(to_weft(member))
            vars(self)[name] = None if member is None else made[id(member)]

    def __setattr__(self, name: str, value: object) -> None:
        source = vars(self).get("_source")
        if source and name != "training" and name in vars(source.function.module):
            raise AttributeError(f"'{name}' is read from PyTorch's module. Set it there.")
        super().__setattr__(name, value)

    def _members(self) -> dict[str, Any]:
        members: dict[str, Any] = {"": self}
        self._sync("", members, ())
        return members

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self._source(self._members(), (args, dict(sorted(kwargs.items()))))

    def __getitem__(self, key: int | str) -> Any:
        """A member of a `Sequential`, a `ModuleList` or a `ModuleDict`."""
        return vars(self)[key if isinstance(key, str) else list(self._source.function.module._modules)[key]]

    def train(self, mode: bool = True) -> Imported:
        """Sets the modes that the `train` of PyTorch's module sets, which may keep a part frozen."""
        module, members = self._source.function.module, self._members()
        with EXPORTING, _keeping_modes(module):
            before = module.training
            module.train(mode)
            modes = {name: each.training for name, each in module.named_modules(remove_duplicate=False)}
            module.train(before)
        for name, member in members.items():
            if isinstance(member, Module):
                member.training = modes.get(name, mode)
        return self

    def _unsaved(self) -> set[str]:
        modules = self._source.function.module.named_modules(remove_duplicate=False)
        return {
            f"{path}.{name}".lstrip(".")
            for path, each in modules
            for name in each._non_persistent_buffers_set
        }

    def state_dict(self) -> dict[str, Tensor]:
        """With the names of PyTorch's, which leaves out the buffers that are not persistent."""
        unsaved = self._unsaved()
        return {name: value for name, value in super().state_dict().items() if name not in unsaved}

    def load_state_dict(self, state: Mapping[str, TensorLike], strict: bool = True) -> IncompatibleKeys:
        unsaved = self._unsaved()
        kept = {name: value for name, value in super().state_dict().items() if name in unsaved}
        return super().load_state_dict({**kept, **state}, strict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._handle.set_kind(type(self._source.function.module).__name__)


def imported(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Imported:
    if not isinstance(module, torch.nn.Module):
        raise TypeError(f"from_torch: expected a torch.nn.Module, but got {type(module).__name__}.")
    module = getattr(module, "_orig_mod", module)  # what torch.compile wraps
    if isinstance(module, torch.jit.ScriptModule):
        raise TypeError(
            "from_torch: a TorchScript module cannot be exported. Pass the one that it was made from."
        )
    if lazy := [name for name, x in tensors_of(module).items() if torch.nn.parameter.is_lazy(x)]:
        raise ValueError(f"from_torch: '{lazy[0]}' has no shape yet. Call the module once in PyTorch first.")
    for name, member in (*module.named_modules(), *module.named_parameters()):
        if any(getattr(member, hooks, None) for hooks in _GRADIENT_HOOKS):
            raise ValueError(
                f"from_torch: '{name or type(module).__name__}' has a hook on its gradient. {HOOK_ADVICE}"
            )
    arguments = args, dict(sorted(kwargs.items()))
    examples: list[Any] = []
    form_of(arguments, examples)
    # NumPy's arrays have types that nobody chose.
    chosen = {to_weft(x).dtype for x in examples if isinstance(x, torch.Tensor)}
    model = Imported(module, chosen, {})
    model._source.function.program(model._members(), arguments)
    return model

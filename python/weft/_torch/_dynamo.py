"""One of Dynamo's graphs, in two parts: what computes, for weft, and the views of its results, for PyTorch.

The code after a break of the graph may write to a view, so a view must share its base's memory.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.autograd.grad_mode import _enter_inference_mode, _exit_inference_mode
from torch.utils._pytree import tree_leaves

from ._aliases import shares_memory


def _example(node: Any) -> Any:
    return node.meta.get("example_value")


def _viewed(node: Any) -> Any:
    """The node whose memory this one's result is part of, or None."""
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return None
    own = tree_leaves(_example(node))[:1]
    sources = (each for each in node.all_input_nodes if each.op != "get_attr")
    return next(
        (
            each
            for each in sources
            if any(shares_memory(x, y) for x in own for y in tree_leaves(_example(each)))
        ),
        None,
    )


def _modes_at(nodes: list[Any]) -> dict[Any, bool]:
    """Whether gradients are on when each node starts."""
    modes: dict[Any, bool] = {}
    mode = torch.is_grad_enabled()
    for node in nodes:
        modes[node] = mode
        if node.target is torch._C._set_grad_enabled:
            mode = node.args[0]
        elif node.target is _enter_inference_mode:
            mode = not node.args[0]
        elif node.target is _exit_inference_mode:
            mode = modes[node.args[0]]
    return modes


class _Interpreter(torch.fx.Interpreter):
    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        name = getattr(target, "__name__", "")
        if name == "tag_activation_checkpoint":
            return args[0](*args[1:])
        # `torch.export` does not see these.
        if name == "_get_data_attr":
            return args[0].detach()
        if target is _enter_inference_mode:
            (mode := torch.inference_mode(*args)).__enter__()
            return mode
        if target is _exit_inference_mode:
            return args[0].__exit__(None, None, None)
        return super().call_function(target, args, kwargs)


class DynamoGraph:
    def __init__(self, module: Any) -> None:
        self.module = module
        nodes = list(module.graph.nodes)
        self._inputs, self._output = [node for node in nodes if node.op == "placeholder"], nodes[-1]
        self._views: dict[Any, Any] = {}  # each with its source, in the order of running them
        self._computed: list[Any] = []
        for node in self._output.all_input_nodes:
            self._place(node)
        self._has_gradient = _modes_at(nodes)

        axes = {
            size.node.expr: (at, axis)
            for at, node in enumerate(self._inputs)
            for axis, size in enumerate(getattr(_example(node), "shape", ()))
            if isinstance(size, torch.SymInt)
        }
        examples = enumerate(map(_example, self._inputs))
        symbols = {at: each.node.expr for at, each in examples if isinstance(each, torch.SymInt)}
        #: Dynamo passes the sizes that vary beside their tensors. Reading them there keeps them symbolic.
        self.sizes = {at: axes[symbol] for at, symbol in symbols.items() if symbol in axes}

    def _place(self, node: Any) -> None:
        if node.op == "placeholder" or node in self._views or node in self._computed:
            return
        if (source := _viewed(node)) is None:
            self._computed.append(node)
            return
        for each in [source] if _example(node) is _example(source) else node.all_input_nodes:
            self._place(each)
        self._views[node] = source

    def compute(self, *args: Any) -> list[Any]:
        sizes = {at: args[tensor].shape[axis] for at, (tensor, axis) in self.sizes.items()}
        interpreter = _Interpreter(self.module, garbage_collect_values=False)
        with torch.fx.traceback.preserve_node_meta(), torch.set_grad_enabled(torch.is_grad_enabled()):
            interpreter.run(*(sizes.get(at, x) for at, x in enumerate(args)))
        return [interpreter.env[node] for node in self._computed]

    def finish(self, args: tuple[Any, ...], computed: list[Any]) -> Any:
        values = dict(zip([*self._inputs, *self._computed], [*args, *computed], strict=True))
        for node, source in self._views.items():
            if _example(node) is _example(source):  # it wrote in place, or did nothing
                values[node] = values[source]
                continue
            given, named = torch.fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
            with torch.set_grad_enabled(self._has_gradient[node]):
                if node.op == "call_method":
                    values[node] = getattr(given[0], node.target)(*given[1:], **named)
                else:
                    values[node] = node.target(*given, **named)
        torch.set_grad_enabled(self._has_gradient[self._output])  # as the graph leaves it
        return torch.fx.node.map_arg(self._output.args[0], values.__getitem__)

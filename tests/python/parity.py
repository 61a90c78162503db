"""Compares an expression's value and gradients in weft with PyTorch's in float64.

A line holds the expression as text, and PyTorch's spelling if that differs. Its operands are the
names in OPERANDS, and gradients are taken by all that are floating and finite.
"""

import ast
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest

import weft as wf

torch = pytest.importorskip("torch")

_rng = np.random.default_rng(0)


def _real(*shape, low=-2.0, high=2.0):
    """Numbers that float32 holds exactly, so that both precisions get the same."""
    return _rng.uniform(low, high, shape).astype(np.float32).astype(np.float64)


# 21 elements fill a vector register and leave a remainder.
OPERANDS = {
    "x": _real(3, 7),
    "y": _real(3, 7),
    "positive_x": _real(3, 7, low=0.25),
    "unit": _real(3, 7, low=-0.9, high=0.9),
    "ties": np.resize([0.0, 1.5, -0.5, 1.5, 2.5, -1.0, 2.5, 0.5, 0.0], (3, 7)),
    "special": np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0]),
    "scalar": _real(),
    "row": _real(7),
    "ascending": np.sort(_real(7)),
    "column": _real(3, 1),
    "four": _real(4),
    "weight": _real(4, 7),
    "cube": _real(2, 3, 7),
    "tower": _real(2, 1, 7, 4),
    "long": _real(2, 1100),
    "nothing": _real(0, 7),
    "i": _rng.integers(-9, 10, (3, 7)),
    "j": _rng.integers(1, 5, (3, 7)) * _rng.choice([-1, 1], (3, 7)),
    "small": _rng.integers(0, 7, (3, 7)),
    "picks": np.array([2, 0, 2, 1]),
    "labels": np.array([6, 0, 3]),
    "a": _rng.random((3, 7)) < 0.5,
    "b": _rng.random((3, 7)) < 0.5,
    "signal": _real(2, 4, 21),
    "image": _real(2, 4, 7, 6),
    "volume": _real(2, 4, 5, 4, 3),
    "kernel": _real(4, 2, 3, 2, 2),
}

TOLERANCES = {"float64": 1e-11, "float32": 2e-5, "float16": 2e-3}


@dataclass(frozen=True)
class Line:
    ours: str
    theirs: str = ""
    eager_only: bool = False

    @property
    def calls(self):
        nodes = ast.walk(ast.parse(self.ours))
        return [ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)]

    @property
    def operands(self):
        names = dict.fromkeys(
            node.id for node in ast.walk(ast.parse(self.ours)) if isinstance(node, ast.Name)
        )
        return [name for name in names if name in OPERANDS]


def runs(lines, *, float32=True):
    """Parameters for each line. float32 is only run compiled, which takes few kernels."""
    for line in lines:
        ways = [("eager", "float64")]
        if not line.eager_only:
            ways.append(("compiled", "float64"))
            if float32 and any(OPERANDS[name].dtype.kind == "f" for name in line.operands):
                ways.append(("compiled", "float32"))
        for mode, dtype in ways:
            yield pytest.param(line, mode, dtype, id=f"{line.ours}-{mode}-{dtype}")


def operand(name, dtype):
    array = OPERANDS[name]
    return array.astype(dtype) if array.dtype.kind == "f" else array


def cotangent(shape, dtype):
    return np.random.default_rng(1).uniform(0.5, 1.5, shape).astype(np.float32).astype(dtype)


def assert_close(actual, expected, what, precision=None):
    """Within the tolerance of `precision`, or else of the weft tensor's own type."""
    actual, expected = actual.numpy(), expected.detach().numpy()
    assert actual.shape == expected.shape, what
    if actual.dtype.kind == "f":
        tolerance = TOLERANCES[precision or actual.dtype.name]
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=what)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=what)


def _evaluate(text, package, values):
    result = eval(text, {**vars(package), "F": package.nn.functional, "torch": torch, **values})
    return list(result) if isinstance(result, tuple | list) else [result]


def _reference(line, dtype, varied):
    """PyTorch's outputs, and the gradients by the operands named in `varied`."""
    values = {
        name: torch.tensor(operand(name, dtype), requires_grad=name in varied) for name in line.operands
    }
    outputs = _evaluate(line.theirs or line.ours, torch, values)
    for output in outputs:
        if output.requires_grad:
            (output * torch.tensor(cotangent(output.shape, dtype))).sum().backward(retain_graph=True)
    leaves = [values[name] for name in varied]
    return outputs, [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]


@contextmanager
def default_device(device):
    before = wf.default_device()
    wf.set_default_device(device)
    try:
        yield
    finally:
        wf.set_default_device(before)


def check(line, mode, dtype, device):
    arrays = {name: operand(name, dtype) for name in line.operands}
    typed, _ = _reference(line, dtype, [])
    types = [output.numpy().dtype for output in typed]
    floating = [kind.name for kind in types if kind.kind == "f"]
    varied = [
        name
        for name, array in arrays.items()
        if floating and array.dtype.kind == "f" and np.isfinite(array).all()
    ]
    expected, expected_gradients = _reference(line, "float64", varied)

    def weighed(by, fixed, weights):
        outputs = _evaluate(line.ours, wf, by | fixed)
        terms = [wf.sum(outputs[k] * weight) for k, weight in weights]
        return sum(terms[1:], terms[0]), outputs

    def run(by, fixed, weights):
        if not varied:
            return _evaluate(line.ours, wf, fixed), {}
        (_, outputs), gradients = wf.value_and_grad(weighed, has_aux=True)(by, fixed, weights)
        return outputs, gradients

    fixed = {name: wf.asarray(array, device=device) for name, array in arrays.items()}
    by = {name: fixed.pop(name) for name in varied}
    weights = [
        (k, wf.asarray(cotangent(output.shape, dtype), device=device))
        for k, output in enumerate(typed)
        if output.is_floating_point()
    ]
    with default_device(device):
        outputs, gradients = (wf.compile(run) if mode == "compiled" else run)(by, fixed, weights)

    assert [output.numpy().dtype for output in outputs] == types
    coarsest = min([dtype, *floating], key=lambda name: np.dtype(name).itemsize)
    for output, wanted in zip(outputs, expected, strict=True):
        assert str(output.device) == device
        assert_close(output, wanted, "the value", coarsest)
    for name, wanted in zip(varied, expected_gradients, strict=True):
        assert gradients[name].dtype == by[name].dtype
        assert_close(gradients[name], wanted, f"the gradient by {name}", coarsest)


def check_tangent(line, device):
    """Forward mode along one direction gives that direction's product with PyTorch's gradient."""
    arrays = {name: OPERANDS[name] for name in line.operands}
    varied = [name for name, array in arrays.items() if array.dtype.kind == "f" and np.isfinite(array).all()]
    _, gradients = _reference(line, "float64", varied)
    directions = [cotangent(arrays[name].shape, "float64") - 1 for name in varied]
    fixed = {name: wf.asarray(array, device=device) for name, array in arrays.items()}

    def outputs(*by):
        return _evaluate(line.ours, wf, fixed | dict(zip(varied, by, strict=True)))

    with default_device(device):
        _, tangents = wf.jvp(outputs, [fixed[name] for name in varied], [wf.asarray(d) for d in directions])
    ours = sum(np.sum(tangent.numpy() * cotangent(tangent.shape, "float64")) for tangent in tangents)
    theirs = sum(np.sum(g.numpy() * d) for g, d in zip(gradients, directions, strict=True))
    coarsest = min(
        ["float64", *(t.numpy().dtype.name for t in tangents if t.numpy().dtype.kind == "f")],
        key=lambda name: np.dtype(name).itemsize,
    )
    np.testing.assert_allclose(ours, theirs, rtol=100 * TOLERANCES[coarsest], atol=100 * TOLERANCES[coarsest])


def check_second_derivative(line, device):
    """The gradient of a weighted sum of the gradients of the outputs' weighted squares, in float64."""
    arrays = {name: OPERANDS[name] for name in line.operands}
    varied = [name for name, array in arrays.items() if array.dtype.kind == "f"]
    theirs = {name: torch.tensor(array, requires_grad=name in varied) for name, array in arrays.items()}

    def their_gradients(terms):
        total = sum((term * torch.tensor(cotangent(term.shape, "float64"))).sum() for term in terms)
        leaves = [theirs[name] for name in varied]
        return torch.autograd.grad(total, leaves, create_graph=True, materialize_grads=True)

    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        outputs = _evaluate(line.theirs or line.ours, torch, theirs)
    expected = their_gradients(their_gradients([output * output for output in outputs]))

    fixed = {name: wf.asarray(array, device=device) for name, array in arrays.items()}

    def gradients_of(terms):
        return wf.grad(lambda by: sum(wf.sum(term * cotangent(term.shape, "float64")) for term in terms(by)))

    def squares(by):
        return [y * y for y in _evaluate(line.ours, wf, fixed | dict(zip(varied, by, strict=True)))]

    with default_device(device):
        results = wf.compile(gradients_of(gradients_of(squares)))([fixed[name] for name in varied])
    for name, result, wanted in zip(varied, results, expected, strict=True):
        size = max(1.0, wanted.abs().max().item())
        np.testing.assert_allclose(result.numpy(), wanted.detach(), rtol=0, atol=1e-9 * size, err_msg=name)

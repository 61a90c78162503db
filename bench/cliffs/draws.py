"""The kinds of operation, each with random shapes, types, layouts and distributions of indices."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from bench.cliffs.libraries import Function

#: Sizes that models have, and some that suit no vector.
WIDTHS = (3, 8, 10, 16, 24, 32, 50, 64, 96, 100, 128, 197, 256, 384, 512, 768, 1000, 1024, 4096)
INDICES = ("uniform", "zipf", "sorted", "constant")
UNARY = "exp expm1 sin cos tan tanh sinh cosh asinh atan erf gelu floor round abs".split()
POSITIVE = "log log1p log2 sqrt".split()
BOUNDED = "asin acos atanh".split()


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    values: str = "normal"  # or "positive", "bounded", "distinct" or one of INDICES
    limit: int = 0  # of indices
    touched: float = 1  # the share that the forward pass must read


@dataclass(frozen=True)
class Draw:
    about: str
    function: Function  # of a Library and the inputs
    inputs: list[Input] = field(default_factory=list)
    multiplications: float = 0
    differentiable: bool = True
    has_layers: bool = False
    kind: str = ""
    dtype: str = "float32"
    gradient: bool = False


def _shape(rng: random.Random, size: int, rank: int) -> tuple[int, ...]:
    sizes: list[int] = []
    while len(sizes) < rank - 1:
        sizes.append(rng.choice([n for n in (2, *WIDTHS) if n * math.prod(sizes) * 2 <= size] or [1]))
    sizes.insert(rng.choice((0, 0, rng.randrange(rank))), max(2, size // math.prod(sizes)))
    return tuple(sizes)


def _elementwise(rng: random.Random, size: int) -> Draw:
    name = rng.choice([*UNARY, *POSITIVE, *BOUNDED])
    values = "positive" if name in POSITIVE else "bounded" if name in (*BOUNDED, "tan") else "normal"
    return Draw(name, lambda xp, x: getattr(xp, name)(x), [Input(_shape(rng, size, 2), values)])


def _power(rng: random.Random, size: int) -> Draw:
    exponent = rng.choice((2, 3, 5, 6, 11, -3, 1.5, 0.3))
    return Draw(f"x ** {exponent}", lambda _, x: x**exponent, [Input(_shape(rng, size, 2), "positive")])


def _broadcast(rng: random.Random, size: int) -> Draw:
    shape = _shape(rng, size, rng.choice((2, 3, 4)))
    others = [Input(tuple(rng.choice((1, n)) for n in shape)) for _ in range(2)]
    return Draw("tanh(x * a + b)", lambda xp, x, a, b: xp.tanh(x * a + b), [Input(shape), *others])


def _transposition(rng: random.Random, size: int) -> Draw:
    shape = _shape(rng, size, rng.choice((2, 3, 4)))
    order = tuple(rng.sample(range(len(shape)), len(shape)))
    return Draw(f"permute {order}", lambda xp, x: xp.permute_dims(x, order) * 2, [Input(shape)])


def _joining(rng: random.Random, size: int) -> Draw:
    shape = _shape(rng, size // 2, rng.choice((2, 3)))
    axis = rng.randrange(len(shape))
    return Draw(f"concat {axis}", lambda xp, a, b: xp.concat([a, b * b], axis=axis), 2 * [Input(shape)])


def _along(rng: random.Random, size: int, forms: dict[str, Callable[[Any, Any, int], Any]]) -> Draw:
    shape = _shape(rng, size, rng.choice((1, 2, 2, 3, 3)))
    name, axis = rng.choice(list(forms)), rng.randrange(len(shape))
    return Draw(
        f"{name} {axis}", lambda xp, x: forms[name](xp, x, axis), [Input(shape)], 0, "arg" not in name
    )


def _reduction(rng: random.Random, size: int) -> Draw:
    def reduce(name: str) -> Callable[[Any, Any, int], Any]:
        return lambda xp, x, axis: getattr(xp, name)(x, axis=axis)

    return _along(
        rng, size, {name: reduce(name) for name in ("sum", "mean", "max", "var", "argmax", "logsumexp")}
    )


def _own_softmax(xp: Any, x: Any, axis: int) -> Any:
    weights = xp.exp(x - xp.max(x, axis=axis, keepdims=True))
    return weights / xp.sum(weights, axis=axis, keepdims=True)


def _standardised(xp: Any, x: Any, axis: int) -> Any:
    return (x - xp.mean(x, axis=axis, keepdims=True)) / xp.sqrt(xp.var(x, axis=axis, keepdims=True) + 1)


def _normalised(rng: random.Random, size: int) -> Draw:
    forms = {"softmax": lambda xp, x, axis: xp.softmax(x, axis), "own softmax": _own_softmax}
    return _along(rng, size, {**forms, "standardised": _standardised})


def _running_sum(rng: random.Random, size: int) -> Draw:
    return _along(rng, size, {"running sum": lambda xp, x, axis: xp.cumulative_sum(x, axis=axis)})


def _sort(rng: random.Random, size: int) -> Draw:
    forms = {"sort": lambda xp, x, axis: xp.sort(x, axis=axis)}
    return replace(_along(rng, size // 4, forms), differentiable=False)


def _top(rng: random.Random, size: int) -> Draw:
    length = rng.choice((64, 1000, 32_000, 150_000))
    k = rng.choice((1, 2, 8, 50))
    inputs = [Input((max(1, size // 4 // length), length))]
    return Draw(f"top {k}", lambda xp, x: xp.top_k(x, k)[0], inputs, differentiable=False)


def _images(rng: random.Random, size: int) -> tuple[int, int, int, int]:
    channels, side = rng.choice((32, 48, 64, 96, 192, 256)), rng.choice((7, 14, 16, 28, 32, 56, 64))
    return max(1, size // (channels * side * side)), channels, side, side


def _norm_layer(rng: random.Random, size: int) -> Draw:
    shape = _images(rng, size)
    forms: dict[str, Function] = {
        "group": lambda xp, x, w, b: xp.nn.functional.group_norm(x, 8, w, b),
        "instance": lambda xp, x, w, b: xp.nn.functional.group_norm(x, shape[1], w, b),
        "batch": lambda xp, x, w, b: xp.nn.functional.batch_norm(x, None, None, w, b, training=True),
        "layer": lambda xp, x, w, b: xp.nn.functional.layer_norm(
            xp.reshape(x, (-1, shape[1])), shape[1:2], w, b
        ),
    }
    name = rng.choice(list(forms))
    return Draw(f"{name} norm", forms[name], [Input(shape), *2 * [Input(shape[1:2])]], has_layers=True)


def _convolution(rng: random.Random, size: int) -> Draw:
    shape = _images(rng, size // 2)
    inputs, taps = rng.choice((1, 1, 1, 4, 8)), rng.choice((3, 3, 5, 7))
    stride, dilation = rng.choice(((1, 1), (1, 1), (2, 1), (1, 2)))
    options = {
        "stride": stride,
        "padding": taps // 2 * dilation,
        "dilation": dilation,
        "groups": shape[1] // inputs,
    }
    return Draw(
        f"convolution, stride {stride}, dilation {dilation}",
        lambda xp, x, w: xp.nn.functional.conv2d(x, w, **options),
        [Input(shape), Input((shape[1], inputs, taps, taps))],
        math.prod(shape) * inputs * taps**2 / stride**2,
        has_layers=True,
    )


def _pooling(rng: random.Random, size: int) -> Draw:
    name, window = rng.choice(("max_pool2d", "avg_pool2d")), rng.choice(((2, 2, 0), (3, 2, 1), (3, 1, 1)))
    inputs = [Input(_images(rng, size))]
    return Draw(
        f"{name} {window}", lambda xp, x: getattr(xp.nn.functional, name)(x, *window), inputs, has_layers=True
    )


def _stencil(rng: random.Random, size: int) -> Draw:
    def laplacian(_: Any, u: Any) -> Any:
        return u[:, :-2, 1:-1] + u[:, 2:, 1:-1] + u[:, 1:-1, :-2] + u[:, 1:-1, 2:] - 4 * u[:, 1:-1, 1:-1]

    side = rng.choice((30, 64, 130, 512))
    return Draw("laplacian", laplacian, [Input((max(1, size // side**2), side, side))])


def _rows(rng: random.Random, size: int) -> tuple[Input, Input, Input]:
    """A table, positions in it, and a row for each."""
    width = rng.choice((1, 3, 16, 32, 64, 128, 200, 768))
    count = min(size // width, size // 4)
    height = max(2, rng.choice((256, count // 16, count, 4 * count)))
    table = Input((height, width), touched=min(1, count / height))
    return table, Input((count,), rng.choice(INDICES), height), Input((count, width))


def _gather(rng: random.Random, size: int) -> Draw:
    table, rows, _ = _rows(rng, size)
    return Draw("x[rows]", lambda _, x, rows: x[rows], [table, rows])


def _scatter(rng: random.Random, size: int) -> Draw:
    table, rows, values = _rows(rng, size)
    table = replace(table, touched=1)
    if rng.random() < 0.7 or rows.shape[0] > rows.limit:
        return Draw("add at rows", lambda xp, *a: xp.add_at(*a), [table, rows, values])
    return Draw("set rows", lambda xp, *a: xp.set_at(*a), [table, replace(rows, values="distinct"), values])


def _messages(rng: random.Random, size: int) -> Draw:
    table, rows, _ = _rows(rng, size)
    return Draw(
        "messages along edges",
        lambda xp, x, to, source, weight: xp.add_at(x, to, x[source] * weight),
        [replace(table, touched=1), rows, replace(rows, values="uniform"), Input((*rows.shape, 1))],
    )


KINDS: dict[str, Callable[[random.Random, int], Draw]] = {
    draw.__name__[1:]: draw
    for draw in (
        *(_elementwise, _power, _broadcast, _transposition, _joining, _reduction, _normalised, _running_sum),
        *(_sort, _top, _norm_layer, _convolution, _pooling, _stencil, _gather, _scatter, _messages),
    )
}


def draw(seed: int, device: str, dtype: str | None = None) -> Draw:
    """Its arrays are large enough to hide the cost of a call."""
    rng = random.Random(seed)
    kind = rng.choice(list(KINDS))
    found = KINDS[kind](rng, int(2 ** (rng.uniform(16, 21) if device == "cpu" else rng.uniform(22, 24.5))))
    drawn = rng.choice(("float32", "float32", "float64" if device == "cpu" else "bfloat16"))
    return replace(
        found, kind=kind, dtype=dtype or drawn, gradient=found.differentiable and rng.random() < 0.5
    )

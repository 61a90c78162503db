"""Zero times an infinite slope is NaN, unless a branch or an index left that element out."""

import dataclasses
import math
import pickle
import random
import types
from typing import Any

import numpy as np
import pytest

import weft as wf
from weft.nn import functional

NAN, INF = math.nan, math.inf


def forward(f):
    return lambda a: wf.jvp(f, (a,), (wf.ones_like(a),))[1]


def backward(f):
    return lambda a: wf.vjp(f, a)[1](1.0)[0]


def in_a_scan(f):
    return lambda a: wf.scan(lambda carry, _: (f(carry), None), a, length=1)[0]


def norm(v):
    return wf.sqrt(wf.sum(v * v))


def pair(a):
    return wf.stack([a, a + 4])


def spread(a):
    """Two rows, of which the first has the infinite slope at 0."""
    return wf.sqrt(pair(a))[:, None] * wf.ones((1, 2))


def many_rows(a):
    """Enough of them for an update in place."""
    return spread(a)[wf.minimum(wf.arange(8192), 1)]


def through_steps(f, a):
    return wf.scan(lambda carry, x: (carry, f(x)), 0.0, a)[1]


def scaled_by(a):
    return wf.custom_gradient(lambda b: b * wf.cos(wf.sqrt(a)), lambda i, o, g: (g,))


HAND_COS = wf.custom_gradient(wf.cos, lambda inputs, output, g: (-g * wf.sin(inputs[0]),))
HAND_RELU = wf.custom_gradient(functional.relu, lambda inputs, output, g: (wf.where(inputs[0] > 0, g, 0),))

SCALAR_CASES = [
    # Behind a stated gradient, a masked matrix product or a loop.
    ("HAND_COS(wf.sqrt(a))", 0, NAN),
    ("wf.vmap(HAND_COS)(wf.sqrt(pair(a)))[0]", 0, NAN),
    ("wf.cos(wf.cumulative_sum(wf.sqrt(pair(a)))[0])", 0, NAN),
    ("wf.cos(wf.concat([wf.sqrt(pair(a)), pair(a)])[0])", 0, NAN),
    ("F.softmax(wf.log(pair(a)), 0)[0]", 0, NAN),
    ("F.cross_entropy(wf.log(pair(a))[None], wf.asarray([1]))", 0, NAN),
    ("wf.cos(F.conv1d(wf.sqrt(pair(a))[None, None], wf.ones((1, 1, 1)))[0, 0, 0])", 0, NAN),
    ("wf.cos((spread(a) @ wf.ones((2, 2)))[0, 1])", 0, NAN),
    ("wf.cos(through_steps(wf.sqrt, pair(a))[0])", 0, NAN),
    ("through_steps(wf.cos, wf.sqrt(pair(a)))[0]", 0, NAN),
    ("wf.scan(lambda c, _: (wf.cos(c), c), wf.sqrt(a), length=3)[1][1]", 0, NAN),
    ("wf.scan(lambda c, x, r=wf.sqrt(a): (c, wf.cos(r * x)), 0.0, wf.ones(2))[1][1]", 0, NAN),
    ("scaled_by(a)(wf.ones(()))", 0, NAN),
    ("HAND_COS(wf.sqrt(pair(a)))[1]", 0, -math.sin(2) / 4),
    ("HAND_RELU(wf.sqrt(a) - 1)", 0, 0),
    ("wf.split(wf.sqrt(pair(a)), 2)[1][0]", 0, 0.25),
    ("wf.cumulative_sum(wf.sqrt(pair(a))[::-1])[0]", 0, 0.25),
    ("F.softmax(spread(a), 1)[1, 0]", 0, 0),
    ("F.cross_entropy(spread(a), wf.asarray([-100, 1]))", 0, 0),
    ("F.max_pool1d(wf.sqrt(pair(a))[None, None], 2)[0, 0, 0]", 0, 0.25),
    ("F.conv1d(wf.sqrt(pair(a))[None, None], wf.ones((1, 1, 1)))[0, 0, 1]", 0, 0.25),
    ("(spread(a) @ wf.ones((2, 2)))[1, 1]", 0, 0.5),
    ("through_steps(wf.sqrt, pair(a))[1]", 0, 0.25),
    ("through_steps(wf.negative, wf.sqrt(pair(a)))[1]", 0, -0.25),
    ("wf.where(a > 0, wf.sqrt(wf.log(a) ** 2 + 1), a)", -1, 1),
    ("wf.cos(wf.sqrt(a))", 0, NAN),
    ("wf.sqrt(a) ** 2", 0, NAN),
    ("wf.sqrt(a) * wf.sqrt(a)", 0, NAN),
    ("wf.cosh(a ** 0.5)", 0, NAN),
    ("wf.cos(a ** 0.25)", 0, NAN),
    ("(a ** 3) ** (1 / 3)", 0, NAN),
    ("wf.cos(wf.acos(a))", 1, NAN),
    ("wf.cosh(wf.acosh(a))", 1, NAN),
    ("wf.exp(wf.log(a))", 0, NAN),
    ("wf.log(wf.exp(a))", -1000, NAN),
    ("1 / (1 / a)", 0, NAN),
    ("wf.sqrt(wf.maximum(1 - wf.cos(a), -1))", 0, NAN),
    ("wf.sqrt(wf.sum(1 - wf.cos(a * wf.ones(3))))", 0, NAN),
    ("wf.formula('y := sqrt(1 - cos(a))', a=a)", 0, NAN),
    ("wf.sqrt(in_a_scan(lambda b: 1 - wf.cos(b))(a))", 0, NAN),
    ("in_a_scan(wf.sqrt)(1 - wf.cos(a))", 0, NAN),
    ("wf.sqrt(1 - wf.cos(a) ** 2)", 0, NAN),
    ("wf.sqrt(1 - wf.cos(a))", 0, NAN),
    ("wf.formula('y := cos(sqrt(a))', a=a)", 0, NAN),
    ("wf.formula('y := where(a < 1, cos(sqrt(a)), 0)', a=a)", 0, NAN),
    ("wf.where(a < 1, wf.cos(wf.sqrt(a)), 0)", 0, NAN),
    ("wf.cos(wf.where(a < 1, wf.sqrt(a), 0))", 0, NAN),
    ("wf.cos(wf.maximum(wf.sqrt(a), -1))", 0, NAN),
    ("wf.cos(wf.min(wf.sqrt(pair(a))))", 0, NAN),
    ("wf.cos(wf.sqrt(pair(a)))[0]", 0, NAN),
    ("wf.cos(wf.sqrt(a) * wf.arange(1, 4))[1]", 0, NAN),
    ("wf.cos(wf.sqrt(pair(a)) @ wf.asarray([1.0, 0.0]))", 0, NAN),
    ("F.softmax(wf.cos(wf.sqrt(pair(a))), 0)[0]", 0, NAN),
    ("wf.cos(wf.recompute(wf.sqrt)(a))", 0, NAN),
    ("wf.cos(wf.vmap(wf.sqrt)(pair(a))[0])", 0, NAN),
    ("in_a_scan(wf.cos)(wf.sqrt(a))", 0, NAN),
    ("in_a_scan(lambda b: wf.cos(wf.sqrt(b)))(a)", 0, NAN),
    ("wf.sqrt(a)", 0, INF),
    ("wf.sqrt(wf.sin(a))", 0, INF),
    ("wf.sum(wf.cos(many_rows(a).at[wf.asarray([1])].set(1.0)))", 0, NAN),
    ("wf.sum(wf.cos(wf.ones((8192, 2)).at[wf.asarray([1, 2])].set(spread(a))))", 0, NAN),
    # What is not reached, and the kinks.
    ("wf.sum(many_rows(a).at[wf.asarray([0])].set(1.0)) / 8191", 0, 0.5),
    ("wf.sum(wf.ones((8192, 2)).at[wf.asarray([1, 1])].set(spread(a)))", 0, 0.5),
    ("wf.where(a > 0, wf.sqrt(a), 0)", 0, 0),
    ("wf.where(a > 0, wf.cos(wf.sqrt(a)), a)", 0, 1),
    ("wf.where(a > 0, a * wf.log(a), 0)", 0, 0),
    ("wf.where(a > 0, wf.sin(wf.sqrt(a)) * a, 2 * a)", -1, 2),
    ("wf.sqrt(wf.where(a > 0, a, 0))", 0, 0),
    ("wf.formula('y := where(a > 0, cos(sqrt(a)), a)', a=a)", 0, 1),
    ("wf.sqrt(pair(a))[1]", 0, 0.25),
    ("wf.sqrt(pair(a))[wf.asarray(1)]", 0, 0.25),
    ("wf.max(wf.sqrt(pair(a)))", 0, 0.25),
    ("wf.maximum(wf.log(a), -5)", 0, 0),
    ("wf.sqrt(F.relu(a))", -1, 0),
    ("wf.sqrt(wf.abs(a))", 0, 0),
    ("wf.sum(wf.where(pair(a)[:, None] > 0, wf.sqrt(pair(a))[:, None] @ wf.ones((1, 2)), 0))", 0, 0.5),
    ("wf.where(a > 0, wf.recompute(wf.sqrt)(a), a)", 0, 1),
    ("wf.where(a > 0, in_a_scan(wf.sqrt)(a), a)", 0, 1),
    ("norm(a * wf.arange(3))", 0, 0),
    ("wf.sqrt(wf.sum((pair(a) - wf.asarray([0, 4])) ** 2))", 0, 0),
    ("wf.hypot(a, a)", 0, 0),
    ("norm(wf.tanh(a * wf.arange(3)))", 0, 0),
    ("(lambda v: wf.sqrt(v @ v))(a * wf.arange(3))", 0, 0),
    ("(lambda v: wf.sqrt(wf.vecdot(v, v)))(a * wf.arange(3))", 0, 0),
    ("(lambda v: wf.sqrt(wf.einsum('i,i', v, v)))(a * wf.arange(3))", 0, 0),
    ("(lambda v: wf.sqrt(v @ v))(a * wf.asarray([3, 4]))", 2, 5),
    ("wf.std(a * wf.arange(3))", 0, 0),
]


@pytest.mark.parametrize("wrap", [lambda f: f, wf.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("derivative", [wf.grad, backward, forward])
@pytest.mark.parametrize(("text", "point", "expected"), SCALAR_CASES)
def test_an_infinite_slope_is_not_hidden(text, point, expected, derivative, wrap, device):
    f = eval(f"lambda a: {text}", globals() | {"F": functional})
    found = wrap(derivative(f))(wf.asarray(float(point), device=device)).item()
    assert found == pytest.approx(expected, nan_ok=True)


def test_a_backward_function_outside_weft_hides_no_slope():
    cos = wf.custom_gradient(wf.cos, lambda inputs, output, g: (-g.numpy() * np.sin(inputs[0].numpy()),))
    assert math.isnan(wf.grad(lambda a: cos(wf.sqrt(a)))(wf.zeros(())).item())
    assert wf.grad(lambda a: wf.where(a > 0, cos(wf.sqrt(a)), 0))(wf.zeros(())).item() == 0
    with wf.detect_nan():
        assert wf.grad(lambda a: HAND_COS(wf.sqrt(a)))(4.0).item() == pytest.approx(-math.sin(2) / 4)


@pytest.mark.parametrize(
    ("divisor", "is_steep"),
    [
        ("wf.sqrt(wf.mean(h * h) + 1e-6)", False),
        ("(wf.mean(h**2) + 1e-6) ** 0.5", False),
        ("wf.sqrt(wf.var(h) + 1e-5)", False),
        ("1 + wf.sqrt(wf.maximum(h, 1e-40))", False),
        ("1 + wf.sqrt(wf.maximum(h, 0))", True),
        ("1 + wf.exp(-h)", False),
        ("wf.clip(wf.sum(wf.abs(h)), 1e-8, None)", False),
        ("wf.sum(x)", False),
        ("wf.sum(h)", True),
        ("wf.zeros((2, 3)).at[labels].add(wf.exp(h))[labels] + 1e-16", False),
        ("wf.zeros((2, 3)).at[labels].add(h)[labels] + 1e-16", True),
    ],
)
def test_the_reach_is_followed_only_to_a_slope_that_can_be_infinite(divisor, is_steep):
    def loss(w, x, labels):
        h = x @ w
        h = h / eval(divisor, {"wf": wf, "h": h, "x": x, "labels": labels})
        return functional.cross_entropy(functional.relu(h @ w) @ w, labels)

    arguments = wf.ones((3, 3)), wf.ones((2, 3)), wf.asarray([0, 1])
    assert ("reach" in wf.compile(wf.grad(loss)).explain(*arguments, stage="graph")) == is_steep


def test_a_gradient_of_zero_passes_an_overflow():
    assert wf.grad(lambda a: 1 / (1 + wf.exp(-a)))(wf.asarray(-1000.0)).item() == 0


def test_a_zero_that_a_loop_receives_is_not_taken_for_a_mask():
    assert math.isnan(wf.grad(lambda a: wf.cos(in_a_scan(wf.sqrt)(a)))(0.0).item())


@pytest.mark.parametrize("wrap", [lambda f: f, wf.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize("f", [norm, lambda v: wf.exp(-(norm(v) ** 2)), lambda v: wf.sqrt(wf.sum(v**2))])
def test_a_norm_at_zero_has_the_gradient_zero_and_no_second_derivative(f, wrap, device):
    origin = wf.zeros(3, device=device)
    assert wrap(wf.grad(f))(origin).tolist() == [0, 0, 0]
    by_reverse = wrap(wf.grad(lambda v: wf.grad(f)(v)[0]))(origin)
    by_forward = wrap(lambda v: wf.jvp(wf.grad(f), (v,), (wf.eye(3)[0],))[1])(origin)
    assert math.isnan(by_reverse[0].item())
    assert math.isnan(by_forward[0].item())


def test_a_branch_that_is_not_taken_has_no_second_derivative_either():
    def f(a):
        return wf.where(a > 0, a * wf.cos(wf.sqrt(a)) / a, a**2)

    for point in (0.0, -1.0):
        assert wf.grad(wf.grad(f))(point).item() == 2
        assert forward(wf.grad(f))(wf.asarray(point)).item() == 2
        assert wf.grad(forward(f))(point).item() == 2
        assert wf.grad(wf.grad(wf.grad(f)))(point).item() == 0


def test_a_row_of_a_jacobian_ignores_the_other_results():
    pull_back = wf.vjp(wf.sqrt, wf.asarray([0.0, 4.0]))[1]
    assert pull_back(wf.asarray([0.0, 1.0]))[0].tolist() == [0, 0.25]


def test_masked_elements_never_reach_a_random_chain_of_functions():
    torch = pytest.importorskip("torch")
    names = ["sqrt", "cos", "log", "exp", "tanh", "asin", "sin", "log1p", "reciprocal"]
    draw = random.Random(7)
    for _ in range(60):
        chain = draw.choices(names, k=3)
        points = np.array([draw.choice([0, 1, -1, 0.3, 0.7]) for _ in range(6)], dtype=np.float64)
        keep = np.array([draw.random() < 0.6 for _ in points])

        def through(library, x, chain=chain):
            for name in chain:
                x = getattr(library, name)(x)
            return x

        theirs = torch.tensor(points, requires_grad=True)
        through(torch, theirs).sum().backward()
        expected = np.where(keep, theirs.grad.numpy(), 0)
        found = wf.grad(lambda x, keep=keep: wf.sum(wf.where(keep, through(wf, x), 0)))(points).numpy()
        with np.errstate(all="ignore"):
            finite = ~keep | np.isfinite([through(np, points, chain[:n]) for n in (1, 2, 3)]).all(axis=0)
        np.testing.assert_allclose(found[finite], expected[finite], atol=1e-12, err_msg=str(chain))


@pytest.mark.parametrize("leave", [math.exp, float, np.exp, np.float64, complex, math.floor])
def test_no_function_outside_weft_drops_a_gradient(leave):
    with pytest.raises(ValueError, match=r"whose derivative is being taken.*item\(\)"):
        wf.grad(lambda a: a * leave(a))(1.0)


def test_a_value_can_still_be_asked_for():
    assert wf.grad(lambda a: a * math.exp(a.item()))(0.0).item() == 1
    assert wf.grad(lambda a: a * math.exp(wf.stop_gradient(a)))(0.0).item() == 1


@pytest.mark.parametrize(
    "leave",
    [
        lambda g: g.numpy(),
        lambda g: wf.stop_gradient(g).numpy(),
        wf.stop_gradient,
        lambda g: pickle.loads(pickle.dumps(g)),
    ],
)
def test_jvp_refuses_a_backward_function_that_it_cannot_follow(leave):
    twice = wf.custom_gradient(lambda a: 2 * a, lambda inputs, output, g: (2 * wf.asarray(leave(g)),))
    x = wf.ones(2)
    assert wf.grad(lambda a: wf.sum(twice(a)))(x).tolist() == [2, 2]
    with pytest.raises(ValueError, match="custom_gradient"):
        forward(twice)(x)
    with pytest.raises(ValueError):
        wf.compile(forward(twice))(x)


@dataclasses.dataclass(frozen=True)
class Line:
    slope: Any
    offset: Any
    name: str = "line"


def test_a_dataclass_is_a_tree():
    def loss(lines):
        return wf.sum(lines[0].slope ** 2) + 3 * lines[0].offset

    for wrap in (lambda f: f, wf.compile):
        (found,) = wrap(wf.grad(loss))([Line(wf.asarray([1.0, 2.0]), 5.0)])
        assert (found.slope.tolist(), found.offset.item(), found.name) == ([2, 4], 3, "line")
    assert wf.grad(loss)([Line(4.0, 5.0)])[0].slope.item() == 8
    assert wf.jvp(loss, ([Line(4.0, 5.0)],), ([Line(1.0, 0.0)],))[1].item() == 8
    assert wf.vmap(lambda line: line.slope * line.offset)(Line(wf.ones(2), wf.arange(2))).tolist() == [0, 1]
    last, _ = wf.scan(lambda line, _: (Line(line.slope + 1, line.offset + 1), None), Line(0.5, 0), length=3)
    assert (last.slope.item(), last.offset.item()) == (3.5, 3)


def test_a_dataclass_of_numbers_stays_a_constant_of_a_compiled_function():
    f = wf.compile(lambda x, line: x + 1 if line.slope > 0 else x)
    assert [f(wf.zeros(()), Line(slope, 0.0)).item() for slope in (1.0, -1.0)] == [1, 0]


@pytest.mark.parametrize("holder", [types.SimpleNamespace(w=wf.ones(2)), wf.nn.Linear(1, 1)])
def test_a_tensor_that_would_get_no_gradient_is_an_error(holder):
    with pytest.raises(TypeError, match="holds tensors, but is not a tree"):
        wf.grad(lambda both: both[0])([1.0, holder])

import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import weft as wf

Pair = namedtuple("Pair", "left right")


@wf.compile
def doubled(x):
    """Twice x."""
    return 2 * x


def test_compiled_functions_take_and_return_trees(device):
    def f(tree, *, scale):
        return {"z": Pair(tree["b"][0] * scale, None), "a": [tree["a"] + 1, "text", 3]}

    x = wf.asarray([1.0], device=device)
    result = wf.compile(f)({"b": (np.float32([5]),), "a": x}, scale=2.0)
    assert list(result) == ["z", "a"] and result["z"].right is None and result["a"][1:] == ["text", 3]
    assert (result["z"].left.item(), result["a"][0].item()) == (10, 2)


def test_what_traces_again():
    g = wf.compile(lambda x, *rest: x + 1)
    x = wf.ones(2)
    same = [(x, 0.5, 1), (np.zeros(2, np.float32), 0.75, 1), (x, np.float32(1), 1)]
    other = [(x, 0.5, 2), (x, 0.5, True), (x, 0.5, "1"), (x, 0.5, None), (x, [0.5], 1), (wf.ones(3), 0.5, 1)]
    for args in same:
        g(*args)
    assert g.compilations == 1
    for args in other + other:
        g(*args)
    assert g.compilations == 1 + len(other)


def test_a_result_is_not_shared_between_calls():
    g = wf.compile(lambda x: [x + 1])
    first = g(1.0)
    first.append("changed")
    assert [x.item() for x in g(2.0)] == [3] and first[0].item() == 2


def test_prepare_explain_and_release():
    count = wf.Variable(0)
    g = wf.compile(lambda step: count.assign(count + step))
    g.prepare(2)
    assert (count.item(), g.compilations) == (0, 1)
    assert g(2) is None and "cpu" in g.explain(2) and g.explain(2, stage="graph") != g.explain(2)
    g.release()
    g(2)
    assert (count.item(), g.compilations) == (4, 2)


def test_a_compiled_function_is_like_its_function():
    class Scaler:
        factor = 3

        @wf.compile
        def apply(self, x):
            return self.factor * x

    assert Scaler().apply(2.0).item() == 6
    assert (doubled.__name__, doubled.__doc__) == ("doubled", "Twice x.")
    assert pickle.loads(pickle.dumps(doubled)) is doubled


def test_errors_pass_through_a_trace():
    def broken(x):
        raise KeyError("mine")

    for transform in (wf.compile, wf.grad, wf.vmap, wf.recompute):
        with pytest.raises(KeyError, match="mine"):
            transform(broken)(wf.ones(2))
    for read in (bool, float, np.asarray, np.from_dlpack, pickle.dumps):
        with pytest.raises(ValueError, match="traced"):
            wf.compile(read)(1.0)
    with pytest.raises(TypeError, match="hashable.*set"):
        doubled({1})
    loop = []
    loop.append(loop)
    with pytest.raises(RecursionError):
        doubled(loop)
    assert doubled(1.0).item() == 2


def test_many_threads_share_a_compiled_function(device):
    g = wf.compile(wf.grad(lambda x: wf.sum(x * x)))
    with ThreadPoolExecutor(4) as pool:
        results = list(
            pool.map(lambda i: g(wf.full(1 + i % 3, float(i), device=device))[0].item(), range(200))
        )
    assert results == [2 * i for i in range(200)]


def test_gradients_are_shaped_like_the_arguments():
    def f(tree, label, y):
        return wf.sum(tree["w"] * tree["b"][0]) * y, {"label": label}

    tree = {"w": np.array([1.0, 2.0]), "b": [3.0]}
    (value, aux), (by_tree, by_y) = wf.value_and_grad(f, wrt=(0, 2), has_aux=True)(tree, "kept", 2.0)
    assert (value.item(), aux, by_y.item()) == (18, {"label": "kept"}, 9)
    assert (by_tree["w"].tolist(), by_tree["b"][0].item()) == ([6, 6], 6)


def test_gradients_by_variables_pass_through_compile():
    a, b = wf.Variable(2.0), wf.Variable(5.0)
    grads = wf.compile(wf.grad(lambda: a * b, wrt=[a, b]))()
    assert (grads[a].item(), grads[-1].item(), [g.item() for g in grads]) == (5, 2, [5, 2])
    assert grads.variables[1] is b and wf.grad(lambda: a * b, wrt=b)().item() == 2


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: wf.grad(lambda x: x * x)(3), "no tensor or float"),
        (lambda: wf.grad(lambda x: x, wrt=1)(3.0), "wrt is 1"),
        (lambda: wf.grad(lambda x: (x, x))(3.0), "has_aux=True"),
        (lambda: wf.grad(lambda x: x, has_aux=True)(3.0), r"\(loss, aux\)"),
        (lambda: wf.grad(lambda x: x, wrt=[wf.ones(1)]), "positions or Variables"),
        (lambda: wf.jvp(wf.sin, wf.ones(1), wf.ones(1)), "tuples"),
        (lambda: wf.scan(lambda c, x: c, 0.0, wf.ones(2)), r"\(carry, y\)"),
    ],
)
def test_a_wrong_call_is_explained(call, text):
    with pytest.raises(TypeError, match=text):
        call()


def test_cotangents_and_tangents_are_matched_by_key():
    def f(tree):
        return {"product": tree["x"] * tree["y"], "first": tree["x"]}

    point = {"y": 3.0, "x": 2.0}
    value, pull_back = wf.vjp(f, point)
    (back,) = pull_back({"first": 10.0, "product": 1.0})
    assert (value["product"].item(), back["x"].item(), back["y"].item()) == (6, 13, 2)
    _, slopes = wf.jvp(f, (point,), ({"x": 1.0, "y": 0.0},))
    assert (slopes["product"].item(), slopes["first"].item()) == (3, 1)
    with pytest.raises(ValueError, match="must match"):
        pull_back({"first": 1.0, "other": 1.0})


def test_vmap_takes_trees_of_axes(device):
    w, x = np.arange(6.0).reshape(2, 3), np.arange(2.0)
    f = wf.vmap(
        lambda p, k: (p["w"] * p["x"] + k, p["x"]), in_axes=({"x": None, "w": 1}, None), out_axes=(1, None)
    )
    product, shared = f({"w": wf.asarray(w, device=device), "x": x}, 1)
    assert_allclose(product, w * x[:, None] + 1)
    assert_allclose(shared, x)
    with pytest.raises(ValueError, match="in_axes"):
        wf.vmap(wf.add, in_axes=(0,))(w, w)


def test_scan_carries_trees_and_counts(device):
    def body(carry, x):
        return {"total": carry["total"] + x, "steps": carry["steps"] + 1}, carry["total"]

    last, ys = wf.scan(body, {"steps": 0, "total": 0.0}, wf.asarray([1.0, 2.0, 3.0], device=device))
    assert (last["total"].item(), last["steps"].item(), ys.tolist()) == (6, 3, [0, 1, 3])
    last, ys = wf.scan(lambda c, _: (2 * c, None), 1.0, length=5)
    assert (last.item(), ys) == (32, None)


def test_custom_gradient_and_recompute_nest_in_the_others(device):
    scaled = wf.custom_gradient(
        lambda x, n, y: x * y,
        lambda inputs, output, cotangent: (inputs[1] * cotangent * inputs[2], None, None),
    )
    slopes = wf.vmap(wf.grad(wf.recompute(lambda x, y: scaled(x, 10, y) + y), wrt=(0, 1)))
    x = wf.asarray([1.0, 2.0], device=device)
    for run in (slopes, wf.compile(slopes)):
        assert [g.tolist() for g in run(x, x + 1)] == [[20, 30], [1, 1]]


def sine_with(backward):
    return wf.custom_gradient(lambda x: wf.asarray(np.sin(x)), backward)


@pytest.mark.parametrize(
    "leave", [np.asarray, wf.Tensor.numpy, wf.Tensor.item, wf.Tensor.tolist, float, np.from_dlpack]
)
def test_a_backward_that_leaves_weft_cannot_be_differentiated(leave):
    # Half of it stays in weft, so a missing path would not reveal the loss.
    sine = sine_with(lambda inputs, _, g: (g / 2 + leave(g / 2)) * leave(wf.cos(inputs[0])))
    assert wf.grad(sine)(0.5).item() == pytest.approx(np.cos(0.5))
    with pytest.raises(ValueError, match="custom_gradient: backward read the values"):
        wf.jvp(sine, (0.5,), (1.0,))
    with pytest.raises(ValueError, match="custom_gradient: backward read the values"):
        wf.grad(wf.grad(sine))(0.5)


def test_a_backward_may_leave_weft_where_no_derivative_is_lost():
    sine = sine_with(lambda inputs, _, g: g * np.cos(inputs[0]))
    assert wf.jvp(sine, (0.5,), (2.0,))[1].item() == pytest.approx(2 * np.cos(0.5))

    seen = []
    cosine = wf.custom_gradient(lambda x: wf.asarray(np.cos(x)), lambda inputs, _, g: -g * sine(inputs[0]))

    def backward(inputs, _, g):
        seen.append(wf.stop_gradient(inputs[0]).item())
        return g * cosine(inputs[0])

    assert wf.grad(wf.grad(sine_with(backward)))(0.5).item() == pytest.approx(-np.sin(0.5))
    assert seen == [0.5]


def test_numpy_does_not_drop_a_gradient_silently():
    x = wf.asarray([1.0, 2.0])
    with pytest.raises(ValueError, match=r"NumPy was given a float32\(2,\) tensor whose derivative"):
        wf.grad(lambda x: wf.sum(x * np.exp(x)))(x)
    for constant in (lambda x: np.exp(wf.stop_gradient(x)), lambda x: np.exp(x.numpy())):
        assert_allclose(wf.grad(lambda x, f: wf.sum(x * f(x)))(x, constant), np.exp([1, 2]), rtol=1e-6)


@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8", "int32", "int64"])
def test_scattered_extremes_follow_numpy(name, dtype, device):
    rng = np.random.default_rng(0)
    rows = np.minimum(rng.integers(-2, 20, (2, 70)), 3)
    x, values = (rng.integers(0, 200, shape).astype(dtype) for shape in ((9, 3), (2, 70, 3)))
    if dtype.startswith("float"):
        x[1, 0], values[0, 40, 1], values[1, 5, 2] = np.nan, np.nan, -np.inf
    expected = np.stack([x, x])
    with np.errstate(invalid="ignore"):
        for i in range(2):
            getattr(np, f"{name}imum").at(expected[i], rows[i], values[i])

    def scatter(rows, values):
        return getattr(wf.asarray(x, device=device).at[rows], name)(values)

    assert_allclose(scatter(rows[0], values[0]), expected[0])
    assert_allclose(wf.compile(scatter)(rows[1], values[1]), expected[1])
    assert_allclose(wf.compile(wf.vmap(scatter))(rows, values), expected)


def test_of_equal_scattered_values_the_first_takes_the_gradient(device):
    slopes = wf.grad(lambda x, v: wf.sum(x.at[[0, 1, 1, 1]].max(v)), wrt=(0, 1))
    x, v = wf.asarray([5.0, 0.0, 0.0], device=device), wf.asarray([5.0, 1.0, 2.0, 2.0])
    for run in (slopes, wf.compile(slopes)):
        assert [g.tolist() for g in run(x, v)] == [[1, 0, 1], [0, 0, 1, 0]]
    assert wf.vmap(slopes)(x[None], v[None])[1].tolist() == [[0, 0, 1, 0]]

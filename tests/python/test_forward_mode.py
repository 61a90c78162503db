"""jvp, jacobian, hessian and rules of one's own. test_parity.py has each function's tangent."""

import numpy as np
import pytest

import weft as wf

in_both_modes = pytest.mark.parametrize("wrap", [lambda f: f, wf.compile], ids=["eager", "compiled"])
X, DX = np.array([0.3, -0.8, 1.1]), np.array([1.0, 0.5, -2.0])


def difference(f, step=1e-6):
    return (f(wf.asarray(X + step * DX)).numpy() - f(wf.asarray(X - step * DX)).numpy()) / (2 * step)


def recurrence(x):
    last, all_of_them = wf.scan(lambda h, t: (wf.sin(h * x + t), h * h), wf.ones_like(x), wf.arange(4))
    return last + wf.sum(all_of_them, axis=0)


def energy(x):
    return wf.sum(wf.tanh(x) * wf.roll(x, 1) ** 2)


own_gradient = wf.custom_gradient(wf.sin, lambda inputs, output, flow: flow * wf.cos(inputs[0]))
own_tangent = wf.custom_jvp(wf.sin, lambda inputs, output, tangents: tangents[0] * wf.cos(inputs[0]))

FUNCTIONS = {
    "scan": recurrence,
    "vmap": lambda x: wf.vmap(lambda a: recurrence(a * x))(x),
    "compile": wf.compile(recurrence),
    "recompute": wf.recompute(recurrence),
    "grad": wf.grad(lambda x: energy(recurrence(x))),
    "jvp": lambda x: wf.jvp(recurrence, (x,), (x * x,))[1],
    "custom_gradient": lambda x: own_gradient(x * x),
    "custom_jvp": lambda x: own_tangent(x * x),
    "grad of custom_jvp": wf.grad(lambda x: energy(own_tangent(x))),
}


@in_both_modes
@pytest.mark.parametrize("name", FUNCTIONS)
def test_jvp_through_a_transformation_and_under_one(name, wrap, device):
    f = FUNCTIONS[name]

    def slope(x, dx):
        return wf.jvp(f, (x,), (dx,))[1]

    def run(x, dx):
        many = wf.vmap(slope, in_axes=(None, 0))(x, wf.stack([dx, 2 * dx]))
        return slope(x, dx), many[1] / 2, wf.vecdot(wf.grad(lambda x: wf.sum(slope(x, dx)))(x), dx)

    one, of_many, curvature = wrap(run)(wf.asarray(X, device=device), wf.asarray(DX, device=device))
    np.testing.assert_allclose([one.numpy(), of_many.numpy()], 2 * [difference(f)], rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(
        curvature.item(), difference(lambda x: wf.sum(slope(x, wf.asarray(DX)))), rtol=1e-5
    )


@in_both_modes
def test_a_rule_of_ones_own_gives_both_derivatives(wrap):
    through = wf.custom_jvp(wf.round, lambda inputs, output, tangents: 3 * tangents[0])
    x = wf.asarray(X)
    np.testing.assert_allclose(
        wrap(lambda x: wf.jvp(through, (x,), (wf.asarray(DX),)))(x), [np.round(X), 3 * DX]
    )
    np.testing.assert_allclose(wrap(wf.grad(lambda x: wf.sum(through(x))))(x), [3, 3, 3])


def test_nested_tangents_are_kept_apart():
    def outer(x):
        return x * wf.jvp(lambda y: x + y, (wf.asarray(1.0),), (wf.asarray(1.0),))[1]

    assert wf.jvp(outer, (wf.asarray(1.0),), (wf.asarray(1.0),))[1].item() == 1


@in_both_modes
def test_memory_does_not_grow_with_the_steps(wrap):
    def peak(steps):
        def solve(x):
            return wf.scan(lambda u, _: (u + 0.01 * wf.sin(u), None), x, None, length=steps)[0]

        x = wf.ones(50_000)
        run = wrap(lambda x: wf.jvp(solve, (x,), (x,)))
        wf.memory.reset_peak("cpu")
        before = wf.memory.stats("cpu")["in_use"]
        run(x)
        return wf.memory.stats("cpu")["peak"] - before

    assert peak(200) < 20 * 200_000  # bytes of one state


@in_both_modes
def test_jacobian_and_hessian_of_trees(wrap, device):
    def f(tree, scale):
        return {
            "few": wf.sum(wf.sin(tree["a"]) * tree["b"]) * scale,
            "many": tree["a"][:, None] * wf.ones(5) ** 2,
        }

    tree = wf.tree_map(lambda x: wf.asarray(x, device=device), {"a": X, "b": DX})
    first = wrap(wf.jacobian(f))(tree, 2.0)
    second = wrap(wf.hessian(lambda *args: f(*args)["few"]))(tree, 2.0)
    for actual, expected in [
        (first["few"]["a"], 2 * np.cos(X) * DX),
        (first["few"]["b"], 2 * np.sin(X)),
        (first["many"]["a"], np.eye(3)[:, None] * np.ones((5, 1))),
        (first["many"]["b"], np.zeros((3, 5, 3))),
        (second["a"]["a"], np.diag(-2 * np.sin(X) * DX)),
        (second["b"]["a"], np.diag(2 * np.cos(X))),
        (wf.jacobian(f, wrt=1)(tree, wf.asarray(np.float64(2)))["few"], np.sin(X) @ DX),
    ]:
        np.testing.assert_allclose(actual.numpy(), expected, atol=1e-14, strict=True)


def test_stop_gradient_takes_a_tree():
    def loss(x):
        same, rest = wf.stop_gradient((x, {"signs": x > 0, "name": "x"}))
        assert rest["signs"].dtype == wf.bool and rest["name"] == "x"
        return wf.sum(same * x)

    assert wf.grad(loss)(wf.asarray([1.0, -2.0])).tolist() == [1, -2]
    assert wf.stop_gradient([1.0, 2.0]).tolist() == [1, 2]


def test_tree_map_pairs_the_leaves():
    x = wf.asarray([1.0, 2.0])
    total = wf.tree_map(wf.add, {"a": x, "b": [x, None]}, {"b": [2 * x, None], "a": x})
    assert total["a"].tolist() == [2, 4] and total["b"][0].tolist() == [3, 6] and total["b"][1] is None
    with pytest.raises((TypeError, ValueError), match="tree_map"):
        wf.tree_map(wf.add, [x, x], [x])

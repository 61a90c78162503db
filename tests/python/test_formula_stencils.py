"""Shifted indices, local names, functions of one's own and ranks in formulas."""

import numpy as np
import pytest

import weft as wf

rng = np.random.default_rng(0)
x, u, points = rng.normal(size=7), rng.normal(size=(5, 6)), rng.normal(size=(9, 2))
second = x[:-2] - 2 * x[1:-1] + x[2:]
laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
squares = ((points[:, None] - points) ** 2).sum(-1)

CASES = [
    ("y[i + _] := x[i - 1] - 2 * x[i] + x[i + 1]", {"x": x}, second),
    ("y[i] := x[i] - 2 * x[i + 1] + x[i + 2]", {"x": x}, second),
    ("y[i] := x[i-1] - 2*x[i] + x[i+1] where size(y) = 7", {"x": x}, np.pad(second, 1)),
    ("s := (x[i - 1] - 2 * x[i] + x[i + 1])^2", {"x": x}, np.sum(second**2)),
    ("L[i,j] := u[i,j+1] + u[i+2,j+1] + u[i+1,j] + u[i+1,j+2] - 4 * u[i+1,j+1]", {"u": u}, laplacian),
    ("L[i+_,j+_] := u[i-1,j] + u[i+1,j] + u[i,j-1] + u[i,j+1] - 4 * u[i,j]", {"u": u}, laplacian),
    ("y[i] := d * exp(-d) where d = x[i + 1] - x[i]", {"x": x}, np.diff(x) * np.exp(-np.diff(x))),
    (
        "K[i,j] := exp(-r) * r where r = sum(k: d^2), d = P[i,k] - P[j,k]",
        {"P": points},
        np.exp(-squares) * squares,
    ),
    ("bump(t) := 1 / (1 + t^2); y[i] := bump(bump(x[i]))", {"x": x}, 1 / (1 + (1 + x**2) ** -2)),
    ("y[i] := f(x[i], 2) * x[i]", {"x": x, "f": lambda a, b: wf.sin(a) + b}, (np.sin(x) + 2) * x),
    (
        "d[i,r] := kmin(j: sum(k: (P[i,k] - P[j,k])^2), r) where r in 0:3",
        {"P": points},
        np.sort(squares)[:, :3],
    ),
    ("m[r] := kmax(i: x[i], r) where r in 0:n", {"x": x, "n": 2}, np.sort(x)[:-3:-1]),
]


@pytest.mark.parametrize("wrap", [lambda f: f, wf.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize(("text", "operands", "expected"), CASES, ids=[case[0] for case in CASES])
def test_value_and_gradient(text, operands, expected, wrap, device):
    (name, start), *others = operands.items()

    def f(first):
        return wf.formula(text, **{name: first}, **dict(others))

    def total(first):
        return wf.sum(wf.sin(f(first)))

    value, gradient = wrap(lambda first: (f(first), wf.grad(total)(first)))(wf.asarray(start, device=device))
    np.testing.assert_allclose(value.numpy(), expected, atol=1e-12, strict=True)
    step = 1e-6 * np.cos(np.arange(start.size)).reshape(start.shape)
    change = (total(wf.asarray(start + step)) - total(wf.asarray(start - step))).item() / 2
    assert np.sum(gradient.numpy() * step) == pytest.approx(change, rel=1e-5, abs=1e-13)


@pytest.mark.parametrize(("count", "k"), [(5, 5), (1003, 8), (4000, 1)])
def test_ranks_agree_with_a_stable_sort(count, k, device):
    values = np.random.default_rng(count).integers(0, 300, (3, count)).astype(np.float32)
    for name, keys in (("argkmin", values), ("argkmax", -values)):
        found = wf.formula(
            f"n[i,r] := {name}(j: v[i,j], r) where r in 0:k", v=wf.asarray(values, device=device), k=k
        )
        np.testing.assert_array_equal(found.numpy(), np.argsort(keys, stable=True)[:, :k])


def test_the_nearest_neighbours_need_no_table():
    cloud = np.random.default_rng(1).normal(size=(8000, 3)).astype(np.float32)
    tensor = wf.asarray(cloud)
    wf.memory.reset_peak("cpu")
    before = wf.memory.stats("cpu")["in_use"]
    found = wf.formula("n[i,r] := argkmin(j: sum(k: (X[i,k] - X[j,k])^2), r) where r in 0:8", X=tensor)
    assert wf.memory.stats("cpu")["peak"] - before < 48 << 20  # the table has 244 MiB
    for i in (0, 4321, 7999):
        np.testing.assert_array_equal(found.numpy()[i], np.argsort(((cloud - cloud[i]) ** 2).sum(1))[:8])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y[i] := x[i - 1] + x[i]", r"i \+ _"),
        ("y[i] := a where a = b + x[i], b = a", "itself"),
        ("f(a) := a; y[i] := f(x[i], 1)", "argument"),
        ("y[r] := kmin(i: x[i], r) where r in 0:9", "7"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises((ValueError, IndexError), match=message):
        wf.formula(text, x=x)

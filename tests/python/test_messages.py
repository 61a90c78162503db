"""Gathers, and sums by index of gathered rows, agree with NumPy's and PyTorch's."""

import numpy as np
import pytest
import torch

import weft as wf

NODES, EDGES = 70, 900


def passed(x, weights, sources, targets):
    return wf.zeros_like(x).at[targets].add(x[sources] * weights)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("row", "factor"),
    [((), ()), ((3,), (1,)), ((2, 2), (2, 1)), ((37,), (1,)), ((3, 20), (3, 1)), ((3, 20), (1, 20))],
)
def test_weighted_messages_and_their_gradients(row, factor, dtype, device):
    rng = np.random.default_rng(0)
    x, cotangent = rng.normal(size=(2, NODES, *row)).astype(dtype)
    weights = rng.normal(size=(EDGES, *factor)).astype(dtype)
    sources, targets = rng.integers(-NODES, NODES, EDGES), rng.zipf(1.3, EDGES) % NODES

    def both(x, weights, cotangent, sources, targets):
        sums, pull_back = wf.vjp(lambda x, weights: passed(x, weights, sources, targets), x, weights)
        return sums, *pull_back(cotangent)

    leaves = [torch.tensor(each, requires_grad=True) for each in (x, weights)]
    sums = torch.zeros_like(leaves[0]).index_add(0, torch.tensor(targets), leaves[0][sources] * leaves[1])
    expected = sums.detach(), *torch.autograd.grad(sums, leaves, torch.tensor(cotangent))
    given = [wf.asarray(each, device=device) for each in (x, weights, cotangent, sources, targets)]
    for function in both, wf.compile(both):
        for ours, theirs in zip(function(*given), expected, strict=True):
            np.testing.assert_allclose(ours.numpy(), theirs, atol=1e-4 if dtype == "float32" else 1e-10)


def test_an_infinite_weight_reaches_only_what_it_multiplies(device):
    x = np.ones((3, 20), "float32")
    weights = np.array([[np.inf], [0], [2], [np.nan]], "float32")
    cotangent = np.zeros_like(x)
    cotangent[0, :10], cotangent[1] = 1, np.inf
    sources, targets = np.array([0, 1, 2, 2]), np.array([0, 1, 0, 2])

    def both(x, weights, cotangent, sources, targets):
        sums, pull_back = wf.vjp(lambda x: passed(x, weights, sources, targets), x)
        return sums, pull_back(cotangent)[0]

    given = [wf.asarray(each, device=device) for each in (x, weights, cotangent, sources, targets)]
    for function in both, wf.compile(both):
        sums, gradient = (each.numpy() for each in function(*given))
        np.testing.assert_array_equal(sums, np.repeat([[np.inf], [0], [np.nan]], 20, 1))
        np.testing.assert_array_equal(gradient, np.repeat([[np.inf, 0], [0, 0], [2, 0]], 10, 1))


def test_a_zero_hides_an_infinity_from_a_weights_gradient(device):
    x, cotangent = np.ones((2, 2, 4, 32), "float32")
    x[0, 1, 3] = x[0, 2, 3] = x[0, 3, 3] = np.inf
    cotangent[1, 1, 3], cotangent[1, 3, 4] = 0, -np.inf
    sources, targets = np.zeros(40, int), np.ones(40, int)

    def gradient(x, weights, cotangent, sources, targets):
        return wf.vjp(lambda weights: passed(x, weights, sources, targets), weights)[1](cotangent)[0]

    given = [
        wf.asarray(each, device=device)
        for each in (x, np.ones((40, 4, 1), "float32"), cotangent, sources, targets)
    ]
    for function in gradient, wf.compile(gradient):
        np.testing.assert_array_equal(function(*given).numpy()[..., 0], [[32, 31, np.inf, np.nan]] * 40)


def test_the_cpu_reads_the_rows_where_they_lie_and_checks_them():
    x, weights, edges = wf.ones((NODES, 64)), wf.ones((EDGES, 1)), wf.arange(EDGES) % NODES
    compiled = wf.compile(passed)
    assert "sum_gathered" in compiled.explain(x, weights, edges, edges)
    with pytest.raises(IndexError, match=str(NODES)):
        compiled(x, weights, edges + 1, edges).numpy()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [2, 3, 4, 5, 6, 8, 67])
def test_gathers_of_short_rows(width, dtype):
    rng = np.random.default_rng(width)
    table, rows = rng.normal(size=(5000, width)).astype(dtype), rng.integers(-5000, 5000, 3001)
    gather = wf.compile(lambda table, rows: (table[rows], 2 * table[rows[::-1]]))
    plain, doubled = gather(wf.asarray(table), wf.asarray(rows))
    np.testing.assert_array_equal(plain.numpy(), table[rows])
    np.testing.assert_array_equal(doubled.numpy(), 2 * table[rows[::-1]])

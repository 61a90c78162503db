"""Formulas over more pairs than a table may hold, and loops that touch a few rows of a large array."""

import re

import numpy as np
import pytest
import torch

import weft as wf
from weft.nn import functional as F


def squares(a, b):
    return ((a[:, None] - b) ** 2).sum(-1)


SQUARES = "sum(d: (A[i,d] - B[j,d])^2)"
PAIRS = {
    "kernel sum": (
        f"y[i] := sum(j: exp(-0.1 * {SQUARES}))",
        lambda a, b: (-0.1 * squares(a, b)).exp().sum(1),
    ),
    "nearest": (f"y[i] := min(j: {SQUARES})", lambda a, b: squares(a, b).amin(1)),
    "forces": (
        f"y[i,e] := sum(j: (B[j,e] - A[i,e]) / (1 + {SQUARES}))",
        lambda a, b: ((b - a[:, None]) / (1 + squares(a, b))[..., None]).sum(1),
    ),
    "scores": ("y[j] := logsumexp(i: sum(d: A[i,d] * B[j,d]))", lambda a, b: (a @ b.T).logsumexp(0)),
    "positions": (
        "y[i] := sum(j: sin(A[i,0] * B[j,1] + 0.01 * i - 0.02 * j))",
        lambda a, b: torch.sin(a[:, :1] * b[:, 1] + 0.01 * positions(a)[:, None] - 0.02 * positions(b)).sum(
            1
        ),
    ),
    "three loops": (
        "y[i,j] := sum(d: tanh(sin(A[i,d] * B[j,d])))",
        lambda a, b: (a[:, None] * b).sin().tanh().sum(2),
    ),
}


def positions(x):
    return torch.arange(len(x), dtype=x.dtype)


def with_gradients(text):
    return wf.compile(wf.value_and_grad(lambda p: wf.sum(wf.sin(wf.formula(text, A=p[0], B=p[1])))))


def check_pairs(name, shapes, device):
    text, theirs = PAIRS[name]
    arrays = [np.random.default_rng(i).normal(size=shape) for i, shape in enumerate(shapes)]
    loss, gradients = with_gradients(text)([wf.asarray(x, device=device) for x in arrays])
    leaves = [torch.tensor(x, requires_grad=True) for x in arrays]
    expected = theirs(*leaves).sin().sum()
    assert loss.item() == pytest.approx(expected.item())
    for ours, wanted in zip(gradients, torch.autograd.grad(expected, leaves), strict=True):
        np.testing.assert_allclose(ours.numpy(), wanted, atol=1e-8)


@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize(("rows", "columns", "width"), [(577, 450, 3), (65, 2305, 9), (190, 131, 70)])
def test_gradients_over_pairs_are_pytorchs(name, rows, columns, width):
    check_pairs(name, [(rows, width), (columns, width)], "cpu")


def test_a_table_is_cut_along_both_axes():
    check_pairs("kernel sum", [(2307, 2), (2100, 2)], "cpu")


def test_every_device_shares_a_table(device):
    check_pairs("kernel sum", [(150, 8), (131, 8)], device)


def test_both_gradients_take_one_pass():
    plan = with_gradients(PAIRS["kernel sum"][0]).explain(
        [wf.ones((512, 8)), wf.ones((256, 8))], stage="plan"
    )
    assert plan.count("exp(") == 2


def test_a_masked_pair_hides_an_infinite_distance():
    a, b = np.random.default_rng(0).normal(size=(2, 300, 9))
    b[7] = np.inf
    _, (by_a, by_b) = with_gradients(PAIRS["nearest"][0])([wf.asarray(a), wf.asarray(b)])
    _, (expected, _) = with_gradients(PAIRS["nearest"][0])([wf.asarray(a), wf.asarray(np.delete(b, 7, 0))])
    np.testing.assert_allclose(by_a.numpy(), expected.numpy(), atol=1e-12)
    assert not by_b.numpy()[7].any()


def add(xp, array, row, value):
    return array.at[row].add(value) if xp is wf else array.index_add(0, row[None], value[None])


def write(xp, array, row, value):
    return array.at[row].set(value) if xp is wf else array.index_copy(0, row[None], value[None])


def reads_afterwards(xp, array, row, value):
    array = add(xp, array, row, value)
    return array, xp.sin(array[row - 1])


STEPS = {
    "adds": lambda xp, array, row, value: (add(xp, array, row, value), value),
    "reads first": lambda xp, array, row, value: (
        write(xp, array, row, xp.tanh(array[row - 1] * value)),
        value,
    ),
    "reads afterwards": reads_afterwards,
    "only reads": lambda xp, array, row, value: (array, xp.sin(array[row] * value)),
}


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("reverse", [False, True])
def test_the_gradient_of_a_loop_keeps_only_the_rows_that_it_reads(name, reverse, device):
    rng = np.random.default_rng(0)
    array, values, rows = rng.normal(size=(5000, 4)), rng.normal(size=(21, 4)), rng.integers(0, 5, 21)

    def loss(given, rows):
        last, seen = wf.scan(lambda c, s: STEPS[name](wf, c, *s), given[0], (rows, given[1]), reverse=reverse)
        return wf.sum(wf.sin(last)) + wf.sum(seen**2)

    ours = wf.compile(wf.grad(loss))
    given = [wf.asarray(x, device=device) for x in (array, values)], wf.asarray(rows, device=device)
    leaves = [torch.tensor(x, requires_grad=True) for x in (array, values)]
    carry, total = leaves[0], 0
    for step in range(21)[:: -1 if reverse else 1]:
        carry, seen = STEPS[name](torch, carry, torch.tensor(rows[step]), leaves[1][step])
        total += (seen**2).sum()
    for found, wanted in zip(
        ours(*given), torch.autograd.grad(total + carry.sin().sum(), leaves), strict=True
    ):
        np.testing.assert_allclose(found.numpy(), wanted, atol=1e-12)
    plan = ours.explain(*given, stage="plan")
    assert int(re.search(r"arena of (\d+)", plan)[1]) < 5 * array.nbytes
    repeated = [kernel for kernel in plan.split("\nkernel ") if re.match(r"\d+, \d+ times", kernel)]
    assert not [kernel for kernel in repeated if re.search("<5000|<20000", kernel)]


def test_a_bad_read_after_a_write_leaves_the_variable_as_it_was(device):
    memory = wf.Variable(wf.zeros((5000, 4), device=device))

    @wf.compile
    def step(row, sample):
        memory.assign(memory.at[row].set(1.0))
        return memory[sample]

    first, second, bad = (wf.asarray(i, device=device) for i in (1, 2, 5000))
    assert step(first, first).tolist() == [1] * 4
    assert not re.search("<5000|<20000", step.explain(first, first, stage="plan"))
    with pytest.raises(IndexError, match="5000 is out of range"):
        step(second, bad).numpy()
    assert wf.sum(memory).item() == 4


@pytest.mark.parametrize("count", [1024, 16384])
def test_small_updates_are_summed_before_they_meet_a_large_element(device, count):
    def add(x, rows, updates):
        return x.at[rows].add(updates)

    x = wf.full((16384,), 2.0**24, device=device)
    rows, updates = wf.zeros((count,), dtype=wf.int64, device=device), wf.full((count,), 0.125, device=device)
    for function in (add, wf.compile(add)):
        assert float(function(x, rows, updates)[0]) == 2**24 + count / 8


@pytest.mark.parametrize("width", [1, 5, 48])
def test_rows_that_are_updated_in_place_get_the_bits_of_eager_code(width):
    def add(x, rows, updates):
        return x.at[rows].add(updates)

    rng = np.random.default_rng(width)
    x, updates = (wf.asarray(rng.normal(size=(n, width)).astype(np.float32)) for n in (40_000, 2000))
    for rows in rng.integers(0, 40_000, 2000), rng.zipf(1.5, 2000) % 40_000, np.arange(2000) * 16:
        arguments = 1000 * x, wf.asarray(rows), updates
        np.testing.assert_array_equal(wf.compile(add)(*arguments).numpy(), add(*arguments).numpy())


def test_the_fast_mode_adds_narrow_rows_atomically_on_cuda(device):
    rng = np.random.default_rng(0)
    rows, weights = rng.zipf(1.3, 3000) % 20_000, rng.normal(size=(3000, 2)).astype(np.float32)
    expected = np.zeros((20_000, 2))
    np.add.at(expected, rows, weights)
    arguments = [wf.asarray(x, device=device) for x in (expected.astype(np.float32), rows, weights)]
    for mode in "default", "fast":
        with wf.math_mode(mode):
            slope = wf.compile(wf.grad(lambda table, rows, weights: wf.sum(table[rows] * weights)))
            np.testing.assert_allclose(slope(*arguments).numpy(), expected, atol=1e-3)
            assert ("add_to_rows" in slope.explain(*arguments)) == (mode == "fast" and device == "cuda")


def test_atomic_additions_compute_their_own_rows_and_check_them(device):
    rng = np.random.default_rng(0)
    first, scales = rng.integers(0, 19_990, 701), rng.normal(size=(701, 3)).astype(np.float32)
    expected = np.zeros((20_000, 3))
    np.add.at(expected, first[:, None] + np.arange(5), scales[:, None] * np.arange(5)[:, None])
    calls = wf.Variable(wf.zeros((), device=device))

    @wf.compile
    def spread(first, scales):
        calls.assign(calls + 1)
        step = wf.arange(5)
        return wf.zeros((20_000, 3)).at[first[:, None] + step].add(scales[:, None] * step[:, None])

    first, scales = wf.asarray(first, device=device), wf.asarray(scales, device=device)
    with wf.math_mode("fast"):
        np.testing.assert_allclose(spread(first, scales).numpy(), expected, atol=1e-4)
        with pytest.raises(IndexError):
            spread(first + 10_000, scales).numpy()
    assert calls.item() == 1


def test_sums_by_index_of_transposed_rows_and_of_several_heads(device):
    rng = np.random.default_rng(0)
    rows, sources = rng.zipf(1.5, 16384) % 3000, rng.integers(0, 500, 16384)
    columns, shares, nodes = (
        rng.normal(size=s).astype(np.float32) for s in [(40, 16384), (16384, 4), (500, 4, 16)]
    )

    def both(rows, sources, columns, shares, nodes):
        messages = shares[..., None] / 2 * nodes[sources]
        return wf.zeros((3000, 40)).at[rows].add(columns.T), wf.zeros((3000, 4, 16)).at[rows].add(messages)

    found = wf.compile(both)(*(wf.asarray(x, device=device) for x in (rows, sources, columns, shares, nodes)))
    for sums, terms in zip(found, (columns.T, shares[..., None] / 2 * nodes[sources]), strict=True):
        expected = np.zeros(sums.shape)
        np.add.at(expected, rows, terms)
        np.testing.assert_allclose(sums.numpy(), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("queries", "keys", "mask_shape"),
    [(300, 300, None), (390, 200, (390, 200)), (260, 400, (2, 1, 400)), (257, 257, (257, 1))],
)
def test_long_causal_attention_and_its_gradients_match_pytorch(device, queries, keys, mask_shape):
    rng = np.random.default_rng(0)
    arrays = [rng.normal(size=(2, length, 8)) for length in (queries, keys, keys)]
    arrays += [rng.normal(size=mask_shape)] if mask_shape else []
    cotangent = rng.normal(size=arrays[0].shape)

    def both(cotangent, *given):
        y, pull_back = wf.vjp(lambda *all: F.scaled_dot_product_attention(*all, is_causal=True), *given)
        return y, *pull_back(cotangent)

    theirs = [torch.tensor(x, requires_grad=True) for x in arrays]
    hidden = torch.full((queries, keys), -torch.inf, dtype=torch.float64).triu(1)
    y = torch.nn.functional.scaled_dot_product_attention(*theirs[:3], hidden + sum(theirs[3:]))
    expected = y.detach(), *torch.autograd.grad(y, theirs, torch.tensor(cotangent))
    for run in (both, wf.compile(both)):
        found = run(*(wf.asarray(x, dtype=wf.float64, device=device) for x in (cotangent, *arrays)))
        for ours, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours.numpy(), wanted, atol=1e-10)


def test_long_causal_attention_drops_the_weights_that_a_causal_mask_would():
    x = wf.asarray(np.random.default_rng(0).normal(size=(2, 300, 8)))
    results = []
    for options in ({"is_causal": True}, {"attn_mask": np.tri(300, dtype=bool)}):
        wf.random.seed(3)
        results.append(F.scaled_dot_product_attention(x, x, x, dropout_p=0.5, **options).numpy())
    np.testing.assert_allclose(*results, atol=1e-5)


def test_layers_of_causal_attention_keep_no_tables_for_their_gradients():
    def loss(x):
        for _ in range(8):
            x = F.scaled_dot_product_attention(x, x, x, is_causal=True)
        return wf.sum(x * x)

    plan = wf.compile(wf.grad(loss)).explain(wf.ones((4, 1024, 8)))
    assert int(re.search(r"arena of (\d+)", plan)[1]) < 2 * 4 * 4 * 1024**2

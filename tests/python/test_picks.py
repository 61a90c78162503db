"""Picks, strided slices, padding and resizing, and sums by index that share a sort."""

import re
from functools import partial, reduce

import numpy as np
import pytest
import torch

import weft as wf
from weft.nn import functional as F


@pytest.mark.parametrize(
    ("shape", "picks"), [((7, 3001), (7, 1)), ((3, 3001, 2), (3, 1, 1)), ((3, 3001, 2), (3, 1, 2))]
)
def test_the_gradient_of_one_pick_from_each_line_is_fused_or_else_added_in_place(shape, picks, device):
    rng = np.random.default_rng(0)
    x, places = rng.normal(size=shape), rng.integers(-3, 3, (21, *picks))

    def once(x, at):
        return wf.sum(wf.take_along_axis(x, at, axis=1) ** 3)

    def in_a_loop(x, places):
        return wf.sum(wf.scan(lambda carry, at: (carry, once(x, at)), 0.0, places)[1])

    leaf = torch.tensor(x, requires_grad=True)
    terms = [leaf.take_along_dim(torch.tensor(at % 3001), 1).pow(3).sum() for at in places]
    for function, at, total in ((once, places[0], terms[0]), (in_a_loop, places, sum(terms))):
        ours, given = wf.compile(wf.grad(function)), [wf.asarray(each, device=device) for each in (x, at)]
        np.testing.assert_allclose(
            ours(*given).numpy(), torch.autograd.grad(total, leaf, retain_graph=True)[0], atol=1e-12
        )
        plan, *kernels = ours.explain(*given, stage="plan").split("\nkernel ")
        if function is once:
            assert int(re.search(r"arena of (\d+)", plan)[1]) < x.nbytes / 10
            assert "select" in kernels[-1]
        else:
            assert not [each for each in kernels if re.match(r"\d+, \d+ times", each) and "<3001" in each]


def test_a_pick_before_a_loop_is_added_in_place_to_the_gradient_from_the_loop(device):
    rng = np.random.default_rng(0)
    x, places = rng.normal(size=(3001, 8)), rng.integers(0, 5, 21)

    def loss(x, places):
        return wf.sum(wf.scan(lambda total, i: (total * 0.5 + x[i] ** 2, None), x[2], places)[0])

    leaf = torch.tensor(x, requires_grad=True)
    reduce(lambda total, i: total * 0.5 + leaf[i] ** 2, places, leaf[2]).sum().backward()
    ours, given = wf.compile(wf.grad(loss)), [wf.asarray(each, device=device) for each in (x, places)]
    np.testing.assert_allclose(ours(*given).numpy(), leaf.grad, atol=1e-12)
    assert int(re.search(r"arena of (\d+)", ours.explain(*given, stage="plan"))[1]) < x.nbytes / 10


@pytest.mark.parametrize("count", [40, 600, 5000])
def test_sums_by_index_of_one_length_share_a_sort(count, device):
    rng = np.random.default_rng(count)
    heights, x = (7, 300, 70_000), rng.integers(-9, 9, (count, 3)).astype(np.float32)
    lists = [rng.integers(0, height, count) for height in heights]

    def sums(x, lists):
        found = [wf.zeros((height, 3)).at[at].add(x) for height, at in zip(heights, lists, strict=True)]
        # These rows follow from a sum, so they are sorted after it.
        return [*found, wf.zeros((5, 3)).at[wf.astype(found[0][lists[0], 0], wf.int64) % 5].add(x)]

    def by_numpy(height, at):
        np.add.at(total := np.zeros((height, 3), np.float32), at, x)
        return total

    expected = [by_numpy(*each) for each in zip(heights, lists, strict=True)]
    expected.append(by_numpy(5, expected[0][lists[0], 0].astype(int) % 5))
    ours, given = (
        wf.compile(sums),
        (wf.asarray(x, device=device), [wf.asarray(at, device=device) for at in lists]),
    )
    for found, wanted in zip(ours(*given), expected, strict=True):
        np.testing.assert_array_equal(found.numpy(), wanted)
    if device != "cpu" and count == 5000:
        assert ours.explain(*given).count("radix_move") == 3 + 1


def test_a_few_sums_in_a_long_vector(device):
    rng = np.random.default_rng(0)
    at, x = rng.integers(0, 40, 900) * 26_000, rng.integers(-9, 9, 900).astype(np.float32)
    ours = wf.compile(lambda at, x: wf.zeros((2**20,)).at[at].add(x))
    found = ours(wf.asarray(at, device=device), wf.asarray(x, device=device))
    np.testing.assert_array_equal(found.numpy(), np.bincount(at, x, 2**20))


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_the_gradient_of_padding_goes_back_to_where_each_element_came_from(mode, device):
    rng = np.random.default_rng(0)
    for _ in range(6):
        shape = tuple(rng.integers(1, 6, 2).tolist())
        widths = [tuple(rng.integers(0, size + 1, 2).tolist()) for size in shape]
        sources = np.pad(np.arange(np.prod(shape)).reshape(shape), widths, mode)
        weights = rng.integers(1, 99, sources.shape).astype(np.float32)
        slope = wf.grad(
            lambda x, widths=widths, weights=weights: wf.sum(wf.pad(x, widths, mode=mode) * weights)
        )
        for ours in (slope, wf.compile(slope)):
            found = ours(wf.ones(shape, device=device)).numpy()
            np.testing.assert_array_equal(found.ravel(), np.bincount(sources.ravel(), weights.ravel()))


@pytest.mark.parametrize(("mode", "corners"), [("nearest", False), ("linear", False), ("linear", True)])
def test_the_gradient_of_resizing_is_the_transpose_at_any_scale(mode, corners, device):
    rng = np.random.default_rng(0)
    sizes = [
        (1, 9),
        (9, 1),
        (700, 1301),
        (1301, 700),
        *rng.integers(1, 40, (60 if device == "cpu" else 4, 2)).tolist(),
    ]
    for turn, (size, count) in enumerate(sizes):
        target = {"size": count} if turn % 2 else {"scale_factor": (count + 0.6) / size}
        resize = partial(F.interpolate, mode=mode, align_corners=corners, **target)
        matrix = resize(wf.eye(size)[None])[0].numpy()
        cotangent = rng.normal(size=(1, 2, count)).astype(np.float32)
        (found,) = wf.vjp(resize, wf.ones((1, 2, size), device=device))[1](
            wf.asarray(cotangent, device=device)
        )
        np.testing.assert_allclose(
            found.numpy(), cotangent @ matrix.T, atol=1e-3, err_msg=f"{size} to {count}"
        )


@pytest.mark.parametrize(("start", "step"), [(0, 2), (1, 2), (2, 3), (5, 4)])
def test_large_strided_slices_are_read_and_written_with_their_gradients(start, step, device):
    rng = np.random.default_rng(step)
    x, weights = rng.normal(size=(2, 150, 240)).astype(np.float32)

    def loss(xp, x, w):
        picked = xp.sin(x[:, start::step])
        y = w.at[:, start::step].set(picked) if xp is wf else w.slice_scatter(picked, 1, start, None, step)
        return (y * y * w).sum()

    leaf = torch.tensor(x, requires_grad=True)
    (expected := loss(torch, leaf, torch.tensor(weights))).backward()
    ours = wf.compile(wf.value_and_grad(partial(loss, wf)))
    value, slope = ours(wf.asarray(x, device=device), wf.asarray(weights, device=device))
    assert value.item() == pytest.approx(expected.item(), abs=0.01)
    np.testing.assert_allclose(slope.numpy(), leaf.grad, atol=1e-5)


def test_the_cpu_tabulates_the_positions_of_a_large_resizing():
    x = np.random.default_rng(0).normal(size=(2, 40, 19, 23)).astype(np.float32)
    ours = wf.compile(partial(F.interpolate, size=(31, 37), mode="bilinear"))
    expected = torch.nn.functional.interpolate(torch.tensor(x), (31, 37), mode="bilinear")
    np.testing.assert_allclose(ours(wf.asarray(x)).numpy(), expected, atol=1e-4)
    assert "float32(" not in ours.explain(wf.asarray(x)).rpartition("\nkernel ")[2]


def test_on_the_cpu_a_window_slides_over_a_stored_padding():
    x = np.random.default_rng(0).normal(size=(3, 40, 90)).astype(np.float32)
    ours = wf.compile(lambda x: F.avg_pool1d(wf.pad(x, [(0, 0), (0, 0), (4, 4)], mode="edge"), 9, 1))
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (0, 0), (4, 4)], "edge"), 9, 2)
    given = wf.asarray(x)
    np.testing.assert_allclose(ours(given).numpy(), windows.mean(-1), atol=1e-6)
    assert not re.search(r"sum\(.*min\(", ours.explain(given))


@pytest.mark.parametrize(
    "pick",
    [
        lambda xp, q, a: q[xp.arange(40), a[:, 0]],
        lambda xp, q, a: q[xp.arange(40)[:, None], a],
        lambda xp, q, a: q[xp.arange(40).reshape((20, 2)), a[:20]],
        lambda xp, q, a: q[a[:7, 0], xp.arange(7)],
        lambda xp, q, a: q[xp.arange(1), a[:, 0]],
        lambda xp, q, a: q[xp.arange(6).reshape((2, 3)).T, a[:3]],
        lambda xp, q, a: q[xp.arange(1, 40), a[1:, 0]],
    ],
)
def test_a_range_as_an_index(pick, device):
    rng = np.random.default_rng(0)
    q, a = rng.normal(size=(40, 7)), rng.integers(-7, 7, (40, 2))
    leaf = torch.tensor(q, requires_grad=True)
    (expected := (pick(torch, leaf, torch.tensor(a)) ** 3).sum()).backward()
    ours = wf.compile(wf.value_and_grad(lambda q, a: wf.sum(pick(wf, q, a) ** 3)))
    value, slope = ours(wf.asarray(q, device=device), wf.asarray(a, device=device))
    assert value.item() == pytest.approx(expected.item())
    np.testing.assert_allclose(slope.numpy(), leaf.grad, atol=1e-12)


def test_one_pick_for_each_of_a_range_of_rows_needs_no_sum_by_index(device):
    ours = wf.compile(wf.grad(lambda q, a: wf.sum(q[wf.arange(a.shape[0]), a] ** 2)))
    q = wf.ones((4096, 6), device=device)
    assert "scatter" not in ours.explain(q, wf.zeros((4096,), dtype=wf.int64, device=device), stage="graph")
    with pytest.raises(IndexError):
        ours(q, wf.zeros((4097,), dtype=wf.int64, device=device)).numpy()


@pytest.mark.parametrize("rows", [[3, 900], [7, 7]])
def test_rows_that_are_stored_in_place_may_come_from_the_same_variable(device, rows):
    start = np.arange(1000 * 20, dtype=np.float32).reshape(1000, 20)
    table = wf.Variable(wf.asarray(start, device=device))

    @wf.compile
    def swap(rows, fresh, source):
        old = table.value
        swapped = old.at[rows[0]].set(old[rows[1]]).at[rows[1]].set(old[rows[0]])
        table.assign(swapped.at[rows + 1].set(2 * fresh[source]))

    fresh = np.arange(60, dtype=np.float32).reshape(3, 20)
    given = [wf.asarray(x, device=device) for x in (rows, fresh)]
    swap(*given, wf.asarray([2, 1], device=device))
    expected = start.copy()
    expected[rows] = start[rows[::-1]]
    expected[np.add(rows, 1)] = 2 * fresh[[2, 1]]
    np.testing.assert_array_equal(table.value.numpy(), expected)
    with pytest.raises(IndexError):
        swap(*given, wf.asarray([0, 3], device=device))
        wf.synchronize()
    np.testing.assert_array_equal(table.value.numpy(), expected)

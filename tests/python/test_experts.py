"""Products with matrices that are chosen by data agree with PyTorch's, and store no matrix for each row."""

import math
import re

import numpy as np
import pytest
import torch

import weft as wf

DEPTH, WIDTH = 24, 16


def vmapped(xp, x, w, c):
    return xp.vmap(lambda row, own: row @ w[own])(x, c) if xp is wf else xp.einsum("nk,nkj->nj", x, w[c])


SPELLINGS = {
    "rows": lambda xp, x, w, c: x[:, None, :] @ w[c],
    "columns": lambda xp, x, w, c: w.mT[c] @ x[..., None],
    "transposed after": lambda xp, x, w, c: w[c].mT @ x[..., None],
    "einsum": lambda xp, x, w, c: xp.einsum("nk,nkj->nj", x, w[c]),
    "two for each row": lambda xp, x, w, c: xp.einsum("nk,nskj->nsj", x, w[xp.stack([c, c // 2]).mT]),
    "vmap": vmapped,
}


def operands(rows, experts, choices):
    rng = np.random.default_rng(rows)
    chosen = rng.integers(-experts, experts, rows) if choices == "any" else np.full(rows, experts // 2)
    return rng.normal(size=(rows, DEPTH)), rng.normal(size=(experts, DEPTH, WIDTH)), chosen


def with_gradients(spelling):
    def run(x, w, chosen):
        return wf.value_and_grad(lambda both: wf.sum(wf.sin(spelling(wf, *both, chosen))))((x, w))

    return wf.compile(run)


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize(("rows", "experts", "choices"), [(203, 5, "any"), (64, 3, "one"), (3, 8, "any")])
def test_values_and_gradients_are_pytorchs(name, rows, experts, choices):
    x, w, chosen = operands(rows, experts, choices)
    loss, gradients = with_gradients(SPELLINGS[name])(*map(wf.asarray, (x, w, chosen)))
    theirs = [torch.tensor(each, requires_grad=True) for each in (x, w)]
    expected = SPELLINGS[name](torch, *theirs, torch.tensor(chosen)).sin().sum()
    assert loss.item() == pytest.approx(expected.item())
    for ours, wanted in zip(gradients, torch.autograd.grad(expected, theirs), strict=True):
        np.testing.assert_allclose(ours.numpy(), wanted, atol=1e-10)


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_no_matrix_is_stored_for_each_row(name, precision):
    x, w, chosen = map(wf.asarray, operands(1001, 4, "any"))
    with wf.precision(precision):
        plan = with_gradients(SPELLINGS[name]).explain(
            wf.astype(x, wf.float32), wf.astype(w, wf.float32), chosen, stage="plan"
        )
    sizes = [
        math.prod(map(int, re.findall(r"<(\d+)", domain))) for domain in re.findall(r"\[([^]]*)\] =", plan)
    ]
    assert 1001 * WIDTH <= max(sizes) < 1001 * DEPTH * WIDTH // 2


def test_a_cpu_multiplies_by_the_matrices_where_they_lie():
    given = [wf.asarray(each, device="cpu") for each in operands(1001, 4, "any")]
    product = wf.compile(lambda *each: SPELLINGS["rows"](wf, *each))
    assert re.search(r"sum\(.* \* in1\[\w+\[i\], ", product.explain(*given, stage="plan"))
    assert "product" in product.explain(*given, stage="source")


def test_every_device_groups_the_rows(device):
    x, w, chosen = operands(64, 3, "any")
    product = wf.compile(lambda *given: SPELLINGS["einsum"](wf, *given))
    result = product(*(wf.asarray(each, device=device) for each in (x, w, chosen)))
    np.testing.assert_allclose(result.numpy(), np.einsum("nk,nkj->nj", x, w[chosen]), atol=1e-10)


def test_a_nan_stays_with_its_row_and_its_expert():
    x, w, chosen = operands(100, 4, "any")
    chosen %= 4
    chosen[0] = 1
    x[0], w[3] = math.nan, math.nan
    _, (by_x, by_w) = with_gradients(SPELLINGS["rows"])(*map(wf.asarray, (x, w, chosen)))
    assert np.isnan(by_w.numpy()).any((1, 2)).tolist() == [False, True, False, True]
    assert np.isnan(by_x.numpy()).any(1).tolist() == ((chosen == 3) | (np.arange(100) == 0)).tolist()


def test_the_gathered_matrices_keep_a_gradient_of_their_own():
    x, w, chosen = operands(64, 2, "any")
    by_matrices = wf.compile(lambda x, w, c: wf.grad(lambda m: wf.sum(x[:, None] @ m))(w[c]))
    np.testing.assert_allclose(
        by_matrices(*map(wf.asarray, (x, w, chosen))).numpy(), np.repeat(x[..., None], WIDTH, 2)
    )


@pytest.mark.parametrize("rows", [2, 64])
def test_a_bad_choice_is_named(rows):
    x, w, chosen = operands(rows, 3, "any")
    chosen[1] = 7
    with pytest.raises(IndexError, match="7 is out of range for an axis of size 3"):
        with_gradients(SPELLINGS["rows"])(*map(wf.asarray, (x, w, chosen)))[0].item()

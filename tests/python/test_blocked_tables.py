"""Tables that pass from one operation to the next, as attention's do, and are held a block at a time."""

import re

import numpy as np
import pytest
import torch

import weft as wf
from weft.nn import functional as F


def plain(xp, softmax, q, k, v, bias):
    return softmax(q @ k.mT / 2 + bias[: k.shape[-2]], -1) @ v


def windowed(xp, softmax, q, k, v, bias):
    distance = xp.arange(q.shape[-2], device=q.device)[:, None] - xp.arange(k.shape[-2], device=q.device)
    scores = 5 * xp.tanh(q @ k.mT) - bias[0] * distance / 64
    return softmax(xp.where((distance >= 0) & (distance < 200), scores, -float("inf")), -1) @ v


def written_out(xp, softmax, q, k, v, bias):
    weights = xp.exp(q @ k.mT / 4 * bias[1])
    return weights @ v / weights.sum(-1)[..., None]


def over_queries(xp, softmax, q, k, v, bias):
    return softmax(q @ k.mT * bias[2], -2) @ v


def twice(xp, softmax, q, k, v, bias):
    x = plain(xp, softmax, q, k, v, bias)
    return plain(xp, softmax, x, x, q, bias)


FORMS = [plain, windowed, written_out, over_queries, twice]


def gradients(form):
    return wf.compile(wf.grad(lambda p: wf.sum(form(wf, lambda x, a: F.softmax(x, axis=a), *p) ** 2)))


def arena_bytes(function, arrays):
    return int(re.search(r"arena of (\d+) bytes", function.explain(arrays))[1])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("batch", [(), (5, 2)])
def test_values_and_gradients_are_pytorchs(form, batch, device, monkeypatch):
    monkeypatch.setenv("WEFT_COSTS", "table_block=480")
    rng, rows, columns = np.random.default_rng(len(batch)), *((67, 48) if batch else (211, 192))
    shapes = (*batch, rows, 4), (*batch, columns, 4), (*batch, columns, 4), (rows,)
    arrays = [rng.normal(size=shape) for shape in shapes]
    theirs = [torch.tensor(x, requires_grad=True) for x in arrays]
    form(torch, torch.softmax, *theirs).square().sum().backward()
    ours, function = [wf.asarray(x, device=device) for x in arrays], gradients(form)
    whole = re.compile(", ".join(rf"\w<{size}" for size in (*batch, rows, columns)) + "]")
    assert whole.search(function.explain(ours, stage="absorb_views"))
    assert not whole.search(function.explain(ours, stage="block_tables"))
    for found, expected in zip(function(ours), theirs, strict=True):
        np.testing.assert_allclose(found.numpy(), expected.grad, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("target", ["", "hopper", "apple"])
def test_memory_grows_with_the_length_and_not_with_its_square(form, target, monkeypatch):
    monkeypatch.setenv("WEFT_EXPLAIN_FOR", target)

    def needed(length):
        return arena_bytes(
            gradients(form), [*(wf.zeros((2, length, 32)) for _ in "qkv"), wf.zeros((length,))]
        )

    assert needed(2**16) < min(6 * needed(2**14), 2**30)

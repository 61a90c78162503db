"""Any tree as a batch, against a plain loop."""

import collections
import dataclasses
import gc
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import weft as wf
from weft import nn, optim

X = np.linspace(-1, 1, 40).reshape(-1, 1)
Y = 3 * X + 1
Pair = collections.namedtuple("Pair", "x y")


@dataclasses.dataclass(frozen=True)
class Sample:
    x: object
    y: object
    note: str = "a"


# How to make a batch, and how the loss finds x and y in its arguments.
FORMS = {
    "dict": (lambda x, y: {"y": y, "x": x, "mask": None}, lambda b: (b["x"], b["y"])),
    "mapping": (lambda x, y: collections.UserDict(x=x, y=y), lambda b: (b.pop("x"), b.pop("y"))),
    "none": (lambda x, y: (None, x, y), lambda nothing, x, y: (x, y) if nothing is None else ()),
    "nested": (lambda x, y: [{"in": [Pair(x, None)]}, (y,)], lambda a, b: (a["in"][0].x, b[0])),
    "dataclass": (Sample, lambda b: (b.x, b.y)),
}


def fitter(pick, device="cpu", **options):
    model = nn.Linear(1, 1)
    model.load_state_dict({"weight": [[0.0]], "bias": [0.0]})

    def loss(*batch):
        x, y = pick(*batch)
        return wf.mean((model(x) - y) ** 2)

    return wf.Trainer(model, loss, optim.SGD(model.parameters(), lr=0.1), device=device, **options)


def descend(size):
    w = b = 0.0
    for i in range(0, 40, size):
        error = w * X[i : i + size] + b - Y[i : i + size]
        w, b = w - 0.2 * np.mean(error * X[i : i + size]), b - 0.2 * np.mean(error)
    return [w, b]


def weights(trainer):
    return [p.item() for p in trainer.model.parameters()]


@pytest.mark.parametrize("form", FORMS)
def test_every_way_in_agrees_with_a_plain_loop(form, device):
    make, pick = FORMS[form]
    batches = [make(X[i : i + 16], Y[i : i + 16]) for i in range(0, 40, 16)]
    stepped = fitter(pick, device)
    for batch in batches:
        stepped.step(*batch) if isinstance(batch, tuple | list) else stepped.step(batch)
    assert_allclose(weights(stepped), descend(16), rtol=1e-5)
    assert stepped.compilations == 2
    loader = wf.data.Loader(make(X, Y), batch_size=16)
    for source in (batches, loader, list(loader)):
        trainer = fitter(pick, "auto" if device == "cpu" else device)
        trainer.fit(source)
        w, b = descend(16)
        assert_allclose(weights(trainer), [w, b], rtol=1e-5)
        assert_allclose(trainer.evaluate(source)["loss"], np.mean((w * X + b - Y) ** 2), rtol=1e-5)


def test_a_dataloader_of_dicts_accumulates_as_one_batch():
    rows = [
        {"x": torch.tensor(x), "y": torch.tensor(y), "path": f"{x}.png"} for x, y in zip(X, Y, strict=True)
    ]
    trainer = fitter(lambda batch: (batch["x"], batch["y"]), accumulate=3)
    trainer.fit(torch.utils.data.DataLoader(rows, batch_size=16))
    assert_allclose(weights(trainer), descend(40), rtol=1e-5)


def test_forms_with_the_same_arrays_do_not_share_a_program():
    model = nn.Linear(1, 1)

    def loss(batch):
        sign = {None: 1, True: 2, "x": 3, -1: 4}[batch.get("mode")]
        return 0 * wf.sum(model.weight) + sign * wf.sum(batch["a"] if "a" in batch else -batch["b"])

    trainer = wf.Trainer(model, loss, optim.SGD(model.parameters()))
    one, two = np.ones((2, 1)), np.full((2, 1), 2.0)
    cases = [({"a": one}, 2), ({"b": one}, -2), ({"a": one, "b": two}, 2), ({"b": one, "a": two}, 4)]
    cases += [({"a": one, "mode": mode}, value) for mode, value in ((None, 2), (True, 4), ("x", 6), (-1, 8))]
    for batch, value in cases * 2:
        assert trainer.step(batch).item() == value
        assert trainer.evaluate([batch])["loss"] == value
        assert trainer.fit(wf.data.Loader(batch, batch_size=2)).loss == [value]


def test_numbers_and_lists_of_them_are_inputs():
    trainer = fitter(lambda batch, shift: (batch["x"] * batch["scale"], shift))
    for i in range(4):
        trainer.step({"x": [[1.0], [float(i)]], "scale": 0.1 * i}, i)
    assert trainer.compilations == 1


def test_mistakes():
    trainer = fitter(lambda batch: (batch["x"], batch["y"]))
    with pytest.raises(TypeError, match="got object. A batch holds arrays"):
        trainer.step({"x": object(), "y": Y})
    with pytest.raises(TypeError, match="expected batches, not arrays"):
        trainer.fit({"x": X, "y": Y})
    assert trainer.steps == 0


def test_a_batch_is_not_kept():
    trainer = fitter(lambda batch: (batch["x"], batch["y"]))
    x = X.copy()
    gone = weakref.ref(x)
    trainer.step({"x": x, "y": Y})
    del x
    gc.collect()
    assert gone() is None

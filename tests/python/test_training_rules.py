"""Which batches, parameters and modes training uses."""

import gc
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import weft as wf
from weft import nn, optim


class Recorder:
    """Trains on numbers, and keeps them in the order in which they came."""

    def __init__(self, **options):
        self.model = model = nn.Module()
        model.w, model.seen, model.count = nn.Parameter(0.0), wf.Variable(wf.zeros(32)), wf.Variable(0)

        def loss(x):
            model.seen.assign(model.seen.value.at[model.count].set(x[0]))
            model.count.assign(model.count + 1)
            return wf.mean(x) * model.w

        self.trainer = wf.Trainer(model, loss, optim.SGD([model.w], lr=1), "cpu", **options)

    @property
    def seen(self):
        return self.model.seen.tolist()[: self.model.count.item()]


def numbered(*bounds):
    return [(np.full(1, i, np.float32),) for i in range(*bounds)]


class Unsized:
    def __iter__(self):
        yield from numbered(10)


class Shuffling:
    """Another order each time."""

    def __init__(self):
        self.generator = np.random.default_rng(0)

    def __len__(self):
        return 10

    def __iter__(self):
        return (numbered(10)[i] for i in self.generator.permutation(10))


SOURCES = {
    "list": lambda: numbered(10),
    "unsized": Unsized,
    "generator": lambda: iter(Unsized()),
    "iterator": lambda: iter(numbered(10)),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_fit_goes_on_in_any_iterable_and_after_load(kind, tmp_path):
    first, source = Recorder(), SOURCES[kind]()
    for _ in range(2):
        first.trainer.fit(source, steps=3)
    first.trainer.save(tmp_path / "run")
    first.trainer.fit(source, steps=3)
    assert first.seen == list(range(9))

    second, source = Recorder(), SOURCES[kind]()
    second.trainer.load(tmp_path / "run")
    second.trainer.fit(source, steps=3)
    second.trainer.fit(source)
    assert second.seen == list(range(10)) and second.trainer.epochs == 1


def test_an_iterable_that_shuffles_gives_each_batch_once_an_epoch():
    run, source = Recorder(), Shuffling()
    for _ in range(5):
        run.trainer.fit(source, steps=4)
    assert sorted(run.seen[:10]) == sorted(run.seen[10:]) == list(range(10))
    assert run.trainer.epochs == 2


def test_each_iterable_has_its_own_place():
    run, a, b = Recorder(), numbered(5), numbered(10, 15)
    for source in (a, b, a, b, a, iter(Unsized()), iter(Unsized())):
        run.trainer.fit(source, steps=2)
    assert run.seen == [0, 1, 10, 11, 2, 3, 12, 13, 4, 0, 0, 1, 0, 1]


@pytest.mark.parametrize("kind", ["list", "unsized"])
def test_stopping_at_the_last_batch_leaves_a_whole_epoch_next(kind):
    run, source = Recorder(), SOURCES[kind]()
    run.trainer.fit(source, steps=10)
    assert run.trainer.fit(source).steps == 10 and run.trainer.epochs == 2


def test_after_an_error_fit_goes_on_with_the_batch_that_failed():
    run, source = Recorder(), numbered(4)
    source[2] = ("no batch",)
    with pytest.raises(TypeError):
        run.trainer.fit(source)
    source[2] = numbered(4)[2]
    run.trainer.fit(source)
    assert run.seen == [0, 1, 2, 3]


def test_an_unfinished_iterable_is_collected_with_its_trainer():
    class Owner(Recorder):
        def __iter__(self):
            yield from numbered(10)

    owner = Owner()
    owner.trainer.fit(owner, steps=2)
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_every_epoch_ends_with_an_update():
    for source in (numbered(5), Unsized(), wf.data.Loader(np.arange(5, dtype=np.float32))):
        run = Recorder(accumulate=4)
        run.trainer.fit(source, epochs=3)
        count = len(run.seen) // 3
        updates = [np.mean(range(count)[i : i + 4]) for i in range(0, count, 4)]
        assert run.model.w.item() == pytest.approx(-3 * sum(updates))


OPTIMISERS = {
    "AdamW": {"lr": 0.1, "weight_decay": 0.1},
    "SGD": {"lr": 0.1, "momentum": 0.9, "dampening": 0.5, "weight_decay": 0.1},
    "Adagrad": {"lr": 0.1, "lr_decay": 0.1, "initial_accumulator_value": 1.0},
    "NAdam": {"lr": 0.1, "weight_decay": 0.1},
}


def reaches(step):
    """How many of the three parameters the loss of that step reaches."""
    return 2 if step in (3, 4, 5, 8) else 1


@pytest.mark.parametrize("way", ["eager", "compiled", "compiled apart", "trainer", "accumulating"])
@pytest.mark.parametrize("name", OPTIMISERS)
def test_a_parameter_that_the_loss_does_not_reach_is_skipped_as_in_pytorch(name, way, device):
    period = 2 if way == "accumulating" else 1
    theirs = [torch.ones(2, requires_grad=True) for _ in range(3)]
    reference = getattr(torch.optim, name)(theirs, **OPTIMISERS[name])
    for step in range(12):
        (sum((p**2).sum() for p in theirs[: reaches(step)]) / period).backward()
        if step % period == period - 1:
            torch.nn.utils.clip_grad_norm_(theirs, 3.0)
            reference.step()
            reference.zero_grad()

    model = nn.Module()
    model.all = ours = [nn.Parameter(wf.ones(2, device=device)) for _ in range(3)]
    optimiser = getattr(optim, name)(ours, **OPTIMISERS[name])

    def loss(x):
        return sum(wf.sum(p**2) for p in ours[: x.shape[1]])

    def update(grads):
        optimiser.update(optim.clip_grad_norm(grads, 3.0)[0])

    slopes = wf.grad(loss, ours)
    trainer = wf.Trainer(model, loss, optimiser, device, accumulate=period, clip_grad_norm=3.0)
    first, second = wf.compile(slopes), wf.compile(update)
    ways = {
        "eager": lambda x: update(slopes(x)),
        "compiled": wf.compile(lambda x: update(slopes(x))),
        "compiled apart": lambda x: second(first(x)),
    }
    for step in range(12):
        ways.get(way, trainer.step)(wf.ones((1, reaches(step))))
        if step == 6:
            trainer.load_state_dict(trainer.state_dict())
    assert_allclose([p.numpy() for p in ours], [p.detach().numpy() for p in theirs], atol=2e-5)
    assert ours[2].tolist() == [1, 1]


def test_a_gradient_that_is_zero_still_decays():
    w = nn.Parameter(1.0)
    optim.AdamW([w], lr=0.1, weight_decay=0.1).minimize(lambda: 0 * w)
    assert w.item() == pytest.approx(0.99)


@pytest.mark.parametrize("when", ["before the trainer", "after the trainer", "after a step"])
def test_a_head_that_is_replaced_after_the_optimiser_is_made_is_an_error(when):
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 1)), wf.ones((3, 2))
    sgd = optim.SGD(model.parameters())
    if when == "before the trainer":
        model[1] = nn.Linear(2, 1)
    trainer = wf.Trainer(model, lambda x: wf.mean(model(x)), sgd, "cpu")
    if when == "after a step":
        trainer.step(x)
    if when != "before the trainer":
        model[1] = nn.Linear(2, 1)
    for train in (lambda: trainer.step(x), lambda: trainer.fit([(x,)])):
        with pytest.raises(ValueError, match="neither the model nor the loss has"):
            train()


def test_a_loss_that_never_calls_the_model_is_an_error():
    model, x = nn.Linear(2, 2), wf.ones((3, 2))
    with pytest.raises(ValueError, match="none of the optimiser's parameters"):
        wf.Trainer(model, nn.MSELoss(), optim.SGD(model.parameters()), "cpu").step(x, x)


def test_a_childs_own_train_is_called():
    modes = []

    class Frozen(nn.Module):
        def __init__(self):
            self.norm = nn.BatchNorm1d(2)

        def train(self, mode=True):
            modes.append(mode)
            super().train(mode)
            self.norm.eval()
            return self

        def forward(self, x):
            return self.norm(x)

    model = nn.Module()
    model.parts = {"body": [Frozen()]}
    (body,) = model.parts["body"]
    model.train()
    assert modes == [True] and body.training and not body.norm.training
    trainer = wf.Trainer(model, lambda x: wf.mean(body(x)), optim.SGD(model.parameters()), "cpu")
    batches = [(np.arange(6.0).reshape(3, 2),)]
    trainer.fit(batches, epochs=2, validation=batches)
    assert modes == [True, False, True, False, True] and body.training and not body.norm.training
    assert body.norm.running_mean.tolist() == [0, 0]


@pytest.mark.parametrize("dtype", ["uint16", "int16", "int8", "uint32"])
def test_a_loader_takes_narrow_integers_and_leaves_them_in_their_file(dtype, tmp_path):
    limits = np.iinfo(dtype)
    values = np.linspace(limits.min, limits.max, 60).astype(dtype).reshape(20, 3)
    values.tofile(tmp_path / "tokens.bin")
    mapped = np.memmap(tmp_path / "tokens.bin", dtype, "r+", shape=(20, 3))

    def rows(loader):
        return np.concatenate([batch.numpy() for (batch,) in loader])

    expected = rows(wf.data.Loader(values.astype(np.int64), 6, shuffle=True, seed=1))
    for array in (mapped, values):
        assert_array_equal(rows(wf.data.Loader(array, 6, shuffle=True, seed=1)), expected)
    loader = wf.data.Loader(mapped[2:, ...], 6)
    assert_array_equal(loader.arrays[0], values[2:])
    mapped[2] = 7  # which a copy would not see
    assert rows(loader)[0].tolist() == [7, 7, 7]

    model = nn.Embedding(5, 1)
    trainer = wf.Trainer(model, lambda ids: wf.mean(model(ids % 5)), optim.SGD(model.parameters(), lr=0))
    mean = model.weight.numpy()[mapped[2:].astype(np.int64) % 5].mean()
    assert trainer.fit(loader).loss == pytest.approx([mean], abs=1e-6)

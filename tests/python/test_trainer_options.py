"""Several optimisers, averaged weights, rules of one's own and small checkpoints, against PyTorch."""

import copy
import gc
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.optim import swa_utils

import weft as wf
from weft import nn, optim
from weft.nn import functional as F

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(24, 3)).astype(np.float32), RNG.normal(size=(24, 2)).astype(np.float32)
BATCHES = [(X[i : i + 4], Y[i : i + 4]) for i in range(0, 24, 4)]


def twins():
    wf.random.seed(1)
    ours = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))
    theirs = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2))
    theirs.load_state_dict({name: torch.tensor(value.numpy()) for name, value in ours.state_dict().items()})
    return ours, theirs


def trainer_of(model, optimizer, device="cpu", **options):
    return wf.Trainer(model, lambda x, y: F.mse_loss(model(x), y), optimizer, device=device, **options)


def torch_loss(model, x, y):
    return torch.nn.functional.mse_loss(model(torch.tensor(x)), torch.tensor(y))


def torch_update(model, optimizers, x, y, limit=float("inf")):
    model.zero_grad()
    torch_loss(model, x, y).backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), limit)
    for optimizer in optimizers:
        optimizer.step()
    return norm.item()


def assert_same(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, value in theirs.items():
        assert_allclose(ours[name].numpy(), value.numpy(), rtol=1e-4, atol=1e-6, err_msg=name)


def assert_identical(first, second):
    assert first.keys() == second.keys()
    for name in first:
        assert_array_equal(first[name].numpy(), second[name].numpy(), err_msg=name)


def two_optimisers(library, model):
    return [
        library.SGD(model[2].parameters(), lr=0.1, momentum=0.9),
        library.AdamW(model[0].parameters(), lr=0.02),
    ]


@pytest.mark.parametrize("accumulate", [1, 3])
def test_several_optimisers_share_one_norm_and_one_accumulation(accumulate, device):
    ours, theirs = twins()
    trainer = trainer_of(ours, two_optimisers(optim, ours), device, accumulate=accumulate, clip_grad_norm=0.2)
    optimizers = two_optimisers(torch.optim, theirs)
    for first in range(0, 6, accumulate):
        for batch in BATCHES[first : first + accumulate]:
            trainer.step(*batch)
        rows = slice(4 * first, 4 * (first + accumulate))
        norm = torch_update(theirs, optimizers, X[rows], Y[rows], 0.2)
        assert norm > 0.2 and trainer.metrics["grad_norm"].item() == pytest.approx(norm, rel=1e-4)
    assert_same(ours.state_dict(), theirs.state_dict())


def test_a_second_optimiser_skips_what_some_updates_do_not_reach():
    ours, theirs = twins()

    def loss(model, mean):
        return lambda x, part: mean(model(x) ** 2) if part == "all" else mean(model[2].bias * x[:, :2])

    trainer = wf.Trainer(ours, loss(ours, wf.mean), two_optimisers(optim, ours), accumulate=2)
    optimizers = two_optimisers(torch.optim, theirs)
    for parts in (("all", "bias"), ("bias", "bias"), ("bias", "all")):
        theirs.zero_grad()
        for part in parts:
            trainer.step(X, part)
            (loss(theirs, torch.mean)(torch.tensor(X), part) / 2).backward()
        for optimizer in optimizers:
            optimizer.step()
    assert_same(ours.state_dict(), theirs.state_dict())


def test_optimisers_must_not_overlap_and_must_match_the_checkpoint():
    model, _ = twins()
    with pytest.raises(ValueError, match=r"optimisers 0 \(SGD\) and 1 \(Adam\) share a parameter"):
        trainer_of(model, [optim.SGD(model[2].parameters()), optim.Adam(model.parameters())])
    with pytest.raises(ValueError, match="at least one optimiser"):
        trainer_of(model, [])
    state = trainer_of(model, two_optimisers(optim, model)).state_dict()
    with pytest.raises(ValueError, match="saved with 2 optimisers, but this Trainer has 1"):
        trainer_of(model, optim.SGD(model.parameters())).load_state_dict(state)
    with pytest.raises(ValueError, match="that of SGD, but this optimiser is AdamW"):
        trainer_of(model, two_optimisers(optim, model)[::-1]).load_state_dict(state)


def test_an_overflow_skips_every_optimiser_and_the_average():
    model, _ = twins()
    trainer = trainer_of(model, two_optimisers(optim, model), precision="float16", ema_decay=0.5)
    for _ in range(6):
        trainer.step(X, Y)
    before = trainer.state_dict()
    assert before["trainer.average.updates"].item() == before["optimizer1.step"].item() > 1
    trainer.step(X, Y * 1e6)
    after = trainer.state_dict()
    changed = {name for name in before if before[name].tolist() != after[name].tolist()}
    assert changed == {"trainer.loss_scale", "trainer.loss_scale_updates", "trainer.progress"}


def test_the_average_is_pytorchs(device):
    ours, theirs = twins()
    trainer = trainer_of(ours, optim.SGD(ours.parameters(), lr=0.1), device, ema_decay=0.8, accumulate=2)
    assert_same(trainer.averaged_state_dict(), theirs.state_dict())
    sgd = torch.optim.SGD(theirs.parameters(), lr=0.1)
    average = swa_utils.AveragedModel(theirs, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.8))
    history = trainer.fit(wf.data.Loader((X, Y), batch_size=4), epochs=2, validation=BATCHES)
    for i in [0, 8, 16] * 2:
        torch_update(theirs, [sgd], X[i : i + 8], Y[i : i + 8])
        average.update_parameters(theirs)
    assert_same(trainer.averaged_state_dict(), average.module.state_dict())
    assert history.validation_loss[-1] == pytest.approx(torch_loss(average, X, Y).item(), rel=1e-5)
    plain = trainer.evaluate(BATCHES, averaged=False)["loss"]
    assert plain == pytest.approx(torch_loss(theirs, X, Y).item(), rel=1e-5)
    with pytest.raises(ValueError):
        trainer.evaluate([(X, X)])
    assert_same(ours.state_dict(), theirs.state_dict())


def test_the_average_of_half_weights_keeps_small_steps():
    model = nn.Linear(1, 1, bias=False).to(dtype=wf.bfloat16)
    model.load_state_dict({"weight": [[64.0]]})
    sgd = optim.SGD(model.parameters(), lr=1.0)
    trainer = wf.Trainer(model, lambda: wf.sum(model.weight), sgd, ema_decay=0.999)
    trainer.fit(None, steps=40)
    average = 63.0
    for weight in range(62, 23, -1):
        average += 0.001 * (weight - average)
    assert trainer.state_dict()["trainer.average.model.weight"].item() == pytest.approx(average, rel=1e-5)


def test_checkpoints_with_and_without_an_average():
    model, _ = twins()
    plain, averaging = (trainer_of(model, optim.SGD(model.parameters()), ema_decay=d) for d in (None, 0.9))
    averaging.fit(BATCHES)
    with pytest.raises(ValueError, match="Give the Trainer an ema_decay"):
        plain.load_state_dict(averaging.state_dict())
    with pytest.raises(ValueError, match="keeps no average"):
        plain.averaged_state_dict()
    averaging.load_state_dict(plain.state_dict())
    assert_identical(averaging.averaged_state_dict(), model.state_dict())
    for decay in (1.0, -0.1, float("nan")):
        with pytest.raises(ValueError, match="ema_decay must be in"):
            trainer_of(model, optim.SGD(model.parameters()), ema_decay=decay)


def adam_state(parameter):
    return {"mean": wf.zeros_like(parameter), "square": wf.zeros_like(parameter)}


def adam_update(parameter, gradient, state, options):
    first, second = options["betas"]
    state["mean"] = first * state["mean"] + (1 - first) * gradient
    state["square"] = second * state["square"] + (1 - second) * gradient**2
    size = wf.sqrt(state["square"] / (1 - second ** options["step"])) + options["eps"]
    return parameter - options["lr"] * state["mean"] / (1 - first ** options["step"]) / size


ADAM = optim.Rule("MyAdam", adam_state, adam_update)


def test_a_rule_follows_pytorch_through_groups_options_and_copies(device):
    ours, theirs = twins()

    def groups(model):
        return [{"params": model[0].parameters(), "eps": 0.1}, {"params": model[2].parameters()}]

    custom = optim.Custom(ADAM, groups(ours), lr=0.05, betas=(0.8, 0.9), eps=1e-3)
    adam = torch.optim.Adam(groups(theirs), lr=0.05, betas=(0.8, 0.9), eps=1e-3)
    trainer = trainer_of(ours, custom, device)
    for i, batch in enumerate(BATCHES):
        if i == 3:
            custom.betas = adam.param_groups[0]["betas"] = adam.param_groups[1]["betas"] = (0.5, 0.99)
        trainer.step(*batch)
        torch_update(theirs, [adam], *batch)
    assert trainer.compilations == 1 and custom.betas == (0.5, 0.99)
    ours, custom = copy.deepcopy((ours, custom))
    custom.minimize(lambda: F.mse_loss(ours(X), Y))
    torch_update(theirs, [adam], X, Y)
    assert_same(ours.state_dict(), theirs.state_dict())
    with pytest.raises(AttributeError, match="no option 'beta'"):
        custom.beta = 1


def test_a_rule_may_keep_other_shapes_and_read_python_state():
    weight, factor = wf.Variable(wf.ones((2, 3))), [1.0]

    def update(parameter, gradient, state, options):
        state["rows"] = state["rows"] + wf.sum(gradient, axis=1, keepdims=True)
        return parameter - factor[0] * options["lr"] * state["rows"]

    rule = optim.Rule("Rows", lambda p: {"rows": wf.ones((len(p), 1))}, update)
    custom = optim.Custom(rule, [weight], lr=0.5)
    trainer = wf.Trainer(nn.Identity(), lambda: wf.sum(weight), custom)
    trainer.step()
    factor[0] = 2.0
    trainer.step()
    assert weight.tolist() == [[1 - 0.5 * 4 - 7] * 3] * 2
    assert custom.state_dict()["state.0.rows"].tolist() == [[7], [7]]


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (lambda p, g, state, options: None, "to return the new parameter"),
        (lambda p, g, state, options: wf.sum(p), "must keep the shape of the parameter"),
        (lambda p, g, state, options: state.update(mean=wf.sum(g)) or p, 'must keep the shape of "mean"'),
        (lambda p, g, state, options: state.update(other=g) or p, "must keep the state's names"),
    ],
)
def test_a_mistaken_rule_changes_nothing(update, message):
    model, theirs = twins()
    with pytest.raises((TypeError, ValueError), match=message):
        trainer_of(model, optim.Custom(optim.Rule("Bad", adam_state, update), model.parameters())).step(X, Y)
    assert_same(model.state_dict(), theirs.state_dict())


def test_a_rule_that_holds_its_optimiser_is_collected():
    def make():
        rule = optim.Rule("Cycle", None, lambda p, g, state, options: p - custom.size * g)
        weight = wf.Variable(1.0)
        custom = optim.Custom(rule, [weight], size=0.25)
        custom.minimize(lambda: weight * 2)
        assert weight.item() == 0.5
        return weakref.ref(custom)

    gone = make()
    gc.collect()
    assert gone() is None


class Adapted(nn.Module):
    def __init__(self, base_seed):
        wf.random.seed(base_seed)
        self.base = nn.Linear(3, 2)
        self.table = wf.Variable(wf.ones(2))  # a frozen weight that is no Parameter
        self.norm = nn.BatchNorm1d(2)
        self.down, self.up = nn.Linear(3, 1, bias=False), nn.Linear(1, 2, bias=False)

    def forward(self, x):
        return self.norm(self.base(x) * self.table + self.up(F.dropout(self.down(x), 0.2, self.training)))


def tuner(device="cpu", base_seed=0):
    model = Adapted(base_seed)
    optimizers = [
        optim.Muon(model.down.parameters()),
        optim.Custom(ADAM, model.up.parameters(), lr=optim.cosine(0.1, 20), betas=(0.8, 0.9), eps=1e-3),
    ]
    return trainer_of(model, optimizers, device, accumulate=2, clip_grad_norm=0.1, ema_decay=0.7)


@pytest.mark.parametrize("frozen", [True, False])
def test_a_resumed_run_is_the_unbroken_one(frozen, device, tmp_path):
    path = tmp_path / "run.safetensors"

    def loader():
        return wf.data.Loader((X, Y), batch_size=4, shuffle=True, seed=3)

    unbroken = tuner(device)
    unbroken.fit(loader(), steps=15)
    first = tuner(device)
    first.fit(loader(), steps=7)
    first.save(path, frozen=frozen)
    kept = {name for name in wf.load(path) if name.startswith("model.")}
    assert "model.norm.running_mean" in kept and "model.up.weight" in kept
    assert all((f"model.{name}" in kept) == frozen for name in ("base.weight", "table", "norm.weight"))
    for _ in range(2):  # the second reads what a Trainer that has not stepped wrote
        second = tuner(device)
        second.load(path)
        second.save(path, frozen=frozen)
        assert {name for name in wf.load(path) if name.startswith("model.")} == kept
    second.fit(loader(), steps=8)
    assert_identical(second.state_dict(), unbroken.state_dict())


def test_a_small_checkpoint_refuses_another_base():
    trained = tuner()
    trained.fit(BATCHES)
    state = trained.state_dict(frozen=False)
    reseeded, nudged, halved = tuner(base_seed=1), tuner(), tuner()
    nudged.model.table.assign(wf.asarray([1.0, 1.0000001]))
    halved.model.base.to(dtype=wf.bfloat16)
    for other, name in ((reseeded, "base.bias"), (nudged, "table"), (halved, "base.bias")):
        before = other.model.up.weight.tolist()
        with pytest.raises(ValueError, match=f'other values, such as in "{name}"'):
            other.load_state_dict(state)
        assert other.steps == 0 and other.model.up.weight.tolist() == before


def test_what_a_loss_on_trees_assigns_is_loaded_before_an_evaluation():
    def make():
        model, seen = twins()[0], wf.Variable(0.0)

        def loss(batch):
            if model.training:
                seen.assign(seen + 1)
            return F.mse_loss(model(batch["x"]), batch["y"]), {"seen": seen + 0}

        return wf.Trainer(model, loss, optim.SGD(model.parameters()))

    first, second, batches = make(), make(), [{"x": X, "y": Y}]
    first.fit(batches, epochs=3)
    second.load_state_dict(first.state_dict())
    assert second.evaluate(batches)["seen"] == 3


def test_release_frees_the_programs_and_keeps_the_run():
    def run(releases):
        wf.random.seed(0)
        model = nn.Sequential(nn.Linear(3, 512), nn.Tanh(), nn.Linear(512, 2))
        trainer = trainer_of(model, optim.Adam(model.parameters()), accumulate=2)
        for _ in range(3):
            trainer.step(np.tile(X, (100, 1)), np.tile(Y, (100, 1)))
            gc.collect()
            used = wf.memory.stats("cpu")["in_use"]
            if releases:
                trainer.release()
                assert wf.memory.stats("cpu")["in_use"] < used
        return trainer

    released = run(True)
    assert released.compilations == 3
    assert_identical(released.state_dict(), run(False).state_dict())

"""Options that are assigned after an optimiser or a Trainer was made."""

import copy
import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose

import weft as wf
from weft import nn, optim

START = np.array([[0.5, -1.0], [2.0, 0.25]])

# Each optimiser, what it starts with, and a new value for each option that is a number.
NUMBERS = {
    "SGD": ({"momentum": 0.5}, {"momentum": 0.8, "dampening": 0.3}),
    "Adam": ({}, {"betas": (0.5, 0.7), "eps": 0.1}),
    "AdamW": ({}, {"betas": (0.5, 0.7), "eps": 0.1}),
    "Adamax": ({}, {"betas": (0.5, 0.7), "eps": 0.1}),
    "RAdam": ({}, {"betas": (0.5, 0.7), "eps": 0.1}),
    "NAdam": ({}, {"eps": 0.1}),
    "RMSprop": ({"momentum": 0.5}, {"alpha": 0.6, "eps": 0.1, "momentum": 0.2}),
    "Adagrad": ({}, {"lr_decay": 0.2, "eps": 0.1}),
    "Adadelta": ({}, {"rho": 0.5, "eps": 0.1}),
}


def stepper(optimizer, w):
    return wf.compile(lambda: optimizer.minimize(lambda: wf.sum(w**3)))


@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_take_effect_as_in_pytorch_without_compiling(name, device):
    torch = pytest.importorskip("torch")
    first, changes = NUMBERS[name]
    w, theirs = nn.Parameter(wf.asarray(START, device=device)), torch.tensor(START, requires_grad=True)
    ours, reference = (
        getattr(optim, name)([w], 0.05, **first),
        getattr(torch.optim, name)([theirs], 0.05, **first),
    )
    step = stepper(ours, w)
    for option, value in {"lr": 0.02, "weight_decay": 0.5, **changes}.items():
        for _ in range(3):
            step()
            reference.zero_grad()
            (theirs**3).sum().backward()
            reference.step()
            assert_allclose(w.numpy(), theirs.detach(), rtol=1e-6)
        setattr(ours, option, value)
        reference.param_groups[0][option] = value
        assert getattr(ours, option) == value
    assert step.compilations == 1


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("RMSprop", {"centered": True, "momentum": 0.5}),
        (
            "NAdam",
            {"weight_decay": 0.3, "decoupled_weight_decay": True, "momentum_decay": 0.5, "betas": (0.5, 0.6)},
        ),
        ("Adagrad", {"initial_accumulator_value": 2}),
        ("Lion", {"betas": (0.1, 0.2), "weight_decay": 0.5}),
        ("Muon", {"ns_steps": 2, "adjust_lr_fn": "match_rms_adamw", "ns_coefficients": (1.5, -0.5, 0.0)}),
    ],
)
def test_an_assigned_option_is_like_one_that_was_given(name, changes):
    w, other = nn.Parameter(START), nn.Parameter(START)
    assigned, given = getattr(optim, name)([w], 0.05), getattr(optim, name)([other], 0.05, **changes)
    step = stepper(assigned, w)
    step.prepare()
    for option, value in changes.items():
        setattr(assigned, option, value)
    for _ in range(3):
        step()
        given.minimize(lambda: wf.sum(other**3))
    assert_allclose(w.numpy(), other.numpy(), rtol=1e-12)
    assert assigned.state_dict().keys() == given.state_dict().keys()
    assert repr(copy.deepcopy(assigned)) == repr(assigned)
    assert {option: getattr(copy.deepcopy(assigned), option) for option in changes} == changes


def test_every_argument_is_an_attribute():
    kinds = [kind for kind in optim.Optimizer.__subclasses__() if kind is not optim.Custom]
    assert len(kinds) >= 11
    for kind in kinds:
        optimizer = kind([nn.Parameter(START)])
        for name, parameter in list(inspect.signature(kind).parameters.items())[1:]:
            assert getattr(optimizer, name) == (
                "original" if parameter.default is None else parameter.default
            )


def test_one_group_changes_alone():
    a, b = nn.Parameter(1.0), nn.Parameter(1.0)
    sgd = optim.SGD([{"params": [a]}, {"params": [b]}], lr=1)
    sgd.set_option("weight_decay", 0.5, group=1)
    sgd.minimize(lambda: a + b)
    assert (a.item(), b.item(), sgd.weight_decay, sgd.get_option("weight_decay", 1)) == (0, -0.5, 0, 0.5)


def test_an_infinite_parameter_stays_so_without_decay():
    logits = nn.Parameter([0.0, -np.inf])
    optim.Adam([logits]).minimize(lambda: wf.sum(wf.exp(logits)))
    assert logits.tolist()[1] == -np.inf


def test_bad_names_and_values_change_nothing():
    model = nn.Linear(1, 1)
    adam, lbfgs = optim.Adam(model.parameters()), optim.LBFGS(model.parameters())
    trainer = wf.Trainer(model, lambda: wf.sum(model.bias), adam)
    for owner, name in [(adam, "learning_rate"), (adam, "momentum"), (lbfgs, "rate"), (trainer, "clip")]:
        with pytest.raises(AttributeError, match=f"no option '{name}'. You can assign (lr, |clip_grad_norm)"):
            setattr(owner, name, 0.1)
    for name in ("accumulate", "precision", "device", "loss", "model", "optimizer", "distributed"):
        with pytest.raises(AttributeError, match="Make a new Trainer"):
            setattr(trainer, name, 2)
    for owner, name, value in [
        (adam, "eps", -1),
        (adam, "betas", (1, 1)),
        (lbfgs, "lr", -1),
        (trainer, "clip_grad_norm", 0),
    ]:
        before = getattr(owner, name)
        with pytest.raises(ValueError, match=name):
            setattr(owner, name, value)
        assert getattr(owner, name) == before
    for name, value in [("eps", "small"), ("betas", (0.9,)), ("eps", None)]:
        with pytest.raises(TypeError, match=name):
            setattr(adam, name, value)


def test_a_subclass_has_attributes_of_its_own():
    class Named(optim.SGD):
        def __init__(self, params):
            super().__init__(params)
            self.label = "mine"

    assert Named([nn.Parameter(1.0)]).label == "mine"


def test_the_rate_of_lbfgs_changes():
    w = nn.Parameter(0.25)
    lbfgs = optim.LBFGS([w], max_iter=1)
    lbfgs.lr = 0.5
    lbfgs.minimize(lambda: w * w / 2)
    assert w.item() == 0.125


def test_the_trainers_limit_changes(device):
    model = nn.Module()
    model.w = nn.Parameter(0.0)
    trainer = wf.Trainer(model, lambda: -8 * model.w, optim.SGD([model.w], lr=1), device=device)
    for limit, expected, compilations in [(None, 8, 1), (1, 9, 2), (2.5, 11.5, 2), (None, 19.5, 2)]:
        trainer.clip_grad_norm = limit
        trainer.step()
        assert model.w.item() == pytest.approx(expected)
        assert (trainer.clip_grad_norm, trainer.compilations) == (limit, compilations)


def test_a_loss_cannot_read_the_trainers_counts():
    model = nn.Linear(1, 1)
    trainer = wf.Trainer(model, lambda: wf.sum(model.bias) * trainer.steps, optim.SGD(model.parameters()))
    with pytest.raises(ValueError, match=r"steps changes.*Variable"):
        trainer.step()

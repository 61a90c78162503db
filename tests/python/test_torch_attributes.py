"""An imported module follows the Python state that it reads, and refuses to carry any from call to call."""

import argparse
import copy
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch_support import Function, Layer, assert_same, assert_trains_alike

import weft as wf

FACTOR = 1.0
FLAGS = argparse.Namespace(gain=1.0, step=0)

pytestmark = pytest.mark.usefixtures("torch_seed")


def reads_much(self, x):
    scale = self.heat * self.options["gain"] * self.config.rates[0] * self.plain * FACTOR * FLAGS.gain
    return self.act(self.drop(self.dense(x)) * scale) + getattr(self, "shift", 0)


def reading_layer():
    attributes = {"options": {"gain": 1}, "config": argparse.Namespace(rates=[1]), "plain": torch.ones(())}
    return Layer(
        reads_much, heat=1.0, act=lambda _: torch.abs, drop=lambda _: torch.nn.Dropout(0), **attributes
    )


def test_a_change_to_what_the_module_reads_takes_effect(monkeypatch):
    module, x = reading_layer(), torch.randn(3, 4)
    options, model = module.options, wf.from_torch(module, x)
    compiled = wf.compile(lambda x: model(x))
    for change in [
        lambda: setattr(module, "heat", 2.0),
        lambda: options.update(gain=3),
        lambda: module.config.rates.insert(0, 5),
        lambda: module.plain.fill_(0.5),
        lambda: setattr(module, "act", torch.sin),
        lambda: module.dense.register_forward_hook(lambda _, inputs, y: -y),
        lambda: monkeypatch.setitem(globals(), "FACTOR", 0.25),
        lambda: monkeypatch.setattr(FLAGS, "gain", 3.0),
        lambda: setattr(module.drop, "p", 1.0),
        lambda: setattr(module, "shift", 1),
    ]:
        before = torch.from_dlpack(compiled(x))
        change()
        assert not torch.allclose(before, module(x))
        assert_same(compiled(x), module(x))
        assert_same(model(x), module(x))
    with pytest.raises(AttributeError, match="'heat' is read from PyTorch's module"):
        model.heat = 3.0


def test_so_does_a_change_to_a_closure_a_class_or_a_module_that_is_no_member():
    gain, teacher, x = 1, torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout(1)), torch.randn(3, 4)

    class Student(torch.nn.Module):
        shift = 0

        def forward(self, x):
            return (teacher(x) + x) * gain + self.shift

    module = Student()
    model = wf.from_torch(module, x)
    gain = 2
    assert_same(model(x), module(x))
    for change in [teacher.eval, teacher[0].reset_parameters, lambda: setattr(Student, "shift", 1)]:
        change()
        assert_same(model(x), module(x))
    teacher.append(torch.nn.Tanh())
    assert_same(model(x), module(x))


def test_only_a_new_value_of_what_it_reads_costs_an_export(exports):
    module, x = reading_layer(), torch.randn(3, 4)
    torch.nn.utils.spectral_norm(module.dense)  # which assigns an attribute at every call
    model = wf.from_torch(module, x)
    for step in range(4):
        module.heat = 1.0 + step % 2
        module.unread = module.config.step = FLAGS.step = step
        module.train(step < 2)(x)
        module.load_state_dict(model.state_dict())
        model(x)
    assert len(exports) == 2


def decays(self, x):
    self.kept[0] = self.kept[0] * 0.5
    return x * self.kept[0]


def counts(self, x):
    self.kept.count += 1
    return x * self.kept.count


def grows(self, x):
    self.kept.append(x)
    return x * len(self.kept)


def averages(self, x):
    self.kept = x.mean() if self.kept is None else 0.5 * self.kept + x.mean()
    return x * self.kept


def remembers_the_first(self, x):
    if self.kept is None:
        self.kept = x.mean()
    return x * self.kept


def draws_once(self, x):
    if self.kept is None:
        self.kept = torch.randn(4) / 2
    return x * self.kept


def initialises(self, x):
    if not self.kept:
        self.gain.data.fill_(2)
        self.kept = True
    return x * self.gain


@pytest.mark.parametrize(
    ("function", "kept"),
    [
        (decays, [torch.ones(())]),
        (decays, {0: 1.0}),
        (decays, np.ones(1)),
        (counts, SimpleNamespace(count=0)),
        (grows, []),
        (averages, None),
        (remembers_the_first, None),
        (draws_once, None),
        (initialises, False),
    ],
)
def test_state_outside_a_buffer_is_refused_and_left_as_it_was(function, kept):
    module = Layer(function, kept=(own := copy.deepcopy(kept)))
    with pytest.raises(ValueError, match=r"changes kept.*register_buffer"):
        wf.from_torch(module, torch.ones(3, 4))
    assert module.kept is own
    assert repr(own) == repr(kept)


def test_so_is_that_of_an_iterator_a_closure_or_a_generator():
    calls = 0

    def count(x):
        nonlocal calls
        calls += 1
        return x * calls

    with pytest.raises(ValueError, match="changes calls"):
        wf.from_torch(Function(count), torch.ones(3))
    assert calls == 0
    module = Layer(lambda self, x: x * self.draws.random(), draws=np.random.default_rng(0))
    with pytest.raises(ValueError, match="random generator"):
        wf.from_torch(module, torch.ones(3, 4))
    module = Layer(lambda self, x: x * next(self.steps), steps=itertools.count())
    with pytest.raises(ValueError, match="changes steps"):
        wf.from_torch(module, torch.ones(3, 4))


def test_a_module_that_has_set_itself_up_is_accepted():
    module = Layer(initialises, kept=False)
    module(torch.ones(3, 4))
    assert_trains_alike(module)


def caches(self, x):
    if "ramp" not in self.kept:
        self.kept["ramp"] = x.new_ones(4).cumsum(0).to(x)
    return self.dense(x) * self.kept["ramp"]


def grows_a_table(self, x):
    if len(x) > self.kept.get("rows", 0):
        self.kept["rows"] = len(x)
        self.register_buffer("table", torch.arange(len(x))[:, None], persistent=False)
    return self.dense(x) * self.table[: len(x)]


def leaves_notes(self, x):
    self.kept[len(self.kept)] = (y := self.dense(x)).detach()
    self.penalty, self.total = y.square().mean(), self.total + y.detach().mean(0)
    return y * self.total + self.penalty


@pytest.mark.parametrize("function", [caches, grows_a_table, leaves_notes])
def test_caches_and_notes_are_no_state(function):
    assert_trains_alike(Layer(function, kept={}, gaps=np.array([np.nan]), names=np.array([None, "a"])))


def test_draws_from_a_chosen_state_are_refused():
    def fixed(x):
        torch.manual_seed(1)
        return x * torch.randn(4)

    def twice(x):
        with torch.random.fork_rng():
            first = F.dropout(x)
        return first - F.dropout(x)

    state = torch.get_rng_state()
    for function in (fixed, twice):
        with pytest.raises(ValueError, match="seed or random state"):
            wf.from_torch(Function(function), torch.ones(3, 4))
    assert torch.equal(torch.get_rng_state(), state)

"""Comparing an imported module with PyTorch's."""

import copy

import torch
from torch import nn

import weft as wf


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args, **kwargs):
        return self.function(*args, **kwargs)


def assert_same(ours, theirs):
    torch.testing.assert_close(torch.from_dlpack(ours.to("cpu")), theirs, rtol=1e-4, atol=1e-5)


def assert_same_with_gradient(module, model, x):
    """Eager and compiled."""
    x = x.clone().requires_grad_()
    expected = module(x * 1)
    cotangent = torch.randn_like(expected)

    def both(x, cotangent):
        result, pull_back = wf.vjp(model, x)
        return result, pull_back(cotangent)[0]

    expected.backward(cotangent)
    for run in (both, wf.compile(both)):
        result, found = run(wf.asarray(x.detach()), wf.asarray(cotangent))
        assert_same(result, expected)
        assert_same(found, x.grad)


class Layer(nn.Module):
    """Has a Linear `dense`, a weight `gain` and a buffer `total`, and runs `function(self, x)`."""

    def __init__(self, function, **attributes):
        super().__init__()
        self.function, self.dense, self.gain = function, nn.Linear(4, 4), nn.Parameter(torch.randn(4))
        self.register_buffer("total", torch.ones(4))
        for name, value in attributes.items():
            setattr(self, name, value(self) if callable(value) else value)

    def forward(self, x):
        return self.function(self, x)


def assert_trains_alike(module):
    batches, twin = torch.randn(3, 5, 4), copy.deepcopy(module)
    model, sgd = wf.from_torch(module, batches[0]), torch.optim.SGD(twin.parameters(), lr=0.1)
    trainer = wf.Trainer(model, lambda x: wf.mean(wf.sin(model(x))), wf.optim.SGD(model.parameters(), lr=0.1))
    for x in batches:
        sgd.zero_grad()
        (expected := twin(x).sin().mean()).backward()
        sgd.step()
        assert_same(trainer.step(x), expected)
    for name, value in model.state_dict().items():
        assert_same(value, twin.state_dict()[name])

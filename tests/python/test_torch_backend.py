"""`torch.compile(backend="weft")` against PyTorch's own eager results."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def assert_trains_alike(module, batches, **options):
    twin = copy.deepcopy(module)
    histories = []
    for owner, forward in ((module, module), (twin, torch.compile(twin, backend="weft", **options))):
        sgd, losses = torch.optim.SGD(owner.parameters(), lr=0.1), []
        for batch in batches:
            sgd.zero_grad()
            loss = forward(batch).square().mean()
            loss.backward()
            sgd.step()
            losses.append(loss.detach())
        histories.append(torch.stack(losses))
    torch.testing.assert_close(histories[1], histories[0], rtol=1e-4, atol=1e-6)
    torch.testing.assert_close(twin.state_dict(), module.state_dict(), rtol=1e-3, atol=1e-5)


def test_a_network_trains_with_its_statistics_and_on_changing_sizes(exports):
    layers = nn.Conv2d(3, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(True), nn.Flatten(), nn.Linear(64, 2)
    assert_trains_alike(nn.Sequential(*layers), [torch.randn(rows, 3, 6, 6) for rows in (4, 4, 5, 6, 7, 8)])
    assert len(exports) == 2  # Dynamo's first graph is for fixed sizes


class Routed(nn.Module):
    def __init__(self):
        super().__init__()
        self.router, self.experts = nn.Linear(4, 2), nn.ModuleList(nn.Linear(4, 4) for _ in range(2))

    def forward(self, x):
        gates, chosen = self.router(x).softmax(-1).max(-1)
        result = torch.zeros_like(x)
        for at, expert in enumerate(self.experts):
            rows = (chosen == at).nonzero()[:, 0]
            result.index_add_(0, rows, expert(x[rows]) * gates[rows, None])
        return result


def test_shapes_that_depend_on_values_are_left_to_pytorch():
    assert_trains_alike(Routed(), [torch.randn(rows, 4) for rows in (9, 9, 1, 12)])


def test_writes_views_and_layouts_outlast_a_break_of_the_graph():
    def f(x, counter):
        y = x * 2
        row, turned, corner, fixed = y[0], (x + 1).t(), counter[:1], x.detach() * 3
        torch._dynamo.graph_break()
        row.mul_(x[1])
        corner += 1
        return y + turned.t().view(-1)[:4] + fixed, fixed

    found = []
    for function in (f, torch.compile(f, backend="weft")):
        x, counter = torch.arange(12.0).view(3, 4).requires_grad_(), torch.zeros(2)
        y, fixed = function(x, counter)
        assert not fixed.requires_grad
        found.append((y, counter, torch.autograd.grad(y.square().sum(), x)))
    torch.testing.assert_close(found[1], found[0])


def test_the_backward_pass_sees_the_draws_of_the_forward_pass():
    drop = torch.compile(lambda x: F.dropout(x, 0.25), backend="weft")
    x = torch.ones(4000, requires_grad=True)
    first, second = drop(x), drop(x)
    assert not torch.equal(first, second)
    assert (first == 0).float().mean() == pytest.approx(0.25, abs=0.03)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first)
    assert not torch.equal(drop(x), second)


def test_the_seed_of_pytorch_repeats_the_draws():
    drop, found = torch.compile(lambda x: F.dropout(x, 0.5), backend="weft"), []
    for seed in (1, 2, 1):
        torch.manual_seed(seed)
        found.append(drop(torch.ones(100)))
    assert torch.equal(found[0], found[2]) and not torch.equal(found[0], found[1])


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.round()

    @staticmethod
    def backward(context, cotangent):
        return -cotangent * context.saved_tensors[0]


class Unusual(nn.Linear):
    def forward(self, x):
        with torch.no_grad():
            target = super().forward(x)
        y = torch.utils.checkpoint.checkpoint(super().forward, x.flip(0), use_reentrant=False)
        return Reversed.apply(y * 3) + y - target


def test_custom_gradients_checkpoints_and_no_grad_keep_their_meaning():
    assert_trains_alike(Unusual(4, 4), [torch.randn(5, 4)] * 3)


def test_autocast_decides_the_types():
    layer, x = nn.Linear(8, 8), torch.randn(3, 8)
    compiled = torch.compile(layer, backend="weft")
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(compiled(x), layer(x), rtol=0.03, atol=0.02)
    with torch.inference_mode():
        torch.testing.assert_close(compiled(x), layer(x))


def test_a_missing_operator_is_named_with_its_line():
    with pytest.raises(NotImplementedError, match=r"aten.i0.default, at .*test_torch_backend.py:\d+"):
        torch.compile(lambda x: torch.i0(x + 1), backend="weft")(torch.ones(3))


@pytest.mark.parametrize("without", [torch.no_grad, torch.inference_mode])
def test_gradients_stay_off_across_a_break_of_the_graph(without):
    def f(x):
        h = x * 2
        with without():
            part, scaled = h[:1], h.float() * 3
        sign = h.data.sign()
        torch._dynamo.graph_break()
        return (h * part.clone() * scaled.clone() * sign).sum()

    x = torch.randn(3, 4, requires_grad=True)
    gradients = [torch.autograd.grad(each(x), x) for each in (torch.compile(f, backend="weft"), f)]
    torch.testing.assert_close(*gradients)


def test_a_second_derivative_is_an_error():
    x = torch.ones(3, requires_grad=True)
    total = torch.compile(lambda x: x.sin().sum(), backend="weft")(x)
    with pytest.raises(NotImplementedError, match="second derivatives"):
        torch.autograd.grad(total, x, create_graph=True)

"""`from_torch`, against the module that it was given."""

import copy
import inspect
import pickle
import random
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch_support import Function, assert_same, assert_same_with_gradient

import weft as wf

pytestmark = pytest.mark.usefixtures("torch_seed")


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.head = nn.Embedding(9, 4), nn.BatchNorm1d(4), nn.Linear(4, 9)
        self.head.weight = self.embed.weight
        self.head.bias.requires_grad_(False)
        self.register_buffer("average", torch.zeros(4))
        self.register_buffer("peaks", torch.zeros(2, 4))
        self.register_buffer("scale", torch.tensor(2.0), persistent=False)

    def forward(self, ids):
        if self.training:
            self.norm.weight.data.clamp_(max=1.01)
        x = self.norm(self.embed(ids)) * self.scale
        if self.training:
            self.average = 0.9 * self.average + 0.1 * x.detach().square().mean(0)
            self.peaks[1].copy_(x.detach().amax(0))
            self.peaks.data = self.peaks.data / 2
        return self.head(x - self.average + self.peaks.sum(0))


def test_names_ties_buffers_and_frozen_weights_last_through_training_and_back(device):
    module, ids = Tied(), torch.tensor([1, 5, 2, 2, 7])
    model, restored = wf.from_torch(module, ids), Tied()
    assert list(model.state_dict()) == list(module.state_dict())
    assert [name for name, _ in model.named_parameters()] == ["embed.weight", "norm.weight", "norm.bias"]
    assert model.head.weight is model.embed.weight

    def loss(ids):
        return wf.nn.functional.cross_entropy(model(ids), ids)

    trainer = wf.Trainer(model, loss, wf.optim.SGD(model.parameters(), lr=0.1), device)
    sgd = torch.optim.SGD(module.parameters(), lr=0.1)
    for mode in (True, True, False, True):
        module.train(mode), model.train(mode), sgd.zero_grad()
        (expected := F.cross_entropy(module(ids), ids)).backward()
        sgd.step()
        assert_same(trainer.step(ids), expected)
    restored.load_state_dict(model.state_dict())
    torch.testing.assert_close(restored.state_dict(), module.state_dict(), rtol=1e-4, atol=1e-5)
    model.load_state_dict(Tied().state_dict())
    assert not model.average.numpy().any()


def test_importing_leaves_the_module_and_its_weights_alone():
    module = Tied().eval()
    before = copy.deepcopy(module.state_dict())
    model = wf.from_torch(module, torch.tensor([1, 2]))
    assert not model.training
    model.train().to(wf.float64)(torch.tensor([1, 2]))
    assert not any(each.training for each in module.modules())
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    with torch.no_grad():
        module.embed.weight.zero_()
    assert model.embed.weight.numpy().all()


def test_other_sizes_need_no_export_unless_the_code_branches_on_them(exports):
    def f(x):
        y = x.reshape(x.shape[0] * 2, -1) / x.shape[1] ** 0.5 + torch.arange(x.shape[1] // 2)
        return y.flip(0) if x.shape[0] > 6 else y

    model = wf.from_torch(Function(f), torch.ones(3, 8))
    for shape, count in [((2, 4), 1), ((6, 10), 1), ((7, 4), 2), ((9, 6), 2), ((1, 4), 3), ((3, 8), 3)]:
        x = torch.randn(shape)
        assert_same(model(x), f(x))
        assert len(exports) == count
    with pytest.raises(RuntimeError):  # PyTorch's own
        model(torch.ones(3, 5))


@pytest.mark.parametrize("trouble", ["an error", "slowness"])
def test_where_some_symbolic_size_is_trouble_only_the_rows_and_what_changes_are_symbolic(
    trouble, exports, monkeypatch
):
    clock = SimpleNamespace(now=0, pace=0)

    def thread_time():
        clock.now += clock.pace
        return clock.now

    def f(x):
        is_symbolic = isinstance(x.shape[2], torch.SymInt)
        if is_symbolic and trouble == "an error":
            raise NotImplementedError("the inequality cannot be solved")
        clock.pace = 5 * is_symbolic
        for _ in range(12):
            x = x.sin()
        return x

    monkeypatch.setattr("weft._torch._observer.time", SimpleNamespace(thread_time=thread_time))
    model = wf.from_torch(Function(f), torch.ones(3, 4, 5))
    for shape, count in [((6, 4, 5), 2), ((3, 7, 5), 3), ((2, 9, 5), 3), ((3, 4, 8), 5), ((3, 4, 8), 5)]:
        x = torch.randn(shape)
        assert_same(model(x), f(x))
        assert len(exports) == count


def test_each_member_has_its_own_mode_and_can_be_called():
    class Frozen(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)
            self[0].eval()
            return self

    module, x = Frozen(nn.BatchNorm1d(3), nn.BatchNorm1d(3)).eval(), torch.randn(5, 3)
    model = wf.from_torch(module, x).train()
    assert [each.training for each in model.modules()] == [True, False, True]
    compiled = wf.compile(model)
    assert_same(compiled(wf.asarray(x)), module.train()(x))
    model[1].eval(), module[1].eval()
    assert_same(compiled(wf.asarray(x)), module(x))
    assert_same(model[1](x), module[1](x))


def test_dropout_has_the_right_statistics_and_is_off_in_eval_mode():
    x = torch.ones(50, 40, 10)
    for module in (
        nn.Dropout(0.3),
        nn.Dropout1d(0.3),
        Function(lambda x: x * torch.empty_like(x).bernoulli_(0.7) / 0.7),
    ):
        compiled = wf.compile(wf.from_torch(module, x))
        first, second = (compiled(wf.asarray(x)).numpy() for _ in range(2))
        assert np.allclose(np.unique(first), [0, 1 / 0.7])
        assert (first == 0).mean() == pytest.approx(0.3, abs=0.04)
        assert (first != second).mean() == pytest.approx(2 * 0.3 * 0.7, abs=0.04)
    assert_same(wf.from_torch(nn.Dropout(0.3), x).eval()(x), x)
    attention = Function(lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.5))
    averages = wf.from_torch(attention, x)(x).numpy()
    assert (averages.mean(), averages.std()) == pytest.approx((1, 40**-0.5), abs=0.02)


@pytest.mark.parametrize(
    "draw",
    [
        torch.rand_like,
        torch.randn_like,
        lambda x: torch.randint(3, 9, x.shape),
        lambda x: torch.randperm(x.shape[0]) / x.shape[0],
        lambda x: torch.normal(x, 2.0),
        lambda x: torch.bernoulli(x * 0.2),
        lambda x: x.clone().uniform_(-1, 3),
        lambda x: x.clone().normal_(1, 3),
        lambda x: x.clone().exponential_(2),
        lambda x: torch.multinomial(x.view(-1, 4).cumsum(1), 2),
        lambda x: torch.multinomial(x.view(-1, 4).cumsum(1), 3, replacement=True),
    ],
)
def test_draws_have_the_distribution_of_pytorchs(draw):
    x = torch.ones(40_000)
    ours, theirs = torch.from_dlpack(wf.from_torch(Function(draw), x)(x)), draw(x)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    torch.testing.assert_close(
        torch.std_mean(ours.float()), torch.std_mean(theirs.float()), rtol=0.03, atol=0.03
    )


def through_slices(x):
    y = x.new_zeros(x.shape)
    first = y[:, :2]
    y[1:, ::2] = x[:-1, 1::2]
    y[0] += x[-1]
    return y + first.sum()


def through_other_views(x):
    left, right = x.t()[:2], x.t()[2:]
    left.mul_(right.clone())
    x.diagonal().zero_()
    x.view(-1)[[1, 6]] = 5.0
    x[x > 0.5] = -1
    return x + left.t().sum(1, keepdim=True)


def through_a_copy(x):
    x.t().reshape(-1).add_(1)
    x.t().contiguous().zero_()
    x.contiguous().float().mul_(2)
    return torch.add(x, 1, out=torch.empty_like(x)) if not x.requires_grad else x + 1


def without_gradients(x):
    with torch.no_grad():
        scale = x.abs().sum()
    y = x * scale + x.detach().square()
    with torch.no_grad():
        y.clamp_(-3, 3)
    y.detach()[0].mul_(2)
    return y


class Squashed(torch.autograd.Function):
    @staticmethod
    def forward(context, x, gain):
        context.save_for_backward(x)
        context.gain = gain
        with torch.no_grad():
            return x.sign(), x.argmax(-1)

    @staticmethod
    def backward(context, cotangent, _):
        (x,) = context.saved_tensors
        return context.gain * cotangent * (x.abs() < 1) / x.shape[0], None


squashed = Squashed.apply


def attend(mask):
    def attention(x):
        places = torch.arange(x.shape[0])
        return F.scaled_dot_product_attention(x[None], x[None], x[None], mask(x, places[:, None], places))

    return attention


@pytest.mark.parametrize(
    "function",
    [
        through_slices,
        through_other_views,
        through_a_copy,
        without_gradients,
        lambda x: squashed(x, -2.0)[0] * x,
        lambda x: torch.utils.checkpoint.checkpoint(torch.sin, x, use_reentrant=True) * x,
        lambda x: torch.utils.checkpoint.checkpoint(torch.sin, x, use_reentrant=False) * x,
        lambda x: x * x.max().item() + x[x.sum(1).argmax().item()],
        lambda x: x.half() * torch.tensor(2.0, dtype=torch.float64) + torch.arange(4) / 2,
        lambda x: x if torch.rand([]) < 0.0 else x * 2,
        lambda x: x.clone().unsqueeze_(0).transpose_(0, 2).relu_(),
        lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)),
        attend(lambda x, i, j: i >= j),
        attend(lambda x, i, j: i + j >= 0),
        attend(lambda x, i, j: (i >= j) & (i < j + 4)),  # causal at the example's size only
        attend(lambda x, i, j: (i >= j) | (x[:, 0] > 0)),
    ],
)
def test_writes_and_stated_gradients_keep_their_meaning(function):
    model = wf.from_torch(Function(function), torch.ones(3, 4))
    for rows in (3, 6):
        assert_same_with_gradient(function, model, torch.randn(rows, 4))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.detach_().chunk(3, -1)[1],
        lambda x: x.detach_().split([1, 2, 1], 1)[2],
        lambda x: x.transpose(0, -1)[1],
        lambda x: x[1].t()[2:],
        lambda x: x.permute(-1, 0, 1)[1:3],
    ],
)
def test_a_write_through_a_plain_view_needs_no_scatter(view):
    def f(x):
        y = x.sin()
        view(y).sigmoid_()
        return x * y

    model, x = wf.from_torch(Function(f), torch.ones(3, 4, 5)), torch.randn(3, 4, 5)
    assert_same_with_gradient(f, model, x)
    assert "check_index" not in wf.compile(model).explain(wf.asarray(x.numpy()), stage="graph")


def test_a_causal_mask_becomes_the_flag():
    x = wf.ones((5, 4))
    masked = wf.from_torch(Function(attend(lambda x, i, j: i >= j)), x)
    flagged = wf.from_torch(
        Function(lambda x: F.scaled_dot_product_attention(*[x[None]] * 3, is_causal=True)), x
    )
    assert wf.compile(masked).explain(x) == wf.compile(flagged).explain(x)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True, proj_size=3),
        lambda: nn.GRU(4, 5, 2, bias=False),
        lambda: nn.RNN(4, 5, nonlinearity="relu", bidirectional=True),
        lambda: nn.TransformerEncoderLayer(4, 2, 8, batch_first=True).eval(),
        lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 3)),
    ],
)
def test_pytorchs_own_layers(make, exports):
    def first(result):
        if not isinstance(result, tuple):
            return result
        lasts = result[1] if isinstance(result[1], tuple) else [result[1]]
        return result[0] + sum(last[-1, 1, 0] - last[0, 0, 1] for last in lasts)

    module = make()
    model = wf.from_torch(module, torch.ones(2, 3, 4))
    assert_same_with_gradient(lambda x: first(module(x)), lambda x: first(model(x)), torch.randn(3, 7, 4))
    assert len(exports) == 1


def test_pytorchs_transformer_takes_a_mask_without_a_hint():
    module, x = nn.Transformer(4, 2, 1, 1, 8, dropout=0, batch_first=True), torch.randn(2, 3, 4)
    causal = nn.Transformer.generate_square_subsequent_mask(3)
    model = wf.from_torch(module, x, x, src_mask=causal, tgt_mask=causal)
    for mask in (causal, causal.T):
        options = {"src_mask": mask, "tgt_mask": mask}
        torch.testing.assert_close(torch.from_dlpack(model(x, x, **options)), module(x, x, **options))


def test_trees_go_in_and_come_out():
    Pair = namedtuple("Pair", "rows text")

    class Holder:
        def __init__(self, x):
            self.x, self.note = x, "kept out"

    def f(batch, holder, *, gain=1, bias=None):
        y = batch["a"][0] * gain + holder.x
        return {
            "y": y if bias is None else y + bias,
            "pair": Pair(y.shape[0], "t"),
            "cache": Holder(-y),
        }, None

    x = torch.arange(3.0)
    model = wf.from_torch(Function(f), {"a": [x]}, Holder(x), gain=2)
    result, nothing = model({"a": [np.arange(4.0)]}, Holder(wf.ones(4)), gain=2)
    assert nothing is None and result["pair"] == Pair(4, "t") and list(result["cache"]) == ["x"]
    assert_same(result["y"], torch.tensor([1.0, 3, 5, 7]))
    assert_same(model({"a": [x]}, Holder(x), bias=x, gain=3)[0]["y"], 5 * x)


def test_mixed_precision_and_other_types():
    module, x = nn.Sequential(nn.Linear(4, 4), nn.GELU(), nn.Linear(4, 2)), torch.randn(3, 4)
    model = wf.from_torch(module, x)
    with wf.precision("bfloat16"):
        assert model(x).dtype == wf.bfloat16
        assert np.allclose(model(x).numpy(), module(x).detach(), atol=0.02)
    assert_same(model.to(wf.float64)(x), module.double()(x.double()))


def test_a_copy_has_weights_of_its_own():
    module, x = nn.Linear(4, 2), torch.randn(3, 4)
    model = wf.from_torch(module, x)
    copies = model.clone(), pickle.loads(pickle.dumps(model))
    model.bias.assign(model.bias + 1)
    for each in copies:
        assert_same(each(x), module(x))


def test_one_error_lists_all_that_is_missing_with_its_lines():
    def f(x):
        torch.linalg.inv(x)  # which nothing needs
        y = torch.i0(x)
        return torch.linalg.eigvals(y).abs() + torch.igamma(x, y)

    with pytest.raises(NotImplementedError) as caught:
        wf.from_torch(Function(f), torch.ones(2, 2))
    line, text = inspect.getsourcelines(f)[1], str(caught.value)
    assert f"aten.i0.default, at {__file__}:{line + 2}: y = torch.i0(x)" in text
    assert f"aten.igamma.default, at {__file__}:{line + 3}" in text
    assert "eig" in text and "inv" not in text


class Spectral(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 4, 3, dtype=torch.complex64))

    def forward(self, x):
        spectrum = torch.zeros(4, 4, dtype=torch.complex64)
        spectrum[:, :3] = torch.einsum("ik,iok->ok", torch.fft.rfft(x)[:, :3], self.weight.conj())
        spectrum.imag.mul_(2)
        turned = torch.view_as_complex(x.reshape(4, 3, 2)) * torch.polar(torch.ones(3), torch.arange(3.0))
        return torch.fft.irfft(spectrum, norm="ortho") + torch.view_as_real(turned).flatten(1)


def solved(x):
    covariance = x @ x.T + torch.eye(4)
    lower = torch.linalg.cholesky(covariance)
    spread = torch.logdet(covariance) + torch.linalg.eigvalsh(covariance)[0] + torch.linalg.svdvals(x)[0]
    return torch.cholesky_solve(x, lower) + torch.linalg.solve(lower, x) + torch.lgamma(spread)


def rare_layers(x):
    return F.fold(F.unfold(x[None], 2), (4, 6), 2)[0] + F.bilinear(x, x, x[:1, :, None] * x[1])


def aligned(x):
    scores, labels = x.reshape(4, 2, 3).log_softmax(-1), torch.tensor([[1, 2], [2, 0]])
    return F.ctc_loss(scores, labels, torch.tensor([4, 3]), torch.tensor([2, 1]))


@pytest.mark.parametrize(
    "make", [Spectral, *(lambda f=f: Function(f) for f in (solved, rare_layers, aligned))]
)
def test_scientific_operators(make):
    module, x = make(), torch.randn(4, 6)
    assert_same_with_gradient(module, wf.from_torch(module, x), x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x.nonzero()[:, 0]].sum(),
        lambda x: x[x > 0].mean(),
        lambda x: x if x.sum() > 0 else -x,
        lambda x: torch.zeros(x.argmax().item() + 1),
        lambda x: x if torch.rand([]) < 0.5 else -x,
        lambda x: x if torch.equal(x, -x) else -x,
    ],
)
def test_what_depends_on_values_is_an_error_with_the_line_and_a_remedy(function):
    line = function.__code__.co_firstlineno
    with pytest.raises(
        ValueError, match=rf'(?s)values in a tensor.*test_torch_import.py:{line}.*backend="weft"'
    ):
        wf.from_torch(Function(function), torch.ones(3))


def test_what_one_trace_cannot_stand_for_is_refused():
    x = torch.ones(3)
    for draw in (random.random, np.random.rand):
        with pytest.raises(ValueError, match="random generator"):
            wf.from_torch(Function(lambda x, draw=draw: x * draw()), x)

    class Counting(nn.Module):
        def __init__(self, start, change):
            super().__init__()
            self.total, self.change = start, change

        def forward(self, x):
            self.total = self.change(self.total, x)
            return self.total * x

    for start, change in [
        (torch.zeros(3), torch.Tensor.add_),
        (torch.zeros(3), torch.add),
        (0, lambda n, x: n + 1),
    ]:
        with pytest.raises(ValueError, match=r"(?s)total.*register_buffer"):
            wf.from_torch(module := Counting(start, change), x)
        assert module.total is start
    assert_same(wf.from_torch(Counting(0, lambda n, x: 5), x)(x), 5 * x)  # it settles
    assert_same(wf.from_torch(Counting(x, lambda _, x: -x), x)(x), -x)  # only kept for the caller
    with pytest.raises(ValueError, match="Call the module once"):
        wf.from_torch(nn.LazyLinear(2), x)
    with pytest.raises(TypeError, match="torch.nn.Module"):
        wf.from_torch(torch.sin, x)
    model = wf.from_torch(nn.Sequential(nn.Linear(3, 3)), x)
    setattr(model, "0", wf.nn.Linear(3, 3))
    with pytest.raises(ValueError, match="'0' is no longer the same"):
        model(x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_norm_has_no_steep_slope_and_keeps_tiny_values(dtype):
    module = Function(lambda x: x.norm(dim=1))
    x = torch.tensor([[0, 0], [3, 4], [3, 4]], dtype=dtype)
    x[2] *= 2 * torch.finfo(dtype).tiny ** 0.5
    model = wf.from_torch(module, x)
    assert_same_with_gradient(module, model, x)
    np.testing.assert_allclose(model(x).numpy(), module(x), rtol=1e-6)
    gradient = wf.compile(wf.grad(lambda x: wf.sum(wf.nn.functional.relu(model(x))[1:])))
    assert "reach" not in gradient.explain(x, stage="graph")

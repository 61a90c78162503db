"""A batch keeps its digits until it meets the weights, and `precision` only rounds what is summed."""

import numpy as np
import pytest

import weft as wf
from weft import nn, optim
from weft.nn import functional as F

EPOCH = 1.7e9


def trainer_of(model, loss, device="cpu", lr=0.0, **options):
    return wf.Trainer(model, loss, optim.SGD(model.parameters(), lr=lr), device, **options)


def by_step(trainer, *arrays):
    return trainer.step(*arrays).item()


def by_loader(trainer, *arrays):
    return trainer.fit(wf.data.Loader(arrays, batch_size=len(arrays[0])), progress=False).loss[-1]


def by_list(trainer, *arrays):
    return trainer.fit([arrays], progress=False).loss[-1]


def by_evaluation(trainer, *arrays):
    return trainer.evaluate(wf.data.Loader(arrays, batch_size=len(arrays[0])))["loss"]


WAYS = pytest.mark.parametrize("run", [by_step, by_loader, by_list, by_evaluation])


def identity(dtype=wf.float32):
    layer = nn.Linear(1, 1, bias=False, dtype=dtype)
    layer.weight.assign([[1.0]])
    return layer


@WAYS
@pytest.mark.parametrize(
    "text",
    [
        "wf.mean(model(t - EPOCH))",
        "wf.mean((t - EPOCH) @ model.weight)",
        "wf.mean((t - EPOCH) * model.weight)",
        "wf.mean(model(t - wf.min(t) + 30))",
        "F.l1_loss(0 * model(wf.ones_like(t)), t - EPOCH)",
        "wf.mean(wf.vmap(lambda row: model(row - EPOCH))(t))",
        "wf.mean(wf.recompute(lambda rows: model(rows - EPOCH))(t))",
        "wf.sum(wf.scan(lambda h, row: (h + model(row - EPOCH), None), wf.zeros(1), t)[0]) / 2",
        "wf.formula('y := mean(i, j: d[i,j] * w[0,j])', d=t - EPOCH, w=model.weight)",
    ],
)
def test_a_float64_time_keeps_its_seconds(text, run, device):
    model = identity()

    def loss(t):
        value = eval(text, globals() | {"model": model, "t": t})
        assert value.dtype == wf.float32
        return value

    assert run(trainer_of(model, loss, device), np.full((2, 1), EPOCH + 30)) == 30


@WAYS
def test_a_float32_time_keeps_its_fraction_beside_a_bfloat16_model(run, device):
    model = identity(wf.bfloat16)
    trainer = trainer_of(model, lambda t: wf.mean(model(t - 998)), device)
    assert run(trainer, np.float32([[998.4]])) == pytest.approx(0.4, abs=0.002)


@WAYS
def test_a_narrow_batch_is_computed_in_the_models_type(run):
    model = identity(wf.float64)
    assert run(trainer_of(model, lambda x: wf.mean(model(x / 3))), np.float32([[1]])) == 1 / 3


def test_a_target_stays_float32_under_a_half_precision():
    model = nn.Linear(2, 1)
    trainer = trainer_of(model, lambda x, y: F.l1_loss(0 * model(x), y), precision="bfloat16")
    assert by_loader(trainer, np.ones((1, 2)), np.array([[998.4]])) == pytest.approx(998.4, rel=1e-6)


def test_a_type_that_the_loss_asks_for_is_kept():
    model = identity()
    trainer = trainer_of(model, lambda t: wf.mean(wf.astype(t, wf.float64) * model.weight - EPOCH))
    assert by_loader(trainer, np.array([[EPOCH + 30]])) == 30


class Everything(nn.Module):
    """Uses the batch in each of the ways in which it can meet the weights."""

    def __init__(self):
        super().__init__()
        self.firsts = [nn.Conv1d(4, 4, 1), nn.ConvTranspose1d(4, 4, 1), nn.BatchNorm1d(4), nn.LayerNorm(4)]
        self.firsts += [
            nn.GroupNorm(2, 4),
            nn.RMSNorm(4),
            nn.PReLU(),
            nn.TransformerEncoderLayer(4, 2, 4, 0.0),
        ]
        self.lstm, self.cell, self.linear = nn.LSTM(4, 4), nn.GRUCell(4, 4), nn.Linear(4, 4)
        self.average = wf.Variable(0.0)

    def forward(self, x, y):
        self.average.assign(wf.mean(x))
        h = sum(layer(x) for layer in self.firsts) + self.lstm(x)[0]
        h = F.scaled_dot_product_attention(h, x, x, x) + wf.einsum("bij,bjk->bik", x, h) + x.at[0].set(h[0])
        state = wf.scan(lambda s, row: (self.cell(row, s), None), wf.zeros((4, 4), dtype=x.dtype), x)[0]
        h = self.linear(wf.concat([h, x])[:3] + state) * F.cosine_similarity(h, x)[..., None]
        return F.cross_entropy(h[:, 0], y) + F.binary_cross_entropy_with_logits(h[:, 1], y, weight=y)


def test_a_float64_batch_trains_as_its_float32_copy_does():
    draw = np.random.default_rng(0)
    x, y = draw.random((3, 4, 4), np.float32), draw.random((3, 4), np.float32)
    losses, start = [], Everything().state_dict()
    for dtype in (np.float32, np.float64):
        model = Everything()
        model.load_state_dict(start)
        trainer = trainer_of(model, model, lr=0.001)
        losses.append([by_step(trainer, x.astype(dtype), y.astype(dtype)) for _ in range(2)])
    np.testing.assert_allclose(*losses, rtol=1e-4)


def test_an_array_that_is_only_narrowed_is_float32_on_the_device():
    plans = []
    for dtype in (np.float32, np.float64):
        model = nn.Sequential(nn.Flatten(), nn.Linear(4, 1))
        trainer = trainer_of(model, lambda x, y, model=model: F.mse_loss(model(x)[:, 0], y))
        loader = wf.data.Loader((np.ones((8, 2, 2), dtype), np.ones(8, dtype)), batch_size=4, shuffle=True)
        plans.append(trainer.explain(loader))
    assert plans[0] == plans[1]


def test_the_array_is_widened_again_when_the_loss_comes_to_need_it():
    model = identity()
    trainer = trainer_of(model, lambda t: wf.mean(model(t if model.training else t - EPOCH)))
    loader = wf.data.Loader((np.array([[EPOCH + 30]]),), batch_size=1)
    assert trainer.fit(loader, progress=False).loss[-1] == EPOCH
    assert trainer.evaluate(loader)["loss"] == 30


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_float32_head_trains_on_a_frozen_bfloat16_base(precision, device):
    base, head = nn.Linear(2, 8).to(wf.bfloat16), nn.Linear(8, 1)
    model = nn.Sequential(base, head)
    x = np.random.default_rng(0).normal(size=(64, 2)).astype(np.float32)
    adam = optim.Adam(head.parameters(), lr=0.05)
    trainer = wf.Trainer(model, lambda x, y: F.mse_loss(model(x), y), adam, device, precision)
    history = trainer.fit(wf.data.Loader((x, x[:, :1]), batch_size=64), epochs=200, progress=False)
    assert history.loss[-1] < 0.01
    assert (base.weight.dtype, head.weight.dtype) == (wf.bfloat16, wf.float32)


@pytest.mark.parametrize("wrap", [lambda f: f, wf.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    "text",
    [
        "wf.einsum('i,j->ij', a, b)",
        "wf.einsum('i,i->i', a, b)",
        "wf.einsum('ik,jk->ij', a[None], b[None])",
        "a[:, None] @ b[None]",
        "wf.tensordot(a, b, axes=0)",
        "wf.vecdot(a, b)",
        "F.linear(a, b[None])",
        "F.conv1d(a[None, None], b[None, None])",
    ],
)
def test_a_product_that_sums_nothing_is_not_lowered(text, wrap, device):
    with wf.precision("bfloat16"):
        assert (
            wrap(eval(f"lambda a, b: {text}"))(wf.asarray([999.0], device=device), wf.ones(1)).item() == 999
        )


def test_a_precision_holds_for_eager_and_compiled_calls_until_it_is_turned_off(device):
    x, w = wf.asarray([999.0, 0.0], device=device), wf.ones(2)
    compiled = wf.compile(wf.matmul)

    def products():
        return wf.matmul(x, w).item(), compiled(x, w).item(), wf.current_precision()

    with wf.precision("bfloat16"):
        assert products() == (1000, 1000, "bfloat16")
        with wf.precision("float32"):
            assert products() == (999, 999, "float32")
        assert wf.grad(lambda w: x @ w)(w).dtype == wf.float32
    assert products() == (999, 999, "float32")
    assert compiled.compilations == 2
    with pytest.raises(ValueError, match="bf16"), wf.precision("bf16"):
        pass


def test_a_precision_holds_in_and_around_a_trainer():
    model = nn.Linear(2, 1, bias=False)
    model.weight.assign([[1.0, 0.0]])
    x = np.float32([[999, 0]])

    def exact(x):
        with wf.precision("float32"):
            return wf.sum(model(x))

    assert by_step(trainer_of(model, exact, precision="bfloat16"), x) == 999
    plain = trainer_of(model, lambda x: wf.sum(model(x)))
    with wf.precision("bfloat16"):
        assert by_step(plain, x) == 1000
    assert by_step(plain, x) == 999
    with pytest.raises(ValueError, match="loss is scaled"), wf.precision("float16"):
        plain.step(x)

"""Math modes, and the Trainer's precisions against PyTorch's autocast."""

import math
import threading

import numpy as np
import pytest
import torch

import weft as wf
from weft import nn, optim
from weft.nn import functional as F


def test_a_math_mode_holds_in_its_block_and_thread():
    small = wf.asarray([2.0**-100])
    shrink = wf.compile(lambda x: x * 2.0**-40)
    elsewhere = []
    with wf.math_mode("pedantic"):
        assert shrink(small).item() == (small * 2.0**-40).item() == 2.0**-140
        thread = threading.Thread(target=lambda: elsewhere.append(wf.current_math_mode()))
        thread.start()
        thread.join()
    assert (elsewhere, shrink(small).item(), shrink.compilations) == (["default"], 0, 2)
    with pytest.raises(ValueError, match=r'"pedantic", "default" or "fast", not "slow"'):
        wf.set_math_mode("slow")


def attend(x):
    return F.scaled_dot_product_attention(x, x, x, is_causal=True)


def doubled_product(x):
    weight = wf.ones((4, 4))
    return wf.custom_gradient(lambda x: x @ weight, lambda _, y, g: (2 * g @ weight,))(x)


#: How to make a function of a (2, 4, 4) input, and its result's type for a float32 and for a half input.
TYPES = {
    "linear": (lambda: nn.Linear(4, 3), "half", "half"),
    "matmul": (lambda: lambda x: x @ wf.ones((4, 2)), "half", "half"),
    "einsum": (lambda: lambda x: wf.einsum("bij,bjk->bik", x, x), "half", "half"),
    "conv": (lambda: nn.Conv1d(4, 2, 3), "half", "half"),
    "transposed conv": (lambda: nn.ConvTranspose1d(4, 2, 3), "half", "half"),
    "attention": (lambda: attend, "half", "half"),
    "custom gradient": (lambda: doubled_product, "half", "half"),
    "batch norm": (lambda: nn.BatchNorm1d(4), "float32", "half"),
    "instance norm": (lambda: nn.InstanceNorm1d(4, affine=True), "float32", "half"),
    "pooling": (lambda: nn.Sequential(nn.MaxPool1d(2), nn.AdaptiveAvgPool1d(1)), "float32", "half"),
    "activations": (lambda: nn.Sequential(nn.GELU(), nn.PReLU(4), nn.Dropout(0.0)), "float32", "half"),
    "scan": (lambda: lambda x: wf.scan(lambda c, _: (c @ wf.eye(4), ()), x, length=2)[0], "float32", "half"),
    "inner gradient": (lambda: wf.grad(lambda x: wf.sum(wf.logsumexp(x @ x, axis=1))), "float32", "half"),
    "layer norm": (lambda: nn.LayerNorm(4), "float32", "float32"),
    "group norm": (lambda: nn.GroupNorm(2, 4), "float32", "float32"),
    "rms norm": (lambda: nn.RMSNorm(4), "float32", "float32"),
    "softmax": (lambda: nn.Softmax(-1), "float32", "float32"),
    "directions": (
        lambda: lambda x: F.normalize(x) * F.cosine_similarity(x, x.mT)[:, None],
        "float32",
        "float32",
    ),
    "sum": (lambda: lambda x: wf.sum(x, axis=0) + wf.mean(x), "float32", "float32"),
    "powers": (lambda: lambda x: wf.exp(x) + x**2, "float32", "float32"),
    "lstm": (lambda: nn.Sequential(nn.LSTM(4, 3), lambda both: both[0]), "float32", "float32"),
    "encoder": (lambda: nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0), "float32", "float32"),
    "mse": (lambda: lambda x: F.mse_loss(x, wf.zeros_like(x)), "float32", "float32"),
    "cross-entropy": (lambda: lambda x: F.cross_entropy(x[0], wf.arange(4)), "float32", "float32"),
    "nll": (lambda: lambda x: F.nll_loss(x[0], wf.arange(4)), "float32", "float32"),
}


@pytest.mark.parametrize("half_input", [False, True])
@pytest.mark.parametrize("name", TYPES)
def test_each_layer_gives_its_type_and_nearly_the_float32_gradient(name, half_input, device):
    make, *types = TYPES[name]

    def step(precision):
        wf.random.seed(0)
        model = nn.Sequential(make())
        model.x = nn.Parameter(wf.random.normal((2, 4, 4)))
        start = model.x.numpy()

        def loss():
            y = model(model.x @ wf.eye(4) if half_input else model.x.value)
            model.seen = y.dtype
            return wf.sum(y * wf.reshape(wf.cos(wf.arange(y.size, dtype=wf.float32)), y.shape))

        wf.Trainer(model, loss, optim.SGD(model.parameters(), lr=1), device, precision).step()
        assert {parameter.dtype for parameter in model.parameters()} == {wf.float32}
        return model.seen, start - model.x.numpy()

    (dtype, gradient), (_, exact) = step("bfloat16"), step("float32")
    assert dtype == (wf.bfloat16 if types[half_input] == "half" else wf.float32)
    assert np.linalg.norm(gradient - exact) < 0.05 * np.linalg.norm(exact)


def small_network(nn):
    return nn.Sequential(
        *(nn.Conv2d(2, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(72, 16), nn.GELU(), nn.Linear(16, 4)),
    )


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_losses_follow_autocast(precision, device):
    torch.manual_seed(0)
    theirs, ours = small_network(torch.nn), small_network(nn)
    ours.load_state_dict({name: value.numpy() for name, value in theirs.state_dict().items()})
    x, y = torch.randn(32, 2, 8, 8), torch.randint(4, (32,))
    sgd = optim.SGD(ours.parameters(), lr=0.05, momentum=0.9)
    trainer = wf.Trainer(ours, lambda x, y: F.cross_entropy(ours(x), y), sgd, device, precision)
    their_sgd = torch.optim.SGD(theirs.parameters(), lr=0.05, momentum=0.9)
    scaler = torch.amp.GradScaler("cpu", enabled=precision == "float16")

    def their_loss():
        with torch.autocast("cpu", getattr(torch, precision)):
            return torch.nn.functional.cross_entropy(theirs(x), y)

    for _ in range(8):
        their_sgd.zero_grad()
        scaler.scale(loss := their_loss()).backward()
        scaler.step(their_sgd)
        scaler.update()
        assert trainer.step(x.numpy(), y.numpy()).item() == pytest.approx(loss.item(), rel=5e-3)
    theirs.eval()
    evaluated = trainer.evaluate([(x.numpy(), y.numpy())])["loss"]
    assert evaluated == pytest.approx(their_loss().item(), rel=5e-3)


def product_trainer(device, precision, **options):
    model = nn.Linear(2, 1, bias=False)  # a product of one term would not be lowered
    nn.init.ones_(model.weight)
    sgd = optim.SGD(model.parameters(), lr=1)
    return wf.Trainer(model, lambda x, c: wf.sum(model(x) * c), sgd, device, precision, **options)


def batch(x, factor):
    return np.float32([[x, 0]]), np.float32([[factor]])


def test_evaluation_rounds_as_training_does(device):
    assert product_trainer(device, "bfloat16").evaluate([batch(1 + 2**-10, 1)])["loss"] == 1
    assert product_trainer(device, "float16").evaluate([batch(1 + 2**-10, 1)])["loss"] == 1 + 2**-10


def test_the_loss_scale_keeps_small_gradients_backs_off_and_grows(device):
    trainer = product_trainer(device, "float16")

    def state():
        saved = trainer.state_dict()
        return saved["model.weight"][0, 0].item(), math.log2(saved["trainer.loss_scale"].item())

    trainer.step(*batch(2**10, 2**-30))  # unscaled, the result's gradient would be zero in float16
    assert state() == (1 - 2**-20, 16)
    trainer.step(*batch(1, 1))
    assert state() == (1 - 2**-20, 15)
    trainer.fit(wf.data.Loader(batch(1, 0), batch_size=1), epochs=1999)
    assert state() == (1 - 2**-20, 15)
    trainer.step(*batch(1, 0))
    assert state() == (1 - 2**-20, 16)
    trainer.step(*batch(1, math.nan))

    saved, trainer = trainer.state_dict(), product_trainer(device, "float16")
    trainer.load_state_dict(saved)
    assert state() == (1 - 2**-20, 15)
    with pytest.raises(ValueError, match="loss_scale"):
        trainer.load_state_dict(saved | {"trainer.loss_scale": wf.zeros(())})
    plain = product_trainer(device, "float32")
    plain.load_state_dict(saved)
    trainer.load_state_dict(plain.state_dict())
    assert state() == (1 - 2**-20, 16)


def test_one_overflow_skips_a_whole_accumulated_update(device):
    trainer = product_trainer(device, "float16", accumulate=2, clip_grad_norm=0.125)
    for factor in (4, 0.25):
        trainer.step(*batch(1, factor))
    assert trainer.model.weight[0, 0].item() == 1
    for factor in (0.25, 0.25):
        trainer.step(*batch(1, factor))
    assert trainer.model.weight[0, 0].item() == pytest.approx(0.875, abs=1e-5)


def test_a_precision_needs_float32_weights():
    trainer = product_trainer("cpu", "bfloat16")
    trainer.model.to(wf.float64)
    with pytest.raises(TypeError, match="needs float32 weights, but they are float64"):
        trainer.step(*batch(1, 1))


@pytest.mark.parametrize("name", ["bfloat16", "float16"])
def test_rounding_inside_a_kernel_is_pytorchs(name, device):
    upper = np.arange(1 << 19, dtype=np.uint32) << 13  # every half, and every bfloat16's ties
    x = (upper[:, None] + np.uint32([0, 1, 0xFFF, 0x1000, 0x1001, 0x1FFF])).view(np.float32)
    there_and_back = wf.compile(lambda x: wf.astype(wf.astype(x, getattr(wf, name)), wf.float32))
    ours = there_and_back(wf.asarray(x, device=device)).numpy()
    theirs = torch.from_numpy(x).to(getattr(torch, name)).float().numpy()
    np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(np.signbit(ours[x == 0]), np.signbit(theirs[x == 0]))

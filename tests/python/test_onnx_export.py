"""Exported files give weft's results in ONNX Runtime, at sizes other than the example's."""

import math

import numpy as np
import pytest
from onnx_support import assert_same, check_export, integers, normal, run_file, session_of

import onnx
import weft as wf
from weft import nn
from weft.nn import functional as F


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def trained_a_little(layer):
    """No weight is left at 0 or 1, where a mistake would not show."""
    for name, value in layer.state_dict().items():
        if wf.isdtype(value.dtype, "real floating"):
            layer.load_state_dict({name: value + 0.2 * wf.random.uniform(value.shape)}, strict=False)
    return layer.eval()


IMAGES, SIGNALS, SEQUENCES = [(2, 4, 9, 8), (1, 4, 6, 11)], [(2, 4, 9), (3, 4, 14)], [(2, 5, 4), (1, 7, 4)]
LAYERS = {
    "linear": (lambda: nn.Linear(4, 3), [(2, 4), (1, 4)], "Gemm"),
    "linear of rows": (lambda: nn.Linear(4, 3), SEQUENCES, "Gemm"),
    "conv": (lambda: nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), IMAGES, "Conv"),
    "conv of signals": (lambda: nn.Conv1d(4, 2, 2, dilation=3, padding="same"), SIGNALS, "Pad Conv"),
    "transposed": (lambda: nn.ConvTranspose2d(4, 2, 3, 2, 1, 1), IMAGES, "ConvTranspose"),
    "max pool": (lambda: nn.MaxPool2d(3, 2, 1), IMAGES, "MaxPool"),
    "max pool up": (lambda: nn.MaxPool2d(2, ceil_mode=True), IMAGES[::-1], "MaxPool"),
    "mean pool": (lambda: nn.AvgPool2d(3, 2, 1, ceil_mode=True), IMAGES, "AveragePool"),
    "global pool": (lambda: nn.AdaptiveAvgPool2d(1), IMAGES, "GlobalAveragePool"),
    "batch norm": (lambda: nn.BatchNorm2d(4), IMAGES, "BatchNormalization"),
    "group norm": (lambda: nn.GroupNorm(2, 4), IMAGES, "GroupNormalization"),
    "instance norm": (lambda: nn.InstanceNorm1d(4), SIGNALS, "InstanceNormalization"),
    "layer norm": (lambda: nn.LayerNorm(4), SEQUENCES, "LayerNormalization"),
    "rms norm": (lambda: nn.RMSNorm(4), SEQUENCES, "RMSNormalization"),
    "nearest": (lambda: nn.Upsample(scale_factor=2), IMAGES, "Resize"),
    "bilinear": (lambda: nn.Upsample(size=(5, 13), mode="bilinear"), IMAGES, "Resize"),
    "softmax": (lambda: nn.Softmax(1), SEQUENCES, "Softmax"),
    "gelu": (nn.GELU, SEQUENCES, "Gelu"),
    "lstm": (lambda: nn.LSTM(4, 3, bidirectional=True), SEQUENCES, "LSTM LSTM"),
    "gru": (lambda: nn.GRU(4, 3, num_layers=2), SEQUENCES, "GRU GRU"),
    "rnn": (lambda: nn.RNN(4, 3, nonlinearity="relu", bias=False), SEQUENCES, "RNN"),
    "encoder": (
        lambda: nn.TransformerEncoderLayer(4, 2, 8),
        SEQUENCES,
        "Gemm Attention Gemm Add LayerNormalization Gemm Relu Gemm Add LayerNormalization",
    ),
}
PLUMBING = {"Cast", "Concat", "Expand", "Identity", "Reshape", "Shape", "Slice", "Transpose"}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_its_standard_operator(name, path):
    make, shapes, operators = LAYERS[name]
    varying = [axis for axis, sizes in enumerate(zip(*shapes, strict=True)) if len(set(sizes)) > 1]
    arguments = [(normal(*shape),) for shape in shapes]
    found = check_export(trained_a_little(make()), path, *arguments, varying={0: varying})
    assert " ".join(op for op in found if op not in PLUMBING) == operators


def running_mean(x):
    return wf.scan(lambda h, row: (0.5 * h + row, wf.sin(h)), wf.zeros(x.shape[1:]), x, reverse=True)


def masked_attention(x):
    return F.scaled_dot_product_attention(x, x, x, attn_mask=x @ x.T > 3, scale=0.5)


# Each takes a matrix, both of whose sizes vary.
FUNCTIONS = {
    "statistics": lambda x: (
        wf.var(x, axis=0, correction=1),
        wf.logsumexp(x, axis=1),
        x.mean(),
        x.argmax(axis=1),
    ),
    "sizes as numbers": lambda x: (x * x.shape[0] / math.sqrt(x.shape[1]), wf.linspace(0, 1, x.shape[0] + 1)),
    "halves": lambda x: (x[: (len(x) + 1) // 2] * 2, x[-1], x[::-1, ::2], wf.roll(x, 1, axis=0)),
    "joins": lambda x: (wf.concat([x, x * 2, x[:1]]), wf.stack([x, -x], axis=1), wf.tile(x, (2, 3))),
    "padding": lambda x: wf.pad(x, ((0, -len(x) % 4), (2, 1)), constant_values=3.0),
    "masks": lambda x: wf.tril(x @ x.T) + wf.eye(len(x)),
    "formula": lambda x: wf.formula("d[i,j] := sqrt(sum(k: (x[i,k] - x[j,k])^2) + 1)", x=x),
    "gradient": lambda x: wf.grad(lambda x: wf.sum(F.softmax(x @ x.T) ** 2) + wf.sum(F.gelu(x)[1:]))(x),
    "second derivative": lambda x: wf.grad(lambda x: wf.sum(wf.grad(lambda y: wf.sum(wf.tanh(y) * x))(x)))(x),
    "vmap": lambda x: wf.vmap(wf.grad(lambda row: wf.sum(wf.sin(row) * row[0])))(x),
    "scan": running_mean,
    "sorting": lambda x: (wf.sort(x, axis=0), wf.argsort(-x), wf.cumulative_sum(x, axis=1), wf.top_k(x, 1)),
    "scatter": lambda x: (x.at[x.argmax(axis=0)].add(1.0), x.at[x.argmin(axis=0)].set(x.T @ x)),
    "extremes": lambda x: (
        x.at[x.argmax(axis=0)].max(x.T @ x - 1),
        x.at[:, x.argmin(axis=1)].min(-x @ x.T / 9),
    ),
    "loss": lambda x: F.cross_entropy(x, x.argmin(axis=1)),
    "attention": masked_attention,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_holds_at_other_sizes(name, path):
    arguments = [(normal(*shape),) for shape in ((4, 4), (1, 6), (37, 2))]
    check_export(FUNCTIONS[name], path, *arguments, varying={0: (0, 1)}, tolerance=1e-4)


def test_a_mean_over_four_axes_that_vary(path):
    arguments = [(normal(*shape),) for shape in ((2, 3, 4, 5), (3, 7, 2, 6))]
    check_export(lambda x: (x.mean(), x.mean((1, 2, 3))), path, *arguments, varying={0: (0, 1, 2, 3)})


def test_complex_numbers_and_narrow_integers_inside_a_function(path):
    def function(x):
        z = wf.exp(1j * x) / (x + 2j)
        small = wf.astype(40 * x, wf.int8)
        return abs(z), wf.imag(z), wf.real(wf.fft.rfft(x)), small * small, wf.astype(small, wf.uint16) + 1

    check_export(function, path, (wf.tanh(normal(3, 8)),), tolerance=1e-4)


def test_every_elementwise_function_matches(path):
    values = np.array([-np.inf, -2.5, -1, -0.3, -1e-6, -0.0, 0, 1e-6, 0.5, 1, 7, np.inf, np.nan], np.float32)
    unary = """abs acos acosh asin asinh atan atanh ceil cosh erf exp expm1 floor isfinite isinf isnan log
        log1p negative round sign signbit sinh sqrt tanh trunc""".split()
    binary = "atan2 copysign divide floor_divide less_equal maximum minimum not_equal remainder".split()

    def reals(x):
        return [getattr(wf, name)(x) for name in unary] + [
            getattr(wf, name)(x[:, None], x) for name in binary
        ]

    wf.export(reals, path, values)
    found = run_file(session_of(path), values)
    for name, a, b in zip(unary + binary, found, reals(wf.asarray(values)), strict=True):
        np.testing.assert_allclose(a, np.asarray(b), rtol=1e-5, atol=1e-12, err_msg=name)

    def whole(i):
        a, b = i[:, None], i
        return a // b, a % b, a << b, a >> b, a ^ ~b, wf.maximum(a, -b), abs(a) * b, wf.any(a > b, axis=0)

    for dtype in (np.int64, np.int32, np.uint8, np.int8, np.int16, np.uint16, np.uint32):
        check_export(whole, path, (wf.asarray(np.array([-7, -1, 0, 1, 3, 64, 100]).astype(dtype)),))


def test_branches_and_loops_follow_the_data(path):
    def settle(x):
        y = wf.cond(wf.sum(x) > 0, lambda v: v * 3, wf.exp, x)
        return wf.while_loop(lambda v: wf.sum(v * v) > 0.5, lambda v: wf.sin(v) / 2, y, max_steps=20)

    def both(x):
        return settle(x), wf.grad(lambda x: wf.sum(settle(x)))(x)

    arguments = [(wf.abs(normal(3)),), (-wf.abs(normal(7)),)]
    check_export(both, path, *arguments, varying={0: 0})
    compiled = wf.compile(wf.from_onnx(path))
    for (x,) in arguments:
        assert_same(compiled(x), both(x))


def test_complex_numbers_may_stay_inside(path):
    check_export(lambda x: wf.abs(wf.fft.rfft(x)), path, (normal(2, 8),), (normal(5, 8),), varying={0: 0})
    with pytest.raises(TypeError, match="real and imaginary parts"):
        wf.export(wf.fft.rfft, path, normal(8))


def test_half_and_double_types_keep_their_width(path):
    model = nn.Sequential(nn.Linear(4, 5), nn.LayerNorm(5), nn.Tanh(), nn.Linear(5, 2))
    for dtype, tolerance in ((np.float64, 1e-12), (np.float16, 5e-3)):
        arguments = [(normal(rows, 4, dtype=dtype),) for rows in (3, 6)]
        check_export(model.to(dtype=dtype), path, *arguments, varying={0: 0}, tolerance=tolerance)


def test_trees_name_their_tensors_and_axes_that_go_together_share_a_name(path):
    table = nn.Embedding(9, 3)

    def pool(batch, scale):
        return {"mean": wf.sum(table(batch["ids"]) * batch["mask"][..., None], axis=1) * scale}

    arguments = [
        ({"ids": integers(9, *shape), "mask": normal(*shape)}, normal()) for shape in ((1, 1), (3, 5))
    ]
    check_export(pool, path, *arguments, varying={"batch": (0, 1)}, metadata={"note": "<é>"})
    session = session_of(path)
    shape = ["batch", "ids_axis_1"]
    assert [(x.name, x.shape) for x in session.get_inputs()] == [
        ("ids", shape),
        ("mask", shape),
        ("scale", []),
    ]
    assert [(x.name, x.shape) for x in session.get_outputs()] == [("mean", ["batch", 3])]
    assert session.get_modelmeta().custom_metadata_map == {"note": "<é>"}
    assert list(wf.from_onnx(path).state_dict()) == ["weight"]


def unrolled(x):
    return sum(x[i] * i for i in range(len(x)))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (unrolled, "operations change with the size"),
        (lambda x: x + np.arange(3 * len(x), dtype=np.float32).reshape(-1, 3), "made outside weft"),
        (lambda x: x * 2 if len(x) == 1 else x, "is 1, the function does something else"),
        (lambda x: x * 2 if len(x) == 77 else x, "is 77, the function does something else"),
        (lambda x: wf.sin(x) if len(x) > 50_000 else x, "does something else"),
        (lambda x: wf.sin(x) if len(x) % 2 else wf.cos(x), "does something else"),
        (lambda x: x * (2 + math.sin(len(x))), "by no formula"),
        (lambda x: x * (2.0 if len(x) < 3000 else 3.0), "by no formula"),
        (lambda x: x.reshape(12), "cannot vary"),
        (lambda x: x + np.random.rand(), "something else each time"),
        (lambda x: F.dropout(x), "draws random numbers"),
        (nn.BatchNorm1d(3), r"assigns \"running_mean\".*eval\(\)"),
        (lambda x: wf.nextafter(x, 0.0), "no operator for nextafter"),
    ],
)
def test_what_one_graph_cannot_do_is_an_error_and_leaves_the_file(function, cause, path):
    path.write_text("earlier")
    with pytest.raises(ValueError, match=cause):
        wf.export(function, path, wf.zeros((4, 3)), varying={0: 0})
    assert path.read_text() == "earlier"


def test_mistakes_in_the_call_are_named(path):
    with pytest.raises(ZeroDivisionError):
        wf.export(lambda x: 1 / 0, path, normal(2))
    with pytest.raises(ValueError, match="argument 1"):
        wf.export(wf.sin, path, normal(2), varying={1: 0})
    with pytest.raises(ValueError, match="axis 1 of argument 0"):
        wf.export(wf.sin, path, normal(2), varying={0: 1})
    with pytest.raises(ValueError, match="output_names has 2"):
        wf.export(wf.sin, path, normal(2), output_names=["a", "b"])
    with pytest.raises(OSError):
        wf.export(wf.sin, path / "missing" / "m.onnx", normal(2))
    assert not path.exists()


def test_weights_can_go_into_a_second_file(path):
    model = nn.Linear(64, 64)
    check_export(model, path, (normal(2, 64),), external_data=True)
    assert path.stat().st_size < 1000 < 64 * 64 * 4 <= path.with_name("model.onnx.data").stat().st_size
    weights = {each.name: onnx.numpy_helper.to_array(each) for each in onnx.load(path).graph.initializer}
    assert_same([weights["weight"]], [model.weight.value], 0)


def test_a_round_trip_keeps_the_names_and_trains_alike(path, device):
    class Net(nn.Module):
        def __init__(self):
            self.body = nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.ReLU(), nn.MaxPool2d(2))
            self.gain = nn.Parameter(wf.asarray(1.5))

        def forward(self, x):
            y = self.body(x).mean(axis=(2, 3)) * self.gain
            return y + wf.stop_gradient(y * y)

    own, x, labels = trained_a_little(Net()), normal(5, 2, 8, 8), integers(3, 5)
    wf.export(own, path, x[:2], varying={0: 0})
    again = wf.from_onnx(path)
    assert {name for name, _ in again.named_parameters()} == {name for name, _ in own.named_parameters()}
    for model in (own, again):
        optimizer = wf.optim.SGD(model.parameters(), lr=0.1)
        trainer = wf.Trainer(model, lambda x, y, model=model: F.cross_entropy(model(x), y), optimizer, device)
        for _ in range(3):
            trainer.step(x, labels)
    ours, theirs = own.state_dict(), again.state_dict()
    assert_same([x.to("cpu") for x in theirs.values()], [ours[name].to("cpu") for name in theirs], 1e-4)

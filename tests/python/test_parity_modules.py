"""Modules with several inputs or outputs against PyTorch's, from the same state dict, in float64."""

import copy
import pickle

import numpy as np
import pytest
from parity import OPERANDS, Line, assert_close, cotangent, default_device, torch

import weft as wf
from weft import nn


def sequence(module, call="m(cube)"):
    return Line(module, module[:-1] + ", batch_first=True)"), Line(call) if isinstance(call, str) else call


def same(module, call):
    return Line(module), Line(call)


_H, _C = "tower[:, 0, :2]", "tower[:, 0, 2:4]"
_LENGTHS = Line("m(cube, lengths=[1, 3])", "packed(m, cube, [1, 3])")
_CAUSAL = "torch.ones(3, 3).triu(1).bool()"

#: A module, and a call of it as `m`.
CALLS = [
    sequence("RNN(7, 4)"),
    sequence("RNN(7, 4, 2, 'relu', bias=False)", f"m(cube, {_H})"),
    sequence("RNN(7, 4, bidirectional=True)", _LENGTHS),
    sequence("GRU(7, 4, bias=False)", "m(x)"),
    sequence("GRU(7, 4, bidirectional=True)", f"m(cube, {_H})"),
    sequence("GRU(7, 3, 2, bidirectional=True)", _LENGTHS),
    sequence("LSTM(7, 4)", "m(cube)[1][0]"),
    sequence("LSTM(7, 1)", "m(cube[:1, :1])"),
    sequence("LSTM(7, 4, 2)", f"m(cube, ({_H}, {_C}))"),
    sequence("LSTM(7, 4, 2, dropout=1.0)"),
    sequence("LSTM(7, 3, 2, bidirectional=True)", _LENGTHS),
    same("RNNCell(7, 4, nonlinearity='relu')", "m(x, m(y))"),
    same("GRUCell(7, 4)", "m(row, four)"),
    same("LSTMCell(7, 4, bias=False)", "m(x, m(y))"),
    sequence("MultiheadAttention(6, 2)", "m(*3 * [cube[..., :6]])"),
    sequence("MultiheadAttention(7, 1, bias=False)", "m(x, weight, weight, attn_mask=y[:, :4])"),
    sequence(
        "MultiheadAttention(4, 2, kdim=7, vdim=2)",
        "m(tower[:, 0], cube, cube[..., :2], picks[:2, None] < labels - 3, average_attn_weights=False)",
    ),
    sequence("MultiheadAttention(7, 7)", "m(cube, cube, 2 * cube, x[:2, :3], False, y[:, :3])[0]"),
    sequence("MultiheadAttention(4, 2)", "m(*3 * [cube[..., :4]], attn_mask=weight[:, None, :3] * column)"),
    sequence(
        "TransformerEncoderLayer(6, 3, 5, 0.0)",
        "m(cube[..., :6], src_key_padding_mask=picks[:2, None] < labels - 3)",
    ),
    sequence(
        "TransformerEncoderLayer(7, 1, 5, 0.0, 'gelu', norm_first=True, bias=False)",
        Line("m(cube, is_causal=True)", f"m(cube, {_CAUSAL})"),
    ),
    (
        Line("TransformerEncoder(TransformerEncoderLayer(7, 1, 3, 0.0, batch_first=True), 2, LayerNorm(7))"),
        Line("m(cube, y[:, :3])"),
    ),
    (
        Line("TransformerDecoder(TransformerDecoderLayer(7, 1, 3, 0.0, batch_first=True), 2)"),
        Line("m(x, weight, y[:, :3], memory_key_padding_mask=four)"),
    ),
    sequence("TransformerDecoderLayer(7, 1, 3, 0.0, norm_first=True)", "m(x, weight, memory_mask=y[:, :4])"),
    same("Bilinear(7, 7, 2)", "m(x, y)"),
    same("EmbeddingBag(7, 3, padding_idx=2)", "m(small)"),
    (Line("FocalLoss(0.0, weight=seven)", "CrossEntropyLoss(seven)"), Line("m(x, labels)")),
    (Line("BinaryFocalLoss(0.0)", "BCEWithLogitsLoss()"), Line("m(x, positive_x / 2)")),
    (
        Line("DiceLoss(0.0)", "MSELoss(reduction='sum')"),
        Line("m(x[0], row)", "m(x[0], row) / (x[0] @ x[0] + row @ row)"),
    ),
    (Line("CTCLoss(5)"), Line("m(nn.LogSoftmax(1)(x), picks[:2], picks[0] + 1, picks[0])")),
    same("Embedding(7, 3, padding_idx=2)", "m(small)"),
    (Line("Hardsigmoid()", "ReLU6()"), Line("m(3 * x)", "m(3 * x + 3) / 6")),
    *(same(f"{name}(reduction='sum')", "m(x, y)") for name in "MSELoss L1Loss PoissonNLLLoss".split()),
    same("HuberLoss(delta=0.5)", "m(x, y)"),
    same("SmoothL1Loss(beta=0.5)", "m(x, y)"),
    same("BCELoss(seven)", "m(0.5 + unit / 16, positive_x / 2)"),
    same("BCEWithLogitsLoss(pos_weight=seven)", "m(x, positive_x / 2)"),
    same("CrossEntropyLoss(seven, ignore_index=3, label_smoothing=0.1)", "m(x, labels)"),
    same("NLLLoss(seven, ignore_index=3)", "m(x, labels)"),
    same("KLDivLoss(reduction='batchmean')", "m(x, positive_x)"),
    same("HingeEmbeddingLoss(0.5)", "m(x, a * 2 - 1)"),
    same("MarginRankingLoss(0.5)", "m(x, y, a * 2 - 1)"),
    same("MultiMarginLoss(2, 0.5, seven)", "m(x, labels)"),
]
each_call = pytest.mark.parametrize(("module", "call"), CALLS, ids=lambda line: line.ours)


def packed(module, x, lengths):
    tools = torch.nn.utils.rnn
    output, state = module(tools.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
    return tools.pad_packed_sequence(output, batch_first=True)[0], state


def flat(tree):
    return [leaf for item in tree for leaf in flat(item)] if isinstance(tree, tuple) else [tree]


def twins(module, device):
    torch.manual_seed(0)
    theirs = eval(module.theirs or module.ours, {**vars(torch.nn), "seven": torch.rand(7)}).double()
    for parameter in theirs.parameters():
        torch.nn.init.uniform_(parameter, -1, 1)
    ours = eval(module.ours, {**vars(nn), "seven": wf.ones(7)}).to(device, dtype=wf.float64)
    ours.load_state_dict(theirs.state_dict())
    assert list(ours.state_dict()) == list(theirs.state_dict())
    return ours, theirs


@pytest.mark.parametrize("wrap", [lambda f: f, wf.compile], ids=["eager", "compiled"])
@each_call
def test_value_and_two_derivatives_match_pytorch(module, call, wrap, device):
    ours, theirs = twins(module, device)
    varied = [name for name in call.operands if OPERANDS[name].dtype.kind == "f"]
    values = {name: torch.tensor(OPERANDS[name], requires_grad=name in varied) for name in call.operands}
    leaves = [*(values[name] for name in varied), *theirs.parameters()]

    def their_gradients(terms):
        total = sum((term * torch.tensor(cotangent(term.shape, "float64"))).square().sum() for term in terms)
        return torch.autograd.grad(total, leaves, create_graph=True, materialize_grads=True)

    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        outputs = flat(
            eval(
                call.theirs or call.ours,
                {"m": theirs, "packed": packed, "torch": torch, "nn": torch.nn, **values},
            )
        )
    expected = [outputs, their_gradients(outputs)]
    # PyTorch has no second derivative for the first three. The others repeat an encoder layer's parts.
    once = ("MultiMargin", "EmbeddingBag", "CTC", "TransformerEncoder(", "TransformerDecoder")
    if not module.ours.startswith(once):
        expected.append(their_gradients(expected[1]))

    operands = {name: wf.Variable(wf.asarray(OPERANDS[name], device=device)) for name in call.operands}
    variables = [*(operands[name] for name in varied), *ours.parameters()]

    def forward():
        return flat(eval(call.ours, {"m": ours, "nn": nn, **{name: v.value for name, v in operands.items()}}))

    def gradients_of(function):
        def total():
            return sum(wf.sum(wf.square(term * cotangent(term.shape, "float64"))) for term in function())

        return lambda: list(wf.grad(total, wrt=variables)())

    function = forward
    for order, wanted in enumerate(expected):
        with default_device(device):
            results = wrap(function)()
        for position, (result, reference) in enumerate(zip(results, wanted, strict=True)):
            size = max(1.0, reference.detach().abs().max().item())
            assert_close(result / size, reference / size, f"result {position} of derivative {order}")
        function = gradients_of(function)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))], ids=["copy", "pickle"]
)
@each_call
def test_a_duplicate_gives_the_same(module, call, duplicate):
    ours, _ = twins(module, "cpu")
    other = duplicate(ours)
    for parameter in ours.parameters():
        assert not any(parameter is theirs for theirs in other.parameters())
    operands = {name: wf.asarray(OPERANDS[name]) for name in call.operands}
    first, second = (flat(eval(call.ours, {"m": m, "nn": nn, **operands})) for m in (ours, other))
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(a.numpy(), b.numpy())
    assert repr(other) == repr(ours)


INITIALISERS = [
    *(
        f"{name}(w)"
        for name in "zeros_ ones_ uniform_ normal_ trunc_normal_ xavier_uniform_ orthogonal_".split()
    ),
    "constant_(w, 0.25)",
    "uniform_(w, -3, 1)",
    "normal_(w, 1, 0.5)",
    "trunc_normal_(w, 1, 0.5, 1.5, 4)",
    "xavier_normal_(w, calculate_gain('tanh'))",
    "kaiming_uniform_(w, 5**0.5)",
    "kaiming_normal_(w, mode='fan_out', nonlinearity='relu')",
    "orthogonal_(w, calculate_gain('leaky_relu'))",
]
LEVELS = np.linspace(0.05, 0.95, 19)


def assert_same_distribution(ours, theirs, what):
    actual, expected = (np.quantile(x, LEVELS) for x in (ours.numpy(), theirs.detach().numpy()))
    np.testing.assert_allclose(
        actual, expected, atol=8 * np.ptp(expected) / theirs.numel() ** 0.5, err_msg=what
    )


@pytest.mark.parametrize("text", INITIALISERS)
def test_initialiser_has_pytorchs_distribution(text, device):
    torch.manual_seed(0)
    wf.random.seed(0)
    ours, theirs = nn.Parameter(wf.full((120, 60, 5), 9.0, device=device)), torch.empty(120, 60, 5)
    eval(text, {**vars(nn.init), "w": ours})
    eval(text, {**vars(torch.nn.init), "w": theirs})
    assert_same_distribution(ours, theirs, text)


@pytest.mark.parametrize(
    "text",
    [
        "Embedding(300, 50)",
        "PReLU(3)",
        "LSTM(50, 200)",
        "GRUCell(50, 200)",
        "MultiheadAttention(96, 2, kdim=64)",
        "TransformerEncoderLayer(128, 2, 512)",
    ],
)
def test_module_starts_with_pytorchs_distribution(text):
    torch.manual_seed(0)
    wf.random.seed(0)
    ours, theirs = (eval(text, dict(vars(package))).state_dict() for package in (nn, torch.nn))
    for name, value in theirs.items():
        assert_same_distribution(ours[name], value, name)


def test_weight_norm_trains_as_pytorchs(device):
    torch.manual_seed(0)
    plain = torch.nn.Conv1d(4, 3, 2).double()
    layer = nn.Conv1d(4, 3, 2, device=device, dtype=wf.float64)
    layer.load_state_dict(plain.state_dict())
    ours, theirs = nn.WeightNorm(layer), torch.nn.utils.parametrizations.weight_norm(plain)
    x = OPERANDS["signal"]
    our_sgd, their_sgd = wf.optim.SGD(ours.parameters(), 0.1), torch.optim.SGD(theirs.parameters(), 0.1)
    step = wf.compile(lambda: our_sgd.minimize(lambda: wf.mean(ours(wf.asarray(x, device=device)) ** 2)))
    for _ in range(3):
        their_sgd.zero_grad()
        (loss := theirs(torch.tensor(x)).square().mean()).backward()
        their_sgd.step()
        assert_close(step(), loss, "the loss")
    assert_close(ours.g, theirs.parametrizations.weight.original0, "g")


def test_alpha_dropout_has_pytorchs_outcomes_and_keeps_the_moments(device):
    wf.random.seed(0)
    layer = nn.AlphaDropout(0.3)
    ours, theirs = layer(wf.ones(99, device=device)), torch.nn.AlphaDropout(0.3)(torch.ones(99))
    np.testing.assert_allclose(np.unique(ours.numpy()), theirs.unique(), rtol=1e-5)
    dropped = layer(wf.random.normal((40000,), device=device)).numpy()
    np.testing.assert_allclose([dropped.mean(), dropped.std()], [0, 1], atol=0.02)


def test_sequences_are_always_batch_first():
    with pytest.raises(ValueError, match="LSTM: sequences are always batch first"):
        nn.LSTM(3, 4, batch_first=False)

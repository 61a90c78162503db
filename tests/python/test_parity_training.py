"""Every layer and optimiser against PyTorch's, from the same weights, in float64."""

import inspect

import numpy as np
import pytest
from parity import OPERANDS, Line, assert_close, cotangent, torch
from parity_spatial import SPATIAL_LAYERS
from test_parity_modules import CALLS

import weft as wf
from weft import nn, optim
from weft.nn import functional as F

LAYERS = [
    Line("Linear(7, 4)"),
    Line("Linear(7, 1, bias=False)"),
    Line("LayerNorm(7)"),
    Line("LayerNorm((3, 7), eps=0.1, bias=False)"),
    Line("LayerNorm(7, elementwise_affine=False)"),
    Line("Dropout(1.0)"),
    Line("Sequential(Dropout1d(0.0), Unflatten(-1, (7, 1)), Dropout2d(0.0), Dropout3d(0.0))"),
    Line("Flatten()"),
    Line("Sequential(Flatten(), Unflatten(-1, (7, -1)), Identity())"),
    Line("Flatten(start_axis=0, end_axis=1)", "Flatten(0, 1)"),
    Line("ReLU()"),
    Line("Sigmoid()"),
    Line("Tanh()"),
    Line("GELU()"),
    Line("GELU(approximate='tanh')"),
    Line("Softmax(axis=1)", "Softmax(1)"),
    Line("LogSoftmax()", "LogSoftmax(-1)"),
    *(
        Line(f"{name}()")
        for name in "LeakyReLU ELU CELU SELU SiLU Mish LogSigmoid Softsign Tanhshrink".split()
    ),
    *(Line(f"{name}()") for name in "Hardtanh ReLU6 Hardswish Hardshrink Softshrink Softplus PReLU".split()),
    Line("Sequential(LeakyReLU(0.2), ELU(0.5), CELU(2.0), Hardtanh(-0.2, 1.0), Softplus(2.0), PReLU(3))"),
    Line("Sequential(Hardshrink(1.0), Softshrink(0.25), GLU(0), Softmin(1))"),
    Line("Sequential(Linear(7, 5), LayerNorm(5), GELU(), Sequential(Flatten(), Linear(15, 2)))"),
]

OPTIMISERS = [
    Line("SGD(params)"),
    Line("SGD(params, lr=0.1, momentum=0.9, dampening=0.2, weight_decay=0.1)"),
    Line("SGD(params, lr=0.1, momentum=0.9, nesterov=True)"),
    Line("Adam(params)"),
    Line("Adam(params, lr=0.1, betas=(0.8, 0.9), eps=1e-3, weight_decay=0.1)"),
    Line("AdamW(params)"),
    Line("Adam(params, 0.1, (0.8, 0.5), amsgrad=True)"),
    Line("AdamW(params, 0.1, (0.8, 0.5), amsgrad=True)"),
    Line("Rprop(params)"),
    Line("Rprop(params, 0.1, (0.3, 1.5), (0.05, 0.2))"),
    *(Line(f"{name}(params)") for name in "Adamax RMSprop Adagrad Adadelta".split()),
    Line("Adamax(params, 0.1, (0.8, 0.9), 1e-3, 0.1)"),
    Line("RAdam(params, 0.1, weight_decay=0.1)"),
    Line("RAdam(params, 0.1, (0.8, 0.9), 1e-3, 0.1, decoupled_weight_decay=True)"),
    Line("RMSprop(params, 0.1, 0.9, 1e-3, 0.1, momentum=0.5, centered=True)"),
    Line("Adagrad(params, 0.1, 0.2, 0.1, 0.3, 1e-3)"),
    Line("Adadelta(params, 0.5, 0.8, 1e-3, 0.1)"),
    Line("AdamW([{'params': params[:1], 'weight_decay': 0.5}, {'params': params[1:], 'lr': 0.1}])"),
]

in_both_modes = pytest.mark.parametrize("wrap", [lambda f: f, wf.compile], ids=["eager", "compiled"])


def twins(line, device):
    """The module in weft and in PyTorch, with the same random weights."""
    theirs = eval(line.theirs or line.ours, dict(vars(torch.nn))).double()
    rng = np.random.default_rng(0)
    state = {name: rng.uniform(-1, 1, value.shape) for name, value in theirs.state_dict().items()}
    theirs.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    ours = eval(line.ours, dict(vars(nn)))
    ours.to(device, dtype=wf.float64)
    ours.load_state_dict(state)
    return ours, theirs


@in_both_modes
@pytest.mark.parametrize("line", LAYERS, ids=lambda line: line.ours)
def test_layer_matches_pytorch(line, wrap, device):
    ours, theirs = twins(line, device)
    their_input = torch.tensor(OPERANDS["cube"], requires_grad=True)
    expected = theirs(their_input)
    weights = cotangent(expected.shape, "float64")
    expected.backward(torch.tensor(weights))

    our_input = wf.Variable(wf.asarray(OPERANDS["cube"], device=device))
    variables = {"input": our_input, **dict(ours.named_parameters())}

    def weighed(weights):
        output = ours(our_input)
        return wf.sum(output * weights), output

    both = wf.value_and_grad(weighed, wrt=list(variables.values()), has_aux=True)
    (_, output), gradients = wrap(both)(wf.asarray(weights))

    assert_close(output, expected, "the value")
    leaves = {"input": their_input, **dict(theirs.named_parameters())}
    assert list(variables) == list(leaves)
    for name, variable in variables.items():
        assert_close(gradients[variable], leaves[name].grad, f"the gradient by {name}")


@in_both_modes
@pytest.mark.parametrize(
    ("rank", "leading"), [(1, (40, 25)), (1, (1000,)), (2, (40, 25)), (3, (40, 25)), (3, (1000,))]
)
def test_dropout_of_channels_has_pytorchs_outcomes_and_rate(rank, leading, wrap, device):
    x = np.ones(leading + (2,) * rank, np.float32)
    ours, theirs = (getattr(package, f"Dropout{rank}d")(0.25) for package in (nn, torch.nn))
    wf.random.seed(0)
    run = wrap(lambda x: ours(x))
    channels = run(wf.asarray(x, device=device)).numpy().reshape(1000, -1)
    expected = theirs(torch.tensor(x)).numpy().reshape(1000, -1)
    np.testing.assert_allclose(np.unique(channels, axis=0), np.unique(expected, axis=0), rtol=1e-6)
    dropped = channels[:, 0].reshape(40, 25) == 0
    assert 0.2 < dropped.mean() < 0.3
    assert (dropped != dropped[0]).any() and (dropped != dropped[:, :1]).any()
    ours.eval()
    np.testing.assert_array_equal(run(wf.asarray(x, device=device)).numpy(), x)


def assert_same_course(line, wrap, device, *, max_norm=None, schedule=None, precision="float64"):
    """Eight updates of a linear layer. `schedule` makes PyTorch's scheduler."""
    ours, theirs = twins(Line("Linear(7, 4)"), device)
    our_optimiser = eval(line.ours, {**vars(optim), "params": list(ours.parameters())})
    names = {**vars(torch.optim), "params": list(theirs.parameters())}
    their_optimiser = eval(line.theirs or line.ours, names)
    scheduler = schedule and schedule(their_optimiser)

    @wrap
    def step(x, y):
        gradients = wf.grad(lambda: F.mse_loss(ours(x), y), wrt=ours.parameters())()
        if max_norm:
            gradients, _ = optim.clip_grad_norm(gradients, max_norm)
        our_optimiser.update(gradients)

    rng = np.random.default_rng(1)
    for count in range(8):
        x, y = rng.normal(size=(3, 7)), rng.normal(size=(3, 4))
        step(wf.asarray(x), wf.asarray(y))
        their_optimiser.zero_grad()
        torch.nn.functional.mse_loss(theirs(torch.tensor(x)), torch.tensor(y)).backward()
        if max_norm:
            torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm)
        their_optimiser.step()
        if scheduler:
            scheduler.step()
        for name, value in ours.state_dict().items():
            assert_close(value, theirs.state_dict()[name], f"{name} after update {count}", precision)


@in_both_modes
@pytest.mark.parametrize("line", OPTIMISERS, ids=lambda line: line.ours)
def test_optimiser_matches_pytorch(line, wrap, device):
    assert_same_course(line, wrap, device)


@pytest.mark.parametrize("name", ["Lion", "AdaBelief"])
def test_optimiser_matches_optax(name, device):
    optax = pytest.importorskip("optax")
    theirs, gradients = np.float32(OPERANDS["row"]), np.float32(OPERANDS["weight"])
    ours = nn.Parameter(wf.asarray(theirs, device=device))
    our_rule, their_rule = {
        "Lion": (optim.Lion([ours], 0.1, (0.8, 0.9), 0.3), optax.lion(0.1, 0.8, 0.9, weight_decay=0.3)),
        "AdaBelief": (
            optim.AdaBelief([ours], 0.1, (0.8, 0.9), 1e-3),
            optax.adabelief(0.1, 0.8, 0.9, 1e-3, 1e-3),
        ),
    }[name]
    state = their_rule.init(theirs)
    for gradient in gradients:
        our_rule.minimize(lambda slope: wf.sum(ours * slope), gradient)
        change, state = their_rule.update(gradient, state, theirs)
        theirs = theirs + np.asarray(change)
        np.testing.assert_allclose(ours.numpy(), theirs, atol=1e-6)


@in_both_modes
@pytest.mark.parametrize("text", ["AdamW(p, 0.1, amsgrad=True)", "RMSprop(p, momentum=0.5)", "Rprop(p)"])
def test_a_complex_parameter_is_updated_and_clipped_as_in_pytorch(text, wrap, device):
    start, goal = OPERANDS["x"] + 1j * OPERANDS["y"], OPERANDS["row"] * (1 + 2j)
    ours, theirs = nn.Parameter(wf.asarray(start, device=device)), torch.tensor(start, requires_grad=True)
    our_rule, their_rule = (
        eval(text, {**vars(optim), "p": [ours]}),
        eval(text, {**vars(torch.optim), "p": [theirs]}),
    )

    @wrap
    def step():
        gradients = wf.grad(lambda: wf.sum(abs(ours * ours - goal)), wrt=[ours])()
        our_rule.update(optim.clip_grad_norm(optim.clip_grad_value(gradients, 2.0), 5.0)[0])

    for _ in range(4):
        step()
        their_rule.zero_grad()
        abs(theirs * theirs - torch.tensor(goal)).sum().backward()
        torch.view_as_real(theirs.grad).clamp_(-2, 2)
        torch.nn.utils.clip_grad_norm_([theirs], 5.0)
        their_rule.step()
    np.testing.assert_allclose(ours.numpy(), theirs.detach(), atol=1e-10)


@in_both_modes
def test_clipping_matches_pytorch(wrap, device):
    assert_same_course(Line("SGD(params, lr=0.1)"), wrap, device, max_norm=2.5)


@in_both_modes
def test_cosine_schedule_matches_pytorch(wrap, device):
    def schedule(optimiser):
        return torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 9, eta_min=0.01)

    line = Line("SGD(params, lr=cosine(0.1, 9, end=0.01))", "SGD(params, lr=0.1)")
    assert_same_course(line, wrap, device, schedule=schedule, precision="float32")  # as the rate is


@pytest.mark.parametrize("options", [{"max_iter": 6}, {"lr": 0.5, "max_eval": 4, "history_size": 2}])
def test_lbfgs_matches_pytorch(options, device):
    ours, theirs = twins(Line("Linear(7, 4)"), device)
    x, y = OPERANDS["x"], OPERANDS["y"][:, :4]
    our_optimiser = optim.LBFGS(ours.parameters(), **options)
    their_optimiser = torch.optim.LBFGS(theirs.parameters(), **options)

    def closure():
        their_optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(theirs(torch.tensor(x)), torch.tensor(y))
        loss.backward()
        return loss

    for _ in range(2):
        loss = our_optimiser.minimize(lambda: F.mse_loss(ours(x), y))
        assert_close(loss, their_optimiser.step(closure), "the loss")
        assert_close(ours.weight, theirs.weight, "the weight")


SCHEDULES = [
    Line("step(0.1, 3, 0.5)", "StepLR(optimiser, 3, 0.5)"),
    Line("step(0.1, 2)", "StepLR(optimiser, 2)"),
    Line("exponential(0.1, 0.8)", "ExponentialLR(optimiser, 0.8)"),
    Line("linear(0.1)", "LinearLR(optimiser)"),
    Line("linear(0.1, 1.0, 0.2, 6)", "LinearLR(optimiser, 1.0, 0.2, 6)"),
    Line("one_cycle(0.1, 9)", "OneCycleLR(optimiser, 0.1, 9, cycle_momentum=False)"),
    Line(
        "one_cycle(0.1, 8, pct_start=0.5, anneal_strategy='linear', div_factor=4, final_div_factor=2)",
        "OneCycleLR(optimiser, 0.1, 8, None, None, 0.5, 'linear', False, div_factor=4, final_div_factor=2)",
    ),
]


@pytest.mark.parametrize("line", SCHEDULES, ids=lambda line: line.ours)
def test_schedule_matches_pytorch(line, device):
    def schedule(optimiser):
        return eval(line.theirs, {**vars(torch.optim.lr_scheduler), "optimiser": optimiser})

    both = Line(f"SGD(params, lr={line.ours})", "SGD(params, lr=0.1)")
    assert_same_course(both, wf.compile, device, schedule=schedule, precision="float32")


# PyTorch keeps NAdam's product of momenta in float32, and orthogonalises in bfloat16.
ROUGH_OPTIMISERS = [
    (Line("NAdam(params)"), "float32"),
    (Line("NAdam(params, 0.1, (0.8, 0.9), 1e-3, 0.1, 0.5, decoupled_weight_decay=True)"), "float32"),
    (Line("NAdam(params, 0.1, weight_decay=0.1, momentum_decay=0)"), "float32"),
    (Line("Muon(params[:1], 0.005)"), "float16"),
    (Line("Muon(params[:1], 0.01, 2.0, 0.5, False, ns_steps=2, adjust_lr_fn='match_rms_adamw')"), "float16"),
]


@in_both_modes
@pytest.mark.parametrize(("line", "precision"), ROUGH_OPTIMISERS, ids=lambda x: getattr(x, "ours", x))
def test_optimiser_matches_pytorch_within_its_rounding(line, precision, wrap, device):
    assert_same_course(line, wrap, device, precision=precision)


@pytest.mark.parametrize(
    ("module", "base", "lines"),
    [
        (nn, nn.Module, LAYERS + [line for line, _ in SPATIAL_LAYERS + CALLS]),
        (optim, optim.Optimizer, OPTIMISERS + [line for line, _ in ROUGH_OPTIMISERS]),
    ],
    ids=["layers", "optimisers"],
)
def test_every_public_class_has_a_line(module, base, lines):
    public = {
        name
        for name, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, base) and value is not base
    }
    public -= {"Lion", "AdaBelief", "Custom", "WeightNorm"}  # PyTorch has no such classes
    assert public == {name for line in lines for name in line.calls if name[0].isupper()}

"""What a habit from another library meets."""

import subprocess
import sys

import pytest

import weft as wf
from weft import nn, optim
from weft.nn import functional as F


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("x.exp()", "Use the function weft.exp"),
        ("x.softmax(1)", "weft.nn.functional.softmax"),
        ("x.backward()", "minimize"),
        ("layer.weight.requires_grad = False", "leave out those that are frozen"),
        ("layer.requires_grad_(False)", "leave out those that are frozen"),
        ("optim.SGD(layer.parameters()).step()", "minimize"),
        ("wf.no_grad", "Inside a loss, .* weft.stop_gradient"),
        ("wf.cat", "weft.concat"),
        ("nn.ModuleList", "plain list"),
        ("nn.functional.tanh", "weft.tanh"),
        ("x.nonsense", "'Tensor' object has no attribute 'nonsense'.$"),
    ],
)
def test_a_missing_name_says_what_to_write(statement, advice):
    with pytest.raises(AttributeError, match=advice):
        exec(statement, {"wf": wf, "nn": nn, "optim": optim, "x": wf.ones(2), "layer": nn.Linear(2, 2)})


def test_every_function_with_an_axis_says_what_to_write_for_dim():
    functions = [
        function
        for module in (wf, F, wf.random)
        for function in vars(module).values()
        if type(function) is type(wf.sum) and "axis:" in function.__doc__.splitlines()[0]
    ]
    assert {wf.sum, wf.concat, F.softmax, wf.random.categorical} <= set(functions)
    for function in functions:
        with pytest.raises(TypeError, match=f"^{function.__name__}: write axis= in place of dim=.$"):
            function(wf.ones(2), dim=0)


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        (
            "wf.sum(x, dim=0, keepdim=True)",
            TypeError,
            "axis= in place of dim= and keepdims= in place of keepdim=",
        ),
        ("wf.max(x, 0, keepdim=True)", TypeError, "write keepdims= in place of keepdim="),
        ("wf.nn.Softmax(dim=1)", TypeError, "Softmax: write axis= in place of dim="),
        ("wf.nn.GLU(dim=1)", TypeError, "GLU: write axis= in place of dim="),
        ("wf.nn.Flatten(start_dim=1)", TypeError, "write start_axis= in place of start_dim="),
        ("wf.nn.Linear(2, 2, dim=1)", TypeError, "unexpected keyword argument 'dim'"),
        ("F.softmax(x, keepdim=True)", TypeError, "incompatible function arguments"),
        ("wf.sum(x, axis=5)", (ValueError, IndexError), "sum: .*5"),
        ("wf.split(x, 4, axis=1)", ValueError, "4 equal parts"),
        ("wf.split(x, 0)", ValueError, "0 equal parts"),
        ("wf.split(x, [4, 2], axis=1)", ValueError, "They are not sizes"),
        ("F.dropout2d(x[None])", ValueError, r"\(N, C, H, W\)"),
        ("F.normalize(x, p=0)", ValueError, "p must be positive"),
    ],
)
def test_an_argument_in_pytorchs_manner_gets_a_clear_error(statement, error, message):
    with pytest.raises(error, match=message):
        exec(statement, {"wf": wf, "F": F, "x": wf.ones((2, 6))})


def test_a_failing_property_keeps_its_own_error():
    class Broken(nn.Module):
        @property
        def width(self):
            return self.misspelt

    with pytest.raises(AttributeError, match="misspelt"):
        _ = Broken().width


def test_an_optimiser_asks_for_parameters():
    with pytest.raises(TypeError, match=r"model\.parameters\(\), not a Linear"):
        optim.Adam(nn.Linear(2, 2))


def test_a_loss_that_never_calls_the_model_gets_one_warning():
    program = """
import sys, weft as wf
model, x = wf.nn.Linear(2, 2), wf.ones((3, 2))
sgd = wf.optim.SGD(model.parameters())
wf.Trainer(model, lambda x: wf.sum(model.bias), sgd, "cpu").step(x)
print("now wrong", file=sys.stderr, flush=True)
sgd.minimize(wf.nn.MSELoss(), x, x)
sgd.minimize(lambda: wf.sum(model(x)).item())
"""
    errors = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stderr
    assert [part.count("depends on none of the Variables") for part in errors.split("now wrong")] == [0, 1]


@pytest.mark.parametrize(
    ("method", "arguments", "ours"),
    [
        ("std", (), "weft.std(x, correction=1)"),
        ("var", (), "weft.var(x, correction=1)"),
        ("repeat", (2, 2), "weft.tile(x, sizes)"),
        ("nonzero", (), "weft.stack(weft.nonzero(x), axis=1)"),
    ],
)
def test_the_advice_gives_pytorchs_result(method, arguments, ours):
    torch = pytest.importorskip("torch")
    values = [[0.0, 2.0], [3.0, 7.0]]
    with pytest.raises(AttributeError) as error:
        getattr(wf.asarray(values), method)
    assert f"For PyTorch's, write {ours}" in str(error.value)
    found = eval(ours, {"weft": wf, "x": wf.asarray(values), "sizes": arguments})
    torch.testing.assert_close(torch.tensor(found.numpy()), getattr(torch.tensor(values), method)(*arguments))

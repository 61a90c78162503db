"""What a habit from another library meets."""

import subprocess
import sys

import pytest

import weft as wf
from weft import nn, optim


@pytest.mark.parametrize(
    ("statement", "advice"),
    [
        ("x.sum()", "Use the function weft.sum"),
        ("x.softmax(1)", "weft.nn.functional.softmax"),
        ("x.backward()", "minimize"),
        ("layer.weight.requires_grad = False", "leave out those that are frozen"),
        ("layer.requires_grad_(False)", "leave out those that are frozen"),
        ("optim.SGD(layer.parameters()).step()", "minimize"),
        ("wf.cat", "weft.concat"),
        ("nn.ModuleList", "plain list"),
        ("nn.functional.tanh", "weft.tanh"),
        ("x.nonsense", "'Tensor' object has no attribute 'nonsense'.$"),
    ],
)
def test_a_missing_name_says_what_to_write(statement, advice):
    with pytest.raises(AttributeError, match=advice):
        exec(statement, {"wf": wf, "nn": nn, "optim": optim, "x": wf.ones(2), "layer": nn.Linear(2, 2)})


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
wf.Trainer(model, wf.nn.MSELoss(), sgd, "cpu").step(x, x)
sgd.minimize(lambda: wf.sum(model(x)).item())
"""
    errors = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stderr
    assert [part.count("depends on none of the Variables") for part in errors.split("now wrong")] == [0, 1]

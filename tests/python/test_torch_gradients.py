"""An imported module's gradient follows what its code tells PyTorch's autograd."""

import pytest
import torch
from torch.nn import functional as F
from torch_support import Function, Layer, assert_same_with_gradient, assert_trains_alike

import weft as wf

grad = torch.autograd.grad

pytestmark = pytest.mark.usefixtures("torch_seed")


def check(function):
    x = torch.randn(3, 4)
    assert_same_with_gradient(function, wf.from_torch(Function(function), x), x)


@pytest.mark.parametrize(
    "inner",
    [
        lambda h: h.float(),
        lambda h: h.to("cpu"),
        lambda h: h.type_as(h),
        lambda h: h.contiguous(),
        lambda h: h.flatten(1),
        lambda h: F.dropout(h, 0.5, training=False),
        lambda h: h.t_().t_(),
        # These make new tensors.
        lambda h: h.view(h.shape),
        lambda h: h.reshape(h.shape),
        lambda h: h.to(torch.float32, copy=True),
        lambda h: h.T.float().T,
    ],
)
def test_a_tensor_keeps_its_gradient_through_a_call_that_gives_it_back_under_no_grad(inner):
    def f(x):
        h = x * 2
        with torch.no_grad():
            given = inner(h)
            scale = given.square().sum()
        return h.sin() * scale + given

    check(f)


@pytest.mark.parametrize("without", [torch.no_grad, torch.inference_mode])
def test_gradients_are_off_on_either_side_of_an_autocast(without):
    def f(x):
        with torch.autocast("cpu", enabled=False):
            with without():
                a = x.float() * 3
            b = x.cos()
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            with torch.enable_grad():
                c = x.sin()
            d = c * x
        return a.clone() * b * c * d * x

    check(f)


def function_of(forward, backward=lambda context, g: -g):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Own", (torch.autograd.Function,), methods).apply


def saving(context, x):
    context.save_for_backward(x, y := x.exp())
    return y


exponential = function_of(saving, lambda context, g: g * context.saved_tensors[1])


@pytest.mark.parametrize(
    "apply",
    [
        function_of(lambda context, x: x),
        function_of(lambda context, x: context.mark_dirty(x) or x.mul_(3)),
        function_of(lambda context, x: x.data.mul_(0.5).sign()),
        function_of(saving, lambda context, g: g * context.saved_tensors[0].to(g.dtype).cos()),
    ],
)
def test_the_operand_of_a_function_can_be_used_again(apply):
    def f(x):
        h = x * 2
        return apply(h) * h

    check(f)


def forces(x):
    energy = (x.sin() * x.float().cos()).sum()
    return grad(energy, x, create_graph=True)[0] * x


def laplacian(x):
    u = x.sin() * x
    (slope,) = grad(u, x, torch.ones_like(u), create_graph=True)
    return grad(slope.sum(), [x], create_graph=True)[0] + slope


def by_a_value_and_its_source(x):
    h = x.sin()
    return torch.mul(*grad([(x * h).sum(), h], [x, h], [None, x], create_graph=True))


@pytest.mark.parametrize(
    "function",
    [
        forces,
        laplacian,
        by_a_value_and_its_source,
        lambda x: grad(x.sin().sum(), x)[0] * x,
        lambda x: grad(exponential(x).sum(), x, create_graph=True)[0],
        lambda x: torch.autograd.functional.jacobian(lambda z: z.sin().sum(), x * 2, create_graph=True),
    ],
)
def test_a_module_may_differentiate(function):
    check(function)


def test_a_module_may_insist_on_an_input_without_a_gradient():
    def f(x):
        assert not x.requires_grad
        return x * 2

    assert wf.from_torch(Function(f), torch.ones(2))(wf.ones(3)).tolist() == [2, 2, 2]


def by_the_input(self, x):
    x = x.detach().requires_grad_()
    return grad(self.dense(x).tanh().sum(), x, create_graph=True)[0] * self.gain


def by_a_weight(self, x):
    (step,) = grad(self.dense(x * self.gain).tanh().sum(), self.gain, create_graph=True)
    return self.dense(x * (self.gain - step))


def frozen_for_one_call(self, x):
    self.dense.requires_grad_(False)
    first = self.dense(x * self.gain)
    self.dense.requires_grad_(True)
    return first + self.dense(x).square()


@pytest.mark.parametrize(
    "function",
    [
        by_the_input,
        by_a_weight,
        frozen_for_one_call,
        lambda self, x: self.dense(x) * self.listed[0],
        lambda self, x: torch.cond(x.sum() > 0, lambda z: self.dense(z), lambda z: z * self.gain, (x,)),
    ],
)
def test_the_weights_get_the_same_gradients(function):
    assert_trains_alike(Layer(function, listed=lambda self: [self.gain]))


def test_what_would_change_a_gradient_unseen_is_refused():
    def refused(module, words, kind=ValueError):
        with pytest.raises(kind, match=words):
            wf.from_torch(module, torch.ones(3, 4))

    def hooked(x):
        if x.requires_grad:
            x.register_hook(torch.neg)
        return x

    refused(Function(lambda x: hooked(x * 2)), r"(?s)a hook on a gradient.*x\.register_hook")
    refused(Layer(lambda self, x: self.gain.sum().backward()), r"calls backward\(\)")
    for transformed in (torch.func.grad(torch.sum), torch.vmap(torch.sin)):
        refused(Function(transformed), "torch.vmap or torch.func")
        assert not torch._C._are_functorch_transforms_active()
    refused(Function(lambda x: grad(F.dropout(x).sum(), x)[0]), "through a random draw", NotImplementedError)
    module = Layer(by_the_input)
    with module.gain.register_hook(torch.neg):
        refused(module, "'gain' has a hook")
    with module.dense.register_full_backward_hook(lambda *_: None):
        refused(module, "'dense' has a hook")
    for alias in (lambda self: self.gain.data, lambda self: torch.nn.Parameter(self.gain)):
        refused(Layer(lambda self, x: x * self.other, other=alias), "'other' and 'gain' are two tensors")

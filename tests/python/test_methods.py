"""Tensors' methods, signatures, and the libraries that call them."""

import inspect
import pickle

import numpy as np
import pytest
import python_surface
from numpy.testing import assert_allclose, assert_array_equal

import weft as wf

A = np.random.default_rng(0).normal(size=(3, 1, 4))
AGREED = """
    sum() sum(0) sum((0,2),keepdims=True) prod(-1) mean() mean(axis=2,keepdims=True) max() min() argmax()
    argmin(2) argmax(0,keepdims=True) argsort() argsort(0) cumsum(2) cumprod(0) reshape(2,6) reshape((-1,3))
    reshape(12) reshape([4,3]) flatten() ravel() squeeze() squeeze(1) swapaxes(0,-1) diagonal()
    diagonal(1,0,2) diagonal(-2,2,0) diagonal(9,0,2) squeeze().trace() clip(-0.5,0.5) clip(min=0) clip(None,0)
    round() round(decimals=2) __gt__(0).any() __gt__(0).all(2) ravel().dot(x.ravel()) take(x.argsort())
""".split()


@pytest.mark.parametrize("call", AGREED)
def test_a_method_gives_what_numpy_and_pytorch_give(call, device):
    torch = pytest.importorskip("torch")
    method = eval(f"lambda x: x.{call}")
    expected, x = method(A), wf.asarray(A, device=device)
    assert_allclose(method(torch.asarray(A)).numpy(), expected)
    for found in (method(x), method(wf.Variable(x)), wf.compile(method)(x)):
        assert_allclose(found.numpy(), expected, strict=True)


def test_methods_have_gradients_and_convert():
    torch = pytest.importorskip("torch")

    def f(x):
        return x.swapaxes(0, 2).squeeze().diagonal(1).cumsum(0).clip(max=0.5).dot(x[:2, 0, 0])

    theirs = torch.tensor(A, requires_grad=True)
    f(theirs).backward()
    assert_allclose(wf.grad(f)(A).numpy(), theirs.grad)
    assert_array_equal(wf.asarray(A).astype(wf.int32).numpy(), A.astype(np.int32), strict=True)
    assert_allclose(wf.asarray(A).cumsum().numpy(), A.cumsum())
    assert wf.asarray([1234, 1250, 1351]).round(-2).tolist() == [1200, 1200, 1400]
    assert wf.asarray([3e38]).round(3).tolist() == wf.asarray([3e38]).tolist()


@pytest.mark.parametrize(
    ("library", "theirs", "advice", "ours"),
    [
        ("torch", "x.transpose(0, 2)", "x.swapaxes(axis1, axis2)", "x.swapaxes(0, 2)"),
        ("numpy", "x.transpose(2, 0, 1)", "weft.permute_dims(x, axes)", "weft.permute_dims(x, (2, 0, 1))"),
        ("numpy", "x.max(2)", "weft.max(x, axis)", "weft.max(x, 2)"),
        ("torch", "x.min(2)[1]", "(weft.min(x, axis), weft.argmin(x, axis))", "weft.argmin(x, 2)"),
        ("torch", "x.flatten(1)", "x.reshape(*x.shape[:start], -1)", "x.reshape(*x.shape[:1], -1)"),
        ("numpy", "x.flatten('F')", "weft.permute_dims(x, range(x.ndim)[::-1]).flatten()", None),
        ("torch", "x.size(2)", "x.shape[axis]", "x.shape[2]"),
        ("torch", "x.sum(dim=0, keepdim=True)", "axis= in place of dim=", "x.sum(axis=0, keepdims=True)"),
        ("numpy", "x.std()", "For NumPy's, write weft.std(x)", "weft.std(x)"),
    ],
)
def test_where_they_disagree_the_error_gives_the_equivalent(library, theirs, advice, ours):
    scope = {"weft": wf, "x": wf.asarray(A)}
    with pytest.raises((AttributeError, TypeError)) as error:
        eval(theirs, scope)
    assert advice in str(error.value)
    expected = eval(theirs, {"x": pytest.importorskip(library).asarray(A)})
    assert_allclose(np.asarray(eval(ours or advice, scope)), np.asarray(expected), strict=True)


def test_size_serves_as_any_int():
    size = wf.ones((2, 3)).size
    assert (size, f"{size!r}", type(pickle.loads(pickle.dumps(size)))) == (6, "6", int)
    f = wf.compile(lambda n: wf.ones(n))
    assert (f(size).shape, f(6).shape, f.compilations) == ((6,), (6,), 1)


@pytest.mark.parametrize(
    "call",
    "sum(x) mean(x,0) max(x,2) amin(a=x,axis=0) argmax(x) std(x) reshape(x,(4,3)) squeeze(x) around(x,1) "
    "clip(x,0,1) cumsum(x) take(x,[1]) stack([x,x]) moveaxis(x,0,2) shape(x) array_split(x,3)".split(),
)
def test_numpys_functions_still_give_numpys_results(call):
    found, expected = (eval(f"np.{call}", {"np": np, "x": x}) for x in (wf.asarray(A), A))
    assert type(found) is type(expected)
    assert_array_equal(found, expected, strict=True)


def public_callables():
    for module in python_surface.modules():
        for name, item in vars(module).items():
            if name[0] == "_" or not callable(item):
                continue
            yield f"{module.__name__}.{name}", item
            for member in dir(item) if isinstance(item, type) else ():
                method = getattr(item, member, None)
                if callable(method) and (member[0] != "_" or hasattr(method, "__nb_signature__")):
                    yield f"{name}.{member}", method


def test_inspect_reads_every_signature():
    unreadable, count = [], 0
    for name, item in public_callables():
        # Python's own methods, which a named tuple or an exception inherits, are not weft's to describe.
        if type(item) in (type(str.join), type(len)):
            continue
        count += 1
        try:
            inspect.signature(item)
        except (TypeError, ValueError):
            unreadable.append(name)
    assert (unreadable, count > 1000) == ([], True)


def test_a_signature_has_the_names_kinds_and_defaults():
    def bare(item):
        parameters = inspect.signature(item).parameters.values()
        return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))

    assert bare(wf.sum) == "(x, axis=None, *, dtype=None, keepdims=False)"
    assert bare(wf.ones(1).diagonal) == "(offset=0, axis1=0, axis2=1)"
    assert bare(wf.Tensor.reshape) == "(self, *shape)"
    assert bare(wf.Variable) == "(value)"
    assert bare(wf.compile(lambda x, k=2: x)) == "(x, k=2)"
    assert inspect.signature(wf.pad).parameters["mode"].annotation == "str"


@pytest.mark.parametrize(
    "call",
    [
        "rearrange(x, 'a b (c d) -> d (b a) c', d=2)",
        "rearrange([x, x], 'n a b c -> a (n c) b')",
        "repeat(x, 'a b c -> (a 2) b n c', n=3)",
        *(f"reduce(x, 'a 1 (c 2) -> c a', '{name}')" for name in ("sum", "mean", "max", "min", "prod")),
        "reduce(x > 0, 'a b c -> a', 'any')",
        "einsum(x, x, 'a b c, d b c -> a d')",
        "unpack(*pack([x, 2 * x[:, 0]], 'a *'), 'a *')[1]",
    ],
)
def test_einops_takes_tensors(call, device):
    f = eval(f"lambda x: {call}", dict(vars(pytest.importorskip("einops"))))
    x = wf.asarray(A, device=device)
    for found in (f(x), wf.compile(f)(x)):
        assert_allclose(found.numpy(), f(A), strict=True)


@pytest.mark.parametrize("order", ["einops, weft", "weft, einops"])
def test_einops_needs_no_registration(order, run_python):
    pytest.importorskip("einops")
    output = run_python(f"""
        import {order}
        f = lambda w: einops.repeat(w, "a -> a 3").sum()
        print(weft.grad(f)(weft.ones(2)).tolist(), einops.rearrange(weft.Variable([1]), "a -> a 1").shape)
    """)
    assert output.strip() == "[3.0, 3.0] (1, 1)"

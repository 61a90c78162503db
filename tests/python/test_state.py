"""A compiled function gives what the same code gives eagerly, whatever Python state it reads."""

import argparse
import dataclasses
import gc
import sys
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import weft as wf
from weft import nn, optim

X = wf.asarray([1.0, -2.0, 3.0])
IMPORTS = "import collections, contextvars, enum, functools, math, os, threading; F = nn.functional"


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Slotted:
    __slots__ = ("value",)


@dataclasses.dataclass
class Config:
    value: float = 1.0


class AttributeDict(dict):
    __getattr__ = dict.__getitem__


class Computed:
    def __init__(self):
        self._inner = Plain(value=1.0)

    @property
    def inner(self):
        return self._inner

    def __getitem__(self, factor):
        return self._inner.value * factor

    def __getattr__(self, name):
        if name != "forwarded":
            raise AttributeError(name)
        return self._inner


class Scale(nn.Module):
    def __init__(self, factor):
        self.weight = nn.Parameter(float(factor))

    def forward(self, x):
        return x * self.weight


class Net(nn.Module):
    def __init__(self):
        self.head = Scale(1)
        self.blocks = [Scale(1)]
        self.named = {"a": Scale(1)}
        self.hooks = []

    def predict(self, x):
        for block in self.blocks:
            x = block(x)
        for hook in self.hooks:
            x = hook(x)
        return self.head(self.named["a"](x))

    forward = predict


def module_from(source):
    module = types.ModuleType("helpers")
    exec(source, vars(module))
    return module


# Each case is the statements that set it up, what the function of x computes, and a statement that
# changes its state by means of the number v.
CASES = [
    ("o = Plain(value=1.0)", "x * o.value", "o.value = v"),
    ("o = Plain(inner=Plain(value=1.0))", "x * o.inner.value", "o.inner = Plain(value=v)"),
    ("o = Plain(value=1.0)", "x * o.value", "o.__dict__ = {'value': v}"),
    ("o = Plain()", "x * getattr(o, 'value', 1)", "o.value = v"),
    ("o = Plain(k=9)", "x * (o.k if hasattr(o, 'k') else 1)", "vars(o).pop('k', 0) or setattr(o, 'k', v)"),
    ("o = Plain(a1=1.0); i = 1", "x * getattr(o, f'a{i}')", "o.a1 = v"),
    ("o = [Plain(a1=1.0)]; i = 0", "x * getattr(o[i], 'a' + '1' * (i + 1))", "o[0].a1 = v"),
    ("o = Plain(a=1.0)", "x * sum(vars(o).values())", "setattr(o, f'b{v}', v)"),
    ("o = Plain(a=1.0); import operator", "x * operator.attrgetter('a')(o)", "o.a = v"),
    ("o = Plain(a=1.0); import copy", "x * copy.copy(o).a", "o.a = v"),
    ("o = Slotted(); o.value = 1.0", "x * o.value", "o.value = v"),
    ("o = Config()", "x * o.value", "o.value = v"),
    ("o = Config()", "x * dataclasses.astuple(o)[0]", "o.value = v"),
    ("o = argparse.Namespace(value=1.0)", "x * o.value", "o.value = v"),
    ("o = types.SimpleNamespace(value=1.0)", "x * o.value", "o.value = v"),
    ("o = AttributeDict(value=1.0)", "x * o.value", "o['value'] = v"),
    ("o = Computed()", "x * o.inner.value", "o._inner.value = v"),
    ("o = Computed()", "x * o[2]", "o._inner.value = v"),
    ("o = Computed()", "x * o.forwarded.value", "o._inner.value = v"),
    ("class A: value = 1.0\nclass B(A): pass\no = B()", "x * o.value", "A.value = v"),
    ("class A: value = 1.0\nclass B(A): pass\no = B()", "x * o.value", "B.value = v"),
    ("class A: value = 1.0\no = A()", "x * o.value", "o.value = v"),
    ("class A: value = 1.0\no = A()", "x * type(o).value", "A.value = v"),
    ("class A: value = 1.0\no = A()", "x * o.__class__.value", "A.value = v"),
    ("class A: value = 1.0\no = A()", "x * o.value", "o.__class__ = type('B', (), {'value': v})"),
    ("class A:\n k = 1\n @classmethod\n def get(cls): return cls.k\no = A()", "x * o.get()", "A.k = v"),
    ("class A:\n @staticmethod\n def get(): return g\ng = 1", "x * A.get()", "g = v"),
    ("class A:\n def __call__(self): return 1\no = A()", "x * o()", "A.__call__ = lambda self, v=v: v"),
    ("class A: k = 1\nclass B(A):\n def get(self): return super().k\no = B()", "x * o.get()", "A.k = v"),
    ("class A:\n def get(*args): return args[0].k\no = A(); o.k = 1", "x * o.get()", "o.k = v"),
    ("class A:\n k = 1\n def get(self): return self.k", "x * A().get()", "A.k = v"),
    ("o = Plain(k=1); f = lambda wrapper: wrapper.inner.k", "x * f(Plain(inner=o))", "o.k = v"),
    ("o = Plain(k=1); f = lambda d: d['o'].k", "x * f({'o': o})", "o.k = v"),
    ("o = Plain(k=1); f = functools.partial(getattr, o)", "x * f('k')", "o.k = v"),
    ("import ctypes; o = ctypes.c_double(1)", "x * o.value", "o.value = v"),
    ("from importlib import import_module as m", "x * m('test_state').GAIN", "m('test_state').GAIN = v"),
    ("d = {'a': {'b': [1.0]}}", "x * d['a']['b'][0]", "d['a']['b'][0] = v"),
    ("d = {}", "x * d.get('a', 1)", "d['a'] = v"),
    ("d = {'a': 1}; key = 'a'", "x * d[key]", "d['a'] = v"),
    ("d = {'a': 1, 'b': 2}", "x * next(iter(d.values()))", "k = next(iter(d)); d[k] = d.pop(k)"),
    ("d = collections.OrderedDict(a=1, b=2)", "x * next(iter(d.values()))", "d.move_to_end(next(iter(d)))"),
    ("d = collections.defaultdict(float)", "x * d['a']", "d['a'] = v"),
    ("d = collections.ChainMap({}, {'a': 1})", "x * d['a']", "d.maps[1]['a'] = v"),
    ("d = {'a': 1}; view = types.MappingProxyType(d)", "x * view['a']", "d['a'] = v"),
    ("d = {'a': 1}; get = d.get", "x * get('a')", "d['a'] = v"),
    ("d = {'alpha': 0.5}", "F.elu(x, **d)", "d['alpha'] = v"),
    ("items = [1.0]", "x * sum(items)", "items.append(v)"),
    ("items = []", "x * len(items)", "items.append(v)"),
    ("items = [Plain(k=1), Plain(k=2)]", "x * sum(item.k for item in items)", "items[0].k = v"),
    ("items = (Plain(k=1),)", "x * [item.k for item in items][0]", "items[0].k = v"),
    ("items = collections.deque([1.0], 1)", "x * items[0]", "items.append(v)"),
    ("items = {1.0}", "x * max(items)", "items.add(v)"),
    ("a, b = Plain(k=1), Plain(k=2); pick = True", "x * (a if pick else b).k", "a.k = v"),
    ("g = 1", "x * g", "g = v"),
    ("pass", "x * abs(-1)", "abs = lambda _, v=v: v"),
    ("g = 1", "x * globals()['g']", "g = v"),
    ("flag = False", "-x if flag else x", "flag = not flag"),
    ("g = 0", "x if g % 2 else x * g", "g = int(v)"),
    ("g = 1.0", "x * math.exp(-g) if g > 2 else x + (1 - g)", "g = v"),
    ("n = 1", "wf.sum(wf.ones(n)) * x[:n]", "n = int(v)"),
    ("i = 0", "x[i]", "i = int(v) % 3"),
    ("n = 1", "wf.arange(3) * n + n", "n = int(v)"),
    ("g = 1.0", "wf.scan(lambda c, e: (c * g + e, c), 0.0, x)[1]", "g = v"),
    ("g = 1.0", "wf.grad(wf.recompute(lambda y: wf.sum(wf.sin(y * g))))(x)", "g = v"),
    ("g = 1.0", "wf.vmap(lambda y: y * g)(x)", "g = v"),
    ("g = 1.0; f = wf.custom_gradient(wf.sum, lambda i, o, c: (i[0] * g,))", "wf.grad(f)(x)", "g = v"),
    ("name = 'relu'", "getattr(F, name)(x)", "name = 'gelu' if name == 'relu' else 'relu'"),
    ("M = enum.Enum('M', 'a b'); m = M.a", "x * m.value", "m = M.b if m is M.a else M.a"),
    ("f = wf.sin", "f(x)", "f = wf.cos if f is wf.sin else wf.sin"),
    ("def f(x, k=1): return x * k", "f(x)", "f.__defaults__ = (v,)"),
    ("def f(x, *, k=1): return x * k", "f(x)", "f.__kwdefaults__['k'] = v"),
    ("def f(x, d={'k': 1}): return x * d['k']", "f(x)", "f.__defaults__[0]['k'] = v"),
    ("def f(x): return x * f.k\nf.k = 1", "f(x)", "f.k = v"),
    ("def f(x): return x", "f(x)", "f.__code__ = eval(f'lambda x: x * {v}').__code__"),
    ("f = (lambda k: lambda x: x * k)(1)", "f(x)", "f.__closure__[0].cell_contents = v"),
    ("o = Plain(k=1); f = functools.partial(lambda o, x: x * o.k, o)", "f(x)", "o.k = v"),
    ("f = functools.partial(F.elu, alpha=1)", "f(x)", "f.keywords['alpha'] = v"),
    ("o = Computed(); f = o.__getitem__", "x * f(1)", "o._inner.value = v"),
    ("o = Plain(k=1); f = wf.compile(lambda x, o=o: x * o.k)", "f(x)", "o.k = v"),
    ("def each(o):\n yield o.k\no = Plain(k=1)", "x * sum(each(o))", "o.k = v"),
    ("config = module_from('k = 1')", "x * config.k", "config.k = v"),
    ("helpers = module_from('k = 1\\ndef f(x): return x * k')", "helpers.f(x)", "helpers.k = v"),
    ("config = module_from('k = 1'); f = lambda c: c.k", "x * f(config)", "config.k = v"),
    ("def f():\n from test_state import GAIN\n return GAIN", "x * f()", "sys.modules['test_state'].GAIN = v"),
    ("o = Plain(k=1); r = weakref.ref(o)", "x * r().k", "o.k = v"),
    ("o = Plain(k=1); r = weakref.proxy(o)", "x * r.k", "o.k = v"),
    ("o = threading.local(); o.k = 1", "x * o.k", "o.k = v"),
    ("c = contextvars.ContextVar('c', default=1)", "x * c.get()", "c.set(v)"),
    ("pass", "x * float(os.environ.get('STATE_TEST_GAIN', 1))", "os.environ['STATE_TEST_GAIN'] = str(v)"),
    ("mask = wf.ones(3)", "x * mask", "mask = wf.full(3, v)"),
    ("t = wf.asarray(1.0)", "x * t.item()", "t = wf.asarray(v)"),
    ("w = wf.Variable(1.0)", "x * w", "w = wf.Variable(v)"),
    ("a = np.ones(3, np.float32)", "x * a", "a[1] = v"),
    ("a = np.ones((3, 2), np.float32); b = a[:, 0]", "x * b", "a[1] = v"),
    ("a = np.ones(3); b = a.view(); b.flags.writeable = False", "x * float(b.sum())", "a += v"),
    ("a = np.ones(3)", "x * a.shape[0]", "a = np.ones(int(v) + 3)"),
    ("g = np.float32(1)", "x * g", "g = np.float32(v)"),
    ("net = Net()", "net.predict(x)", "net.head = Scale(v)"),
    ("net = Net()", "net.forward(x)", "net.head.weight = nn.Parameter(v)"),
    ("net = Net()", "x * net.head.weight", "net.head = Scale(v)"),
    ("net = Net()", "net(x)", "net.blocks[0] = Scale(v)"),
    ("net = Net()", "net(x)", "net.blocks.append(Scale(v))"),
    ("net = Net()", "net(x)", "net.named['a'] = Scale(v)"),
    ("net = Net()", "net(x)", "net.hooks.append(lambda y, v=v: y + v)"),
    ("net = Net()", "net(x)", "net.head.forward = lambda y, v=v: y + v"),
    ("net = Net(); net.spare = []", "sum(net.parameters())", "net.spare.append(Scale(v))"),
    ("net = Net()", "sum(net.parameters())", "setattr(net.head, f'p{int(v)}', nn.Parameter(v))"),
    ("net = nn.Sequential(Scale(1), wf.tanh)", "net(x)", "net[1] = lambda y, v=v: y * v"),
    ("net = nn.Sequential(Scale(1))", "net(x)", "net.append(Scale(v))"),
    ("net = nn.Linear(3, 1)", "net(x)", "net.bias = nn.Parameter([v])"),
    ("sgd = optim.SGD([nn.Parameter(1.0)])", "x * sgd.weight_decay", "sgd.weight_decay = v"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("setup", "expression", "change"), CASES, ids=[f"{e} after {c}" for _, e, c in CASES]
)
def test_a_change_is_followed(setup, expression, change, monkeypatch):
    monkeypatch.setenv("STATE_TEST_GAIN", "1")
    monkeypatch.setitem(sys.modules, "test_state", module_from("GAIN = 1"))
    scope = dict(globals())
    exec(IMPORTS, scope)
    exec(f"{setup}\ndef function(x): return {expression}", scope)
    compiled = wf.compile(scope["function"])
    results = []
    for scope["v"] in (2.0, 3.0, 5.0, 7.0):
        results.append(scope["function"](X).tolist())
        for _ in range(2):
            assert_allclose(compiled(X).numpy(), results[-1], rtol=1e-6)
        exec(change, scope)
    assert results[0] != results[1]


def count_traces(capsys):
    return capsys.readouterr().out.count("traced")


def test_what_it_does_not_read_does_not_trace_again(capsys):
    net, config = Net(), {"gain": 2.0, "step": 0, "log": []}
    net.losses, net.data, net.rate = [0.0], np.ones((4, 3)), 0.5
    sgd = optim.SGD(net.parameters(), lr=0.001)

    @wf.compile
    def step(x):
        print("traced")
        gain = config["gain"] * config.get("bias", 1) / len(net.data) * net.data.shape[1] * net.rate
        grads = wf.grad(lambda: wf.sum(net(x)) * gain, wrt=net.parameters())()
        sgd.update(grads)
        return sgd.minimize(lambda: wf.sum(net(x)))

    step(X)
    assert count_traces(capsys) == 2
    for i in range(5):
        config["step"] += 1
        config["log"].append(i)
        config[f"extra{i}"] = net.last = step(X)
        net.losses.append(i)
        net.data += 1
        net.rate = float("0.5")
        sgd.lr = sgd.weight_decay = 0.001 / (i + 1)
    assert count_traces(capsys) == 0


def test_a_finalizer_of_other_garbage_is_no_part_of_the_function(capsys):
    class Garbage:
        def __init__(self):
            self.cycle = self

        def __del__(self):
            if net.steps == 0 and lasts:
                Garbage()

    net, lasts = Net(), True
    net.steps = 0
    # Enough new containers to start several collections.
    f = wf.compile(lambda x: print("traced") or net(x) * len([[] for _ in range(20_000)]))
    Garbage()
    f(X)
    lasts = False
    assert count_traces(capsys) == 2
    net.steps += 1
    f(X)
    assert count_traces(capsys) == 0
    assert gc.isenabled()


def test_a_flag_that_goes_back_and_forth_is_traced_once_each_way(capsys):
    o = Plain(flag=False)
    f = wf.compile(lambda x: print("traced") or (-x if o.flag else x * x))
    for o.flag in [False, True] * 5:
        assert f(X).tolist() == ([-1, 2, -3] if o.flag else [1, 4, 9])
    assert (count_traces(capsys), f.compilations) == (4, 2)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("x * o.v", "i"),
        ("x * (1 - o.v) + float(np.cos(o.v))", "i / 7"),
        ("wf.arange(3) + o.v", "i"),
        ("x + wf.full(3, o.v)", "i / 7"),
        ("wf.scan(lambda c, e: (c * o.v + e, c), 0.0, x)[1]", "i / 7"),
        ("wf.grad(wf.recompute(lambda y: wf.sum(wf.sin(y * o.v))))(x)", "i / 7"),
        ("x * o.v", "wf.full(3, i / 7)"),
        ("x * o.v", "np.full(3, i, np.float32)"),
        ("o.v(x)", "Scale(i).to(device)"),
    ],
)
def test_what_keeps_changing_does_not_keep_compiling(expression, value, device, capfd):
    o, x = Plain(), X.to(device)
    f = eval(f"lambda x: {expression}", {**globals(), "o": o})
    compiled = wf.compile(f)
    for i in range(40):
        o.v = eval(value, globals(), {"i": i, "device": device})
        assert_allclose(compiled(x).numpy(), f(x).numpy(), rtol=1e-5, atol=1e-5)
        if i == 9:
            settled = compiled.compilations
    assert compiled.compilations == settled <= 4
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "expression",
    [
        "F.dropout(m, p) + wf.random.uniform((4, 6), low=-p, high=n)",
        "wf.random.integers((4, 6), 0, n) + wf.arange(n, n + 6) // n + wf.arange(6) % n",
        "F.leaky_relu(m, p) * wf.clip(m, -p, p) + wf.abs(m) ** (p + 5)",
        "F.layer_norm(m, (6,), eps=p) + F.softmax(m / p, axis=-1)",
        "F.cross_entropy(m, wf.asarray([0, 3, 4, 5]), ignore_index=n, label_smoothing=p)",
        "wf.roll(m, n, axis=1) + wf.tril(m, k=n) + wf.eye(4, 6, k=n) + wf.linspace(0, p, 6)",
        "m.at[n % 4].set(p) + m[wf.arange(4) * n % 4]",
        "wf.astype(wf.astype(m, wf.bfloat16) * p, wf.float64) * p",
        "wf.grad(lambda m: wf.sum(wf.tanh(m @ m.mT * p)))(m)",
        "wf.where(wf.arange(6, dtype=wf.int32) < n, m, p)",
    ],
)
def test_a_constant_that_becomes_an_input_gives_the_same(expression, device):
    scope = {"wf": wf, "F": nn.functional}
    f = eval(f"lambda m: {expression}", scope)
    compiled, m = wf.compile(f), wf.reshape(wf.sin(wf.arange(24.0)), (4, 6)).to(device)
    for scope["p"], scope["n"] in [(0.3, 3), (0.6, 5), (0.7, 7), (0.5, 4), (0.0625, 1), (0.9, 6)]:
        wf.random.seed(1)
        expected = f(m).numpy()
        wf.random.seed(1)
        assert_allclose(compiled(m).numpy(), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("make", [Plain, argparse.Namespace, types.SimpleNamespace, Slotted])
def test_an_object_as_an_argument(make):
    f, b = wf.compile(lambda b: 2 * b.value), make()
    for value in (1, 5):
        b.value = wf.asarray(float(value))
        assert f(b).item() == 2 * value
    for value in range(100):
        b = make()
        b.value = wf.asarray(float(value))
        assert f(b).item() == 2 * value
    assert f.compilations == 1


def test_objects_that_are_equal_need_not_be_alike():
    class Named(Plain):
        __eq__ = lambda self, other: self.name == other.name  # noqa: E731
        __hash__ = lambda self: hash(self.name)  # noqa: E731

    f = wf.compile(lambda x, o: x * o.k)
    assert [f(1.0, Named(name="a", k=k)).item() for k in (2, 3)] == [2, 3]


def test_a_compiled_method_follows_each_object():
    class Model(Plain):
        @wf.compile
        def scaled(self, x):
            return x * self.k

    a, b = Model(k=2), Model(k=3)
    assert (a.scaled(1.0).item(), b.scaled(1.0).item()) == (2, 3)
    a.k = 4
    assert (a.scaled(1.0).item(), b.scaled(1.0).item()) == (4, 3)


def test_a_tensor_of_pytorch_is_live():
    weights = pytest.importorskip("torch").ones(3)
    f = wf.compile(lambda x: x * wf.asarray(weights))
    assert f(X).tolist() == [1, -2, 3]
    weights.data.mul_(2)
    assert f(X).tolist() == [2, -4, 6]


def test_a_mode_that_is_changed_and_restored_is_traced_once(capsys):
    net = nn.Dropout(0.5)

    @wf.compile
    def predict(x):
        print("traced")
        y = net.eval()(x)
        net.train()
        return y

    assert [predict(X).tolist() for _ in range(3)] == [[1, -2, 3]] * 3
    assert count_traces(capsys) == 2
    net.eval()
    assert predict(X).tolist() == [1, -2, 3] and net.training


def test_assignments_that_the_interpreter_has_specialised_are_seen():
    o = Plain(k=0)
    f = wf.compile(lambda x: x * o.k)

    def assign(target, value):
        target.k = value

    for value in range(2, 6):
        for _ in range(100):
            assign(o, value - 1)
        assign(o, value)
        assert f(1.0).item() == value


def test_a_deleted_attribute_is_missed():
    o = Plain(k=2)
    f = wf.compile(lambda x: x * o.k)
    f(X)
    del o.k
    with pytest.raises(AttributeError, match="'k'"):
        f(X)


def test_a_replaced_layer_is_freed():
    net = Net()
    f = wf.compile(net)
    f(X)
    old = weakref.ref(net.head)
    net.head = Scale(2)
    f(X)
    gc.collect()
    assert old() is None


def test_a_profiler_that_is_running_goes_on():
    calls = []

    def inner(x):
        return x + 1

    def note(frame, event, _):
        if event == "call":
            calls.append(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        wf.compile(inner)(X)
        assert sys.getprofile() is note
    finally:
        sys.setprofile(None)
    assert "inner" in calls


def trainer_of(model, loss, device, lr=0.0):
    return wf.Trainer(model, loss, optim.SGD(model.parameters(), lr=lr), device=device)


@pytest.mark.parametrize("kind", ["loader", "list"])
@pytest.mark.parametrize(
    "make", [int, float, lambda i: wf.asarray(float(i)), lambda i: np.array(i, np.float32)]
)
def test_fit_follows_on_epoch(kind, make, device):
    model, ones = Scale(1), np.ones(5, np.float32)
    model.beta = make(0)
    trainer = trainer_of(model, lambda x: wf.mean(model(x)) * model.beta, device)
    batches = wf.data.Loader((ones,), batch_size=2) if kind == "loader" else [ones[:2], ones[:1]]

    def on_epoch(history):
        model.beta = make(len(history.loss))

    history = trainer.fit(batches, epochs=12, validation=batches, on_epoch=on_epoch)
    assert history.loss == history.validation_loss == list(range(12))
    assert trainer.compilations <= 6
    assert trainer.step(ones).item() == trainer.evaluate(batches)["loss"] == 12


def test_a_trainer_does_not_watch_its_data(capsys):
    model, batches = Scale(1), [np.ones(2, np.float32), np.ones(2, np.float32)]
    trainer = trainer_of(model, lambda x: print("traced") or wf.sum(model(x)), "cpu")
    trainer.fit(batches, steps=1)
    assert count_traces(capsys) > 0
    batches[1] += 1
    assert (trainer.fit(batches, steps=1).loss, count_traces(capsys)) == ([4], 0)


def test_fit_follows_what_an_iterable_changes():
    model = Scale(0)

    def batches():
        for model.beta in range(4):
            yield np.ones(1, np.float32)

    trainer_of(model, lambda x: -wf.mean(model(x)) * model.beta, "auto", lr=1).fit(batches())
    assert model.weight.item() == 0 + 1 + 2 + 3


@pytest.mark.parametrize("way", ["eager", "compiled", "trainer"])
def test_a_schedule_follows_what_it_reads(way, device):
    model, box = Scale(0).to(device), [1]
    sgd = optim.SGD(model.parameters(), lr=lambda n: box[0])
    step = {
        "eager": lambda: sgd.minimize(model, -1.0),
        "compiled": wf.compile(lambda: sgd.minimize(model, -1.0)),
        "trainer": wf.Trainer(model, lambda: model(-1.0), sgd).step,
    }[way]
    for box[0], total in [(1, 1), (10, 11), (0.5, 11.5)]:
        step()
        assert (sgd.lr, model.weight.item()) == (box[0], total)


@pytest.mark.parametrize("seed", range(8))
def test_random_changes_between_calls(seed):
    """Two copies of one world get the same changes. One is run eagerly, and the other compiled."""
    source = """
class World(nn.Module):
    shift = 0.0
    def __init__(self):
        self.blocks, self.mask, self.act, self.flag = [Scale(1)], wf.ones(3), wf.tanh, False
        self.config = argparse.Namespace(depth=1, weights={"a": 1.0}, skipped=set())
    def forward(self, x):
        for position, block in enumerate(self.blocks):
            if position not in self.config.skipped:
                x = self.act(block(x)) + self.shift
        for _ in range(self.config.depth):
            x = helpers.damp(x * self.mask + table)
        return x * getattr(self, "extra", 1) if self.flag else x / temperature

def loss(x):
    return sum(weight * wf.mean(world(x) ** 2) for weight in world.config.weights.values())

world, temperature, table, rates = World(), 1.0, np.zeros(3, np.float32), [0.01]
helpers = module_from("k = 0.5\\ndef damp(x): return x * k")
sgd = optim.SGD(world.parameters(), lr=lambda n: rates[-1])
"""
    changes = [
        "world.blocks[1:] = [Scale(v) for _ in range(n)]",
        "world.mask = wf.asarray([v, 1.0, n])",
        "world.act = [wf.tanh, wf.sin, nn.functional.relu][n]",
        "world.flag = not world.flag",
        "world.extra = v",
        "vars(world).pop('extra', None)",
        "World.shift = v",
        "world.shift = float(n)",
        "world.config.depth = n",
        "world.config.weights[str(n)] = v",
        "world.config.skipped ^= {n + 1}",
        "temperature = v + n",
        "table[n] = v",
        "helpers.k = v",
        "rates.append(v / 100)",
        "sgd.weight_decay = v * n",
        "sgd.momentum = n / 4",
        "world.unrelated = v",
    ]
    eager, compiled = dict(globals()), dict(globals())
    exec(source, eager)
    exec(source, compiled)
    trainer = wf.Trainer(compiled["world"], compiled["loss"], compiled["sgd"])
    step = wf.compile(lambda x: compiled["sgd"].minimize(compiled["loss"], x))
    forward = wf.compile(compiled["world"])
    ways = [step, trainer.step, lambda x: trainer.fit([x]).loss[0]]
    rng = np.random.default_rng(seed)
    for _ in range(40):
        for change in rng.choice(changes, rng.integers(3)):
            numbers = {"v": float(rng.uniform(0.2, 1)), "n": int(rng.integers(3))}
            for scope in (eager, compiled):
                scope.update(numbers)
                exec(change, scope)
        x = wf.asarray(rng.normal(size=(rng.integers(1, 3), 3)), dtype=wf.float32)
        assert_allclose(forward(x).numpy(), eager["world"](x).numpy(), rtol=1e-4, atol=1e-5)
        expected = eager["sgd"].minimize(eager["loss"], x).item()
        assert float(ways[rng.integers(3)](x)) == pytest.approx(expected, rel=1e-4, abs=1e-5)

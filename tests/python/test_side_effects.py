"""What a compiled function writes and draws on the host is done as it is eagerly, or refused."""

import copy
import dataclasses
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import weft as wf
from weft import nn, optim

X = wf.asarray([1.0, -2.0, 3.0])


def module_with(body):
    scope = dict(globals())
    exec(
        f"""
import functools, itertools, logging, random, time
from weft import nn

total, rng, python_rng, ticks = 0, np.random.default_rng(0), random.Random(0), itertools.count()
ones, listed = (1 for _ in range(9)), iter([1] * 9)

@functools.lru_cache
def ramp(n):
    return wf.arange(n) * 2.0

class Net(nn.Module):
    made = 0
    def __init__(self):
        self.w, self.frequencies = nn.Parameter(1.0), wf.Variable([1.0, 2.0, 3.0])
        self.calls, self.h, self.table, self.is_ready = 0, wf.zeros(3), None, False
        self.log, self.counts, self.array = [], {{"n": 0}}, np.zeros(1)
    @functools.cached_property
    def weights(self):
        return wf.exp(wf.arange(3.0))
    def forward(self, x):
        global total
        {body}
        return x * self.w
""",
        scope,
    )
    return scope["Net"]()


def runner(net, way):
    if way == "compile":
        return wf.compile(net)
    return wf.Trainer(net, lambda x: wf.sum(net(x)), optim.SGD(net.parameters(), lr=0)).step


in_both_ways = pytest.mark.parametrize("way", ["compile", "trainer"])


@in_both_ways
@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("self.calls += 1", "Net.calls"),
        ("self.h = x = self.h + x", "Net.h"),
        ("self.h = self.h + 1", "Net.h"),
        ("self.last = x * 2", "Net.last"),
        ("self.log.append(x)", "Net.log"),
        ("self.log.append(1)", "Net.log"),
        ("self.counts['n'] += 1", r"Net.counts\['n'\]"),
        ("self.array += 1", "Net.array"),
        ("Net.made += 1", "Net.made"),
        ("total += 1", "total"),
        ("x = x * next(ticks)", "ticks"),
        ("x = x * next(ones)", "ones"),
        ("x = x * next(listed)", "listed"),
        ("self.is_ready = not self.is_ready", "Net.is_ready"),
        ("self.table = wf.mean(x) if self.table is None else self.table; x = x - self.table", "Net.table"),
        ("self.is_ready or self.frequencies.assign(x); self.is_ready = True", "Net.is_ready"),
        ("self.table = self.table or nn.Linear(3, 3); x = self.table(x)", "Net.table"),
    ],
)
def test_a_write_that_a_program_cannot_do_is_refused(body, name, way):
    net = module_with(body)
    run = runner(net, way)
    for _ in range(2):
        with pytest.raises(ValueError, match=f"{name}.*Variable"):
            run(X)
    assert (net.calls, net.h.tolist(), net.table, net.is_ready, net.w.item()) == (
        0,
        [0, 0, 0],
        None,
        False,
        1,
    )


@in_both_ways
@pytest.mark.parametrize(
    "body",
    [
        "x = x * np.random.beta(2, 2)",
        "x = x * random.random()",
        "x = -x if random.random() < 1e-9 else x",
        "x = -x if np.random.rand() < 1e-9 else x",
        "x = -x if rng.random() < 1e-9 else x",
        "x = x * python_rng.choice([1])",
        "x = x + np.random.default_rng().normal(size=3)",
        "x = x * random.SystemRandom().random()",
        "x = x * (time.perf_counter_ns() % 10**6)",
    ],
)
def test_a_draw_on_the_host_is_refused(body, way):
    with pytest.raises(ValueError, match=r"wf\.random"):
        runner(module_with(body), way)(X)


def test_a_draw_from_pytorch_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match=r"wf\.random"):
        wf.compile(lambda x: -x if torch.rand(1).item() < 1e-9 else x)(X)


def test_a_variable_that_each_call_makes_does_not_add_up():
    def f(x):
        total = wf.Variable(np.zeros(3, np.float32))
        total.assign(total + x)
        return total.value

    with pytest.raises(ValueError, match="Variable that is made outside"):
        wf.compile(f)(X)


@in_both_ways
@pytest.mark.parametrize(
    "body",
    [
        "self.table = wf.sin(wf.arange(3.0)) if self.table is None else self.table; x = x * self.table",
        "self.table = wf.cos(self.frequencies) if self.table is None else self.table; x = x * self.table",
        "self.table = np.ones(3, np.float32) if self.table is None else self.table; x = x * self.table",
        "self.table = self.table or (wf.ones(3) * 2, wf.ones(3) * 3); x = x * self.table[x.ndim - 1]",
        "x = x * self.counts.setdefault(x.shape, wf.ones(x.shape) * x.size)",
        "x = x * ramp(3) * self.weights",
        "self.kl = wf.sum(x * x); x = x + self.kl",
        "self.kl = self.w * 2; x = x + self.kl",
        "self.log = []; self.log.append(x * 2); x = x + sum(self.log)",
        "self.log.clear(); self.log.append(x * 2); x = x + sum(self.log)",
        "self.shape = x.shape; self.is_ready = True",
        "x = x * np.random.default_rng(1).normal(size=3).astype(np.float32)",
        "x = x * random.random() if self.calls else x",
        "logging.getLogger('net').error('shape %s', x.shape); print(x.shape)",
    ],
)
def test_caches_and_scratch_space_are_fine(body, way):
    net, twin = module_with(body), module_with(body)
    run = runner(net, way)
    for x in (X, X * 2, wf.stack([X, X]), X):
        expected = twin(x) if way == "compile" else wf.sum(twin(x))
        assert_allclose(run(x).numpy(), expected.numpy(), rtol=1e-6)
    assert_allclose(net(X).numpy(), twin(X).numpy(), rtol=1e-6)


def test_a_trainer_takes_tables_for_each_number_of_rows(tmp_path):
    def make():
        net = module_with("x = x * ramp(len(x))")
        return wf.Trainer(net, lambda x: wf.mean(net(x)), optim.SGD(net.parameters(), lr=0), accumulate=2)

    trainer, resumed = make(), make()
    assert trainer.fit([np.ones(2), np.ones(3)]).loss == pytest.approx([(2 + 6) / 5])
    trainer.save(tmp_path / "run")
    resumed.load(tmp_path / "run")
    for rows in (2, 3, 4, 6):
        assert trainer.step(np.ones(rows)).item() == resumed.step(np.ones(rows)).item() == rows - 1


def test_a_cached_table_is_compiled_once():
    net = module_with(
        "self.table = wf.arange(3.0) * 2 if self.table is None else self.table; x = x * self.table"
    )
    f = wf.compile(net)
    assert [f(X).tolist() for _ in range(3)] == [[0, -4, 12]] * 3
    assert (f.compilations, net.table.tolist()) == (1, [0, 2, 4])


def test_scratch_space_has_no_stale_value():
    net = module_with("self.kl = self.w * 2; x = x + self.kl")
    wf.compile(net)(X)
    with pytest.raises(ValueError, match="Variable"):
        net.kl.item()


def test_lists_and_dicts_among_the_arguments_are_changed():
    def f(state, log):
        state["h"] = state["h"] + state["inner"].pop("step")
        state["inner"]["step"] = state["h"] * 2
        log[:] = [*log[1:], wf.sum(state["h"])]

    compiled = wf.compile(f)
    inner = {"step": X, "rate": 0.5}
    ours = {"h": X, "inner": inner, "name": "a"}, [X, X]
    theirs = copy.deepcopy(ours)
    for _ in range(4):
        compiled(ours[0], log=ours[1])
        f(*theirs)
        assert repr(ours) == repr(theirs)
    assert ours[0]["inner"] is inner


def test_a_dataclass_among_the_arguments_is_changed_and_followed(capsys):
    @dataclasses.dataclass
    class State:
        h: wf.Tensor
        shift = 0

    net = nn.Linear(3, 3)

    @wf.compile
    def advance(state):
        print("traced")
        state.h = state.h * state.gain + state.shift + 0 * net(X)

    state = State(X.to("cpu"))
    state.gain = 2
    for net.step in range(2):
        advance(state)
    assert (state.h.tolist(), capsys.readouterr().out.count("traced")) == ([4, -8, 12], 2)
    state.gain = 3
    advance(state)
    State.shift = 1
    advance(state)
    assert state.h.tolist() == [37, -71, 109]


@pytest.mark.parametrize("way", ["compiled", "mixed"])
def test_threads_never_repeat_a_draw(way):
    def draw():
        return wf.random.integers((64,), 0, 2**62)[0]

    def scanned():
        return wf.scan(lambda _, __: ((), draw()), (), length=1)[1]

    compiled, draws = wf.compile(draw), []
    functions = [compiled] * 4 if way == "compiled" else [compiled, draw, scanned, scanned]
    wf.random.seed(0)
    threads = [
        threading.Thread(target=lambda f=f: draws.extend([f().item() for _ in range(1000)]))
        for f in functions
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(set(draws)) == wf.random.state.tolist()[1] == 4000

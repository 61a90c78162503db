"""Reads of Python state that no bytecode of the function shows."""

import builtins
import logging
import os
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import weft as wf

IMPORTS = (
    "import dataclasses, datetime, json, operator, os, pickle, pprint, secrets, string, time, numpy as np"
)


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)


Namespace = types.SimpleNamespace

# What sets it up, the number that the function reads, and a statement that changes it by means of v.
CASES = [
    ("o = Plain(k=1)", "float('{0.k}'.format(o))", "o.k = v"),
    ("o = Plain(a=[Plain(k=1)]); t = '{0.a[0].k}'", "float(t.format(o))", "o.a[0].k = v"),
    ("o = Plain(k=1)", "float('{o.k}'.format_map({'o': o}))", "o.k = v"),
    ("o = Plain(k=1); f = '{0.k}'.format", "float(f(o))", "o.k = v"),
    ("o = Plain(k=1); f = str.format", "float(f('{0.k}', o))", "o.k = v"),
    ("o = types.ModuleType('settings'); o.k = 1", "float('{0.k}'.format(o))", "o.k = v"),
    ("class A: k = 1", "float('{0.k}'.format(A))", "A.k = v"),
    ("o = Plain(k=1)", "float(string.Formatter().format('{0.k}', o))", "o.k = v"),
    ("o = Namespace(k=1)", "len(repr(o))", "o.k = 10**v"),
    ("o = Namespace(inner=Namespace(k=1))", "len(f'{[o]}')", "o.inner.k = 10**v"),
    ("o = Namespace()", "len('%s' % o)", "setattr(o, f'k{v}', v)"),
    ("o, p = Namespace(k=1), Namespace(k=1)", "1 + (o == p)", "o.k = v % 2"),
    ("o = type('Sub', (Namespace,), {})(k=1)", "len(pprint.pformat(o))", "o.k = 10**v"),
    ("o = dataclasses.make_dataclass('D', ['k'])(1)", "len(repr(o))", "o.k = 10**v"),
    ("o = Plain(a=Plain(k=1)); f = operator.attrgetter('a.k')", "f(o)", "o.a.k = v"),
    ("o = Plain(k=1); from operator import attrgetter as by", "by('k')(o)", "o.k = v"),
    ("o = Plain(k=1); f = vars", "f(o)['k']", "o.k = v"),
    ("o = Plain(k=1)", "sum(map(getattr, [o], ['k']))", "o.k = v"),
    ("o = Plain(k=1)", "len(dir(o))", "setattr(o, f'k{v}', v)"),
    ("o = Plain(k=1)", "json.loads(json.dumps(o, default=vars))['k']", "o.k = v"),
    ("o = Plain(k='')", "len(pickle.dumps(o))", "o.k += 'a'"),
    ("o = Plain(k=1)", "object.__getattribute__(o, 'k')", "o.k = v"),
    ("f = lambda: 0; k = 1", "f.__globals__['k']", "k = v"),
    ("o = StopIteration(1)", "o.value", "o.value = v"),
    ("path.write_text('1')", "float(path.read_text())", "path.write_text(str(v))"),
    ("name = f'{path}.npy'; np.save(name, 1)", "int(np.load(name))", "np.save(name, v)"),
    ("np.ones(1).tofile(path)", "np.fromfile(path).item()", "np.full(1, 1.0 * v).tofile(path)"),
    (
        "wf.save(path, {'k': wf.ones(())})",
        "wf.load(path)['k'].item()",
        "wf.save(path, {'k': v * wf.ones(())})",
    ),
    ("o = np.ones(1, [('k', 'f8')])[0]", "float(o['k'])", "o['k'] = v"),
]


@pytest.mark.parametrize(("setup", "number", "change"), CASES, ids=[number for _, number, _ in CASES])
def test_a_change_is_followed(setup, number, change, tmp_path):
    scope = {**globals(), "path": tmp_path / "gain"}
    exec(f"{IMPORTS}\n{setup}\ndef function(x): return x * ({number})", scope)
    compiled, results = wf.compile(scope["function"]), []
    for scope["v"] in (2, 3, 4):
        results.append(scope["function"](1.0))
        assert [compiled(1.0).item() for _ in range(2)] == [results[-1]] * 2
        exec(change, scope)
    assert len(set(results)) > 1


def test_the_environment_is_followed(monkeypatch):
    f = wf.compile(lambda x: x * float(os.getenv("UNSEEN_GAIN", "1")))
    assert f(1.0).item() == 1
    for gain in (2, 3):
        monkeypatch.setenv("UNSEEN_GAIN", str(gain))
        assert f(1.0).item() == gain


@pytest.mark.parametrize(
    ("number", "cause"),
    [
        ("time.time() > 1e10", "a clock"),
        ("time.monotonic() // 1e9", "a clock"),
        ("datetime.datetime.now().year", "a clock"),
        ("datetime.date.today().year", "a clock"),
        ("secrets.token_bytes(8) == bytes(8)", "random generator"),
        ("path.exists()", "file system"),
        ("os.path.getsize(path)", "file system"),
        ("len(list(path.glob('*')))", "file system"),
    ],
)
def test_what_cannot_be_watched_is_refused_although_two_traces_agree(number, cause, tmp_path):
    scope = {"path": tmp_path}
    exec(f"{IMPORTS}\ndef function(x): return x * float({number})", scope)
    with pytest.raises(ValueError, match=f"{cause}.*pass the value in"):
        wf.compile(scope["function"])(1.0)


def test_a_log_may_read_the_clock(caplog):
    f = wf.compile(lambda x: logging.getLogger("unseen").warning("traced") or 2 * x)
    assert f(1.0).item() == 2
    assert "traced" in caplog.text


def test_a_patched_builtin_is_followed(monkeypatch):
    f, o = wf.compile(lambda x: x * ord("a")), Plain(k=2)
    assert f(1.0).item() == 97
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "ord", lambda _, original=ord: o.k if _ == "a" else original(_))
        assert f(1.0).item() == 2
        o.k = 3
        assert f(1.0).item() == 3
    assert f(1.0).item() == 97


def in_a_thread(f):
    results = []
    thread = threading.Thread(target=lambda: results.append(f()))
    thread.start()
    thread.join()
    return results[0]


def test_work_in_another_thread_is_refused():
    o, cache = Plain(k=2), {}
    with ThreadPoolExecutor(1) as pool:
        for run in (
            in_a_thread,
            lambda f: pool.submit(f).result(),
            lambda f: next(pool.map(lambda _: f(), [0])),
        ):
            with pytest.raises(ValueError, match=r"another thread.*pass the result in"):
                wf.compile(lambda x, run=run: x * run(lambda: o.k))(1.0)
        # A table may be filled in any way, and the function itself may run in any thread.
        f = wf.compile(lambda x: x * (cache.get("k") or cache.setdefault("k", in_a_thread(lambda: o.k))))
        assert pool.submit(f, 1.0).result().item() == 2
    assert sys.getprofile() is None


def test_a_plain_format_does_not_widen_the_watch(capsys):
    o, lock = Plain(k=2, step=0), threading.Lock()

    def read(owner):
        with lock:
            return float("{:.1f}".format(owner.k))  # noqa: UP032

    f = wf.compile(lambda x: print("traced") or x * read(o))
    for o.step in range(3):
        assert f(1.0).item() == 2
    assert capsys.readouterr().out.count("traced") == 2

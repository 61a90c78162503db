"""Reads of Python state that no bytecode of the function shows."""

import builtins
import decimal
import functools
import logging
import os
import sys
import threading
import types
import typing
from concurrent.futures import ThreadPoolExecutor

import pytest

import weft as wf

IMPORTS = (
    "import dataclasses, datetime, decimal, hashlib, io, json, mmap, operator, os, pickle, pprint, secrets, "
    "sqlite3, string, time, numpy as np"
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
    ("path.write_text('1'); o = path.open()", "o.seek(0) + float(o.read())", "path.write_text(str(v))"),
    ("path.write_text('1234'); o = path.open('rb')", "len(o.peek())", "o.read(1)"),
    (
        "np.savez(path, k=1); o = np.load(f'{path}.npz')",
        "int(o['k'])",
        "np.savez(path, k=v); o = np.load(f'{path}.npz')",
    ),
    ("o = io.StringIO('1')", "float(o.getvalue())", "o.seek(0); o.write(str(v))"),
    ("o = [io.BytesIO(b'1')]", "float(o[len(o) - 1].getvalue())", "o[0].seek(0); o[0].write(b'%d' % v)"),
    (
        "w = np.memmap(path, 'f8', 'w+', shape=1); w[0] = 1; o = np.memmap(path, 'f8', 'r')",
        "float(o[0])",
        "w[0] = v",
    ),
    (
        "path.write_text('1'); f = path.open('r+b', 0); o = mmap.mmap(f.fileno(), 1, prot=mmap.PROT_READ)",
        "o[0]",
        "f.seek(0); f.write(b'%d' % v)",
    ),
    ("w = bytearray([1]); o = np.frombuffer(memoryview(w).toreadonly(), 'u1')", "int(o[0])", "w[0] = v"),
    ("o = decimal.Context(1)", "len(str(o.divide(1, 3)))", "o.prec = v"),
    ("o = decimal.Decimal(1)", "len(str(o / 3))", "decimal.getcontext().prec = v"),
    (
        "o = logging.Logger.manager.getLogger('level'); o.setLevel(1)",
        "1 + o.isEnabledFor(2)",
        "o.setLevel(v)",
    ),
    (
        "o = logging.getLogger('above.below')",
        "o.getEffectiveLevel()",
        "logging.getLogger('above').setLevel(v)",
    ),
    ("", "len(os.getcwd())", "os.mkdir(str(v)); os.chdir(str(v))"),
    ("o = types.MemberDescriptorType; k = 1", "k + isinstance(k, o)", "k = v"),
]


@pytest.mark.parametrize(("setup", "number", "change"), CASES, ids=[number for _, number, _ in CASES])
def test_a_change_is_followed(setup, number, change, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(functools.partial(decimal.setcontext, decimal.getcontext().copy()))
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


@pytest.mark.parametrize(
    ("setup", "number", "method"),
    [
        (
            "r, w = os.pipe(); os.write(w, b'1'); o = {1: open(r, 'rb')}; k = 1",
            "len(o[k].peek())",
            "Reader.peek",
        ),
        ("o = hashlib.sha256()", "o.digest()[0]", "digest"),
        ("o = sqlite3.connect(':memory:')", "o.execute('select 1').fetchone()[0]", "Connection.execute"),
        ("from PIL import Image; o = Image.new('L', (1, 1))", "o.getpixel((0, 0))", "ImagingCore"),
        ("from PIL import Image; o = Image.new('L', (1, 1))", "np.asarray(o).sum()", "ImagingCore"),
    ],
)
def test_an_object_that_hides_its_state_is_refused_unless_it_only_fills_a_cache(
    setup, number, method, tmp_path
):
    scope = {"path": tmp_path / "gain", "cache": []}
    exec(f"{IMPORTS}\n{setup}\ndef function(x): return x * float({number})", scope)
    with pytest.raises(ValueError, match=f"hidden in C.*{method}.*pass the value in"):
        wf.compile(scope["function"])(1.0)
    exec(f"def cached(x): return x * (cache or cache.append(float({number})) or cache)[0]", scope)
    assert wf.compile(scope["cached"])(1.0).item() == scope["function"](1.0)


def test_streams_that_are_only_written_to_and_objects_that_are_not_used_do_no_harm(tmp_path):
    with (tmp_path / "log").open("w") as log, (tmp_path / "log").open() as unused:
        things = {"gain": 2, "file": unused}

        def function(x):
            log.write("traced")
            sys.stderr.flush()
            return x * things[min(things, key=lambda key: key != "gain")]

        assert wf.compile(function)(1.0).item() == 2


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


def test_in_follows_the_keys_of_a_dict_and_not_what_it_holds(capsys):
    table, names, x = {"log": []}, ["gain"], wf.ones(())
    f = wf.compile(lambda x: print("traced") or x * sum(name in table for name in names))
    assert f(x).item() == 0
    capsys.readouterr()
    table["log"].append(1)
    assert f(x).item() == 0
    assert capsys.readouterr().out == ""
    table["gain"] = None
    assert f(x).item() == 1
    del table["gain"]
    assert f(x).item() == 0


def test_a_generic_class_does_not_make_every_attribute_count(capsys):
    class Holder(typing.Generic[typing.TypeVar("T")]):  # its base is written in C from Python 3.12 on
        gain, step = 2.0, 0

        def read(self):
            return self.gain

    holder = Holder()
    f = wf.compile(lambda x: print("traced") or x * holder.read())
    for holder.step in range(3):
        assert f(1.0).item() == 2
    assert capsys.readouterr().out.count("traced") == 2

"""cond and while_loop, against the same code with Python's own `if` and `while`."""

import signal

import numpy as np
import pytest

import weft as wf


@pytest.fixture(params=["eager", "compiled"])
def run(request, device):
    wf.set_default_device(device)
    yield wf.compile if request.param == "compiled" else lambda f: f
    wf.set_default_device("cpu")


def plain_cond(predicate, if_true, if_false, *operands):
    return if_true(*operands) if predicate else if_false(*operands)


def plain_while(keep_going, body, carry, max_steps=None):
    while keep_going(carry):
        carry = body(carry)
    return carry


def nested(x, w, cond=wf.cond, loop=wf.while_loop):
    """A loop whose steps hold a branch, which holds a loop."""

    def halve(y):
        return loop(lambda z: wf.sum(z * z) > 1, lambda z: z * 0.6 + 0.01 * w, y, max_steps=50)

    def step(carry):
        y, total = carry
        y = cond(y[0] > y[1], lambda y: halve(3 * wf.flip(y)), lambda y: wf.sin(y * w)[::-1] + 0.1, y)
        return y, total + wf.sum(y * y) + 0.2

    y, total = loop(lambda carry: carry[1] < 3, step, (x, wf.sum(x * x)), max_steps=1000)
    return wf.sum(y * w) + total


def plainly(x, w):
    return nested(x, w, plain_cond, plain_while)


def draws(*shape):
    return np.random.default_rng(1).normal(size=shape) * 0.8


def close(actual, expected):
    np.testing.assert_allclose(np.asarray(wf.asarray(actual).to("cpu")), expected, rtol=1e-9, atol=1e-12)


def on_cpu(f, *arrays):
    result = f(*(wf.asarray(array, device="cpu") for array in arrays))
    return [each.numpy() for each in result] if isinstance(result, tuple) else result.numpy()


def test_values_and_gradients_are_those_of_python_loops(run):
    both = run(lambda x, w: (nested(x, w), *wf.grad(nested, wrt=(0, 1))(x, w)))
    w = draws(3) + 1
    for x in (*draws(3, 3), np.full(3, 2.0)):  # the last takes no step
        expected = [on_cpu(plainly, x, w), *on_cpu(wf.grad(plainly, wrt=(0, 1)), x, w)]
        for pair in zip(both(wf.asarray(x), wf.asarray(w)), expected, strict=True):
            close(*pair)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: lambda x, w: wf.jvp(f, (x, w), (w, x))[1],
        lambda f: wf.grad(lambda x, w: wf.sum(wf.grad(f, wrt=1)(x, w) ** 2)),
    ],
    ids=["jvp", "second"],
)
def test_forward_and_second_derivatives(transform):
    x, w = draws(3, 3)[1], draws(3) + 1
    close(wf.compile(transform(nested))(x, w), on_cpu(transform(plainly), x, w))


def test_each_element_of_a_vmap_takes_its_own_steps(run):
    xs, w = np.vstack([draws(4, 3), np.full(3, 2.0)]), draws(3) + 1
    mapped = wf.vmap(nested, in_axes=(0, None))
    values, inside, outside = run(
        lambda xs, w: (
            mapped(xs, w),
            wf.vmap(wf.grad(nested, wrt=1), in_axes=(0, None))(xs, w),
            wf.grad(lambda xs: wf.sum(mapped(xs, w)))(xs),
        )
    )(wf.asarray(xs), wf.asarray(w))
    close(values, [on_cpu(plainly, x, w) for x in xs])
    close(inside, [on_cpu(wf.grad(plainly, wrt=1), x, w) for x in xs])
    close(outside, [on_cpu(wf.grad(plainly), x, w) for x in xs])


def test_the_branch_that_is_not_taken_has_no_effect(run):
    table, calls = wf.asarray([1.0, 2.0, 3.0]), wf.Variable(0)

    def counted(i):
        calls.assign(calls + 1)
        return table[i]

    lookup = run(lambda i: wf.cond(i < 3, counted, lambda i: -1.0, i))
    assert [lookup(wf.asarray(i)).item() for i in (1, 7, 2)] == [2, -1, 3]
    assert calls.value.item() == 2
    guarded = wf.vmap(lambda i: wf.cond(i < 3, lambda: table[i], lambda: -1.0))
    assert run(guarded)(wf.asarray([9, 1, 7])).tolist() == [-1, 2, -1]

    def root(x):
        outside = wf.sqrt(x)
        return wf.cond(x > 0, lambda: outside + wf.log(x), lambda: 2 * x)

    assert run(wf.grad(root))(wf.asarray(0.0)).item() == 2
    assert run(wf.grad(lambda xs: wf.sum(wf.vmap(root)(xs))))(wf.asarray([0.0, 1.0])).tolist() == [2, 1.5]


def test_trees_integers_and_plain_floats(run):
    def collatz(n):
        def step(state):
            n = wf.cond(state["n"] % 2 == 0, lambda n: n // 2, lambda n: 3 * n + 1, state["n"])
            return {"n": n, "steps": state["steps"] + 1, "halves": state["halves"] + 0.5}

        return wf.while_loop(lambda state: state["n"] != 1, step, {"n": n, "steps": 0, "halves": 0.0})

    end = run(collatz)(wf.asarray(27))
    assert (end["steps"].item(), end["halves"].item()) == (111, 55.5)
    assert run(wf.vmap(collatz))(wf.asarray([1, 6, 27]))["steps"].tolist() == [0, 8, 111]
    assert run(wf.vmap(collatz))(wf.zeros((0,), dtype=wf.int64))["steps"].shape == (0,)


def test_every_step_and_element_draws_anew_and_compiling_changes_no_draw():
    def rejected(limit):
        return wf.while_loop(
            lambda u: u > limit, lambda _: wf.random.uniform(()), wf.ones(()), max_steps=9999
        )

    def twice(limits):
        return wf.concat([wf.vmap(rejected)(limits), wf.vmap(rejected)(limits), wf.random.uniform((9,))])

    results = []
    for f in (twice, wf.compile(twice)):
        wf.random.seed(3)
        results.append(f(wf.full((200,), 0.1)).numpy())
    np.testing.assert_array_equal(*results)
    assert len(set(results[0])) == 409
    assert results[0][:400].mean() == pytest.approx(0.05, abs=0.01)


def test_running_past_max_steps_is_an_error_that_changes_no_variable(run):
    total = wf.Variable(0)

    def count(end, most):
        total.assign(total + wf.while_loop(lambda n: n < end, lambda n: n + 1, 0, max_steps=most))
        return total.value

    counting = run(count)
    assert [counting(wf.asarray(end), most).item() for end, most in [(5, 5), (0, 0)]] == [5, 5]
    for end, most in [(6, 5), (1, 0)]:
        with pytest.raises(ValueError, match=f"after {most} steps. Raise max_steps"):
            counting(wf.asarray(end), most).item()
    assert total.value.item() == 5


def test_rows_are_written_and_read_in_place_in_a_loop(run):
    def fill(end):
        def step(carry):
            i, rows = carry
            return i + 1, rows.at[i].set(rows[i - 1] + 1)

        return wf.while_loop(lambda carry: carry[0] < end, step, (1, wf.zeros((5000, 4))))[1][:, 0]

    assert run(fill)(wf.asarray(4)).tolist() == [0, 1, 2, 3] + [0] * 4996


def test_a_scan_may_hold_a_branch_and_be_profiled(run):
    def clipped(xs):
        return wf.scan(lambda c, x: (c + 1, wf.cond(x > c, lambda: x * c, lambda: -x)), 0.0, xs)[1]

    xs = wf.asarray([1.0, 0.5, 3.0, 1.0, 9.0, 9.0])
    assert run(clipped)(xs).tolist() == [0, -0.5, 6, -1, 36, 45]
    with wf.profile(), wf.detect_nan():
        assert run(wf.grad(lambda xs: wf.sum(clipped(xs))))(xs).tolist() == [0, -1, 2, -1, 4, 5]


def test_a_small_loop_is_one_kernel_on_a_gpu(monkeypatch):
    monkeypatch.setenv("WEFT_EXPLAIN_FOR", "hopper")
    shrink = wf.compile(lambda x: wf.while_loop(lambda y: wf.max(y) > 1, wf.sqrt, x, max_steps=99))
    assert "persistent through up to 99 steps" in shrink.explain(wf.ones((64,)))
    assert "host drives" not in shrink.explain(wf.ones((64,)))
    assert "host drives" in shrink.explain(wf.ones((1 << 20,)))


def test_a_signal_stops_a_loop_that_never_ends(device):
    calls = wf.Variable(wf.zeros((), device=device))

    @wf.compile
    def spin(x):
        calls.assign(calls + 1)
        return wf.while_loop(lambda y: y > 0, lambda y: y * 1.0, x)

    assert spin(wf.zeros((), device=device)).item() == 0
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            spin(wf.ones((), device=device))
    finally:
        signal.signal(signal.SIGALRM, before)
    assert calls.value.item() == 1


X = np.ones(3, np.float32)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: wf.cond(X > 0, wf.sin, wf.cos, X), ValueError, "one element.*any"),
        (lambda: wf.cond(1.5, wf.sin, wf.cos, X), TypeError, "must be bool"),
        (lambda: wf.cond(True, wf.sin, wf.sum, X), ValueError, "same shapes"),
        (lambda: wf.cond(True, wf.sin, wf.isnan, X), TypeError, "same types"),
        (lambda: wf.cond(True, lambda: (X, "a"), lambda: (X, "b")), ValueError, "differ"),
        (lambda: wf.cond(True, lambda: X, lambda: (X, X)), ValueError, "differ"),
        (lambda: wf.cond(True, X, X), TypeError, "if_true must be a function"),
        (lambda: wf.while_loop(lambda x: x[0] > 2, lambda x: x[1:], X), ValueError, "while_loop.*tensor 0"),
        (lambda: wf.while_loop(lambda n: n < 2, lambda n: n + 0.5, 0), TypeError, "keep its type"),
        (lambda: wf.while_loop(lambda x: x > 2, wf.sin, X), ValueError, "keep_going must have one element"),
        (lambda: wf.while_loop(lambda n: n < 2, lambda n: (n, n), 0), ValueError, "new carry must match"),
        (lambda: wf.while_loop(lambda n: n < 2, wf.abs, 3, max_steps=-1), ValueError, "max_steps"),
        (
            lambda: wf.grad(lambda x: wf.while_loop(lambda y: y > 2, wf.sqrt, x))(9.0),
            ValueError,
            "needs max_steps",
        ),
    ],
)
def test_mistakes_are_named(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


@pytest.mark.parametrize("seed", range(12))
def test_a_tiny_value_that_many_tasks_compute_again_keeps_its_input(seed, device, monkeypatch):
    rng = np.random.default_rng(seed)
    x, picks = rng.normal(size=3), rng.integers(0, 100, (6, 3))

    def run(xp, loop, x):
        values = list(loop(x))
        for a, b, shift in picks:
            values.append(xp.tanh(values[a % len(values)]) + xp.sum(values[b % len(values)]) * shift / 100)
            values.append(xp.roll(values[-1], 1) * 2)
        return [xp.sin(value) * values[-1] for value in loop(values[2])] + values[3::2]

    def scanned(x):
        return wf.scan(lambda pair, _: ((wf.sin(pair[1]), pair[0] + 1), ()), (x, -x), length=2)[0]

    compiled = wf.compile(lambda x: run(wf, scanned, x))
    expected = run(np, lambda x: (np.sin(x + 1), np.sin(-x) + 1), x)
    np.testing.assert_allclose([y.numpy() for y in compiled(wf.asarray(x, device=device))], expected, 1e-9)
    # Whatever the order of its blocks, the verifier finds a race in a GPU's plan.
    monkeypatch.setenv("WEFT_EXPLAIN_FOR", "hopper")
    assert "side by side" in compiled.explain(wf.asarray(x))

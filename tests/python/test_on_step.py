"""The metrics of each step, `on_step` and the progress bar, against a plain loop."""

import contextlib
import io
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose

import weft as wf
from weft import nn, optim

X = np.linspace(-1, 1, 40).reshape(-1, 1)
Y = 3 * X + 1
BATCHES = [(X[i : i + 16], Y[i : i + 16]) for i in range(0, 40, 16)]
SOURCES = {"loader": lambda: wf.data.Loader((X, Y), batch_size=16), "list": lambda: BATCHES}


def fitter(device="cpu", lr=0.01, **options):
    model = nn.Linear(1, 1)
    model.load_state_dict({"weight": [[0.0]], "bias": [0.0]})

    def loss(x, y):
        error = model(x) - y
        return wf.mean(error**2), {"error": abs(error)}

    return wf.Trainer(model, loss, optim.SGD(model.parameters(), lr=lr), device=device, **options)


def descend(steps, rate):
    """What each step should report, from the first on. `rate` takes the step's number."""
    w = b = 0.0
    for step in range(1, steps + 1):
        x, y = BATCHES[(step - 1) % 3]
        error = w * x + b - y
        slopes = 2 * np.mean(error * x), 2 * np.mean(error)
        sizes = {"loss": np.mean(error**2), "error": np.mean(abs(error)), "grad_norm": np.hypot(*slopes)}
        yield {**sizes, "lr": rate(step)}
        w, b = w - rate(step) * slopes[0], b - rate(step) * slopes[1]


def test_metrics_are_the_last_steps(device):
    trainer = fitter(device, clip_grad_norm=100)
    assert trainer.metrics == {}
    expected = list(descend(9, lambda step: 0.01))
    ways = [lambda: trainer.fit(BATCHES), lambda: trainer.fit(SOURCES["loader"]())]
    ways += [lambda batch=batch: trainer.step(*batch) for batch in BATCHES]
    kept = []
    for way in ways:
        way()
        trainer.evaluate(BATCHES)
        kept.append((trainer.steps, trainer.metrics))
    for step, metrics in kept:
        values = {name: value.item() for name, value in metrics.items()}
        assert {**values, "lr": 0.01} == pytest.approx(expected[step - 1], rel=1e-4)
    trainer.clip_grad_norm = None
    assert trainer.metrics.keys() == {"loss", "error"}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("every", [1, 2, 20])
def test_reports_come_in_order_with_their_own_steps_values(source, every, device):
    trainer, log = fitter(device, optim.exponential(0.05, 0.9), clip_grad_norm=100), []
    batches = SOURCES[source]()
    for steps in (7, 33):
        trainer.fit(batches, steps=steps, on_step=lambda *report: log.append(report), every=every)
    expected = list(descend(40, lambda step: 0.05 * 0.9 ** (step - 1)))
    assert [step for step, _ in log] == list(range(every, 41, every))
    for step, values in log:
        assert values == pytest.approx(expected[step - 1], rel=1e-4)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("every", "lag"), [(1, 1), (4, 4), (20, 16)])
def test_changes_and_stops_come_a_fixed_number_of_steps_later(source, every, lag, device):
    trainer, calls = fitter(device), []

    def on_step(step, values):
        calls.append((step, trainer.steps))
        trainer.optimizer.lr = 0.02
        return step < 3 * every

    history = trainer.fit(SOURCES[source](), epochs=100, on_step=on_step, every=every)
    assert calls == [(i * every, i * every + lag) for i in (1, 2, 3)]
    assert history.steps == trainer.steps == 3 * every + lag
    *_, last = descend(trainer.steps, lambda step: 0.01 if step <= every + lag else 0.02)
    assert trainer.metrics["loss"].item() == pytest.approx(last["loss"], rel=1e-4)


@pytest.mark.parametrize("source", SOURCES)
def test_a_run_that_its_reports_steer_resumes_bit_for_bit(source, device, tmp_path):
    def run(resumes):
        trainer, log = fitter(device, accumulate=2, clip_grad_norm=1), []

        def on_step(step, values):
            log.append((step, values))
            trainer.optimizer.lr = 0.1 / (1 + values["loss"] + values["grad_norm"])
            if step == 5:
                trainer.save(tmp_path / "run.safetensors")

        if resumes:
            trainer.load(tmp_path / "run.safetensors")
        trainer.fit(SOURCES[source](), steps=14 - trainer.steps, on_step=on_step)
        return log, [p.item() for p in trainer.model.parameters()]

    log, weights = run(False)
    assert run(True) == (log[5:], weights)


def test_a_stop_by_on_epoch_delivers_the_last_report():
    steps = []
    fitter().fit(BATCHES, 5, on_epoch=lambda history: False, on_step=lambda step, _: steps.append(step))
    assert steps == [1, 2, 3]


def test_each_group_has_its_rate_and_a_metric_keeps_its_name():
    model, log = nn.Linear(1, 1), []
    optimizers = [optim.SGD([model.weight], lr=0.1), optim.Adam([model.bias], lr=0.2)]
    trainer = wf.Trainer(model, lambda: (wf.sum(model(X)), {"grad_norm": 7.0}), optimizers, clip_grad_norm=1)
    trainer.fit(None, steps=4, on_step=lambda _, values: log.append(values), every=4)
    assert [(each["lr"], each["lr.1"], each["grad_norm"]) for each in log] == [(0.1, 0.2, 7)]


def test_errors_reach_the_caller_before_the_callback(device):
    steps = []
    with pytest.raises(RuntimeError, match="the loss became"):
        fitter(device).fit([*BATCHES, (X * np.nan, Y), *BATCHES], on_step=lambda step, _: steps.append(step))
    assert max(steps, default=0) <= 3

    table = nn.Embedding(2, 1)
    trainer = wf.Trainer(table, lambda i: wf.mean(table(i)), optim.SGD(table.parameters()), device=device)
    steps.clear()
    with pytest.raises(IndexError):
        trainer.fit([np.array([i]) for i in [0] * 30 + [2, 0, 0]], on_step=lambda step, _: steps.append(step))
    assert 29 <= max(steps) <= 30

    trainer = fitter(device)
    with pytest.raises(ZeroDivisionError):
        trainer.fit(BATCHES, on_step=lambda step, values: 1 / 0)
    assert trainer.fit(BATCHES).steps == 1
    with pytest.raises(ValueError, match="every must be positive"):
        trainer.fit(BATCHES, on_step=print, every=0)


def test_processes_stop_together_when_only_the_first_has_a_callback(run_processes):
    output = run_processes("""
        import numpy as np
        import weft as wf

        model, x = wf.nn.Linear(1, 1), np.arange(4.0).reshape(4, 1)
        sgd = wf.optim.SGD(model.parameters())
        trainer = wf.Trainer(model, lambda x: wf.mean(x) + 0 * wf.sum(model(x)), sgd, distributed=True)
        report = {"on_step": lambda step, values: values["loss"] != 1.5 or step < 6, "every": 3}
        trainer.fit([x], epochs=50, **(report if wf.distributed.rank() == 0 else {}))
        assert trainer.steps == 9 and trainer.metrics["loss"].item() == 1.5
        print("done")
    """)
    assert output.count("done") == 2


class Cell(io.StringIO):
    """Like a notebook's stream, it is no terminal and has no descriptor."""

    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("kind", "progress", "shows"),
    [(Cell, None, True), (Cell, False, False), (io.StringIO, None, False), (io.StringIO, True, True)],
)
def test_the_bar_goes_to_pythons_stream(kind, progress, shows, capfd):
    with contextlib.redirect_stderr(kind()) as stream:
        fitter().fit(BATCHES, epochs=2, progress=progress, on_step=lambda *_: time.sleep(0.001))
    last = stream.getvalue().rpartition("\r")[2]
    assert ("100%  epoch 2  step 6" in last and last.endswith("\n")) if shows else stream.getvalue() == ""
    assert capfd.readouterr().err == ""


def test_reporting_leaves_the_training_as_it_is(device):
    plain, reported = fitter(device), fitter(device)
    losses = plain.fit(SOURCES["loader"](), epochs=70).loss
    again = reported.fit(SOURCES["loader"](), epochs=70, on_step=lambda *_: None, every=25).loss
    assert_allclose(again, losses, rtol=0)
    assert plain.compilations == reported.compilations

import gc
import pickle
import signal
import threading
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import weft as wf
from weft import nn, optim
from weft.nn import functional as F

X = np.linspace(-1, 1, 40).reshape(-1, 1)
Y = 3 * X + 1


def line_fitter(device="cpu"):
    model = nn.Linear(1, 1)
    model.load_state_dict({"weight": [[0.0]], "bias": [0.0]})

    def loss(x, y):
        return F.mse_loss(model(x), y), {"error": abs(model(x) - y)}

    return wf.Trainer(model, loss, optim.SGD(model.parameters(), lr=0.1), device=device)


def descend(batches):
    """The same by hand."""
    w = b = 0.0
    for x, y in batches:
        error = w * x + b - y
        w, b = w - 0.2 * np.mean(error * x), b - 0.2 * np.mean(error)
    return [w, b]


def weights(trainer):
    return [p.item() for p in trainer.model.parameters()]


def test_step_and_every_kind_of_batches_agree_with_a_plain_loop(device):
    batches = [(X[i : i + 16], Y[i : i + 16]) for i in range(0, 40, 16)]
    stepped = line_fitter(device)
    for batch in batches:
        stepped.step(*batch)
    assert_allclose(weights(stepped), descend(batches), rtol=1e-5)
    for source in (wf.data.Loader((X, Y), batch_size=16), batches, (batch for batch in batches)):
        trainer = line_fitter(device)
        assert trainer.fit(source).steps == 3 and trainer.device == device
        assert_allclose(weights(trainer), descend(batches), rtol=1e-5)


def test_history_validation_and_stopping():
    trainer, loader = line_fitter(), wf.data.Loader((X, Y), batch_size=40)
    history = trainer.fit(
        loader, epochs=9, validation=loader, on_epoch=lambda h: None if len(h.loss) < 3 else False
    )
    assert len(history.loss) == 3 and set(history.metrics) == {"error", "validation_error"}
    assert history.loss[0] == pytest.approx(np.mean(Y**2))
    assert trainer.evaluate(loader)["loss"] == pytest.approx(history.validation_loss[-1])
    assert pickle.loads(pickle.dumps(history)).metrics == history.metrics


def test_a_loader_iterates_over_tuples():
    loader = wf.data.Loader(np.arange(5), batch_size=2, shuffle=True)
    assert len(loader) == 3 and sorted(i for (batch,) in loader for i in batch.tolist()) == [0, 1, 2, 3, 4]


def test_arrays_are_not_taken_for_batches():
    for data in (X, (X, Y)):
        with pytest.raises(TypeError, match="Loader"):
            line_fitter().fit(data)


def test_a_checkpoint_resumes(tmp_path):
    first, second = line_fitter(), line_fitter()
    loader = wf.data.Loader((X, Y), batch_size=8, shuffle=True)
    first.fit(loader, steps=7)
    first.save(tmp_path / "run.safetensors")
    second.load(tmp_path / "run.safetensors")
    first.fit(loader, steps=6)
    second.fit(wf.data.Loader((X, Y), batch_size=8, shuffle=True), steps=6)
    assert weights(second) == weights(first) and second.steps == 13


def test_an_error_in_the_data_keeps_the_steps_before_it():
    def batches():
        yield X, Y
        raise KeyError("mine")

    trainer = line_fitter()
    with pytest.raises(KeyError, match="mine"):
        trainer.fit(batches())
    assert_allclose(weights(trainer), descend([(X, Y)] * trainer.steps), rtol=1e-5)
    assert trainer.step(X, Y).shape == ()


def test_ctrl_c_stops_fit_between_steps(device):
    model = nn.Module()
    model.a, model.b = nn.Parameter(np.zeros(())), nn.Parameter(np.zeros(()))
    trainer = wf.Trainer(model, lambda: model.b - model.a, optim.SGD(model.parameters(), lr=1), device=device)
    trainer.fit(steps=1)
    # The timer's thread only runs if fit lets go of the GIL.
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(None, steps=10**12)
    assert model.a.item() == -model.b.item() == trainer.steps > 1


def test_a_second_thread_is_refused():
    trainer, errors = line_fitter(), []

    def intrude():
        with pytest.raises(RuntimeError, match="another thread") as error:
            trainer.step(X, Y)
        errors.append(error)

    def on_epoch(history):
        trainer.evaluate([(X, Y)])
        thread = threading.Thread(target=intrude)
        thread.start()
        thread.join()

    trainer.fit([(X, Y)], on_epoch=on_epoch)
    assert len(errors) == 1


def test_cycles_through_callbacks_are_collected():
    class Owner(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(1, 1)
            self.sgd = optim.SGD(self.parameters(), lr=lambda updates: self.rate)
            self.rate = 0.1
            self.trainer = wf.Trainer(self, self.loss, self.sgd)
            self.compiled = wf.compile(self.loss)

        def loss(self, x, y):
            return F.mse_loss(self.layer(x), y)

    owner = Owner()
    owner.trainer.step(X, Y)
    owner.compiled(np.float32(X), np.float32(Y))
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("work", ["trainer.fit(None, steps=10**12)", "wf.grad(lambda x: sum([x] * 9))(1.0)"])
@pytest.mark.parametrize("seconds", [0, 0.003, 0.02, 0.3])  # while it imports, traces and runs
def test_python_exits_cleanly_while_a_daemon_thread_works(run_python, work, seconds):
    output = run_python(f"""
        import ctypes, threading, time
        import numpy as np
        import weft as wf
        libc = ctypes.CDLL(None)  # the process outlives the interpreter, as when libraries shut down
        libc["__cxa_atexit"](libc.usleep, ctypes.c_void_p(200_000), None)
        model = wf.nn.Linear(1, 1)
        sgd = wf.optim.SGD(model.parameters())
        trainer = wf.Trainer(model, lambda: wf.sum(model.bias), sgd, device="cpu")
        borrowed = wf.from_dlpack(np.ones(8), copy=False)
        def work():
            while True:
                {work}
        threading.Thread(target=work, daemon=True).start()
        time.sleep({seconds})
        print("done")
    """)
    assert output == "done\n"

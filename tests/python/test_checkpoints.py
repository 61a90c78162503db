"""A checkpoint holds all that a step changes, and each part finds its owner."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weft as wf
from weft import nn, optim
from weft.nn import functional as F

KEPT = Path(__file__).parents[1] / "train/data"
X = np.sin(np.arange(36.0)).reshape(18, 2)
Y = np.arange(18) % 2


def same_state(a, b):
    assert a.keys() == b.keys()
    for name in a:
        assert_array_equal(a[name], b[name], err_msg=name)


class Run:
    """With groups, accumulation and a parameter outside the model. `average` adds state outside it."""

    def __init__(self, average=False, reverse=False):
        wf.random.seed(0)
        self.model = model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2))
        self.scale, self.average = nn.Parameter(1.0), wf.Variable(1.0)
        self.teacher = nn.BatchNorm1d(2, affine=False)

        def loss(x, y):
            value = F.cross_entropy(self.scale * model(self.teacher(x) if average else x), y)
            if not average:
                return value
            self.average.assign(0.5 * self.average + 0.5 * wf.stop_gradient(value))
            return wf.weighted(value / self.average, len(x))

        order = -1 if reverse else 1
        groups = [{"params": model.parameters()[::order]}, {"params": [self.scale], "lr": 0.2}]
        self.trainer = wf.Trainer(model, loss, optim.AdamW(groups[::order], lr=0.05), "cpu", accumulate=3)
        self.loader = wf.data.Loader((X, Y), batch_size=3, shuffle=True)

    def fit(self, **options):
        return self.trainer.fit(self.loader, **options).loss


def test_what_the_loss_assigns_outside_the_model_is_saved(tmp_path):
    first = Run(average=True)
    first.fit(steps=7)
    first.trainer.save(tmp_path / "run")
    saved = first.average.item(), first.teacher.running_mean.tolist()
    second = Run(average=True)
    second.trainer.load(tmp_path / "run")
    assert (second.average.item(), second.teacher.running_mean.tolist()) == saved
    same_state(second.trainer.state_dict(), first.trainer.state_dict())

    expected = first.fit(epochs=2)
    assert second.fit(epochs=2) == expected
    first.trainer.load(tmp_path / "run")
    assert first.fit(epochs=2) == expected
    same_state(second.trainer.state_dict(), first.trainer.state_dict())


def test_outside_state_waits_for_a_loss_that_is_not_ready_and_must_fit_it():
    def make(size):
        model, parts = nn.Linear(2, 1), {}

        def loss(x):
            parts["total"].assign(parts["total"] + 1)
            return wf.mean(model(x))

        return (
            wf.Trainer(model, loss, optim.SGD(model.parameters()), "cpu"),
            parts,
            wf.Variable(wf.zeros(size)),
        )

    first, parts, parts["total"] = make(2)
    first.fit([(X,)], epochs=3)
    second, parts, total = make(2)
    second.load_state_dict(first.state_dict())
    parts["total"] = total
    second.step(X)
    assert total.tolist() == [4, 4]

    third, parts, parts["total"] = make(3)
    with pytest.raises(ValueError, match="outside the model"):
        third.load_state_dict(first.state_dict())
    assert third.steps == 0


def test_state_finds_its_parameter_and_its_group_by_name():
    first, second = Run(), Run(reverse=True)
    first.fit(steps=7)
    second.trainer.load_state_dict(first.trainer.state_dict())
    assert_allclose(second.fit(epochs=2), first.fit(epochs=2), rtol=1e-6)
    assert second.scale.item() == pytest.approx(first.scale.item())


def trainer_with(make):
    wf.random.seed(0)
    model = nn.Linear(2, 2)
    return wf.Trainer(model, lambda x, y: F.cross_entropy(model(x), y), make(model.parameters()), "cpu")


@pytest.mark.parametrize(
    ("saved", "loading", "words"),
    [
        (optim.Adam, optim.AdamW, "that of Adam, but this optimiser is AdamW"),
        (optim.Adam, lambda all: optim.Adam(all, lr=optim.cosine(0.1, 9)), "constant rate"),
        (lambda all: optim.Adam(all, lr=optim.cosine(0.1, 9)), optim.Adam, "with a schedule"),
        (lambda all: optim.Adam([{"params": [p]} for p in all]), optim.Adam, "same groups"),
        (lambda all: optim.Adam(all[:1]), optim.Adam, "lacks"),
    ],
)
def test_the_state_of_another_optimiser_is_refused_whole(saved, loading, words):
    first, second = trainer_with(saved), trainer_with(loading)
    first.step(X, Y)
    before = second.state_dict()
    for ours, theirs in ((second, first), (second.optimizer, first.optimizer)):
        with pytest.raises(ValueError, match=words):
            ours.load_state_dict(theirs.state_dict())
    same_state(second.state_dict(), before)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (optim.AdamW, {"lr": 0.1, "weight_decay": 0.5, "betas": (0.5, 0.75)}),
        (optim.SGD, {"lr": 0.1, "momentum": 0.5, "nesterov": True}),
        (optim.RMSprop, {"centered": True}),
        (
            lambda all, **given: optim.Muon(all[:1], **given),
            {"ns_steps": 2, "adjust_lr_fn": "match_rms_adamw"},
        ),
    ],
)
def test_a_loaded_optimiser_is_the_saved_one_with_all_its_options(kind, options):
    first, second = trainer_with(lambda all: kind(all, **options)), trainer_with(kind)
    for trainer in (first, second):
        trainer.step(X, Y)
    second.load_state_dict(first.state_dict())
    assert repr(second.optimizer) == repr(first.optimizer)
    assert {name: getattr(second.optimizer, name) for name in options} == options
    for trainer in (first, second):
        trainer.step(X, Y)
    same_state(second.state_dict(), first.state_dict())


def test_a_schedule_that_gave_way_to_a_number_resumes_with_that_number():
    first, second = (trainer_with(lambda all: optim.SGD(all, lr=optim.cosine(0.1, 9))) for _ in range(2))
    first.optimizer.lr = 0.25
    second.load_state_dict(first.state_dict())
    assert second.optimizer.lr == 0.25


def test_an_optimisers_state_dict_from_before_format_2_loads():
    w = nn.Parameter(1.0)
    sgd = optim.SGD([w], momentum=0.5)
    sgd.load_state_dict({"step": 3, "param_groups.0.lr": 0.25, "state.0.momentum_buffer": 2.0})
    sgd.minimize(lambda: 1 * w)
    assert w.item() == 0.5


# Every later version must read these files. Each was saved after 7 steps, and the losses are those that
# followed in the version that saved it.
@pytest.mark.parametrize(
    ("file", "average", "losses"),
    [
        ("trainer-1-accumulating.safetensors", False, [0.751262, 0.707416]),
        ("trainer-2.safetensors", True, [0.921207, 1.009534]),
    ],
)
def test_a_file_of_each_format_resumes(file, average, losses):
    run = Run(average)
    run.trainer.load(KEPT / file)
    assert run.trainer.steps == 7
    assert_allclose(run.fit(epochs=2), losses, rtol=1e-4)


def overflowing(accumulate=1):
    wf.random.seed(0)
    model, average = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Linear(2, 2)), wf.Variable(0.0)

    def loss(x, y):
        value = F.cross_entropy(model(x), y)
        average.assign(0.9 * average + 0.1 * value)
        return value / 1024

    return wf.Trainer(model, loss, optim.Adam(model.parameters()), "cpu", "float16", accumulate)


@pytest.mark.parametrize("accumulate", [1, 2])
def test_a_step_that_overflows_in_float16_changes_nothing(accumulate, tmp_path):
    trainer = overflowing(accumulate)
    trainer.fit([(X, Y)] * 2)
    before = trainer.state_dict()
    assert before["model.1.num_batches_tracked"].item() == 2
    for _ in range(accumulate):
        trainer.step(X * 1e6, Y)
    after = trainer.state_dict()
    changed = {name for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"trainer.progress", "trainer.loss_scale", "trainer.loss_scale_updates"}
    trainer.save(tmp_path / "run")


@pytest.mark.parametrize(
    "name", ["model.1.running_var", "trainer.variable.0", "optimizer.state.model.0.bias.exp_avg_sq"]
)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_save_refuses_any_state_that_is_spoilt(name, value, tmp_path):
    trainer = overflowing()
    trainer.step(X, Y)
    trainer.save(tmp_path / "run")
    good, state = (tmp_path / "run").read_bytes(), trainer.state_dict()
    trainer.load_state_dict(state | {name: state[name] + value})
    with pytest.raises(RuntimeError, match=f'{name}" is no longer finite'):
        trainer.save(tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == good


def test_a_buffer_may_start_at_infinity(tmp_path):
    model = nn.Linear(2, 1)
    model.best = wf.Variable(np.inf)
    trainer = wf.Trainer(model, lambda x: wf.mean(model(x)), optim.SGD(model.parameters()), "cpu")
    trainer.step(X)
    trainer.save(tmp_path / "run")
    assert wf.load(tmp_path / "run")["model.best"].item() == np.inf

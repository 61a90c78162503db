"""Accumulation, evaluation and several processes give what one batch of all the rows gives."""

import json
from pathlib import Path

import numpy as np
import pytest
from combined_losses import LOSSES, cut, data, flat_weights, in_pytorch, make_trainer
from numpy.testing import assert_allclose

import weft as wf
from weft import nn, optim
from weft.nn import functional as F


@pytest.mark.parametrize("name", LOSSES)
def test_batches_combine_as_one(name, device):
    arrays = data(seed=len(name))
    loss, weights = in_pytorch(name, arrays)
    batches, loader = cut(arrays, 2, 3), wf.data.Loader(arrays, batch_size=3)

    still = make_trainer(name, rate=0.0, device=device)
    for source in (batches, loader):
        assert still.evaluate(source) == pytest.approx({"loss": loss, "twice": 2 * loss})
        assert still.fit(source, epochs=2).loss == pytest.approx([loss, loss])

    stepped = make_trainer(name, accumulate=3, device=device)
    for batch in batches:
        stepped.step(*batch)
    assert_allclose(flat_weights(stepped), weights, atol=1e-9)
    # The epoch ends before the fourth batch.
    for source in (batches, loader):
        fitted = make_trainer(name, accumulate=4, device=device)
        fitted.fit(source)
        assert_allclose(flat_weights(fitted), weights, atol=1e-9)


def test_any_cut_of_the_rows_gives_the_same_update():
    generator = np.random.default_rng(0)
    for seed in range(12):
        name, arrays = generator.choice(list(LOSSES)), data(seed)
        bounds = sorted(generator.choice(range(1, 8), generator.integers(1, 4), replace=False))
        trainer = make_trainer(name, accumulate=len(bounds) + 1, device="cpu")
        trainer.fit(cut(arrays, *bounds))
        assert_allclose(
            flat_weights(trainer), in_pytorch(name, arrays)[1], atol=1e-9, err_msg=f"{name} {bounds}"
        )


def test_processes_combine_as_one(run_processes):
    output = run_processes(f"""
        import json, sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        import weft as wf
        from combined_losses import LOSSES, cut, data, flat_weights, make_trainer
        found = {{}}
        for name in LOSSES:
            arrays = data(0)
            whole, parts = (make_trainer(name, accumulate=n, device="cpu", distributed=True) for n in (1, 3))
            # One batch has fewer rows than there are processes.
            batches = cut(arrays, 2, 3)
            losses = [parts.evaluate(batches)["loss"], whole.step(*arrays).item()]
            parts.fit(batches)
            found[name] = losses, [flat_weights(trainer).tolist() for trainer in (whole, parts)]
        if wf.distributed.rank() == 0:
            print(json.dumps(found))
    """)
    found = json.loads(output)
    for name in LOSSES:
        loss, weights = in_pytorch(name, data(0))
        assert_allclose(found[name][0], [loss] * 2, err_msg=name)
        assert_allclose(found[name][1], [weights] * 2, atol=1e-9, err_msg=name)


def test_processes_with_rows_of_their_own_are_refused(run_processes):
    output = run_processes("""
        import numpy as np, weft as wf
        model = wf.nn.Linear(1, 1)
        sgd = wf.optim.SGD(model.parameters())
        trainer = wf.Trainer(model, lambda x: wf.mean(model(x)), sgd, "cpu", distributed=True)
        same = np.arange(8.0).reshape(-1, 1)
        own = same[wf.distributed.rank() :: 2]
        calls = [(trainer.step, own)] + [
            (call, source)
            for call in (trainer.fit, trainer.evaluate)
            for source in (wf.data.Loader(own, 2), [(own,)], [(same,), (own,)])
        ]
        for call, source in calls:
            try:
                call(source)
            except ValueError as error:
                if wf.distributed.rank() == 0:
                    print(error)
    """)
    assert output.count("Do not split or shuffle the data by rank") == 7


def test_sequences_of_other_lengths_count_by_their_elements():
    model = nn.Module()
    model.w = nn.Parameter(np.zeros(()))
    batches = [(np.array([[1.0]]),), (np.array([[2.0, 3.0, 4.0, 5.0]]),), (np.array([[6.0], [7.0]]),)]
    for loss in (lambda x: wf.mean((x - model.w) ** 2), lambda x: F.mse_loss(0 * x + model.w, x)):
        model.w.assign(np.zeros(()))
        trainer = wf.Trainer(model, loss, optim.SGD([model.w], lr=0.5), "cpu", accumulate=3)
        assert trainer.evaluate(batches)["loss"] == pytest.approx(np.mean(np.arange(1, 8) ** 2))
        trainer.fit(batches)
        assert model.w.item() == pytest.approx(4)


def test_metrics_that_count_add_up():
    model = nn.Linear(1, 1)

    def loss(x):
        return wf.mean(model(x)), {"positive": wf.sum(x > 0), "share": x > 0}

    trainer = wf.Trainer(model, loss, optim.SGD(model.parameters()), "cpu")
    found = trainer.evaluate(wf.data.Loader(np.arange(-2.0, 5.0).reshape(-1, 1), batch_size=3))
    assert (found["positive"], found["share"]) == pytest.approx((4, 4 / 7))


def test_a_loss_that_takes_only_its_own_number_of_rows_still_trains():
    model = nn.Linear(1, 1, bias=False)
    model.weight.assign(wf.zeros((1, 1)))
    fixed = wf.ones((2, 1))
    sgd = optim.SGD(model.parameters(), lr=1)
    trainer = wf.Trainer(model, lambda x: wf.sum(model(x) * fixed), sgd, "cpu", accumulate=2)
    trainer.fit([(np.array([[1.0], [2.0]]),), (np.array([[3.0], [4.0]]),)])
    assert model.weight.item() == -10


def test_labels_that_are_never_ignored_need_no_count():
    def plan(labels):
        model = nn.Linear(2, 3)
        sgd = optim.SGD(model.parameters())
        trainer = wf.Trainer(model, lambda x, y: F.cross_entropy(model(x), y), sgd, "cpu")
        return trainer.explain(wf.data.Loader((np.ones((4, 2)), np.array(labels)), 2), stage="graph")

    assert len(plan([0, 1, 2, 0]).splitlines()) < len(plan([0, 1, 2, -100]).splitlines())


def test_weighted_is_the_loss_and_checks_its_arguments():
    assert wf.weighted(wf.asarray(2.0), 3).item() == 2
    assert wf.grad(lambda x: wf.weighted(x * x, wf.asarray(5)))(3.0).item() == 6
    for loss, count, words in ((wf.ones(2), 1, "its mean"), (1.0, wf.ones(2), "sum"), (1.0, -1, "negative")):
        with pytest.raises(ValueError, match=words):
            wf.weighted(loss, count)


def test_a_loss_may_cache_a_table_for_its_number_of_rows_and_have_a_factor_that_changes():
    model = nn.Module()
    model.w, model.table, model.factor = nn.Parameter(np.zeros(())), None, 0.0

    def loss(x):
        if model.table is None or len(model.table) != len(x):
            model.table = wf.ones(len(x), dtype=wf.float64)
        return model.factor * wf.sum(model.table * x * model.w)

    trainer = wf.Trainer(model, loss, optim.SGD([model.w], lr=1), "cpu", accumulate=2)
    for factor in (0.5, 1.0, 0.25, 3.0, 0.1):
        model.w.assign(np.zeros(()))
        model.factor = factor
        trainer.fit([(np.array([1.0, 2.0]),), (np.array([3.0, 4.0]),)])
        assert model.w.item() == pytest.approx(-10 * factor)

"""Accumulation, evaluation and several processes give what one batch of all the rows gives."""

import json
from pathlib import Path

import numpy as np
import pytest
from combined_losses import FUNCTIONS, LOSSES, OBSTINATE, cut, data, flat_weights, in_pytorch, make_trainer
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


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_totals_is_evaluated_on_all_rows(name, device):
    arrays = data(seed=len(name))
    loss, weights = in_pytorch(name, arrays)
    trainer = make_trainer(name, device=device)
    for source in (cut(arrays, 2, 3), wf.data.Loader(arrays, batch_size=3), [arrays]):
        assert trainer.evaluate(source) == pytest.approx({"loss": loss, "twice": 2 * loss})
    assert trainer.fit([arrays]).loss == pytest.approx([loss])
    assert_allclose(flat_weights(trainer), weights, atol=1e-9)


@pytest.mark.parametrize("name", FUNCTIONS | OBSTINATE)
def test_gradients_that_do_not_add_up_are_refused(name):
    batches = cut(data(0), 3)
    for train in (lambda trainer: trainer.fit(batches), lambda trainer: trainer.step(*batches[0])):
        with pytest.raises(ValueError, match=r"the loss is .*wf\.weighted"):
            train(make_trainer(name, accumulate=2, device="cpu"))


@pytest.mark.parametrize("name", OBSTINATE)
def test_evaluation_refuses_only_to_combine(name):
    arrays, trainer = data(0), make_trainer(name, rate=0.0, device="cpu")
    with pytest.raises(ValueError, match=r"wf\.weighted"):
        trainer.evaluate(cut(arrays, 3))
    loss, _ = in_pytorch(name, arrays)
    assert (trainer.evaluate([arrays])["loss"], *trainer.fit([arrays]).loss) == pytest.approx((loss, loss))


@pytest.mark.parametrize("name", ["ignored labels in a scan", "ignored labels in a vmap"])
def test_means_over_labels_combine_in_a_loop_if_none_is_ignored(name):
    x, labels, target = data(0)
    arrays = x, labels.clip(0), target
    loss, weights = in_pytorch(name, arrays)
    for source in (cut(arrays, 2, 3), wf.data.Loader(arrays, batch_size=3)):
        trainer = make_trainer(name, accumulate=3, device="cpu")
        assert trainer.evaluate(source)["loss"] == pytest.approx(loss)
        trainer.fit(source)
        assert_allclose(flat_weights(trainer), weights, atol=1e-9)


@pytest.mark.parametrize(
    "of_rows",
    [
        lambda z: F.cross_entropy(z @ z.mT, wf.arange(len(z))),
        lambda z: wf.mean(F.relu(1 - wf.std(z, axis=0))),
        lambda z: wf.sum(((z - z.mean(0)).mT @ z / len(z)) ** 2),
        lambda z: wf.logsumexp(z),
        lambda z: wf.sqrt(wf.mean(z[:2] ** 2)),
        lambda z: wf.weighted(wf.sqrt(wf.mean(z**2)), len(z)),
    ],
)
def test_a_loss_that_its_batch_defines_goes_by_rows(of_rows):
    model, x = nn.Linear(2, 2, dtype=wf.float64), data(0)[0][:, 0]
    parts = [wf.value_and_grad(lambda x: of_rows(model(x)), wrt=[model.weight])(x) for x in (x[:3], x[3:])]
    trainer = wf.Trainer(
        model, lambda x: of_rows(model(x)), optim.SGD([model.weight], lr=1), "cpu", accumulate=2
    )
    expected = model.weight - (3 * parts[0][1][0] + 5 * parts[1][1][0]) / 8
    assert trainer.evaluate([x[:3], x[3:]])["loss"] == pytest.approx(
        (3 * parts[0][0] + 5 * parts[1][0]).item() / 8
    )
    trainer.fit([x[:3], x[3:]])
    assert_allclose(model.weight.numpy(), expected.numpy())


def test_metrics_that_are_no_means():
    model, x = nn.Linear(1, 1), np.array([-2.0, 3.0, 1.0, -1.0, 4.0, 5.0, -3.0])
    y = np.array([1, 1, 0, 0, 1, 1, 1])

    def evaluated(metric):
        def loss(x, y):
            return wf.mean(model(x[:, None])), {"score": metric(x, y)}

        trainer = wf.Trainer(model, loss, optim.SGD(model.parameters()), "cpu", accumulate=2)
        trainer.fit(wf.data.Loader((x, y), batch_size=3))
        return trainer.evaluate(wf.data.Loader((x, y), batch_size=3))["score"]

    def f1(x, y):
        precision, recall = wf.sum((x > 0) * y) / wf.sum(x > 0), wf.sum((x > 0) * y) / wf.sum(y)
        return 2 * precision * recall / (precision + recall)

    def balanced_accuracy(x, y):
        counts = wf.zeros((2, 2)).at[y, (x > 0).astype(wf.int64)].add(1.0)
        return wf.mean(counts.diagonal() / counts.sum(1))

    assert evaluated(f1) == pytest.approx(2 / 3)
    assert evaluated(balanced_accuracy) == pytest.approx((1 / 2 + 3 / 5) / 2)
    for metric in (
        lambda x, y: wf.std(x),
        lambda x, y: 1 - wf.sum((x - y) ** 2) / wf.sum((x - x.mean()) ** 2),
    ):
        with pytest.raises(ValueError, match=r'metric "score" .* compares rows.*wf\.weighted'):
            evaluated(metric)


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
        for name in ("the root of a mean", "Dice by class"):
            trainer = make_trainer(name, device="cpu", distributed=True)
            found[name] = [trainer.evaluate(batches)["loss"]]
            try:
                trainer.step(*arrays)
            except ValueError as error:
                found[name].append(str(error))
        if wf.distributed.rank() == 0:
            print(json.dumps(found))
    """)
    found = json.loads(output)
    for name in ("the root of a mean", "Dice by class"):
        loss, error = found[name]
        assert loss == pytest.approx(in_pytorch(name, data(0))[0]) and "wf.weighted" in error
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

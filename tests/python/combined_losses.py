"""Losses that are written once for weft and PyTorch, and what one batch of all the rows gives in PyTorch."""

import numpy as np

ROWS, CLASSES, STEPS = 8, 3, 4
CLASS_WEIGHTS = np.array([0.2, 1.0, 3.0])


def data(seed):
    """Inputs, labels of which many are ignored, and targets. Row 2 has no label that counts."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(0, CLASSES, (ROWS, STEPS))
    labels[generator.random(labels.shape) < 0.4] = -100
    labels[0, 0], labels[2] = 1, -100
    return generator.normal(size=(ROWS, STEPS, 2)), labels, generator.normal(size=(ROWS, STEPS, CLASSES))


def weights():
    generator = np.random.default_rng(1)
    return {"weight": generator.normal(size=(CLASSES, 2)), "bias": generator.normal(size=CLASSES)}


class Terms:
    def __init__(self, xp, functional, model, x, labels, target):
        self.xp, self.F, self.model, self.labels, self.target = xp, functional, model, labels, target
        self.out, self.rows = model(x), x.shape[0]
        self.logits = xp.moveaxis(self.out, 2, 1)
        self.errors = (self.out - target) ** 2
        self.mask = xp.asarray(labels >= 0, dtype=xp.float64)
        self.weights = xp.asarray(CLASS_WEIGHTS)

    def entropy(self, **options):
        return self.F.cross_entropy(self.logits, self.labels, **options)

    def mse(self, **options):
        return self.F.mse_loss(self.out, self.target, **options)

    def stated(self, loss, count):
        return self.xp.weighted(loss, count) if hasattr(self.xp, "weighted") else loss

    def wrapped(self, how, f):
        """`f` of the outputs, inside a transformation that leaves its value and gradient as they are."""
        if not hasattr(self.xp, "weighted"):
            return f(self.out)
        if how == "recompute":
            return self.xp.recompute(f)(self.out)
        return self.xp.custom_gradient(f, lambda inputs, _, g: self.xp.vjp(f, inputs[0])[1](g))(self.out)

    def each(self, how, axis, f):
        """`f` of each slice of the outputs, labels and targets: stacked, or with "carry" added up."""
        arrays = [self.xp.moveaxis(each, axis, 0) for each in (self.out, self.labels, self.target)]
        if not hasattr(self.xp, "weighted"):
            stacked = self.xp.stack([f(*slices) for slices in zip(*arrays, strict=True)])
            return stacked.sum() if how == "carry" else stacked
        if how == "vmap":
            return self.xp.vmap(f)(*arrays)
        total, stacked = self.xp.scan(lambda total, slices: (total + f(*slices), f(*slices)), 0.0, arrays)
        return total if how == "carry" else stacked

    def looped(self, f):
        return sum(f(*row) for row in zip(self.out, self.labels, self.target, strict=True))

    def entropy_of(self, out):
        return self.F.cross_entropy(self.xp.moveaxis(out, 2, 1), self.labels)


def summed(out, _, target):
    return ((out - target) ** 2).sum()


def averaged(out, _, target):
    return ((out - target) ** 2).mean()


LOSSES = {
    "labels in recompute": lambda t: t.wrapped("recompute", t.entropy_of),
    "labels in custom_gradient": lambda t: 2 * t.wrapped("custom", t.entropy_of),
    "a sum in custom_gradient": lambda t: t.wrapped("custom", lambda out: (out**2).sum()),
    "all kinds in recompute": lambda t: t.wrapped(
        "recompute", lambda out: t.entropy_of(out) + (out**2).sum() + out.mean() + 1
    ),
    "a stated count in recompute": lambda t: t.wrapped(
        "recompute", lambda out: t.stated((out[..., 0] * t.mask).sum() * (1 / t.mask.sum()), t.mask.sum())
    ),
    "means in a scan": lambda t: t.each("scan", 1, averaged).mean(),
    "sums in a scan": lambda t: t.each("scan", 1, summed).mean(),
    "means in a carry": lambda t: t.each("carry", 1, averaged) / STEPS,
    "sums in a carry": lambda t: t.each("carry", 1, summed),
    "sums in a carry over the rows": lambda t: t.each("carry", 1, summed) / t.rows,
    "a count in a carry": lambda t: (
        t.each("carry", 1, summed) / t.each("carry", 1, lambda o, y, _: (y * y + 1).sum())
    ),
    "a carry along the rows": lambda t: t.each("carry", 0, averaged),
    "a mean carried along the rows": lambda t: t.each("carry", 0, summed) / t.rows,
    "a scan along the rows": lambda t: t.each("scan", 0, averaged).sum(),
    "a vmap over the rows": lambda t: t.each(
        "vmap", 0, lambda o, y, _: t.F.cross_entropy(o, y.clip(0))
    ).mean(),
    "sums in a vmap": lambda t: t.each(
        "vmap", 1, lambda o, y, _: t.F.cross_entropy(o, y, reduction="sum")
    ).sum(),
    "a Python loop that adds": lambda t: t.looped(averaged),
    "a Python loop that averages": lambda t: t.looped(summed) / t.rows,
    "a Python loop of stated means": lambda t: t.looped(lambda o, _, w: t.F.mse_loss(o, w)) / t.rows,
    "a Python loop of roots": lambda t: t.looped(lambda *row: t.xp.sqrt(summed(*row))),
    "a Python loop of labels": lambda t: t.looped(lambda o, y, _: t.F.cross_entropy(o, y.clip(0))) / t.rows,
    "a Python loop beside a mean": lambda t: t.mse() + t.looped(summed) / t.rows + t.model.bias.sum(),
    "a Python loop and a penalty": lambda t: t.looped(summed) + (t.model.weight**2).sum(),
    "the end of a running sum": lambda t: t.errors.cumsum(0)[-1].mean(),
    "the end of a running mean": lambda t: t.errors.sum((1, 2)).cumsum(0)[-1] / t.rows,
    "a ratio of means": lambda t: (t.errors * t.target**2).mean() / (t.target**2).mean(),
    "weights that add up to one": lambda t: (t.errors * (t.target**2 / (t.target**2).sum())).sum(),
    "weights with the mean one": lambda t: (t.errors * (t.target**2 / (t.target**2).mean())).mean(),
    "ignored labels": lambda t: t.entropy(),
    "class weights": lambda t: t.entropy(weight=t.weights, label_smoothing=0.1),
    "another ignore_index": lambda t: t.F.cross_entropy(t.logits, t.labels * (t.labels > 0), ignore_index=0),
    "nll_loss": lambda t: t.F.nll_loss(t.F.log_softmax(t.logits, 1), t.labels, weight=t.weights),
    "summed labels": lambda t: t.entropy(reduction="sum"),
    "summed errors": lambda t: t.mse(reduction="sum"),
    "half a sum": lambda t: 0.5 * t.xp.sum(t.errors),
    "a sum over two": lambda t: t.xp.sum(t.errors) / 2,
    "a sum over the rows": lambda t: t.mse(reduction="sum") / t.rows,
    "a sum of shares": lambda t: t.xp.sum(t.errors * (1 / t.rows)),
    "a sum of column means": lambda t: t.xp.sum(t.xp.mean(t.errors, axis=0)),
    "a mean of column sums": lambda t: t.xp.mean(t.xp.sum(t.errors, axis=0)),
    "a mean of row sums": lambda t: t.xp.mean(t.xp.sum(t.errors, axis=(1, 2))),
    "a masked mean": lambda t: t.xp.sum(t.entropy(reduction="none")) / t.xp.sum(t.mask),
    "a guarded masked mean": lambda t: (
        -t.xp.sum(t.out[..., 0] * t.mask) / t.xp.clip(t.xp.sum(t.mask), 1e-30, None)
    ),
    "shifted and flattened": lambda t: t.F.cross_entropy(
        t.xp.reshape(t.out[:, :-1], (-1, CLASSES)), t.xp.reshape(t.labels[:, 1:], (-1,))
    ),
    "one label a row": lambda t: t.F.cross_entropy(t.out[:, 0], t.labels[:, 0], weight=t.weights),
    "a loss for each step": lambda t: (
        sum(t.F.cross_entropy(t.out[:, i], t.labels[:, i]) for i in range(STEPS)) / STEPS
    ),
    "one number a row": lambda t: t.xp.sum(t.xp.abs(t.out[:, 0, 0])) + t.xp.mean(t.xp.square(t.out[:, 1, 1])),
    "weighted distances": lambda t: t.F.l1_loss(t.out, t.target, weight=t.target**2),
    "batchmean": lambda t: t.F.kl_div(t.out, t.target**2, reduction="batchmean"),
    "a mean times the rows": lambda t: t.mse() * t.rows,
    "sums over a count": lambda t: (
        (t.entropy(reduction="sum") + t.mse(reduction="sum")) / t.xp.sum(t.mask + 1)
    ),
    "a stated count": lambda t: t.stated(
        t.xp.mean(t.errors[..., 0] * t.mask) / t.xp.mean(t.mask), t.xp.sum(t.mask)
    ),
    "a multiple and a penalty": lambda t: 3 * t.entropy() + 0.1 * t.xp.sum(t.model.weight**2) + 1,
    "a learnt factor": lambda t: t.xp.exp(t.model.bias[0]) * t.entropy() - t.model.bias[0],
    "all kinds": lambda t: t.entropy() - 0.3 * t.entropy(weight=t.weights) + t.mse() + t.xp.sum(t.errors) / 7,
    "a stack": lambda t: t.xp.mean(t.xp.stack([t.entropy(), t.mse(), t.entropy(reduction="sum")])),
}


# Evaluation gives their value on all the rows, and gradients of several batches cannot be added up.
FUNCTIONS = {
    "the root of a mean": lambda t: t.xp.sqrt(t.mse()),
    "a perplexity": lambda t: t.xp.exp(t.entropy()),
    "a root beside a mean": lambda t: (t.errors.sum() / t.rows) ** 0.5 + t.entropy() + t.model.bias.sum(),
    "a product of means": lambda t: t.mse() * t.out.mean(),
    "the roots of column means": lambda t: t.xp.sqrt(t.errors.mean(0)).mean(),
    "matched means": lambda t: t.F.mse_loss(t.out.mean(0), t.target.mean(0)),
    "Dice": lambda t: 1 - (2 * (t.out**2 * t.errors).sum() + 1) / ((t.out**2).sum() + t.errors.sum() + 1),
    "Dice by class": lambda t: ((t.out**2 * t.errors).sum((0, 1)) / (t.out**2).sum((0, 1))).mean(),
    "a divisor that is trained": lambda t: t.errors.sum() / (t.out**2).sum(),
    "a mean over a sum": lambda t: t.mse() / (t.target**2).sum(),
    "the worst error": lambda t: t.errors.max() - t.out.min(),
    "a root in recompute": lambda t: t.wrapped("recompute", lambda out: t.xp.sqrt((out**2).mean())),
    "the root of a Python loop": lambda t: t.xp.sqrt(t.looped(summed) / t.rows),
    "the root of a carry": lambda t: t.xp.sqrt(t.each("carry", 1, summed)),
    "functions of means in a vmap": lambda t: t.xp.exp(t.each("vmap", 1, averaged)).sum(),
}
# Neither can be combined.
OBSTINATE = {
    "ignored labels in a scan": lambda t: t.each("scan", 1, lambda o, y, _: t.F.cross_entropy(o, y)).mean(),
    "ignored labels in a vmap": lambda t: t.each("vmap", 1, lambda o, y, _: t.F.cross_entropy(o, y)).mean(),
    "roots in a scan": lambda t: t.each("carry", 1, lambda *step: t.xp.sqrt(averaged(*step))),
    "masked means in a scan": lambda t: t.each("carry", 1, lambda o, _, w: (o * w**2).sum() / (w**2).sum()),
    "a sum and a mean in a scan": lambda t: t.each("carry", 1, lambda *step: summed(*step) + averaged(*step)),
    "a penalty over the rows": lambda t: t.mse() + (t.model.weight**2).sum() / t.rows,
    "a penalty inside the mean": lambda t: (t.errors.sum() + (t.model.weight**2).sum()) / t.rows,
    "a constant for each row": lambda t: t.errors.sum() + t.rows * t.model.bias[0],
    "a sum over the root of the rows": lambda t: t.errors.sum() / t.rows**0.5,
    "a sum in a Python loop beside a mean": lambda t: t.looped(summed) + t.mse(),
    "a Python loop beside a count": lambda t: t.entropy() + t.looped(summed) / t.rows,
    "rows and weights in one mean": lambda t: t.xp.concat([t.errors.sum((1, 2)), t.model.bias**2]).mean(),
    "a norm over the rows": lambda t: t.xp.sqrt(t.errors.sum()) / t.rows,
}
EVERY = LOSSES | FUNCTIONS | OBSTINATE


def in_pytorch(name, arrays):
    """The loss, and the weights after a step of SGD with the rate 1."""
    import torch

    model = torch.nn.Linear(2, CLASSES).double()
    model.load_state_dict({key: torch.asarray(value) for key, value in weights().items()})
    loss = EVERY[name](Terms(torch, torch.nn.functional, model, *map(torch.asarray, arrays)))
    loss.backward()
    return loss.item(), np.concatenate([(p - p.grad).detach().numpy().ravel() for p in model.parameters()])


def make_trainer(name, rate=1.0, **options):
    import weft as wf

    model = wf.nn.Linear(2, CLASSES, dtype=wf.float64)
    model.load_state_dict(weights())

    def loss(*batch):
        value = EVERY[name](Terms(wf, wf.nn.functional, model, *batch))
        return value, {"twice": 2 * value}

    return wf.Trainer(model, loss, wf.optim.SGD(model.parameters(), lr=rate), **options)


def flat_weights(trainer):
    return np.concatenate([p.numpy().ravel() for p in trainer.model.parameters()])


def cut(arrays, *bounds):
    return list(zip(*(np.split(array, bounds) for array in arrays), strict=True))

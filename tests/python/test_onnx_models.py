"""Whole models go out to ONNX Runtime, and a published one comes in."""

import numpy as np
import pytest
from onnx_support import assert_same, check_export, integers, normal, run_file, session_of

import weft as wf
from bench.zoo.model import Scale
from bench.zoo.models import MODELS
from examples import burgers, ensemble, gpt, graph, ppo, resnet
from weft import nn

pytestmark = pytest.mark.filterwarnings("ignore")


def slopes_of_burgers():
    u = burgers.Solution()
    slopes = wf.grad(lambda t, x: wf.sum(u(t, x)), wrt=(0, 1))
    return lambda t, x: (u(t, x), slopes(t, x), wf.grad(lambda x: wf.sum(slopes(t, x)[1]))(x))


def members_of_ensemble():
    network, states = ensemble.make_network(), [ensemble.make_network().state_dict() for _ in range(3)]
    stacked = {name: wf.stack([state[name] for state in states]) for name in states[0]}
    return lambda x: wf.vmap(lambda state: nn.functional_call(network, state, x))(stacked)


def edges(count):
    return (
        normal(graph.NODES, graph.FEATURES),
        integers(graph.NODES, count),
        integers(graph.NODES, count + 1)[1:],
    )


EXAMPLES = {
    "burgers": (slopes_of_burgers, lambda n: (normal(n), normal(n)[::-1]), {0: 0, 1: 0}),
    "ensemble": (members_of_ensemble, lambda n: (normal(n, 1),), {0: 0}),
    "gpt": (lambda: gpt.GPT(1, 16, 2, 12).eval(), lambda n: (integers(256, n - 1, n + 2),), {0: (0, 1)}),
    "graph": (lambda: graph.Network().eval(), lambda n: edges(50 * n), {1: 0, 2: 0}),
    "ppo": (lambda: ppo.Agent().actor, lambda n: (normal(n, 4),), {0: 0}),
    "resnet": (lambda: resnet.ResNet(18, 10).eval(), lambda n: (normal(n - 1, 3, 40, 40),), {0: 0}),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_network_of_an_example(name, tmp_path):
    make, arguments, varying = EXAMPLES[name]
    check_export(make(), tmp_path / "model.onnx", arguments(3), arguments(6), varying=varying, tolerance=1e-4)


# `python -m bench.onnx zoo` runs them all.
@pytest.mark.parametrize("name", ["llama"])
def test_a_model_of_the_zoo(name, tmp_path):
    from bench.onnx import zoo_model

    model, batches, varying = zoo_model(MODELS[name], Scale(True))
    check_export(model, tmp_path / "model.onnx", *batches, varying=varying, tolerance=1e-4)


def test_a_published_encoder_matches_and_learns():
    from huggingface_hub import hf_hub_download

    try:
        path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except Exception as error:
        pytest.skip(f"the model cannot be fetched: {error}")
    model, session = wf.from_onnx(path), session_of(path)
    for shape, function in (((1, 5), model), ((4, 9), wf.compile(model))):
        ids, mask = integers(30000, *shape), np.tri(*shape, k=4, dtype=np.int64)
        assert_same([function(ids, mask, 0 * mask)], run_file(session, ids, mask, 0 * mask), 1e-5)

    def loss(ids, mask, labels):
        states = model(ids, attention_mask=mask, token_type_ids=0 * mask)
        return nn.functional.cross_entropy(states[:, 0, :4], labels)

    assert len(model.parameters()) == 101
    trainer = wf.Trainer(model, loss, wf.optim.SGD(model.parameters(), lr=0.01), "cpu")
    first, *_, last = [trainer.step(ids, mask, np.arange(4)).item() for _ in range(5)]
    assert last < first / 2

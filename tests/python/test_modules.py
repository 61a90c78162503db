import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weft as wf
from weft import nn, optim


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(wf.ones(2))
        self.calls = wf.Variable(0)
        self.blocks = [nn.Linear(2, 2), nn.Dropout(0.5)]
        self.heads = {"mean": nn.Sequential(wf.tanh, nn.Linear(2, 1, bias=False))}

    def forward(self, x):
        self.calls.assign(self.calls + 1)
        for block in self.blocks:
            x = block(x)
        return self.heads["mean"](x * self.scale)


X = np.float32([[1, 2], [3, -1]])


def test_attributes_register_themselves():
    net = Net()
    names = ["scale", "blocks.0.weight", "blocks.0.bias", "heads.mean.1.weight"]
    assert [name for name, _ in net.named_parameters()] == names
    assert list(net.state_dict()) == [names[0], "calls", *names[1:]]
    assert net.parameters()[1] is net.blocks[0].weight and net.modules()[2] is net.blocks[1]
    assert net.named_buffers()[0][1] is net.calls


def test_later_changes_are_seen():
    net = Net()
    net.parameters()
    net.blocks.append(nn.LayerNorm(2))
    del net.scale
    net.heads = None
    assert [name for name, _ in net.named_parameters()] == [
        f"blocks.{i}.{name}" for i in (0, 2) for name in ("weight", "bias")
    ]


def test_tied_weights_are_used_and_listed_once():
    first, second = nn.Linear(2, 2, bias=False), nn.Linear(2, 2)
    second.weight, second.bias = first.weight, None
    assert_array_equal(second(X), first(X))
    assert len(nn.Sequential(first, second).parameters()) == 1


def test_mistakes_are_explained():
    net = Net()
    with pytest.raises(TypeError, match="assign"):
        net.scale = net.scale * 2
    with pytest.raises(AttributeError, match="new layer"):
        net.blocks[1].p = 0.1
    with pytest.raises(ValueError, match=r"layer 1 \(Linear\): .*size 3"):
        nn.Sequential(nn.ReLU(), nn.Linear(3, 1))(X)
    with pytest.raises(TypeError, match="layer 0"):
        nn.Sequential(nn.ReLU)
    with pytest.raises(TypeError, match="forward"):
        nn.Module()(X)
    net.heads["mean"].parent = net
    with pytest.raises(ValueError, match="holds itself"):
        net.parameters()


def test_a_compiled_function_follows_the_mode_and_new_members(device):
    net = Net().to(device)
    g = wf.compile(net)
    g(X)
    net.eval()
    assert_allclose(g(X), net(X), rtol=1e-5)
    net.scale = nn.Parameter(wf.zeros(2, device=device))
    assert g(X).tolist() == [[0], [0]] and net.calls.item() == 4


def test_a_pytorch_state_dict_loads_unchanged(device):
    torch = pytest.importorskip("torch")
    theirs, ours = (
        m.Sequential(m.Linear(2, 8), m.GELU(), m.LayerNorm(8), m.Linear(8, 3)) for m in (torch.nn, nn)
    )
    ours.to(device).load_state_dict(theirs.state_dict())
    assert_allclose(ours(X), theirs(torch.from_numpy(X)).detach(), atol=1e-5)
    assert list(ours.state_dict()) == list(theirs.state_dict())


@pytest.mark.parametrize("names", [[], ["z", "0.bias", "a"]])
def test_a_lenient_load_reports_the_names_that_pytorch_does(names):
    torch = pytest.importorskip("torch")
    theirs, ours = (m.Sequential(m.Linear(2, 3), m.BatchNorm1d(3), m.Linear(3, 1)) for m in (torch.nn, nn))
    state = {name: theirs.state_dict().get(name, torch.ones(1)) for name in names}
    # PyTorch takes a plain dict for an old checkpoint, and makes this count up.
    state["1.num_batches_tracked"] = torch.tensor(2)
    found, expected = (model.load_state_dict(state, strict=False) for model in (ours, theirs))
    assert found._asdict() == expected._asdict()
    assert ours.load_state_dict(theirs.state_dict()) == ([], [])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_equal_but_separate(duplicate, device):
    net = Net().to(device, dtype=wf.float64).eval()
    net.again = net.blocks[0]
    adam = optim.Adam(net.parameters(), lr=optim.cosine(0.1, 10))
    x = X.astype(np.float64)
    adam.minimize(lambda: wf.sum(net(x)))
    stream = wf.random.state.tolist()
    twin, twin_adam = duplicate((net, adam))
    assert wf.random.state.tolist() == stream
    assert twin.again is twin.blocks[0] and not twin.blocks[1].training and twin.scale.device == device
    before = net(x).numpy()
    twin_adam.minimize(lambda: wf.sum(twin(x)))
    assert_array_equal(net(x), before)
    adam.minimize(lambda: wf.sum(net(x)))
    assert_array_equal(twin(x), net(x))
    assert not np.array_equal(net(x), before)


def test_modules_print_as_a_tree():
    lines = repr(Net()).splitlines()
    assert lines[0] == "Net(" and lines[2] == "  (blocks.1): Dropout(p=0.5)"
    assert lines[4].startswith("    (1): Linear(in_features=2, out_features=1")


def test_functional_call_runs_an_ensemble():
    layer = nn.Linear(2, 1, bias=False)
    weights = np.float32([[[1, 0]], [[0, 1]]])
    own = layer.weight.tolist()
    outputs = wf.vmap(lambda state: nn.functional_call(layer, state, X))({"weight": weights})
    assert_array_equal(outputs[..., 0], X.T)
    assert layer.weight.tolist() == own


def test_groups_schedules_and_a_new_rate():
    a, b = wf.Variable(0.0), wf.Variable(0.0)
    sgd = optim.SGD([{"params": [a]}, {"params": b, "lr": lambda updates: updates + 1}], lr=0.5)
    step = wf.compile(lambda: sgd.minimize(lambda: a + b))
    step()
    step()
    assert (a.item(), b.item(), sgd.lr, sgd.get_lr(1)) == (-1, -3, 0.5, 3)
    sgd.lr = 2
    step()
    assert (a.item(), b.item(), step.compilations) == (-3, -5, 1)
    with pytest.raises(ValueError, match="learning_rate"):
        optim.SGD([{"params": [a], "learning_rate": 1}])


def test_clipped_gradients_still_know_their_variables():
    v = wf.Variable([3.0, 4.0])
    grads, norm = optim.clip_grad_norm(wf.Gradients([v], [v.value]), 1)
    optim.SGD([v], lr=5).update(grads)
    assert norm.item() == 5
    assert_allclose(v, [0, 0], atol=1e-5)


def test_a_sequential_passes_any_value_on_and_keeps_a_layers_own_exception():
    class Reversed(nn.Sequential):
        def __iter__(self):
            return reversed([*super().__iter__()])

    assert Reversed(sum, lambda x: (x, 1), lambda _: 2)(None) == 3
    mine = KeyError("mine")

    def failing(_):
        raise mine

    with pytest.raises(KeyError) as error:
        nn.Sequential(nn.ReLU(), failing)(X)
    assert error.value is mine and error.traceback[-1].name == "failing"


def test_an_encoder_layer_calls_the_members_that_it_has_now():
    class Silent(nn.Module):
        def forward(self, query, *args, **kwargs):
            return 0 * query, None

    layer = nn.TransformerEncoderLayer(2, 1, 3, dropout=0.0, norm_first=True)
    compiled = wf.compile(layer)
    compiled(X)
    layer.self_attn, layer.activation = Silent(), wf.square
    layer.norm2 = layer.linear1 = layer.linear2 = nn.Identity()
    for call in (layer, compiled):
        assert np.allclose(call(X), X + X**2)

"""The networks in examples/: with published weights, and in training beside PyTorch."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

import weft as wf
from bench import models, networks
from bench.cases import CASES
from bench.contenders import torch_cases, torch_networks, weft_cases
from examples import gpt, resnet


def download(repository, name="model.safetensors"):
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download(repository, name)
    except OSError as error:
        pytest.skip(f"cannot get {repository} from the Hugging Face hub: {error}")


@pytest.mark.parametrize("depth", [18, 50])
def test_a_resnet_with_published_weights_gives_pytorchs_logits(depth, device):
    path = download(f"timm/resnet{depth}.a1_in1k")
    ours, theirs = resnet.ResNet(depth), torch_networks.resnet(depth)
    ours.load_state_dict(wf.load(path))
    theirs.load_state_dict(safetensors.torch.load_file(path))
    torch.manual_seed(0)
    images = torch.nn.functional.interpolate(torch.randn(2, 3, 14, 14), 224, mode="bilinear")
    expected = theirs.eval()(images).detach().numpy()
    assert np.abs(expected[0] - expected[1]).max() > 0.5
    logits = wf.compile(ours.to(device).eval())(images.numpy())
    np.testing.assert_allclose(logits.numpy(), expected, rtol=0, atol=1e-3)


def test_distilgpt2_gives_the_references_logits_and_continuation(device):
    transformers = pytest.importorskip("transformers")
    path, settings = (download("distilbert/distilgpt2", n) for n in ("model.safetensors", "config.json"))
    theirs = transformers.GPT2LMHeadModel.from_pretrained(settings.removesuffix("config.json")).eval()
    ours = gpt.load_gpt2(path).to(device)
    tokens = [464, 2068, 7586, 21831, 18045, 625, 262]  # The quick brown fox jumps over the
    expected = theirs(torch.tensor([tokens])).logits.detach().numpy()
    np.testing.assert_allclose(wf.compile(ours)(wf.asarray([tokens])).numpy(), expected, rtol=0, atol=1e-3)
    ours.context = 8
    assert gpt.sample(ours, tokens, 1, temperature=1e-4) == [*tokens, expected[0, -1].argmax()]


def curves(case, device, epochs):
    """The mean loss of each epoch after the first, in weft and in PyTorch."""
    for framework, contender, where in ((weft_cases, "weft", device), (torch_cases, "torch-eager", "cpu")):
        bench = next(iter(framework.variants(case, contender, where).values()))()
        yield [bench.check(bench.run(1)) for _ in range(epochs)]


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 2e-3)])
def test_a_gpt_follows_pytorchs_loss_curve(precision, tolerance, device):
    small = {"network": networks.GPT(2, 32, 2, 24), "make_data": networks.english(24)}
    case = replace(CASES["gpt"], **small, batch=8, batches=3, rate=3e-3, precision=precision)
    ours, theirs = curves(case, device, 8)
    assert ours == pytest.approx(theirs, rel=tolerance)
    assert ours[-1] < ours[0] - 1.5


@pytest.mark.parametrize(("name", "tolerance"), [("resnet18-tf32", 5e-3), ("resnet18-bf16", 2e-2)])
def test_a_resnet_follows_pytorchs_loss_curve(name, tolerance, device):
    case = replace(CASES[name], make_data=models.labelled(1000, 3, 40, 40), batch=8, batches=1, rate=1e-3)
    ours, theirs = curves(case, device, 2)
    assert ours == pytest.approx(theirs, rel=tolerance)
    assert ours[-1] < ours[0] - 0.5

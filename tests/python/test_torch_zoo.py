"""The zoo's models at their tiny sizes, PyTorch's samples of its operators, and the race's verdicts."""

import json
import subprocess
import sys

import pytest
import torch

import weft as wf
from bench.process import ROOT
from bench.zoo import check, report
from bench.zoo.models import MODELS
from weft._torch._operators import RULES, find_rule

# PyTorch's samples would forbid every later test to set a flag of torch.backends.
with torch.backends.__allow_nonbracketed_mutation():
    from scripts import torch_operators

pytestmark = pytest.mark.filterwarnings("ignore")


# `python -m bench zoo --check` runs them all.
@pytest.mark.parametrize("name", ["bert", "mixtral", "swin", "efficientnet", "gat"])
def test_a_model_trains_as_in_pytorch(name, device):
    found = check.differences(MODELS[name], device)
    assert check.follows(found), found


def test_the_check_notices_a_wrong_gradient(monkeypatch):
    relu = RULES["relu"]
    doubled = relu._replace(function=lambda x: 2 * relu.function(x) - wf.stop_gradient(relu.function(x)))
    monkeypatch.setitem(RULES, "relu", doubled)
    find_rule.cache_clear()
    try:
        assert not check.follows(check.differences(MODELS["ref-mlp512"]))
        (operator,) = (each for each in torch_operators.op_db if each.name == "nn.functional.relu")
        assert torch_operators.check(operator, torch.float32)[0] == "wrong"
    finally:
        find_rule.cache_clear()


SAMPLED = {
    torch.float32: """addmm amax baddbmm cat clamp cumsum diagonal div.floor_rounding einsum fft.irfft
        index_add index_put linalg.cholesky log_softmax logsumexp masked_fill nn.functional.avg_pool2d
        nn.functional.conv2d nn.functional.cross_entropy nn.functional.ctc_loss nn.functional.gelu
        nn.functional.group_norm nn.functional.interpolate.bilinear nn.functional.pad.reflect pow repeat roll
        cummax logcumsumexp nn.functional.pad.circular
        flip gather scatter_add sort split topk tril unfold var where""",
    torch.int64: "__getitem__ __rmul__ addcmul bitwise_xor floor_divide remainder select_scatter sum vsplit",
}


@pytest.mark.parametrize("dtype", SAMPLED, ids=str)
def test_some_of_pytorchs_samples(dtype):
    """`scripts/torch_operators.py` runs them all."""
    operators = {torch_operators.name_of(each): each for each in torch_operators.comparable(dtype)}
    outcomes = {
        name: torch_operators.check(operators[name], dtype, most=2) for name in SAMPLED[dtype].split()
    }
    assert {name: reason for name, (outcome, reason) in outcomes.items() if outcome != "passed"} == {}


@pytest.mark.parametrize("window", [torch.hann_window, torch.hamming_window, torch.blackman_window])
@pytest.mark.parametrize(("length", "periodic"), [(1, True), (16, True), (9, False)])
def test_a_spectrogram_with_a_window_that_the_module_makes(window, length, periodic):
    module, x = torch.nn.Module(), torch.randn(2, 50)
    module.forward = lambda x: torch.stft(
        x, 16, 4, length, window(length, periodic), return_complex=True
    ).abs()
    torch.testing.assert_close(torch.from_dlpack(wf.from_torch(module, x)(x)), module(x))


def test_all_of_core_aten_has_a_rule_or_a_decomposition():
    # Gradients are weft's own, a size is no step, and nothing here has a size that changes.
    meaningless = ("backward", "aten.sym_", "aten.nonzero.", "aten.resize_.")
    names = {name.removeprefix("aten::").partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
    packets = [getattr(torch.ops.aten, name) for name in names if "::" not in name]
    core = [
        op
        for each in packets
        for op in (getattr(each, name) for name in each.overloads())
        if torch.Tag.core in op.tags
    ]
    assert len(core) > 150
    lacking = [op for op in core if not (find_rule(op, 0, ()) or op in torch._decomp.decomposition_table)]
    lacking = [str(op) for op in lacking if not op._can_decompose()]
    assert [name for name in lacking if not any(word in name for word in meaningless)] == []


def line(model, contender, microseconds, losses=(2.0, 1.0), **more):
    machine = {"gpu": "NVIDIA H100"}
    figures = {"median_us": microseconds, "losses": losses, "start_s": microseconds, "machine": machine}
    return json.dumps({"model": model, "contender": contender, "precision": "float32"} | figures | more)


def test_the_report_gives_ratios_only_for_equal_losses_and_ranks_kernels_by_what_they_lose(tmp_path):
    kernels = [
        {"name": "layers.0: a|b", "calls": 1, "us": 30, "bytes": 3.35e6, "operations": 0},
        {"name": "layers.1: a|b", "calls": 1, "us": 10, "bytes": 3.35e6, "operations": 0},
        {"name": "product", "calls": 1, "us": 60, "bytes": 0, "operations": 50 * 67e6},
    ]
    lines = [
        line("a", "weft", 50, kernels=kernels),
        line("a", "torch-compile", 100),
        line("b", "weft", 10),
        line("b", "torch-compile", 80),
        line("c", "weft", 1, losses=(2.0, 1.01)),
        line("c", "torch-compile", 100),
        line("d", "weft", 1, losses=(2.0, float("nan"))),
        line("d", "torch-compile", 100),
        line("e", "weft", 1),
    ]
    (path := tmp_path / "zoo.jsonl").write_text("\n".join(lines))
    runs = report.load(path)
    assert [text[:3] for text in report.problems(runs)] == ["`c`", "`d`", "`e`"]
    text = " ".join(report.section(runs, 2).split())
    assert "Over 2 of the libraries' models (5 in all), the geometric mean is 4.00×" in text
    assert (
        r"layers.N: a\|b | 2 | 40.0 | 2.00, bandwidth | 38% | | `a`: product | 1 | 60.0 | 50.0, arithmetic"
        in text
    )


def test_the_race_keeps_each_result_although_others_fail(tmp_path):
    """Without a compiler for C++, the peer fails at once."""
    out = tmp_path / "zoo.jsonl"
    arguments = ["zoo", "--device", "cpu", "--size", "tiny", "--model", "ref-mlp64", "--out", out]
    environment = ["env", f"CXX={tmp_path / 'none'}"]
    result = subprocess.run(
        [*environment, sys.executable, "-m", "bench", *arguments], cwd=ROOT, capture_output=True
    )
    assert result.returncode == 1
    pair = report.load(out)["ref-mlp64"]
    assert "after it was built" in pair["torch-compile"]["error"]
    assert len(pair["weft"]["losses"]) == 10 and pair["weft"]["median_us"] > 0 and pair["weft"]["kernels"]

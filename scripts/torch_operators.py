"""Runs PyTorch's own samples of its operators through `from_torch`, and compares values and gradients.

An operator passes if all its samples do. It is refused if some raise an error and none gives a wrong
result. The exit status is 1 if any result is wrong.
"""

from __future__ import annotations

import argparse
import fnmatch
import random
import sys
import warnings
from collections import Counter
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import weft as wf

# Their values are drawn, or not defined, so that there is nothing to compare.
UNDEFINED = """
    *dropout* *empty* bernoulli cauchy exponential geometric log_normal multinomial normal* rand* uniform
    *fractional_max_pool* *rrelu resize_ resize_as_ *lowrank *svd *qr linalg.eigh
""".split()
# Of equal elements, PyTorch may name any. The values are compared, and the gradient without ties.
ANY_OF_EQUALS = {"topk", "kthvalue", "median", "sort", "argsort", "msort"}
# These read the memory around a view, which an input does not bring along.
BEYOND_THE_VIEW = {"as_strided.partial_views"}


def name_of(operator: Any) -> str:
    return f"{operator.name}.{operator.variant_test_name}".rstrip(".")


def comparable(dtype: Any) -> list[Any]:
    def is_left_out(name: str) -> bool:
        return name in BEYOND_THE_VIEW or any(fnmatch.fnmatch(name, pattern) for pattern in UNDEFINED)

    return [each for each in op_db if each.supports_dtype(dtype, "cpu") and not is_left_out(name_of(each))]


class Sample(torch.nn.Module):
    """One call, as a function of its tensors."""

    def __init__(self, operator: Any, sample: Any) -> None:
        super().__init__()
        self.leaves, self.form = tree_flatten((sample.input, sample.args, sample.kwargs))
        self.function = operator.op
        self.tensors = [leaf.detach() for leaf in self.leaves if torch.is_tensor(leaf)]
        self.varied = [at for at, x in enumerate(filter(torch.is_tensor, self.leaves)) if x.requires_grad]
        self.leaves = [... if torch.is_tensor(leaf) else [leaf] for leaf in self.leaves]

    def forward(self, *tensors: Any) -> list[Any]:
        given = iter(tensors)
        leaves = [next(given) if leaf is ... else leaf[0] for leaf in self.leaves]
        first, args, kwargs = tree_unflatten(leaves, self.form)
        return list(tree_leaves(self.function(first, *args, **kwargs)))


def assert_close(ours: Any, theirs: Any, what: str) -> None:
    if not torch.is_tensor(theirs):
        ours = ours.item() if isinstance(ours, wf.Tensor) else ours
        assert ours == theirs or abs(ours - theirs) < 1e-6, what
        return
    finite = theirs.detach().to(torch.complex128).abs().nan_to_num(0, 0, 0)
    scale = max(1, finite.max().item()) if theirs.numel() else 1
    tolerances = (
        {"rtol": 1e-4, "atol": 2e-5 * scale} if theirs.is_floating_point() or theirs.is_complex() else {}
    )
    if theirs.dtype in (torch.float16, torch.bfloat16):
        tolerances = {"rtol": 2e-2, "atol": 1e-2 * scale}
    torch.testing.assert_close(
        torch.from_dlpack(ours), theirs, equal_nan=True, msg=lambda text: f"{what}: {text}", **tolerances
    )


def is_random(sample: Sample) -> bool:
    """Such as attention with dropout. PyTorch's samples set the seed themselves, which is held off here."""
    results = []
    for seed in (1, 2):
        torch.manual_seed(seed)
        with mock.patch("torch.manual_seed"):
            results.append(str(sample(*(x.clone() for x in sample.tensors))))
    return results[0] != results[1]


def in_float64(sample: Sample, *tensors: Any) -> list[Any]:
    results = sample(*(x.double() if x.dtype == torch.float32 else x for x in tensors))
    return [x.float() if getattr(x, "dtype", None) == torch.float64 else x for x in results]


def compare(name: str, sample: Sample, model: Any, is_wide: bool = False) -> None:
    tensors = [x.clone().requires_grad_(at in sample.varied) for at, x in enumerate(sample.tensors)]
    expected = (partial(in_float64, sample) if is_wide else sample)(*(x.clone() for x in tensors))
    given = [wf.from_dlpack(x.resolve_conj().resolve_neg().contiguous()) for x in sample.tensors]
    results = model(*given)
    assert len(results) == len(expected), "the number of results"
    first = sample.tensors[0] if sample.tensors else torch.zeros(0)
    has_ties = name in ANY_OF_EQUALS and first.unique().numel() < first.numel()
    for at, (ours, theirs) in enumerate(zip(results, expected, strict=True)):
        if not (has_ties and (at > 0 or name == "argsort")):
            assert_close(ours, theirs, f"result {at}")

    varied = [at for at, x in enumerate(expected) if torch.is_tensor(x) and x.requires_grad]
    if not varied or has_ties:
        return
    cotangents = [torch.randn_like(expected[at]).contiguous() for at in varied]
    inputs = [tensors[at] for at in sample.varied]
    gradients = torch.autograd.grad([expected[at] for at in varied], inputs, cotangents, allow_unused=True)

    def differentiated(*inputs: Any) -> list[Any]:
        chosen = dict(zip(sample.varied, inputs, strict=True))
        results = model(*(chosen.get(at, x) for at, x in enumerate(given)))
        return [results[at] for at in varied]

    found = wf.vjp(differentiated, *(given[at] for at in sample.varied))[1](list(map(wf.asarray, cotangents)))
    for at, (ours, theirs, x) in enumerate(zip(found, gradients, inputs, strict=True)):
        theirs = torch.zeros_like(x) if theirs is None else theirs.to_dense()
        # Where PyTorch has no finite derivative, or the function no value, any is as good.
        is_defined = theirs.isfinite()
        for value in (expected[each] for each in varied if expected[each].shape == x.shape):
            is_defined &= value.isfinite()
        assert_close(wf.where(wf.asarray(is_defined), ours, 0), theirs.where(is_defined, 0), f"gradient {at}")


def check(operator: Any, dtype: Any, most: int | None = None, seed: int = 0) -> tuple[str, str]:
    """Gives "passed", "refused" or "wrong", and the reason. It tries `most` of the samples."""
    torch.manual_seed(seed)
    differentiable = operator.supports_autograd and dtype in operator.supported_backward_dtypes("cpu")
    samples = list(
        operator.sample_inputs(
            "cpu", dtype, requires_grad=differentiable and (dtype.is_floating_point or dtype.is_complex)
        )
    )
    if most is not None and len(samples) > most:
        samples = random.Random(seed).sample(samples, most)
    refusals: list[str] = []
    for tried, each in enumerate(samples):
        if tried == len(refusals) == 3:
            break
        try:
            sample = Sample(operator, each)
            if "attention" in operator.name and is_random(sample):
                continue
            model = wf.from_torch(sample, *sample.tensors)
        except Exception as error:
            refusals.append(f"{type(error).__name__}: {error}")
            continue
        try:
            compare(operator.name, sample, model)
        except AssertionError as error:
            try:  # PyTorch's float32 may be the less accurate, as in the gradient of logcumsumexp
                compare(operator.name, sample, model, is_wide=True)
            except Exception:
                return "wrong", f"{error} {each.summary()}"
        except Exception as error:
            refusals.append(f"when run, {type(error).__name__}: {error} {each.summary()}")
    if refusals or not samples:
        return "refused", f"{len(refusals)} of {len(samples)}: {''.join(refusals[:1])}"
    return "passed", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="operators, or shell-style patterns")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--samples", type=int, help="at most so many of each operator, chosen at random")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    dtype, counts = getattr(torch, args.dtype), Counter[str]()
    for operator in comparable(dtype):
        if any(fnmatch.fnmatch(name_of(operator), pattern) for pattern in args.names):
            outcome, reason = check(operator, dtype, args.samples, args.seed)
            counts[outcome] += 1
            print(outcome, name_of(operator), " ".join(reason.split())[:500], flush=True)
    print(
        f"With torch {torch.__version__}:",
        ", ".join(f"{count} {outcome}" for outcome, count in counts.items()),
    )
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())

"""Runs the node tests of the `onnx` package through `from_onnx`, eagerly and compiled.

    python scripts/onnx_operators.py [--device cuda] [PATTERN...]

It prints each test that does not pass, and the counts. Its status is 1 if a result is wrong.
"""

from __future__ import annotations

import argparse
import collections
import fnmatch
import functools
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from onnx.backend.test.case.node import collect_testcases

import onnx
import weft as wf

# By the numbers that ONNX gives them.
TYPES = {
    code: getattr(wf, name)
    for code in onnx.helper.get_all_tensor_dtypes()
    if isinstance(getattr(wf, name := onnx.helper.tensor_dtype_to_np_dtype(code).name, None), wf.DType)
}


@functools.cache
def cases() -> list[Any]:
    """Those whose inputs and outputs are tensors of weft's types."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        found = collect_testcases(None)
    return [
        case
        for case in found
        if all(
            x.type.tensor_type.elem_type in TYPES for x in (*case.model.graph.input, *case.model.graph.output)
        )
    ]


def _array(given: Any) -> Any:
    return onnx.numpy_helper.to_array(given) if isinstance(given, onnx.TensorProto) else np.asarray(given)


def _widened(array: Any) -> Any:
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _difference(found: wf.Tensor, wanted: Any, case: Any) -> str | None:
    if found.dtype != getattr(wf, wanted.dtype.name) or found.shape != wanted.shape:
        return f"{found.dtype}{found.shape} in place of {wanted.dtype}{wanted.shape}"
    values, truth = (
        (wf.astype(found, wf.float32) if found.dtype == wf.bfloat16 else found).numpy(),
        _widened(wanted),
    )
    if truth.dtype.kind != "f":
        return None if np.array_equal(values, truth) else "other integers"
    # The expected values round each step to a half type, where weft rounds less often.
    step = {"float16": 2**-10, "bfloat16": 2**-7}.get(wanted.dtype.name, 2**-23)
    scale = float(np.abs(truth[np.isfinite(truth)]).max(initial=0))
    close = np.isclose(
        values, truth, max(case.rtol, 2 * step), max(case.atol, 2 * step * min(scale, 16)), True
    )
    return None if close.all() else f"{values[~close][0]} in place of {truth[~close][0]}"


def check(case: Any, folder: Path, device: str = "cpu") -> tuple[str, str]:
    """("passed", "refused" or "wrong", the reason)."""
    path = folder / "model.onnx"
    path.write_bytes(case.model.SerializeToString())
    try:
        model = wf.from_onnx(path, device)
        for mode, function in (("eager", model), ("compiled", wf.compile(model))):
            for given, wanted in case.data_sets:
                arrays = [_array(x) for x in given]
                inputs = [
                    wf.asarray(_widened(x), dtype=getattr(wf, x.dtype.name), device=device) for x in arrays
                ]
                results = function(*inputs)
                for found, truth in zip(
                    results if isinstance(results, tuple) else [results], wanted, strict=True
                ):
                    if difference := _difference(found, _array(truth), case):
                        return "wrong", f"{mode}: {difference}"
    except (ValueError, TypeError, IndexError) as error:
        return "refused", str(error).replace(str(path), "")
    return "passed", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'test_conv*'")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        for case in cases():
            if any(fnmatch.fnmatch(case.name, pattern) for pattern in args.patterns):
                verdict, reason = check(case, Path(folder), args.device)
                counts[verdict] += 1
                if verdict != "passed":
                    print(verdict, case.name, reason, flush=True)
    print(
        f"onnx {onnx.__version__}: of {counts.total()},", ", ".join(f"{n} {key}" for key, n in counts.items())
    )
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    main()

"""What keeps a module from being imported, in the user's terms."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

import torch
from torch._subclasses.fake_tensor import DataDependentOutputException, DynamicOutputShapeException
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

MISSING, VALUE_DEPENDENT, STATE = "missing", "value-dependent", "state"

VALUE_ERRORS = (GuardOnDataDependentSymNode, DataDependentOutputException, DynamicOutputShapeException)

_MOST_LINES = 3  # for one operator
_NOT_THE_USERS = (str(Path(torch.__file__).parent / "_")[:-1], str(Path(__file__).parent), "<eval_with_key>")
VALUE_ADVICE = (
    "weft compiles for shapes that follow from the inputs' shapes. Keep a fixed shape and mask with "
    'torch.where, pass the size in, or use torch.compile(module, backend="weft"), which leaves that line to '
    "PyTorch."
)
HOOK_ADVICE = "weft would not run it. Remove it, or change the gradient in a torch.autograd.Function."


def is_users(file: str) -> bool:
    return not file.startswith(_NOT_THE_USERS)


def users_line(stack: str | None) -> str:
    """The innermost line of a formatted traceback that is neither PyTorch's nor weft's."""
    frames = re.findall(r'File "(.+)", line (\d+), in .*(?:\n {4}(.*))?', stack or "")
    for file, number, code in reversed(frames):
        if is_users(file):
            return f", at {file}:{number}" + (f": {code.strip()}" if code.strip() else "")
    return ""


def _listed(problems: Iterable[str]) -> str:
    lines: dict[str, list[str]] = {}
    for problem in dict.fromkeys(problems):
        lines.setdefault(problem.partition(", at ")[0], []).append(problem)
    return "".join(f"\n  {line}" for each in lines.values() for line in each[:_MOST_LINES])


def report(problems: list[tuple[str, str]]) -> None:
    """Raises one error for them all. Each is a kind and a text; one without a kind follows from another."""
    missing, dependent, state = (
        _listed(text for kind, text in problems if kind == wanted)
        for wanted in (MISSING, VALUE_DEPENDENT, STATE)
    )
    parts = [
        missing and f"weft lacks these operators of PyTorch:{missing}",
        dependent and f"these shapes depend on the values in a tensor:{dependent}\n{VALUE_ADVICE}",
        state and f"these change a tensor that is no buffer:{state}\nRegister it with register_buffer.",
    ]
    if problems:
        raise (NotImplementedError if missing else ValueError)("\nAlso, ".join(filter(None, parts)))

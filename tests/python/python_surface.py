"""Lists what a user can reach in the package: one line for each name, with its parameters and defaults."""

import inspect
import re
from types import ModuleType

import weft as wf
from scripts.reference import signature

# Special methods that callers do not spell: those of printing, pickling, copying and Python's own machinery.
MACHINERY = re.compile(
    r"__(repr|str|\w*attr|\w*state|reduce\w*|getnewargs|\w*copy|replace|new|\w*class\w*|annotate\w*)__"
)


def is_public(name):
    return not name.startswith("_")


def _of_class(path, cls, names):
    bases = [base for base in cls.__mro__[1:] if base in names]
    yield f"class {path}" + (f"({names[bases[0]]})" if bases else "")
    inherited = {ancestor for base in bases for ancestor in base.__mro__}
    members = {}
    for owner in reversed(cls.__mro__):
        if owner.__module__.startswith("weft") and owner not in inherited:
            members |= dict.fromkeys(inspect.get_annotations(owner)) | dict(vars(owner))
    for name, member in members.items():
        is_method = inspect.isfunction(member) or hasattr(member, "__nb_signature__")
        if is_method and (is_public(name) or (name.endswith("__") and not MACHINERY.fullmatch(name))):
            yield f"{path}.{name}{signature(member)}"
        elif is_public(name):
            yield f"{path}.{name}" + (" (settable)" if getattr(member, "fset", None) else "")


def _items(module):
    for name in filter(is_public, dir(module)):
        item = getattr(module, name)
        yield f"{module.__name__}.{name}", item
        if isinstance(item, ModuleType) and item.__name__.startswith(f"{module.__name__}."):
            yield from _items(item)


def modules():
    return [wf, *(item for _, item in _items(wf) if isinstance(item, ModuleType))]


def lines():
    x = wf.zeros((1,))
    items = dict(_items(wf)) | {"weft.Tensor.at": type(x.at), "weft.Tensor.at[]": type(x.at[0])}
    for name in ("__version__", "__array_api_version__", "__array_namespace_info__"):
        items[f"weft.{name}"] = getattr(wf, name)
    names = {item: path for path, item in items.items() if isinstance(item, type)}
    for path, item in items.items():
        if isinstance(item, type):
            yield from _of_class(path, item, names)
        else:
            yield path + (signature(item) if callable(item) else "")

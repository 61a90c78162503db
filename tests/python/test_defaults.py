"""An option has the same default in C++, where it is a field of a struct, and in Python."""

import ast
import re

import cpp_surface
import python_surface

CPP = list(cpp_surface.lines())
NOTHING = "nothing"  # None, an empty optional, an undefined tensor

# C++'s spellings of what Python writes otherwise.
SPELLINGS = {"": NOTHING, "{}": NOTHING, "std::nullopt": NOTHING, "default_dtype()": NOTHING}
SPELLINGS |= {"functional::relu": "relu"}

# Where PyTorch's default is None, which stands for this.
MEANINGS_OF_NONE = {"align_corners": False, "adjust_lr_fn": "original"}
# In C++ these take their one optional argument by position.
WITHOUT_A_STRUCT = [
    "weft.nn.TransformerDecoder.__init__",
    "weft.nn.TransformerEncoder.__init__",
    "weft.nn.functional.bilinear",
    "weft.nn.functional.linear",
    "weft.nn.functional.weight_norm",
    "weft.nn.init.calculate_gain",
]


def cpp_value(text):
    if text in SPELLINGS:
        return SPELLINGS[text]
    text = re.sub(r"\b(true|false)\b", lambda word: word[0].title(), text).replace("{", "(").replace("}", ")")
    try:
        return eval(text, {"__builtins__": {}})
    except (NameError, SyntaxError):
        return text


def python_value(node):
    try:
        value = eval(ast.unparse(node), {"__builtins__": {}})
    except NameError:
        return ast.unparse(node).rpartition(".")[2]
    return NOTHING if value is None else value


def fields():
    """For each struct, by its full name, the defaults of its fields."""
    structs = {}
    for line in CPP:
        if field := re.fullmatch(r"(\S+):: field \d+: [^=]*?(\w+)(?: = (.*))?", line):
            structs.setdefault(field[1], {})[field[2]] = cpp_value(field[3] or "")
    return structs


def resolved(name, scope, known):
    """As C++ looks a name up: in the scope, and then in those around it."""
    parts = scope.split("::")
    return next(
        filter(known.__contains__, ("::".join([*parts[:n], name]) for n in range(len(parts), 0, -1))), None
    )


def cpp_defaults():
    """For each function, constructor and method, by its path in Python, the defaults of its options."""
    structs, found, aliases = fields(), {}, {}
    for line in CPP:
        scope, _, declaration = line.partition(":: ")
        if alias := re.fullmatch(r"using (\w+) = (\w+)<.*>", declaration):
            aliases[f"{scope}::{alias[1]}"] = f"{scope}::{alias[2]}"
        call = re.search(r"(operator\(\)|\w+)\(.*const ([\w:]+Options)& options", declaration)
        struct = call and resolved(call[2], scope, structs)
        if struct:
            name = {scope.rpartition("::")[2]: "__init__", "operator()": "forward"}.get(call[1], call[1])
            found.setdefault(f"{scope}::{name}", {}).update(structs[struct])
    for alias, template in aliases.items():
        if f"{template}::__init__" in found:
            found[f"{alias}::__init__"] = found[f"{template}::__init__"]
    return {path.replace("::", "."): defaults for path, defaults in found.items()}


def python_defaults():
    """The same from the signatures. A class has the constructor of its base, unless it has its own."""
    found = {}
    for line in python_surface.lines():
        if call := re.fullmatch(r"(weft[\w.]+)(\(.*\))", line):
            given = ast.parse(f"def f{call[2]}: ...").body[0].args
            positional = [*given.posonlyargs, *given.args]
            pairs = [*zip(positional[::-1], given.defaults[::-1], strict=False)]
            pairs += zip(given.kwonlyargs, given.kw_defaults, strict=True)
            found[call[1]] = {name.arg: python_value(value) for name, value in pairs if value}
    return found


def test_both_languages_have_the_same_defaults():
    cpp, python = cpp_defaults(), python_defaults()
    pairs = {
        f"{path}({name})": (default, python[path][name])
        for path in cpp.keys() & python.keys()
        for name, default in cpp[path].items()
        if name in python[path] and (default, python[path][name]) != (MEANINGS_OF_NONE.get(name), NOTHING)
    }
    assert len(pairs) > 500
    assert {option: pair for option, pair in pairs.items() if pair[0] != pair[1]} == {}


def test_the_options_of_every_layer_and_optimiser_are_compared():
    cpp = cpp_defaults()
    with_options = [
        path
        for path, defaults in python_defaults().items()
        if defaults and re.fullmatch(r"weft\.(nn|optim)\.(functional\.\w+|init\.\w+|\w+\.__init__)", path)
    ]
    assert len(with_options) > 100
    assert [path for path in with_options if path not in cpp] == WITHOUT_A_STRUCT

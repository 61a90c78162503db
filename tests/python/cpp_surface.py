"""Lists the public declarations of include/weft: one line for each, without bodies.

The fields of a struct and the values of an enum keep their order, since callers may rely on it.
"""

import re
from pathlib import Path

HEADERS = Path(__file__).parents[2] / "include"
SCOPE = re.compile(r"^(?:template <.*> )?(namespace|class|struct) ([\w:]+)[^(]*$")
ACCESS = re.compile(r"\b(public|protected|private):\s")
INTERNAL = "@"


def _statements(text):
    """Each statement of a scope, as its head and the text in its braces, if it ends with some."""
    head, depth, start = "", 0, 0
    for at, letter in enumerate(text):
        depth += (letter in "({") - (letter in ")}")
        if depth == 1 and letter in "({":
            start = at
        elif depth == 0 and letter in ")}":
            is_scope = SCOPE.match(_tidy(ACCESS.sub("", head)))
            is_body = re.search(r"(\)|\) const|\w})\s*$", head)
            if letter == "}" and (is_scope or is_body):
                yield head, text[start + 1 : at]
                head = ""
            else:
                head += text[start : at + 1]
        elif depth == 0 and letter == ";":
            yield head, None
            head = ""
        elif depth == 0:
            head += letter


def _tidy(text):
    return re.sub(r"(?<=\() | (?=[),])|\binline |\[\[\w+\]\] ", "", " ".join(text.split()))


def _is_field(head):
    declared = re.sub(r"std::function<.*>", "", head.split(" = ")[0])
    return "(" not in declared and not head.startswith(("using ", "enum ", "template "))


def _declarations(text, scope, is_visible=True):
    fields = 0
    for head, body in _statements(text):
        for access in ACCESS.findall(head):
            is_visible = access == "public"
        head = _tidy(ACCESS.sub("", head))
        found = SCOPE.match(head)
        is_internal = INTERNAL in head or "shared_ptr<" in head
        if not head or not is_visible or is_internal or (found and body is None):
            continue
        if found and found[1] == "namespace":
            if "detail" not in found[2].split("::"):
                yield from _declarations(body, f"{scope}{found[2]}::")
        elif found:
            yield f"{scope} " + re.sub(r": (public )?detail::.*", ": Module", head)
            yield from _declarations(body, f"{scope}{found[2]}::", found[1] == "struct")
        elif re.search(r"::[A-Z]\w*::$", scope) and _is_field(head):
            fields += 1
            yield f"{scope} field {fields}: {head}"
        else:
            yield f"{scope} " + re.sub(r"\) : \w+[({].*", ")", head)


def lines():
    for header in sorted(HEADERS.rglob("*.hpp")):
        yield f"#include <{header.relative_to(HEADERS).as_posix()}>"
        # Such a comment covers the declarations up to the next empty line.
        text = re.sub(
            r"/// For weft's own use.*\n((?:.+\n)+)",
            lambda found: re.sub(r"(?m)^  (?=\w)", INTERNAL, found[1]),
            header.read_text(),
        )
        yield from _declarations(re.sub(r"//.*|/\*.*?\*/|^#.*", "", text, flags=re.MULTILINE), "")

"""No name is given to two types, even in two files that never meet."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from .sources import c_files

NOT_CODE = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.DOTALL)
TAG_WITH_BODY = re.compile(r"\b(?:struct|union|enum)\s+(\w+)\s*\{")


def read_declaration(code: str, start: int) -> str:
    """The text from `start` to its semicolon, without what is in braces or square brackets."""
    depth, kept = 0, []
    for character in code[start:]:
        if character == ";" and depth == 0:
            break
        depth += character in "{["
        kept.append(character if depth == 0 else " ")
        depth -= character in "}]"
    return "".join(kept)


def declared_names(declaration: str) -> list[str]:
    """Of `int (*Name)(void)`, `int Name(void)`, or `struct Name, *Other`."""
    declaration = re.sub(r"__attribute__\s*\(\(.*?\)\)|\bG_GNUC_\w+(\(.*?\))?", "", declaration)
    if function := re.match(r"[^(]*\(\s*\*\s*(\w+)\s*\)|[^(]*?(\w+)\s*\(", declaration):
        return [function[1] or function[2]]
    return re.findall(r"(\w+)\s*(?:,|$)", declaration)


def check_type_names(root: Path) -> Iterator[str]:
    definitions: dict[str, list[str]] = defaultdict(list)
    tags: set[str] = set()
    opaque: dict[str, str] = {}  # `typedef struct Name Name`, which is one type with its tag
    for path in c_files(root, "include", "src", "cmd", "tests/sim"):
        code = NOT_CODE.sub(lambda text: "\n" * text[0].count("\n"), (root / path).read_text())

        def place(match: re.Match[str], path: Path = path) -> str:
            return f"{path}:{match.string.count(chr(10), 0, match.start()) + 1}"

        for tag in TAG_WITH_BODY.finditer(code):
            tags.add(tag[1])
            definitions[tag[1]].append(place(tag))
        for typedef in re.finditer(r"\btypedef\b", code):
            declaration = read_declaration(code, typedef.end())
            for name in declared_names(declaration):
                if re.fullmatch(rf"\s*(struct|union|enum)\s+{name}\s+{name}\s*", declaration):
                    opaque.setdefault(name, place(typedef))
                else:
                    definitions[name].append(place(typedef))
    for name in opaque.keys() - tags:
        definitions[name].append(opaque[name])
    for name, places in sorted(definitions.items()):
        if len(places) > 1:
            yield f"the type name {name} is defined more than once: {', '.join(places)}"

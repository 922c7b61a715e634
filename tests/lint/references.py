"""Which function uses which, read from object files.

They are compiled without optimisation and with a section for each function and variable. A
relocation then says that one of these names another: it calls it, takes its address, or has it in
a table. All three count as a use.
"""

import os
import re
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

C_LOCALE = os.environ | {"LC_ALL": "C"}

SYMBOL = re.compile(r"[0-9a-f]+ (?P<scope>.).{6} (?P<section>\S+)\t[0-9a-f]+ .*?(?P<name>\S+)")
HEADING = re.compile(r"RELOCATION RECORDS FOR \[(\S+)\]:")
RELOCATION = re.compile(r"[0-9a-f]+ R_\w+ +([\w.$]+)")


class Symbol(NamedTuple):
    """A function or a variable."""

    source: Path | None  # None if it is a library's
    section: str  # or, for a library's, its name

    def __str__(self) -> str:
        name = re.sub(r"^\.(text|rodata|t?bss|t?data(\.rel)?(\.ro)?(\.local)?)\.", "", self.section)
        return f"{name} ({self.source})" if self.source else name


def read_references(build: Path, sources: Sequence[Path]) -> dict[Symbol, set[Symbol]]:
    """What each symbol uses. The object file of the source a/b.c is BUILD/a/b.o."""
    exported: dict[str, Symbol] = {}
    local: dict[tuple[Path, str], Symbol] = {}
    named: list[tuple[Symbol, Path, str]] = []
    for source in sources:
        command = ["objdump", "--syms", "--reloc", str(build / source.with_suffix(".o"))]
        user = None
        for line in subprocess.check_output(command, text=True, env=C_LOCALE).splitlines():
            if heading := HEADING.fullmatch(line):
                is_unwind_table = heading[1] in (".eh_frame", ".sframe")
                user = None if is_unwind_table else Symbol(source, heading[1])
            elif user and (relocation := RELOCATION.match(line)):
                named.append((user, source, relocation[1]))
            elif (symbol := SYMBOL.fullmatch(line)) and symbol["section"] != "*UND*":
                local[source, symbol["name"]] = Symbol(source, symbol["section"])
                if symbol["scope"] != "l":
                    exported[symbol["name"]] = Symbol(source, symbol["section"])
    uses = defaultdict(set)
    for user, source, name in named:
        uses[user].add(local.get((source, name)) or exported.get(name) or Symbol(None, name))
    return dict(uses)

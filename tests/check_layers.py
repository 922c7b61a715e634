"""Checks that each folder of src/ includes only the folders before it in LAYERS."""

import re
import sys
from pathlib import Path

LAYERS = [
    "base",
    "sql",
    "binlog",
    "mapping",
    "config",
    "net",
    "mysql",
    "journal",
    "redis",
    "schema",
    "value",
    "target",
    "source",
    "ops",
    "serve",
    "service",
    "cmd",
]
INCLUDE = re.compile(r'\s*#\s*include\s*["<](cachetail/|(?:\.\./)+(?:src/)?)(\w+)/')


def faults(path):
    folder = path.parent.name
    if folder not in LAYERS:
        yield f"{path}: {folder} is not a layer; add it to LAYERS in {sys.argv[0]}"
        return
    allowed = LAYERS[: LAYERS.index(folder) + 1]
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if not (include := INCLUDE.match(line)):
            continue
        root, target = include.groups()
        if root != "cachetail/":
            yield f"{path}:{number}: includes a private header of {target}; use a public one"
        elif target not in allowed:
            yield f"{path}:{number}: {folder} includes {target}, but may use {', '.join(allowed)}"


if __name__ == "__main__":
    patterns = ["include/cachetail/*/*.h", "src/*/*.[ch]", "cmd/*.[ch]"]
    paths = sorted(path for pattern in patterns for path in Path().glob(pattern))
    sys.exit("\n".join(fault for path in paths for fault in faults(path)) or 0)

"""Each folder of src includes only the public headers of the folders before it."""

from collections.abc import Iterator
from pathlib import Path

from .sources import c_files, includes

LAYERS = [
    "base",
    "sql",
    "binlog",
    "mapping",
    "config",
    "net",
    "mysql",
    "query",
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


def layer_of(path: Path) -> str:
    """A subfolder belongs to the layer that it lies in."""
    return path.parts[{"include": 2, "src": 1}.get(path.parts[0], 0)]


def check_layers(root: Path) -> Iterator[str]:
    for path in c_files(root, "include", "src", "cmd"):
        layer = layer_of(path)
        if layer not in LAYERS:
            yield f"{path}: {layer} is not a layer; add it to LAYERS in tests/lint/layers.py"
            continue
        allowed = LAYERS[: LAYERS.index(layer) + 1]
        for include in includes(root, path):
            if include.path is None:
                continue
            place, other = f"{path}:{include.line}", layer_of(include.path)
            is_private = include.path.parts[0] != "include"
            if is_private and (other != layer or path.parts[0] == "include"):
                yield f"{place}: includes a private header of {other}; use a public one"
            elif other not in allowed:
                yield f"{place}: {layer} includes {other}, but may use {', '.join(allowed)}"

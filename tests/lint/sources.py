"""Finds the C files, and what each includes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


@dataclass
class Include:
    line: int
    spelling: str
    path: Path | None  # from the root; None for a library's header, or a generated one


def c_files(root: Path, *folders: str) -> list[Path]:
    """Sources and headers at any depth, as paths from the root."""
    found = (path for folder in folders for path in (root / folder).rglob("*.[ch]"))
    return sorted(path.relative_to(root) for path in found)


def includes(root: Path, path: Path) -> Iterator[Include]:
    for number, line in enumerate((root / path).read_text().splitlines(), 1):
        if match := INCLUDE.match(line):
            places = (root / path.parent / match[1], root / "include" / match[1])
            found = (p.resolve().relative_to(root.resolve()) for p in places if p.is_file())
            yield Include(number, match[1], next(found, None))

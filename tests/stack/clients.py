"""Stock Redis clients of other languages, at the versions that tests/clients pins."""

import os
import shutil
import subprocess
from pathlib import Path

from .downloads import cached, digest, program

SOURCES = Path(__file__).resolve().parents[1] / "clients"


def build(name: str, files: list[Path], *command: str | Path) -> Path:
    """Returns a folder of the cache, where `command` has run on copies of the files."""

    def install(folder: Path) -> None:
        folder.mkdir()
        for file in files:
            shutil.copy(file, folder)
        subprocess.run(command, cwd=folder, check=True)

    version = digest("".join(file.read_text() for file in files))
    return cached(f"{name}-{version}", install)


def node_modules() -> Path:
    command = (program("npm"), "install", "--silent", "--ignore-scripts", "--no-audit", "--no-fund")
    return build("ioredis", [SOURCES / "package.json"], *command) / "node_modules"


def node(script: str, *arguments: object) -> str:
    """Runs JavaScript that may require ioredis, and returns its output."""
    return subprocess.check_output(
        [str(program("node")), "--eval", script, *map(str, arguments)],
        env=os.environ | {"NODE_PATH": str(node_modules())},
        text=True,
        timeout=120,
    )


def go_reader() -> Path:
    """The program tests/clients/reader.go, which uses go-redis."""
    command = (program("go"), "build", "-buildvcs=false", "-o", "reader")
    files = [SOURCES / name for name in ("go.mod", "go.sum", "reader.go")]
    return build("go-redis", files, *command) / "reader"

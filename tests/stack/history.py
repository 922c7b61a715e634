"""Binaries of earlier commits, to test that what they stored can be taken up."""

import os
import subprocess
import sys
from pathlib import Path

from .cachetail import ROOT
from .downloads import UnavailableError, cached, program, run

# The last commit before the source and the target became state machines.
BEFORE_THE_CORES = "dad9bd8854e6051bab2a7302cecf364b5390ed10"


def binary_of(commit: str) -> Path:
    def build(folder: Path) -> None:
        git = (program("git"), "-C", ROOT)
        if subprocess.run([*git, "cat-file", "-e", commit], stderr=subprocess.DEVNULL).returncode:
            raise UnavailableError(f"commit {commit[:7]} is not in this checkout's history")
        print(f"Building commit {commit[:7]} in {folder}", file=sys.stderr)
        folder.mkdir()
        run(*git, "archive", "--output", folder / "tree.tar", commit)
        run("tar", "-C", folder, "-xf", folder / "tree.tar")
        # The make that runs the tests would pass its own variables on.
        make = ("env", "-u", "MAKEFLAGS", "make", "-C", folder, f"-j{os.cpu_count()}")
        run(*make, "SANITIZE=", "BUILD=build", "CFLAGS=-O0", "all")

    return cached(f"commits/{commit}", build) / "build/cachetail"

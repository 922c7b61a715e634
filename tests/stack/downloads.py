"""Programs and data directories that are made once and kept outside the checkout."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cachetail"


class UnavailableError(Exception):
    """This machine has no way to get a program."""


def run(*command: str | Path) -> str:
    """Returns a command's output, or raises an error that holds it."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        words = " ".join(map(str, command))
        raise RuntimeError(f"`{words}` exited with {done.returncode}:\n{done.stdout}")
    return done.stdout


def find_program(name: str) -> Path | None:
    """Looks in sbin too, where Debian puts servers but not a normal user's PATH."""
    found = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    return Path(found) if found else None


def program(name: str) -> Path:
    found = find_program(name)
    if not found:
        raise UnavailableError(f"{name} is not installed")
    return found


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """Returns the cache's directory `name`, which `make` creates if no process has yet."""
    path = CACHE / name
    complete = path / ".complete"
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(path, ignore_errors=True)
            make(path)
            complete.touch()
    return path


def conda(name: str, package: str) -> Path:
    """Returns the prefix of an environment that holds one package of conda-forge."""

    def install(prefix: Path) -> None:
        micromamba = find_program("micromamba")
        if not micromamba:
            raise UnavailableError(f"{name} comes through micromamba, which is not installed")
        print(f"Downloading {package} from conda-forge into {prefix}", file=sys.stderr)
        channel = ("--override-channels", "--channel", "conda-forge")
        run(micromamba, "create", "--yes", "--quiet", "--prefix", prefix, *channel, package)

    return cached(f"conda/{name}", install)


def maven(name: str, pom: Path) -> Path:
    """Returns a folder with the jars that a project file depends on."""

    def install(folder: Path) -> None:
        print(f"Downloading {name} from Maven Central into {folder}", file=sys.stderr)
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"
        run(program("mvn"), "-B", "-q", "-f", pom, goal, f"-DoutputDirectory={folder}")

    return cached(f"{name}-{digest(pom.read_text())}", install)


def debian(package: str) -> Path:
    """Returns a folder with a package's files. Installing it would bring in what it depends on."""

    def unpack(folder: Path) -> None:
        print(f"Downloading {package} with apt-get into {folder}", file=sys.stderr)
        folder.mkdir()
        run("env", f"--chdir={folder}", program("apt-get"), "download", package)
        (archive,) = folder.glob("*.deb")
        run("dpkg-deb", "--extract", archive, folder)
        archive.unlink()

    return cached(f"debian/{package}", unpack)


def kafka_jars() -> Path:
    return maven("kafka", Path(__file__).with_name("kafka.pom.xml"))

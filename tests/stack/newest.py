"""The newest MariaDB and libraries that can be had, for `make test-newest`."""

import os
import sys
from pathlib import Path

from .downloads import cached, conda, program, run

# Debian's unstable has the same version, and conda-forge has no MariaDB server.
RELEASE = "trixie"
LIBRARIES = {"librdkafka": "rdkafka", "libhiredis": "hiredis"}


def is_wanted() -> bool:
    return bool(os.environ.get("NEWEST_MARIADB"))


def _unpack_mariadb(folder: Path) -> None:
    print(f"Downloading Debian {RELEASE}'s MariaDB into {folder}", file=sys.stderr)
    apt, root = folder / "apt", folder / "root"
    for name in "lists/partial", "archives/partial":
        (apt / name).mkdir(parents=True)
    (apt / "status").touch()
    key = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    (apt / "sources.list").write_text(f"deb {key} http://deb.debian.org/debian {RELEASE} main\n")
    places = {
        "Etc::SourceList": apt / "sources.list",
        "Etc::SourceParts": "/dev/null",
        "State::Lists": apt / "lists",
        "State::Status": apt / "status",
        "Cache": apt,
    }
    options = [f"-oDir::{name}={path}" for name, path in places.items()]
    apt_get: list[str | Path] = [program("apt-get"), "-qq", "-oDebug::NoLocking=1", *options]
    run(*apt_get, "update")
    packages = ("mariadb-server-core", "mariadb-client-core")
    run(*apt_get, "install", "--download-only", "--no-install-recommends", *packages)
    for archive in apt.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", archive, root)
    run("rm", "-r", apt)

    # Each program runs on that release's C library.
    (loader,) = root.glob("usr/lib/*-linux-gnu/ld-linux*")
    for name in "sbin/mariadbd", "bin/my_print_defaults":
        path = root / "usr" / name
        real = path.rename(f"{path}.real")
        path.write_text(
            f'#!/bin/sh\nexec "{loader}" --library-path "{loader.parent}" "{real}" "$@"\n'
        )
        path.chmod(0o755)


def mariadb_prefix() -> Path:
    return cached(f"debian/mariadb-{RELEASE}", _unpack_mariadb) / "root/usr"


def library_prefix(package: str) -> Path:
    return conda(package, package)


def _describe_libraries(folder: Path) -> None:
    """Only their own headers are shown, since each prefix has an OpenSSL and more."""
    (folder / "include").mkdir(parents=True)
    for package, name in LIBRARIES.items():
        prefix = library_prefix(package)
        (headers,) = prefix.glob(f"include/*{name}")
        (folder / "include" / headers.name).symlink_to(headers)
        (folder / f"{name}.pc").write_text(
            f"Name: {name}\nDescription: {package}\nVersion: 0\n"
            f"Cflags: -I{folder}/include -I{folder}/include/{headers.name}\n"
            f"Libs: {prefix}/lib/{package}.so -Wl,-rpath,{prefix}/lib,--allow-shlib-undefined\n"
        )


def pkg_config_path() -> Path:
    return cached("newest-libraries", _describe_libraries)

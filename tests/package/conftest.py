import shutil

import pytest
from machine import Root

from stack import MySQL, Redis
from stack.cachetail import ROOT


@pytest.fixture(scope="session")
def package():
    found = list(ROOT.glob("build/deb/cachetail_*.deb"))
    assert len(found) == 1, "run `make deb` first"
    return found[0]


@pytest.fixture(scope="module")
def root(tmp_path_factory, package):
    """A fresh Debian, with the package installed."""
    root = Root.fresh(tmp_path_factory.mktemp("debian") / "root")
    root.install(package)
    yield root
    shutil.rmtree(root.path)


@pytest.fixture(scope="session")
def mysql():
    with MySQL("mariadb") as server:
        server.sql("CREATE TABLE users (id INT PRIMARY KEY, visits INT)")
        server.sql("INSERT INTO users VALUES (1, 0), (2, 0)")
        yield server


@pytest.fixture
def redis():
    with Redis() as server:
        yield server

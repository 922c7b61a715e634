"""The fixtures that scenarios are written with. docs/testing.md has an example."""

import contextlib
import os
import re

import pytest

from stack import Cachetail, Kafka, MySQL, Redis, UnavailableError
from stack.cachetail import BINARY
from stack.mysql import USER, find_server
from support.journal import CREATE, Driver

LOGGERS = pytest.StashKey[list]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Shows the logs of a failed test, and leaves out one whose server cannot be had."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(UnavailableError):
        if os.environ.get("CI") != "true":
            report.outcome = "skipped"
            report.longrepr = (str(item.path), 0, f"left out: {call.excinfo.value}")
    elif report.failed and call.when != "teardown":
        for source in item.stash.get(LOGGERS, []):
            limit = 16000 if isinstance(source, Cachetail) else 2000
            report.sections.append((f"log of {type(source).__name__}", source.log[-limit:]))
    return report


@pytest.fixture(scope="session")
def mysql_version():
    """The server of scenarios that name none: MySQL 8.4, or MariaDB if that cannot be had."""
    try:
        find_server("mysql-8.4")
    except UnavailableError:
        if os.environ.get("CI") == "true":
            raise
        return "mariadb"
    return "mysql-8.4"


@pytest.fixture(scope="session")
def shared_mysql():
    """shared_mysql(version, gtids=False): this worker's server of that kind, made clean."""
    servers = {}
    with contextlib.ExitStack() as cleanup:

        def get(version, gtids=False):
            kind = (version, gtids and version != "mariadb")
            if kind in servers:
                servers[kind].reset()
            else:
                servers[kind] = cleanup.enter_context(MySQL(version, gtids=gtids))
            return servers[kind]

        yield get


@pytest.fixture(scope="session")
def shared_kafka():
    with Kafka() as cluster:
        yield cluster


@pytest.fixture
def own(request):
    """own(server) starts a server, or a proxy, that lasts as long as the test."""
    with contextlib.ExitStack() as cleanup:

        def enter(resource):
            cleanup.enter_context(resource)
            if hasattr(resource, "log"):
                request.node.stash.setdefault(LOGGERS, []).append(resource)
            return resource

        yield enter


@pytest.fixture
def mysql(request, shared_mysql, mysql_version):
    """A shared server with an empty database `app`. `support.on_servers` chooses which."""
    version, gtids = re.fullmatch(r"(.*?)(\+gtids)?", getattr(request, "param", "")).groups()
    return shared_mysql(version or mysql_version, bool(gtids))


@pytest.fixture
def grant_views(mysql):
    """Call it to let cachetail's account read the definitions of views."""
    yield lambda: mysql.sql(f"GRANT SHOW VIEW ON *.* TO {USER}")
    mysql.sql(f"REVOKE SHOW VIEW ON *.* FROM {USER}")


@pytest.fixture
def redis(request, own):
    """A new Redis, the test's own. An indirect parameter chooses the version."""
    return own(Redis(getattr(request, "param", "redis")))


@pytest.fixture
def kafka(shared_kafka):
    """A shared broker. Instances have unique names, so their topics and groups do not meet."""
    shared_kafka.resume()
    return shared_kafka.start()


@pytest.fixture(params=["sqlite", "kafka"])
def journal(request):
    """A test that takes this runs once on each journal; the others run on SQLite."""
    return request.param


@pytest.fixture
def new_cachetail(request, own):
    """new_cachetail(mysql=..., redis=..., **settings): an instance on the test's journal."""

    def create(**settings):
        on_kafka = "journal" in request.fixturenames and (
            request.getfixturevalue("journal") == "kafka"
        )
        if on_kafka and "kafka" not in settings:
            settings["kafka"] = request.getfixturevalue("kafka")
        return own(Cachetail(**settings))

    return create


@pytest.fixture
def cachetail(mysql, redis, new_cachetail):
    """An instance between `mysql` and `redis`, not yet started."""
    instance = new_cachetail(mysql=mysql, redis=redis)
    yield instance
    # Here rather than on leaving `own`, where servers that the test started later go first.
    instance.stop()


@pytest.fixture(scope="session")
def driver():
    """driver(name) is the path of the program built from tests/drivers/NAME.c."""

    def find(name):
        path = BINARY.parent / "tests" / name
        assert path.exists(), f"{path} is missing: run `make SANITIZE=1 test-programs`"
        return path

    return find


@pytest.fixture
def open_journal(own, driver):
    """open_journal(instance): one more process that has its journal open, unless access is None."""

    def start(instance, access=CREATE):
        process = own(Driver(driver("journal"), instance))
        if access is not None:
            process.opened = process.open(access)
        return process

    return start

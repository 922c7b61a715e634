"""Every case in cases/, on every server that it lists. docs/testing.md describes the fields."""

import tomllib
from pathlib import Path

import pytest

from stack import VERSIONS, MySQL, mapping

CASES = [
    case
    for path in sorted(Path(__file__).with_name("cases").glob("*.toml"))
    for case in tomllib.loads(path.read_text())["case"]
]
assert all(set(case["servers"]) <= set(VERSIONS) for case in CASES), "a case has an unknown server"


def each_case(versions, gtids=False):
    """Ordered by server, so that a worker's share needs few of them."""
    runs = [
        pytest.param(version, case, id=f"{version}-{case['name']}")
        for version in versions
        for case in CASES
        if version in case["servers"] and not (gtids and version in case.get("not_with_gtids", []))
    ]
    return pytest.mark.parametrize(("version", "case"), runs)


@pytest.fixture
def play(version, case, shared_mysql, own, redis, new_cachetail):
    def run(gtids=False, stopped=False, **more_globals):
        if "gtid_mode" in case.get("globals", {}):
            # A tagged GTID stays in the server's set for good, so the server cannot be shared.
            mysql = own(MySQL(version, gtids=True))
        else:
            mysql = shared_mysql(version, gtids)
        mysql.set_globals(**case.get("globals", {}) | more_globals)
        mysql.sql(*case["setup"])
        mysql.end_session()
        cachetail = new_cachetail(mysql=mysql, redis=redis)
        table = case["table"].replace("`", "``")
        cachetail.start(mapping(f"app.`{table}`", case["key"], name="case"))
        redis.plant(*case["stale"], *case["fresh"])

        if stopped or case.get("stopped"):
            cachetail.stop()
            mysql.sql(*case["change"])
            cachetail.start()
        else:
            mysql.sql(*case["change"])
        cachetail.wait()

        swept = "swept_on" in case and mysql.value("SELECT VERSION()").startswith(case["swept_on"])
        assert redis.keys() == (set() if swept else set(case["fresh"])), case["why"]

    return run


@each_case(VERSIONS)
def test_case(play):
    play()


@pytest.mark.matrix
@each_case([version for version in VERSIONS if version != "mariadb"], gtids=True)
def test_case_with_gtids(play):
    play(gtids=True)


@pytest.mark.matrix
@each_case([version for version in VERSIONS if version != "mysql-5.7"])
def test_case_with_full_row_metadata(play):
    play(binlog_row_metadata="FULL")


@pytest.mark.matrix
@each_case(["mysql-8.4", "mariadb"])
def test_case_with_the_tail_stopped(play):
    play(stopped=True)

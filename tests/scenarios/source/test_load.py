"""Write load, with and without crashes. What must go is known from triggers, not the binlog."""

import hashlib

import pytest

from stack import Process, Redis, mapping, until
from stack.cachetail import PLAIN_BINARY
from stack.downloads import program, run
from support import on_servers

# Far more rows than are changed, so that a lost invalidation is not made good by a later one.
ROWS = 20_000
TABLES = ("sbtest1", "sbtest2")
MAPPINGS = (
    mapping("sbtest*", "row:{@table}:{id}", "row"),
    mapping("sbtest*", "k:{@table}:{k}", "by-k"),
)
BYSTANDERS = {"row:sbtest1:7:session", "row:sbtest1:admins", "session:7"}
ROW_IMAGES = {"INSERT": ["NEW"], "UPDATE": ["OLD", "NEW"], "DELETE": ["OLD"]}


class Sysbench(Process):
    """oltp_write_only, until it is killed or loses MySQL."""

    def __init__(self, mysql):
        command = [
            program("sysbench"),
            "oltp_write_only",
            f"--mysql-socket={mysql.socket}",
            "--mysql-user=root",
            "--mysql-db=app",
            "--db-ps-mode=disable",
            "--rand-type=uniform",
            f"--tables={len(TABLES)}",
            f"--table-size={ROWS}",
            "--threads=2",
            "--time=0",
        ]
        run(*command, "prepare")
        super().__init__("sysbench", command)
        self.mysql = mysql
        mysql.sql("CREATE TABLE changed (n SERIAL, tab CHAR(7), id INT, k INT)")
        for table in TABLES:
            for event, images in ROW_IMAGES.items():
                rows = ", ".join(f"('{table}', {image}.id, {image}.k)" for image in images)
                mysql.sql(
                    f"CREATE TRIGGER {table}_{event} AFTER {event} ON {table} FOR EACH ROW"
                    f" INSERT INTO changed (tab, id, k) VALUES {rows}"
                )

    def begin(self, rate):
        """`rate` is in transactions a second; 0 is as fast as it goes."""
        self.command += [f"--rate={rate}", "run"]
        self.start()

    def await_changes(self, count=300):
        query = "SELECT COALESCE(MAX(n), 0) FROM changed"
        goal = self.mysql.value(query) + count
        until(lambda: self.mysql.value(query) >= goal, 120, f"{count} more changes")

    def end(self):
        """Returns the keys of all the rows that it changed."""
        assert self.running, self.log
        self.kill()
        # Waits for any commit that the server is still working on.
        self.mysql.sql("LOCK TABLES changed WRITE", "UNLOCK TABLES")
        rows = self.mysql.sql("SELECT tab, id, k FROM changed")
        return {key for tab, id_, k in rows for key in (f"row:{tab}:{id_}", f"k:{tab}:{k}")}


@pytest.fixture
def redis(own):
    """One whose keys survive a restart, as they must for a lost delete to show."""
    return own(Redis(options=["appendonly yes", "appendfsync no"]))


@pytest.fixture
def sysbench(mysql):
    load = Sysbench(mysql)
    yield load
    load.close()


@pytest.fixture
def planted(redis):
    numbers = range(1, ROWS + 1)
    keys = {f"{kind}:{tab}:{n}" for kind in ("row", "k") for tab in TABLES for n in numbers}
    redis.plant(*keys, *BYSTANDERS)
    return keys | BYSTANDERS


def assert_just_these_went(changed, planted, redis):
    left = redis.keys()
    stale, evicted = left & changed, planted - changed - left
    assert not stale, f"{len(stale)} stale keys, such as {sorted(stale)[:10]}"
    assert not evicted, f"{len(evicted)} needless evictions, such as {sorted(evicted)[:10]}"
    assert len(left) > len(planted) / 4, "so much was changed that the test proves little"


def test_sysbench_removes_the_changed_rows_keys_and_no_others(
    redis, cachetail, journal, sysbench, planted
):
    cachetail.start(*MAPPINGS)

    sysbench.begin(rate=0)
    sysbench.await_changes(10_000)
    changed = sysbench.end()
    cachetail.wait(120)

    assert_just_these_went(changed, planted, redis)


@pytest.mark.parametrize(
    "endings",
    [("kill",), pytest.param(("stop", "kill", "stop"), marks=pytest.mark.matrix)],
    ids="-".join,
)
@pytest.mark.timeout(900)
def test_restarts_under_load_lose_no_invalidation(
    request, mysql, redis, cachetail, journal, sysbench, planted, endings
):
    service = cachetail.start(*MAPPINGS)
    brokers = [request.getfixturevalue("kafka")] if journal == "kafka" else []
    sysbench.begin(rate=20)

    for ending in endings:
        for part in (service, redis, mysql, service, *brokers, service):
            sysbench.await_changes(60)
            getattr(part, ending)()
            if part is mysql:
                sysbench.kill()
                mysql.start()
                sysbench.start()
            else:
                sysbench.await_changes(60)
                part.start()
    sysbench.await_changes(60)
    changed = sysbench.end()
    cachetail.wait(120)

    assert_just_these_went(changed, planted, redis)


# Either way the keys alone take more than the limit.
@pytest.mark.parametrize(
    ("rows", "digits"), [(1_000_000, 64), pytest.param(10_000_000, 8, marks=pytest.mark.matrix)]
)
@pytest.mark.timeout(1200)
def test_a_huge_transaction_goes_through_in_64_mb(
    mysql, redis, new_cachetail, journal, rows, digits
):
    def key(number):
        return f"row:{number}:{hashlib.sha256(b'%d' % number).hexdigest()[:digits]}"

    mysql.sql("CREATE TABLE big (id INT PRIMARY KEY, digest VARCHAR(64))")
    mysql.sql("CREATE TABLE thousand (n INT PRIMARY KEY)")
    mysql.sql(f"INSERT INTO thousand VALUES {', '.join(f'({n})' for n in range(1000))}")
    cachetail = new_cachetail(mysql=mysql, redis=redis, binary=PLAIN_BINARY)
    service = cachetail.start(mapping("big", "row:{id}:{digest}"))
    untouched = {key(-1), key(rows)}
    redis.plant(*map(key, range(0, rows, 97)), key(rows - 1), *untouched)

    mysql.sql("BEGIN")
    for start in range(0, rows, 1_000_000):
        mysql.sql(
            f"INSERT INTO big SELECT id, LEFT(SHA2(id, 256), {digits}) FROM"
            f" (SELECT {start} + a.n + b.n * 1000 AS id FROM thousand a, thousand b) AS ids"
        )
    mysql.sql("COMMIT")
    cachetail.wait(600)

    assert redis.keys() == untouched
    print(f"peak resident memory: {service.peak_memory() / 1e6:.1f} MB")
    assert service.peak_memory() < 64e6


@on_servers("mysql-8.4")
def test_the_memory_of_a_compressed_transaction_is_given_back(mysql, redis, new_cachetail):
    mysql.sql("CREATE TABLE big (id INT PRIMARY KEY, noise BLOB)")
    cachetail = new_cachetail(mysql=mysql, redis=redis, binary=PLAIN_BINARY)
    service = cachetail.start(mapping("big", "row:{id}"))
    redis.plant("row:1", "row:40000", "row:40001", "row:40002")

    mysql.sql(
        "SET binlog_transaction_compression = ON, cte_max_recursion_depth = 40000",
        "INSERT INTO big WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n"
        " WHERE i < 40000) SELECT i, RANDOM_BYTES(1000) FROM n",
        "INSERT INTO big VALUES (40001, '')",
    )
    cachetail.wait()

    assert redis.keys() == {"row:40002"}
    assert service.peak_memory() - service.resident_memory() > 30e6

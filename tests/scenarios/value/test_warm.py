"""`cachetail warm`."""

import signal

import pytest

from stack import Cachetail, mapping, until
from stack.cachetail import PLAIN_BINARY
from support import on_servers
from support.value import create_products, product, writers

SIZES = [5000, pytest.param(1_000_000, marks=pytest.mark.matrix)]


@pytest.mark.parametrize("rows", SIZES)
def test_warming_during_writes_ends_with_a_clean_audit(mysql, redis, cachetail, rows):
    create_products(mysql, rows)
    cachetail.start(product(action="refresh", ttl="100h"))

    with writers(mysql, 2, rows) as writes:
        until(lambda: writes)
        assert cachetail.json("warm", "product")["complete"]
    cachetail.wait()

    report = cachetail.json("audit")
    assert (report["checked"], report["stale"], report["no_ttl"]) == (rows, 0, 0)
    hours = {(redis.client.ttl(f"product:{i}") + 1800) // 3600 for i in range(1, 1000)}
    assert hours == set(range(90, 101))


@pytest.mark.parametrize(
    "how", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.matrix)]
)
def test_an_interrupted_run_resumes(mysql, redis, cachetail, how):
    create_products(mysql, 3000)
    cachetail.configure(product(), load_timeout="1s")
    first = cachetail.spawn("warm", "product", "--rate", "500")
    until(lambda: redis.client.dbsize() > 400)
    first.signal(how)
    assert first.await_exit() != 0

    result = cachetail.json("warm", "product")

    assert 0 < result["resumed_after"] < 3000
    assert result["written"] == 3000 - result["resumed_after"]
    assert len(redis.keys()) == 3000
    assert cachetail.json("warm", "product")["resumed_after"] == 0


@pytest.mark.parametrize("has_run", [False, True])
def test_a_change_between_warming_and_the_start_is_seen(mysql, redis, cachetail, journal, has_run):
    create_products(mysql, 3)
    if has_run:
        cachetail.start(mapping("products", "other:{id}")).stop()
    cachetail.configure(product()).run("warm", "product")
    mysql.sql("DELETE FROM products WHERE id = 2")

    cachetail.start()
    cachetail.wait()

    assert redis.keys() == {"product:1", "product:3"}


@pytest.mark.parametrize(
    ("running", "feeders"),
    [
        (mapping("products", "other:{id}"), []),
        (mapping("products", "product:old:{id}", "product"), []),
        (mapping("prices", "product:{id}", "product"), []),
        (product(), [mapping("prices", "product:{id}")]),
    ],
    ids=["name", "key", "table", "feeder"],
)
def test_nothing_is_warmed_that_the_running_service_lacks(
    mysql, redis, cachetail, running, feeders
):
    create_products(mysql, 3)
    mysql.sql("CREATE TABLE prices (id INT PRIMARY KEY)")
    service = cachetail.start(running)
    cachetail.configure(product(), *feeders)
    assert "has not loaded it" in cachetail.run("warm", "product", status=1).stderr
    assert redis.keys() == set()

    service.signal(signal.SIGHUP)
    until(lambda: service.notifications.count("READY=1") == 2)
    assert cachetail.json("warm", "product")["written"] == 3


def test_a_machine_without_the_journal_can_warm(mysql, cachetail, tmp_path):
    create_products(mysql, 3)
    cachetail.start(product())
    cachetail.wait()
    assert cachetail.configure(state_dir=tmp_path).json("warm", "product")["written"] == 3


def test_a_run_outlasts_a_broken_connection(mysql, redis, cachetail):
    create_products(mysql, 1000)
    cachetail.start(product()).stop()
    run = cachetail.spawn("warm", "product", "--rate", "1000")
    until(redis.keys)
    redis.client.client_kill_filter(_type="normal", skipme=True)
    threads = "SELECT id FROM information_schema.processlist WHERE user != 'root' AND db = 'app'"
    for (thread,) in mysql.sql(threads):
        mysql.sql(f"KILL {thread}")

    assert run.await_exit() == 0
    assert len(redis.keys()) == 1000


@on_servers("mysql-8.4", "mariadb")
@pytest.mark.parametrize("index", ["PRIMARY KEY (kind, name, id)", "KEY (id)"])
def test_any_primary_key_is_walked_whole(mysql, redis, cachetail, index):
    create_products(mysql, 1200)
    for shard in (1, 2):
        mysql.sql(
            f"CREATE TABLE t_{shard} (kind ENUM('z', 'a'), name VARCHAR(9) CHARSET latin1, id INT,"
            f" {index})",
            f"INSERT INTO t_{shard} SELECT 1 + id % 2, CONCAT('é', id % 3), id FROM products",
        )
    cachetail.start(mapping("t_*", "t:{@1}:{id}", "t", fields=["id"], where="id % 4 > 0")).stop()

    result = cachetail.json("warm", "t")

    assert (result["rows"], result["written"], len(redis.keys())) == (2400, 1800, 1800)


@on_servers("mysql-8.4", "mariadb")
def test_a_float_that_select_rounds_is_walked_whole(mysql, redis, cachetail):
    create_products(mysql, 1200)
    mysql.sql(
        "CREATE TABLE t (f FLOAT PRIMARY KEY, id INT, KEY (id))",
        "INSERT INTO t SELECT 10000060 + id, id FROM products",
    )
    cachetail.start(mapping("t", "t:{id}", "t", fields=["id"])).stop()

    assert cachetail.json("warm", "t")["rows"] == len(redis.keys()) == 1200


@pytest.mark.matrix
def test_a_million_rows_take_little_memory(mysql, redis, own):
    create_products(mysql, 1_000_000)
    cachetail = own(Cachetail(binary=PLAIN_BINARY, mysql=mysql, redis=redis))
    cachetail.start(product()).stop()
    for command in ("warm", "audit"):
        run = cachetail.spawn(command, "product")
        peaks = []

        def has_ended(run=run, peaks=peaks):
            try:
                peaks.append(run.peak_memory())
            except (OSError, IndexError):  # it has just exited
                return True
            return not run.running

        until(has_ended, timeout=200)
        assert run.await_exit() == 0
        assert max(peaks) < 64 << 20

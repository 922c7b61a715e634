"""What `cachetail serve` spares MySQL, and that it is never wrong for it."""

import re
import time

import pytest
import redis as redis_py

from stack import MySQL, Proxy, Redis, Sentinels, Serve, until
from support.serve import (
    add_users,
    attempt,
    counting_selects,
    create_users,
    loads_held,
    make_local,
    name_of,
    users,
)


def read_name(link):
    reply = link.makefile("rb")
    return name_of(reply.read(int(reply.readline()[1:]) + 2))


def test_a_herd_over_two_processes_causes_one_select(mysql, cachetail, own):
    create_users(mysql)
    pair = [own(Serve(cachetail.configure(users()))) for _ in range(2)]
    links = [pair[n % 2].raw() for n in range(500)]

    with counting_selects(mysql) as selects:
        with loads_held(mysql):
            for link in links:
                link.sendall(b"GET user:1\r\n")
            until(lambda: sum(serve.counts("user")["misses"] for serve in pair) == 500)
        assert {read_name(link) for link in links} == {"name1"}
        assert selects() == 1

        for link in links:
            link.sendall(b"GET user:404\r\n" * 20)
        for link in links:
            assert link.makefile("rb").read(100) == b"$-1\r\n" * 20
        assert selects() == 2


def test_misses_share_a_select_and_get_jittered_ttls(mysql, redis, cachetail, own):
    create_users(mysql, 400)
    serve = own(Serve(cachetail.configure(users(ttl="1000s"))))
    keys = [f"user:{n}" for n in range(1, 401)]

    with counting_selects(mysql) as selects:
        assert [*map(name_of, serve.client.mget(keys))] == [f"name{n}" for n in range(1, 401)]
        assert selects() == 1
    serve.client.mget(keys)
    assert serve.counts("user") == {
        "hits": 400,
        "local_hits": 0,
        "misses": 400,
        "loads": 400,
        "refusals": 0,
    }
    ttls = [redis.client.ttl(key) for key in keys]
    assert 850 < min(ttls) < 920 < 950 < max(ttls) <= 1000


def test_no_such_row_lasts_until_the_row_or_missing_ttl(mysql, redis, cachetail, own):
    create_users(mysql)
    cachetail.start(users(missing_ttl="1h"))
    serve = own(Serve(cachetail))
    assert serve.client.get("user:4") is None
    assert 3500 < redis.client.ttl("cachetail:{user:4}") <= 3600
    assert redis.keys() == set()

    add_users(mysql, [4])
    cachetail.wait()
    assert name_of(serve.client.get("user:4")) == "name4"


def test_a_dead_holders_lease_runs_out(mysql, redis, cachetail, own):
    create_users(mysql)
    serve = own(Serve(cachetail.configure(users())))
    redis.client.set("cachetail:{user:1}", "a token", px=700)

    assert name_of(serve.client.get("user:1")) == "name1"
    assert redis.keys() == {"user:1"}


def test_a_load_that_a_write_overtakes_reaches_no_later_reader(mysql, redis, new_cachetail, own):
    create_users(mysql)
    slow = "SELECT name FROM users WHERE id = {id} AND GET_LOCK(name, 7) AND RELEASE_LOCK(name)"
    cachetail = new_cachetail(mysql=mysql, redis=redis, load_timeout="8s")
    cachetail.start({"name": "user", "table": "app.users", "key": "user:{id}", "load": slow})
    serve = own(Serve(cachetail))
    early, late = serve.raw(), serve.raw()
    mysql.sql("DO GET_LOCK('name1', 0)")
    early.sendall(b"GET user:1\r\n")
    until(
        lambda: mysql.sql("SELECT 1 FROM information_schema.processlist WHERE state = 'User lock'")
    )

    mysql.sql("UPDATE users SET name = 'new' WHERE id = 1")
    cachetail.wait()
    late.sendall(b"GET user:1\r\n")
    until(lambda: serve.counts("user")["misses"] == 2)
    mysql.sql("DO RELEASE_LOCK('name1')")

    assert (read_name(early), read_name(late)) == ("name1", "new")
    assert name_of(redis.client.get("user:1")) == "new"


def test_grace_serves_an_expired_value_but_no_invalidated_one(mysql, redis, cachetail, own):
    create_users(mysql)
    cachetail.start(users(ttl="1h", grace="2h"))
    serve = own(Serve(cachetail))
    make_local(serve, "user:1")
    assert redis.client.ttl("user:1") > 2.8 * 3600
    mysql.sql("SET sql_log_bin = 0", "UPDATE users SET name = 'unseen'", "SET sql_log_bin = 1")
    redis.client.expire("user:1", 3600)

    with loads_held(mysql) as await_load:
        assert {name_of(serve.client.get("user:1")) for _ in range(50)} == {"name1"}
        await_load()
    until(lambda: name_of(serve.client.get("user:1")) == "unseen")
    assert serve.counts("user")["loads"] == 2

    redis.client.expire("user:1", 3600)
    mysql.sql("UPDATE users SET name = 'changed'")
    cachetail.wait()
    assert name_of(serve.client.get("user:1")) == "changed"


@pytest.mark.parametrize(
    "redis",
    [
        "redis",
        *(pytest.param(v, marks=pytest.mark.matrix) for v in ("redis-6.2", "redis-8", "valkey")),
    ],
    indirect=True,
)
def test_the_local_tier_follows_redis(mysql, redis, cachetail, own):
    create_users(mysql)
    serve = own(Serve(cachetail.configure(users())))
    for number in range(300):
        redis.client.set("user:1", number)
        redis.client.ping()  # Redis may answer the writer just before it sends the news
        assert [serve.client.get("user:1") for _ in range(4)] == [str(number)] * 4
    assert serve.counts("user")["local_hits"] >= 300

    for forget in redis.client.flushall, lambda: redis.client.client_kill_filter(_type="normal"):
        redis.client.set("user:1", "old")
        make_local(serve, "user:1")
        forget()
        redis.client.delete("user:1")
        assert name_of(serve.client.get("user:1")) == "name1"


def test_the_local_tier_honours_a_ttl_that_redis_has_not_acted_on(mysql, cachetail, own):
    create_users(mysql)
    redis = own(Redis(options=["enable-debug-command yes"]))
    redis.client.execute_command("DEBUG", "SET-ACTIVE-EXPIRE", 0)
    serve = own(Serve(cachetail.configure(users(), redis=redis)))
    redis.client.set("user:1", "brief", px=1500)
    expiry = time.monotonic() + 1.502
    make_local(serve, "user:1")

    until(lambda: time.monotonic() > expiry)
    assert name_of(serve.client.get("user:1")) == "name1"


def test_the_local_tier_is_bounded(mysql, redis, cachetail, own):
    create_users(mysql)
    serve = own(Serve(cachetail.configure(users()), local_megabytes=1))
    keys = [f"user:{n}" for n in range(300)]
    redis.plant(*keys, value="x" * 10_000)
    for _ in range(4):
        assert set(serve.client.mget(keys)) == {"x" * 10_000}
    assert 900_000 < serve.client.info()["local_bytes"] <= 1 << 20


def test_without_tracking_there_is_no_local_tier(mysql, redis, cachetail, own):
    create_users(mysql)
    redis.client.execute_command("ACL", "SETUSER", "default", "-client")
    serve = own(Serve(cachetail.configure(users())))
    assert {name_of(serve.client.get("user:1")) for _ in range(10)} == {"name1"}
    assert serve.counts("user") == {
        "hits": 9,
        "local_hits": 0,
        "misses": 1,
        "loads": 1,
        "refusals": 0,
    }
    assert "without client tracking" in cachetail.log


def test_a_silent_redis_empties_the_local_tier(mysql, redis, cachetail, own):
    create_users(mysql)
    proxy = own(Proxy(redis.port))
    serve = own(Serve(cachetail.configure(users(), redis={"port": proxy.port, "timeout": "2s"})))
    redis.client.set("user:1", "old")
    make_local(serve, "user:1")

    proxy.black_hole()
    redis.client.delete("user:1")
    until(lambda: serve.client.info()["local_keys"] == 0)
    assert name_of(serve.client.get("user:1")) == "name1"

    proxy.heal()
    make_local(serve, "user:1")


def test_with_redis_down_keys_come_from_mysql(mysql, redis, cachetail, own):
    create_users(mysql)
    serve = own(Serve(cachetail.configure(users())))
    make_local(serve, "user:1")
    redis.kill()
    for name in "one", "two", "three":
        mysql.sql(f"UPDATE users SET name = '{name}'")
        assert [*map(name_of, serve.client.mget("user:1", "user:9"))] == [name, None]
    redis.start()
    make_local(serve, "user:1")


@pytest.mark.matrix
def test_a_failover_empties_the_local_tier(mysql, new_cachetail, own):
    create_users(mysql)
    sentinels = own(Sentinels())
    cachetail = new_cachetail(mysql=mysql, redis=sentinels)
    cachetail.start(users())
    serve = own(Serve(cachetail))
    make_local(serve, "user:1")
    sentinels.fail_over()
    until(lambda: serve.client.info()["local_keys"] == 0, timeout=5)
    mysql.sql("UPDATE users SET name = 'new'")
    cachetail.wait()
    assert name_of(serve.client.get("user:1")) == "new"


def test_past_the_cap_misses_fail_at_once_and_hits_go_on(mysql, redis, cachetail, own):
    create_users(mysql)
    serve = own(Serve(cachetail.configure(users()), max_loads=1, max_waiting=1))
    redis.plant("user:7")
    loading, waiting = serve.raw(), serve.raw()
    with loads_held(mysql) as await_load:
        loading.sendall(b"GET user:1\r\n")
        await_load()
        waiting.sendall(b"GET user:2\r\n")
        until(lambda: serve.counts("user")["misses"] == 2)
        with pytest.raises(redis_py.ResponseError, match="too many keys wait"):
            serve.client.mget("user:7", "user:3")
        assert serve.client.get("user:7") == "cached"
    assert (read_name(loading), read_name(waiting)) == ("name1", "name2")
    assert serve.counts("user")["refusals"] == 1


def test_the_breaker_opens_while_mysql_is_away(mysql, redis, cachetail, own):
    create_users(mysql)
    proxy = own(Proxy(mysql.port))
    own(Serve(cachetail.configure(users(), mysql={"port": proxy.port})))  # for its proof
    proxy.cut()
    serve = own(Serve(cachetail, alone=True))
    assert "could not be read yet" in attempt(serve, "user:1")
    proxy.heal()
    until(lambda: attempt(serve, "user:1") == "name1")

    proxy.cut()
    errors = [re.search("could not|paused", attempt(serve, "user:2"))[0] for _ in range(4)]
    assert errors == ["could not"] * 3 + ["paused"]
    assert attempt(serve, "user:1") == "name1"
    assert attempt(serve, "user:undefined") is None
    proxy.heal()
    until(lambda: attempt(serve, "user:2") == "name2")


def test_keys_just_written_load_from_the_primary(mysql_version, redis, new_cachetail, own):
    source = own(MySQL(mysql_version, gtids=True))
    replica = own(source.replica())
    create_users(source)
    replica.catch_up(source)
    cachetail = new_cachetail(mysql=source.settings(replicas=[replica.address]), redis=redis)
    refreshed = users(primary_after_write=True, action="refresh") | {"name": "r", "key": "r:{id}"}
    cachetail.start(users(primary_after_write=True), refreshed)
    serve = own(Serve(cachetail))
    cachetail.wait()
    replica.replication_sql("STOP REPLICA")
    source.sql("SET sql_log_bin = 0", "UPDATE users SET name = 'primary'", "SET sql_log_bin = 1")

    source.sql("UPDATE users SET name = 'new' WHERE id <= 2")
    guards = [f"cachetail:{{{key}}}" for key in ("user:1", "user:2", "r:1")]
    until(lambda: redis.client.mget(guards) == ["written"] * 3)
    assert [attempt(serve, key) for key in ("user:1", "r:1", "user:3")] == ["new", "new", "name3"]

    replica.replication_sql("START REPLICA")
    cachetail.wait()
    assert not redis.client.exists("cachetail:{user:2}")
    replica.kill()
    assert attempt(serve, "user:2") == "new"

"""The Bloom filter spares MySQL the absent keys, and never calls a row absent."""

import random
import threading

import pytest

from stack import Cluster, Proxy, Serve, until
from support.serve import add_users, create_users, users


class Shop:
    def __init__(self, mysql, redis, cachetail, serve):
        self.mysql, self.redis, self.cachetail, self.serve = mysql, redis, cachetail, serve
        self.filter = f"cachetail/bloom/{cachetail.name}/user"
        self._next_absent = 10**9

    def await_filter(self):
        until(lambda: self.redis.exists(self.filter), what="a filter")

    def loads_for_absent(self, count):
        before = self.serve.counts("user")["loads"]
        for _ in range(count // 1000):
            self._next_absent += 1000
            keys = [f"user:{self._next_absent + n}" for n in range(1000)]
            assert self.serve.client.exists(*keys) == 0
        return self.serve.counts("user")["loads"] - before

    def assert_true(self):
        """After `wait`, every row is found, though none is cached."""
        self.cachetail.wait()
        keys = [f"user:{number}" for (number,) in self.mysql.sql("SELECT id FROM users")]
        self.redis.delete(*keys)
        assert self.serve.client.exists(*keys) == len(keys)

    def assert_true_with_and_without_a_rebuild(self):
        self.assert_true()
        self.await_filter()
        self.assert_true()
        assert self.loads_for_absent(1000) < 20


@pytest.fixture
def open_shop(mysql, redis, cachetail, own):
    def open_(rows=1000, client=redis.client, **settings):
        create_users(mysql, rows)
        cachetail.start(users(bloom=True), **settings)
        cachetail.wait()
        shop = Shop(mysql, client, cachetail, own(Serve(cachetail)))
        shop.await_filter()
        return shop

    return open_


def test_absent_ids_seldom_reach_mysql(cachetail, open_shop):
    shop = open_shop(9000)
    token = shop.redis.getrange(shop.filter, 16, 37)
    cachetail.run("warm", "user")
    assert shop.redis.getrange(shop.filter, 16, 37) not in ("", token)

    assert shop.loads_for_absent(100_000) < 2000
    shop.assert_true()


def test_the_binlog_feeds_it(mysql, open_shop, journal):
    shop = open_shop()
    token = shop.redis.getrange(shop.filter, 16, 37)
    add_users(mysql, range(2000, 3000))
    mysql.sql("UPDATE users SET id = 5000 WHERE id = 1")
    shop.assert_true()
    assert shop.redis.getrange(shop.filter, 16, 37) == token


def test_a_sweep_and_an_eviction_each_bring_a_rebuild(mysql, open_shop):
    shop = open_shop()
    mysql.sql("SET binlog_format = STATEMENT", "INSERT INTO users VALUES (2000, 'unspelled')")
    mysql.end_session()
    shop.assert_true_with_and_without_a_rebuild()

    shop.redis.delete(shop.filter)
    add_users(mysql, [2001])
    shop.assert_true_with_and_without_a_rebuild()


def test_a_filter_that_fills_up_is_built_larger(mysql, open_shop):
    shop = open_shop(10)
    size = shop.redis.strlen(shop.filter)
    add_users(mysql, range(100, 30_000))
    until(lambda: shop.redis.strlen(shop.filter) > 2 * size)
    assert shop.loads_for_absent(5000) < 100


def test_rows_that_come_during_builds_are_in_it(mysql, cachetail, open_shop):
    shop = open_shop(3000)
    chance, done = random.Random(3), threading.Event()

    def write():
        with mysql.connect() as connection, connection.cursor() as cursor:
            for number in chance.sample(range(-6000, 0), 5000):
                if done.wait(0.002):
                    return
                cursor.execute("INSERT INTO users VALUES (%s, 'new')", [number])

    writer = threading.Thread(target=write)
    writer.start()
    try:
        rivals = [cachetail.spawn("warm", "--restart", "--rate", "6000", "user") for _ in range(2)]
        for rival in rivals:
            rival.await_exit()
    finally:
        done.set()
        writer.join()
    shop.assert_true_with_and_without_a_rebuild()


def test_a_redis_that_goes_back_in_time_gets_the_rows_again(mysql, redis, open_shop):
    shop = open_shop()
    shop.assert_true()
    redis.client.save()
    add_users(mysql, range(2000, 2100))
    shop.assert_true()
    redis.kill()
    redis.start()
    shop.assert_true_with_and_without_a_rebuild()


def test_rows_that_were_dead_letters_are_added_by_the_replay(mysql, redis, cachetail, own):
    create_users(mysql)
    proxy = own(Proxy(redis.port))
    serve = own(Serve(cachetail.configure(users(bloom=True)), alone=True))
    cachetail.start(redis={"port": proxy.port}, retry={"give_up_after": "200ms"})
    serve.await_proof()
    shop = Shop(mysql, redis.client, cachetail, serve)
    shop.await_filter()

    proxy.cut()
    add_users(mysql, range(10, 20))
    until(cachetail.dead_letters)
    proxy.heal()
    until(lambda: not cachetail.dead_letters())
    shop.assert_true()


def test_a_filter_that_may_not_be_fed_is_dropped(mysql, redis, open_shop):
    shop = open_shop()
    redis.client.execute_command("ACL", "SETUSER", "default", "-bitfield")
    add_users(mysql, [2000])
    shop.cachetail.wait()
    redis.client.execute_command("ACL", "SETUSER", "default", "+bitfield")
    shop.assert_true()


def test_a_filter_that_nothing_feeds_is_neither_kept_nor_built(mysql, redis, cachetail, open_shop):
    shop = open_shop()
    assert 0 < redis.client.ttl(shop.filter) <= 60
    cachetail.services[0].stop()
    cachetail.start(users())
    until(lambda: not redis.client.exists(shop.filter))

    cachetail.configure(users(bloom=True))
    assert "has not loaded it as it is now" in cachetail.run("warm", "user", status=1).stderr
    cachetail.configure(users())
    add_users(mysql, [2000])
    shop.assert_true()


def test_on_a_cluster(mysql, cachetail, open_shop, own):
    cluster = own(Cluster(3))
    with cluster.connect() as client:
        shop = open_shop(100, client, redis=cluster)
        add_users(mysql, range(2000, 2100))
        shop.assert_true_with_and_without_a_rebuild()
        cachetail.stop()

"""The service on each kind of Redis."""

import pytest

from stack import Authority, Cluster, Redis, mapping
from stack.twemproxy import Twemproxy

USERS = mapping("users", "user:{name}")


@pytest.fixture(autouse=True)
def table(mysql):
    mysql.sql("CREATE TABLE users (name VARCHAR(20) CHARACTER SET utf8mb4 PRIMARY KEY)")


def insert(mysql, *names):
    mysql.sql("INSERT INTO users VALUES " + ", ".join(f"('{name}')" for name in names))


def delete_then_sweep(mysql, cachetail, *caches):
    cachetail.start(USERS)
    swept = [f"user:{n}" for n in range(50)]
    for cache in caches:
        cache.plant("user:ann", *swept, "other")

    insert(mysql, "ann")
    cachetail.wait()
    assert all(cache.keys() == {*swept, "other"} for cache in caches)

    mysql.sql("TRUNCATE users")
    cachetail.wait()
    assert all(cache.keys() == {"other"} for cache in caches)


def test_keys_written_through_twemproxy_are_removed(mysql, own, new_cachetail):
    nodes = [own(Redis()) for _ in range(3)]
    servers = [f"{node.address}:{weight}" for node, weight in zip(nodes, [1, 2, 5], strict=True)]
    proxy = own(Twemproxy(servers))
    cachetail = new_cachetail(mysql=mysql, redis=proxy)
    cachetail.start(USERS)
    names = [f"{stem}{n}" for stem in ("ann", "inès", "王", "🙂") for n in range(2500)]
    proxy.plant(*(f"user:{name}" for name in names), "user:untouched")
    assert all(len(node.keys()) > 100 for node in nodes)

    insert(mysql, *names)
    cachetail.wait()

    assert [key for node in nodes for key in node.keys("*")] == ["user:untouched"]


def test_all_deletes_on_every_node(mysql, own, new_cachetail):
    nodes = [own(Redis()), own(Redis())]
    cachetail = new_cachetail(mysql=mysql, redis={"all": [node.address for node in nodes]})
    delete_then_sweep(mysql, cachetail, *nodes)


@pytest.mark.parametrize("version", ["redis-6.2", "redis-8", "valkey"])
def test_a_cluster_with_the_documented_acl(mysql, own, new_cachetail, version):
    cluster = own(Cluster(2, version=version))
    rules = "on >secret ~user:* ~cachetail* +@connection +@read +@write +@scripting +info +role"
    rules += " +asking +cluster|slots +cluster|nodes +cluster|info -flushall -flushdb"
    rules += " +subscribe resetchannels &__redis__:invalidate"
    for node in cluster.nodes:
        node.client.execute_command("ACL", "SETUSER", "app", *rules.split())
    cachetail = new_cachetail(mysql=mysql, redis=cluster.settings(user="app", password="secret"))
    delete_then_sweep(mysql, cachetail, cluster)
    assert [entry for node in cluster.nodes for entry in node.client.acl_log()] == []


def test_tls_with_a_client_certificate(mysql, own, new_cachetail, tmp_path):
    redis = Redis()
    settings = redis.add_tls(Authority(tmp_path))
    delete_then_sweep(mysql, new_cachetail(mysql=mysql, redis=settings), own(redis))

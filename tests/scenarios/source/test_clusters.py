"""Galera and Group Replication, as sources and as replicas."""

import pytest

from stack import Galera, Proxy, ReplicationGroup, mapping, until

pytestmark = pytest.mark.matrix

USERS = mapping("users", "user:{id}")
CACHED = {"user:1", "user:2", "user:3"}
CREATE = (
    "CREATE TABLE users (id INT PRIMARY KEY, n INT)",
    "INSERT INTO users VALUES (1, 0), (2, 0), (3, 0)",
)


def touch(mysql, user):
    mysql.sql(f"UPDATE users SET n = n + 1 WHERE id = {user}")


def status(node, name):
    return node.sql(f"SHOW STATUS LIKE '{name}'")[0][1]


@pytest.fixture
def follow(redis, new_cachetail):
    def start(cluster, **settings):
        first = cluster.members[0]
        first.sql(*CREATE)
        hosts = {"host": cluster.addresses, "port": None, "replicas": cluster.addresses[1:]}
        tail = new_cachetail(mysql=first, redis=redis)
        tail.start(USERS, mysql=hosts | settings)
        tail.wait()
        redis.plant(*CACHED)
        return tail

    return start


@pytest.mark.parametrize(
    "make",
    [Galera, lambda: Galera(gtids=True), lambda: ReplicationGroup(single_primary=False)],
    ids=["galera", "galera-gtids", "group"],
)
def test_writes_on_any_member_and_a_member_that_lags(make, own, follow, redis):
    cluster = own(make())
    first, second = cluster.members
    tail = follow(cluster)
    if isinstance(cluster, Galera):  # which shifts the numbers of the node that is followed
        first.sql("CREATE TABLE notes (n INT) ENGINE = MyISAM", "INSERT INTO notes VALUES (1)")
    assert "unlisted-member" not in tail.run("check", "--json").stdout

    # A write on a member that the source has yet to apply.
    with first.connect() as locker:
        locker.query("FLUSH TABLES WITH READ LOCK")
        touch(second, 1)
        tail.wait(timeout=2, status=1)
    tail.wait()
    assert redis.keys() == CACHED - {"user:1"}

    # A reader of a member that has yet to apply the source's.
    with second.connect() as locker:
        locker.query("FLUSH TABLES WITH READ LOCK")
        touch(first, 2)
        until(lambda: redis.keys() == {"user:3"})
        tail.wait(timeout=2, status=1)
        redis.plant("user:2")
    tail.wait()
    assert redis.keys() == {"user:3"}

    tail.configure(USERS, mysql={"replicas": None})
    assert "unlisted-member" in tail.run("check", "--json").stdout


@pytest.mark.parametrize("gtids", [False, True])
def test_a_galera_node_that_loses_its_quorum_is_left(gtids, own, follow, redis):
    cluster = own(Galera(gtids=gtids))
    first, second = cluster.members
    second.sql("SET GLOBAL wsrep_provider_options = 'pc.weight=2'")
    tail = follow(cluster)
    touch(first, 3)
    tail.wait()
    redis.plant(*CACHED)

    first.sql("SET GLOBAL wsrep_provider_options = 'gmcast.isolate=1'")
    until(lambda: status(second, "wsrep_cluster_size") == "1")
    touch(second, 1)
    tail.wait(timeout=60)
    assert redis.keys() == (CACHED - {"user:1"} if gtids else set())

    # The first candidate comes back, and the tail stays where it is, also over a restart.
    first.sql("SET GLOBAL wsrep_provider_options = 'gmcast.isolate=0'")
    until(lambda: status(first, "wsrep_local_state_comment") == "Synced", 60)
    tail.stop()
    redis.plant(*CACHED)
    tail.start()
    touch(first, 2)
    tail.wait()
    assert redis.keys() == CACHED - {"user:2"}


def test_a_name_that_balances_over_galera_nodes_evicts_nothing(own, follow, redis):
    cluster = own(Galera())
    first, second = cluster.members
    name = own(Proxy(first.port))
    name.others = [second.port]
    tail = follow(cluster, host=name.address)

    for node, user in [(first, 1), (second, 2)]:
        tail.stop()
        tail.start()
        touch(node, user)
        tail.wait()

    assert redis.keys() == {"user:3"}


def test_what_a_galera_node_does_not_log_is_swept(own, follow, redis):
    cluster = own(Galera(flags=["--log-slave-updates=0"]))
    first, second = cluster.members
    tail = follow(cluster)
    assert "log_slave_updates" in tail.run("check", status=2).stdout

    touch(first, 1)
    first.sql("CREATE TABLE other (id INT PRIMARY KEY)")
    tail.wait()
    assert redis.keys() == CACHED - {"user:1"}
    touch(second, 2)
    tail.wait()
    assert redis.keys() == set()


def test_a_groups_new_primary_is_followed_and_one_without_a_quorum_fails_wait(own, follow, redis):
    cluster = own(ReplicationGroup())
    first, second = cluster.members
    tail = follow(cluster, replicas=[])

    first.sql(f"SELECT group_replication_set_as_primary('{second.value('SELECT @@server_uuid')}')")
    until(lambda: not second.value("SELECT @@read_only"))
    touch(second, 1)
    tail.wait()
    assert redis.keys() == CACHED - {"user:1"}

    first.kill()
    members = "SELECT MEMBER_STATE FROM performance_schema.replication_group_members"
    until(lambda: ("UNREACHABLE",) in second.sql(members))
    assert "quorum" in tail.wait(timeout=1, status=1).stderr

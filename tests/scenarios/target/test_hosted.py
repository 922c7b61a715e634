"""Hosted Redis, by stand-ins: one endpoint over shards, and services that lack commands."""

import json
import zlib

import pytest

from stack import Authority, Cluster, HostedRedis, Redis, Serve, mapping, until
from stack.hosted import MULTI_KEY, SCRIPTS
from support.target import USERS, await_index, calls, change, keys_of, users_table  # noqa: F401

VALUES = USERS | {"fields": ["id", "version"]}
PAGES = mapping("users", "u:{id}:page:{*}", "pages")
IDS = range(1, 41)

NO_RUN_ID = (rb"run_id:\w+", b"run_id:0")
NO_OFFSETS = (rb"master_repl\w+:\w+\r\n", b"")
ACTIVE_ROLE = b"*5\r\n$14\r\nactive-replica\r\n$4\r\npeer\r\n:6379\r\n$9\r\nconnected\r\n:0\r\n"


def matrix(*values, **options):
    return pytest.param(*values, marks=pytest.mark.matrix, **options)


SERVERLESS = {"as_cluster": True, "lacks": {"CONFIG", "CLIENT"}, "edits": [NO_RUN_ID, NO_OFFSETS]}
on_each_endpoint = pytest.mark.parametrize(
    "limits",
    [
        pytest.param({"one_slot": SCRIPTS | MULTI_KEY}, id="one-slot"),
        matrix({"one_slot": SCRIPTS}, id="scripts"),
        matrix({"one_slot": SCRIPTS | MULTI_KEY, **SERVERLESS}, id="as-cluster"),
    ],
)


@pytest.fixture
def sharded(own):
    return lambda one_slot=SCRIPTS, **more: own(
        HostedRedis(own(Redis()), own(Redis()), one_slot=one_slot, **more)
    )


def findings(cachetail, *codes, status=0):
    report = cachetail.json("check", status=status)["findings"]
    return [(each["code"], each["message"]) for each in report if each["code"] in codes]


def versions(endpoint):
    return {
        key: json.loads(endpoint.shard_of(key).client.get(key))["version"]
        for key in endpoint.keys("user:*")
    }


@on_each_endpoint
def test_deletes_sets_and_sweeps_behind_one_endpoint(mysql, sharded, new_cachetail, limits):
    endpoint = sharded(**limits)
    tags = mapping("users", "tag:{id}", "tags", members="tagged:{*}")
    cachetail = new_cachetail(mysql=mysql, redis=endpoint.settings())
    cachetail.start(USERS, PAGES, tags)
    pages = {f"u:1:page:{n}" for n in range(20)}
    tagged = {f"tagged:{n}" for n in range(20)}
    guards = {f"cachetail:{{{key}}}" for key in keys_of(IDS)}
    kept = {"user:1:session", "user:99", "u:99:page:1"}
    endpoint.plant(*keys_of(IDS), *guards, *pages, *tagged, *kept)
    endpoint.shard_of("tag:1").client.sadd("tag:1", *tagged)

    change(mysql, IDS)
    cachetail.wait()

    assert endpoint.keys() == kept | {"tag:1"}
    assert not any(shard.client.keys("cachetail:*") for shard in endpoint.shards)
    why = "no run_id" if endpoint.as_cluster else "several shards"
    assert why in await_index(cachetail, "scanned")["reason"]

    endpoint.plant(*keys_of(range(3000)))
    cachetail.run("sweep", "start", "users")
    cachetail.wait()

    assert endpoint.keys() == {"user:1:session", "u:99:page:1", "tag:1"}
    refusals = "UNLINK" in endpoint.one_slot and not endpoint.as_cluster
    assert endpoint.refused["UNLINK"] == refusals, "one refusal is enough to learn"
    assert cachetail.dead_letters() == []


@on_each_endpoint
def test_values_behind_one_endpoint(mysql, own, sharded, new_cachetail, limits):
    endpoint = sharded(**limits)
    change(mysql, IDS)
    cachetail = new_cachetail(mysql=mysql, redis=endpoint.settings())
    cachetail.configure(VALUES | {"action": "refresh", "bloom": True})
    serve = own(Serve(cachetail, local_megabytes=0))

    said = findings(cachetail, "one-slot", "hidden-shards")
    assert said.pop(0)[0] == "hidden-shards"
    if not endpoint.as_cluster:
        assert {text.split()[0] for _, text in said} == endpoint.one_slot - {"EVALSHA", "EXISTS"}

    cachetail.run("warm", "users")
    assert versions(endpoint) == dict.fromkeys(keys_of(IDS), 0)

    for shard in endpoint.shards:
        shard.client.script_flush()
    change(mysql, IDS)
    cachetail.wait()
    assert versions(endpoint) == dict.fromkeys(keys_of(IDS), 1)

    def read_all():
        return {json.loads(value)["version"] for value in serve.client.mget(sorted(keys_of(IDS)))}

    assert read_all() == {1}
    assert serve.counts("users")["loads"] == 0

    for key in keys_of(IDS):
        endpoint.shard_of(key).client.unlink(key)
    assert read_all() == {1}
    until(lambda: versions(endpoint) == dict.fromkeys(keys_of(IDS), 1))

    endpoint.plant("user:1", "user:2", "user:3", value='{"id":0,"version":0}')
    cachetail.run("audit", "users", "--repair", status=None)
    assert set(versions(endpoint).values()) == {1}


def test_a_shard_that_fails_over_gets_the_latest_deletes_again(mysql, sharded, new_cachetail):
    """The endpoint's run_id stays, and the watermark does not go back."""
    endpoint = sharded()
    cachetail = new_cachetail(mysql=mysql, redis=endpoint.settings())
    cachetail.start(USERS)
    cachetail.wait()
    endpoint.lacks = {"ROLE", "EVAL"}  # holds the watermark where it is
    change(mysql, IDS)
    cachetail.wait()

    endpoint.cut()
    endpoint.plant(*keys_of(IDS), "user:99")
    endpoint.lacks = {"ROLE"}
    endpoint.heal()
    cachetail.wait()

    assert endpoint.keys() == {"user:99"}


def take_snapshot(shard):
    """Returns a function that loads it, behind the back of the endpoint's connections."""
    names = shard.client.keys()
    values = dict(zip(names, shard.client.mget(names), strict=True))
    return lambda: shard.client.pipeline().flushall().mset(values).execute()


COPIES = "cachetail/{*}/copy/watermark/*"


@pytest.mark.parametrize(
    "limits", [pytest.param({}, id="host"), pytest.param(SERVERLESS, id="as-cluster")]
)
def test_any_shard_that_goes_back_in_time_is_repaired(mysql, sharded, new_cachetail, limits):
    endpoint = sharded(**limits)
    untouched = keys_of(range(100, 120))
    endpoint.plant(*keys_of(IDS), *untouched)
    before_the_start = {shard: take_snapshot(shard) for shard in endpoint.shards}
    cachetail = new_cachetail(mysql=mysql, redis=endpoint.settings())
    cachetail.start(USERS)
    cachetail.wait()

    for shard in endpoint.shards:
        endpoint.plant(*keys_of(IDS))
        load = take_snapshot(shard)
        change(mysql, IDS)
        cachetail.wait()
        load()
        cachetail.wait()
        assert endpoint.keys() == untouched

    holder, other = sorted(
        endpoint.shards, key=lambda shard: -len(shard.client.keys("*watermark*"))
    )
    holder.client.unlink(*set(holder.client.keys("*watermark*")) - set(holder.client.keys(COPIES)))
    other.client.unlink(min(other.client.keys(COPIES)))
    cachetail.wait()
    until(lambda: [len(shard.client.keys("*watermark*")) for shard in (holder, other)] == [17, 16])
    assert endpoint.keys() == untouched, "an eviction is no loss"

    cachetail.stop()
    before_the_start[other]()
    cachetail.start()
    cachetail.wait()
    assert endpoint.keys() == set(), "nothing says how far back that shard is"


def test_copies_are_kept_only_behind_an_endpoint_and_rest_while_nothing_changes(
    mysql, redis, sharded, new_cachetail
):
    endpoint = sharded()
    instances = [new_cachetail(mysql=mysql, redis=each.settings()) for each in (redis, endpoint)]
    for cachetail in instances:
        cachetail.start(USERS)
    change(mysql, IDS)
    for cachetail in instances * 2:
        cachetail.wait()
    writes = [calls(shard, "persist") for shard in endpoint.shards]

    instances[1].wait()

    assert [calls(shard, "persist") for shard in endpoint.shards] == writes
    assert [len(shard.client.keys(COPIES)) for shard in endpoint.shards] == [16, 16]
    assert len(redis.client.keys("*watermark*")) == 1


def test_a_hash_that_parts_keys_from_their_guards(mysql, sharded, new_cachetail):
    endpoint = sharded(SCRIPTS | MULTI_KEY, slot_of=lambda key: zlib.crc32(key) % 16384)
    cachetail = new_cachetail(mysql=mysql, redis=endpoint.settings())
    cachetail.configure(VALUES | {"action": "refresh"})
    assert findings(cachetail, "guard-slot", status=2)
    cachetail.start()
    endpoint.plant(*keys_of(IDS), "cachetail:{user:1}")

    change(mysql, IDS)
    cachetail.wait()

    assert endpoint.keys() == set()
    assert not endpoint.shard_of("cachetail:{user:1}").client.exists("cachetail:{user:1}")


COSTS = "no-identity", "no-role", "unseen-replicas", "no-tracking", "active-replica", "wildcard"


@pytest.mark.parametrize(
    ("limits", "costs"),
    [
        pytest.param(
            {"lacks": {"ROLE", "CONFIG", "INFO", "HELLO", "CLIENT", "SCRIPT"}, "refusal": "no way"},
            {"no-identity", "no-role", "unseen-replicas", "no-tracking", "wildcard"},
            id="all",
        ),
        pytest.param(
            {"lacks": (), "role": ACTIVE_ROLE, "edits": [(b"role:master", b"role:active-replica")]},
            {"active-replica"},
            id="active-replica",
        ),
        matrix({"refusal": "ERR Command is not available: 'ROLE'"}, set(), id="role"),
        matrix(
            {"lacks": {"CLIENT"}, "refusal": "UNSUPPORTED on this plan"},
            {"no-tracking", "wildcard"},
            id="tracking",
        ),
        matrix(
            {"edits": [NO_RUN_ID, NO_OFFSETS]},
            {"no-identity", "unseen-replicas", "wildcard"},
            id="run-id",
        ),
    ],
)
def test_what_a_service_lacks_is_done_without(mysql, redis, own, new_cachetail, limits, costs):
    endpoint = own(HostedRedis(redis, **limits))
    hashes = mapping("users", "hash:{id}", "hashes", fields=["version"], format="hash")
    cachetail = new_cachetail(mysql=mysql, redis=endpoint.settings())
    change(mysql, [1])
    serve = own(Serve(cachetail.configure(VALUES, PAGES, hashes)))
    redis.plant("u:1:page:1", "u:2:page:1")

    def read():
        return json.loads(serve.client.get("user:1"))["version"], serve.client.hgetall("hash:1")

    assert {code for code, _ in findings(cachetail, *COSTS)} == costs
    assert read() == (0, {"version": "0"})
    until(lambda: len(redis.keys()) == 4)
    assert read() == (0, {"version": "0"})
    assert serve.counts("users")["loads"] == serve.counts("hashes")["loads"] == 1

    change(mysql, [1])
    cachetail.wait()

    assert redis.keys() == {"u:2:page:1"}
    until(lambda: read() == (1, {"version": "1"}))


def test_only_a_lasting_refusal_is_done_without(mysql, redis, own, new_cachetail):
    replica = own(redis.replica(options=["replica-read-only no"]))
    for endpoint, problem in (
        (HostedRedis(replica, lacks={"ROLE", "HELLO"}, refusal="ERR no"), "it is a replica"),
        (HostedRedis(redis, refusal="LOADING the dataset"), "LOADING"),
    ):
        cachetail = new_cachetail(mysql=mysql, redis=own(endpoint).settings()).configure(USERS)
        assert problem in findings(cachetail, "redis", status=1)[0][1]


def test_a_cluster_may_announce_addresses_that_its_certificate_lacks(
    mysql, own, new_cachetail, tmp_path
):
    authority = Authority(tmp_path)
    cluster = Cluster(2, options=["tls-auth-clients no", f"cluster-announce-ip {Redis.host}"])
    ports = [node.add_tls(authority, "DNS:localhost")["port"] for node in cluster.nodes]
    for node, port in zip(cluster.nodes, ports, strict=True):
        node.add_options(f"cluster-announce-port {port}")
    seed, other = own(cluster).nodes
    settings = {"cluster": [f"localhost:{ports[0]}"], "tls": {"ca_file": authority.ca_file}}
    cachetail = new_cachetail(mysql=mysql, redis=settings)
    cachetail.start(USERS)
    seed.plant("user:2")
    other.plant("user:1")

    change(mysql, IDS)
    cachetail.wait()

    assert cluster.keys() == set()
    for certificate, problem in (
        (authority.issue(alt_names="DNS:elsewhere.test"), "IP address mismatch"),
        (Authority(tmp_path).issue(alt_names="DNS:localhost"), "signed by a CA"),
    ):
        files = "tls-cert-file", certificate.cert_file, "tls-key-file", certificate.key_file
        other.client.execute_command("CONFIG", "SET", *map(str, files))
        assert any(problem in message for _, message in findings(cachetail, "redis", status=1))


def test_a_database_of_a_valkey_cluster(mysql, own, new_cachetail):
    cluster = own(Cluster(2, version="valkey", options=["cluster-databases 4"]))
    cachetail = new_cachetail(mysql=mysql, redis=cluster.settings(db=3))
    cachetail.start(VALUES, PAGES)
    change(mysql, IDS)
    cachetail.wait()
    cluster.plant(*keys_of(IDS), "u:1:page:1")
    others = cluster.keys()
    clients = [own(node.connect(db=3)) for node in cluster.nodes]

    def cached():
        return {key for client in clients for key in client.keys("u*")}

    cachetail.run("warm", "users")
    assert cached() == keys_of(IDS)
    migration = cluster.begin_migration("user:1")
    source = clients[cluster.nodes.index(migration.source)]
    source.migrate(migration.target.host, migration.target.port, ["user:1"], 3, 5000)

    change(mysql, range(1, 21))
    cachetail.wait()
    assert cached() == keys_of(range(21, 41))

    cachetail.run("sweep", "start", "users")
    cachetail.wait()
    assert cached() == set()
    assert cluster.keys() == others


@pytest.mark.matrix
def test_a_cluster_that_has_no_such_database_is_refused(mysql, own, new_cachetail):
    cachetail = new_cachetail(mysql=mysql, redis=own(Cluster(1)).settings(db=3)).configure(USERS)
    assert "check redis.db" in findings(cachetail, "redis", status=1)[0][1]


def test_a_scan_whose_cursor_cannot_be_read_is_not_taken_for_ended(mysql, sharded, new_cachetail):
    endpoint = sharded()
    endpoint._scan = lambda *_: b"*2\r\n$6\r\nshard2\r\n*0\r\n"
    cachetail = new_cachetail(mysql=mysql, redis=endpoint.settings())
    cachetail.start(USERS)

    cachetail.run("sweep", "start", "users")

    until(lambda: "no cursor" in cachetail.run("sweep", "list").stdout)
